//! `htj2kmovmux`, judged by `qtdemux` and OpenJPEG, and in the `peers` tests by current ffmpeg and MediaInfo.

#[path = "../common/mod.rs"]
mod common;
mod failures;
mod feed;
mod labels;
mod neighbours;
mod read;
#[path = "../element/rig.rs"]
mod rig;
mod size;
mod timing;

//! `htj2kmxfmux`, `htj2kmxfdemux` and `htj2kimfsink`. The judges are GStreamer's MXF elements, and in the `peers` tests
//! current ffmpeg, MediaInfo, bmx and imferno.

#[path = "../common/mod.rs"]
mod common;
mod damage;
mod descriptor;
#[allow(dead_code)]
#[path = "../mov/feed.rs"]
mod feed;
mod files;
mod foreign;
mod imf;
mod labels;
#[allow(dead_code)]
#[path = "../mov/read.rs"]
mod read;
#[path = "../element/rig.rs"]
mod rig;
mod seeking;
mod size;
mod timing;

//! `htj2k send` and `htj2k receive`: a live link over RTP, built from GStreamer's own elements around ours.

mod delay;
mod duplicates;
mod elements;
pub mod receive;
mod retransmission;
mod sdp;
pub mod send;
mod sending;
mod srt;

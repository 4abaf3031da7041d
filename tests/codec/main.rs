//! The codestreams of the CPU back end, judged by other people's decoders.

mod backend;
#[path = "../common/mod.rs"]
mod common;
mod decoding;
mod formats;
mod markers;
mod psnr;
mod quality;
mod rate;
mod reference;
mod settings;
mod syntax;

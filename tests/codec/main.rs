//! The codestreams of the CPU back end, judged by other people's decoders.

#[path = "../common/mod.rs"]
mod common;
mod decoding;

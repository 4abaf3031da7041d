//! A GStreamer plugin that encodes video to High-Throughput JPEG 2000, on CUDA or the CPU.

pub mod codec;
pub mod cpu;
pub mod engine;
pub mod metrics;
pub mod rtp;
pub mod workers;

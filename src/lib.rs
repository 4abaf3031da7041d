//! A GStreamer plugin that encodes video to High-Throughput JPEG 2000, on CUDA or the CPU.

pub mod codec;
pub mod cpu;
pub mod cuda;
pub mod element;
pub mod engine;
pub mod metrics;
pub mod rtp;
pub mod workers;

fn plugin_init(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    element::register(plugin)?;
    rtp::register(plugin)
}

// This gives `plugin_register_static`, for programs that link the crate.
gst::plugin_define!(
    htj2k,
    env!("CARGO_PKG_DESCRIPTION"),
    plugin_init,
    env!("CARGO_PKG_VERSION"),
    "MPL",
    env!("CARGO_PKG_NAME"),
    env!("CARGO_PKG_NAME"),
    "Unknown package origin"
);

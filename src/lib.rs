//! A GStreamer plugin that encodes video to High-Throughput JPEG 2000, on CUDA or the CPU.

pub mod clock;
pub mod codec;
pub mod cpu;
pub mod cuda;
pub mod element;
pub mod engine;
pub mod error;
mod factory;
pub mod metrics;
mod prefetch;
pub mod rtp;
pub mod task;
pub mod workers;

fn plugin_init(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    element::register(plugin)?;
    rtp::register(plugin)
}

/// Makes the elements available to a program that links this crate. Call it after `gst::init`.
pub fn register() -> Result<(), gst::glib::BoolError> {
    // GStreamer may have loaded an installed copy to scan it, and a process can hold only one.
    let is_loaded = gst::Registry::get().find_plugin("htj2k").is_some_and(|plugin| plugin.is_loaded());
    if is_loaded { Ok(()) } else { plugin_register_static() }
}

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

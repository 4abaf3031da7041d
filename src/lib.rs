//! A GStreamer plugin that encodes video to High-Throughput JPEG 2000, on CUDA or the CPU.

pub mod metrics;
mod plugin;
mod prefetch;

// Private modules, which the `internals` feature opens to this project's own tests and benchmarks.
#[cfg(not(feature = "internals"))]
mod clock;
#[cfg(feature = "internals")]
pub mod clock;
#[cfg(not(feature = "internals"))]
mod codec;
#[cfg(feature = "internals")]
pub mod codec;
#[cfg(not(feature = "internals"))]
mod container;
#[cfg(feature = "internals")]
pub mod container;
#[cfg(not(feature = "internals"))]
mod cpu;
#[cfg(feature = "internals")]
pub mod cpu;
#[cfg(not(feature = "internals"))]
mod cuda;
#[cfg(feature = "internals")]
pub mod cuda;
#[cfg(not(feature = "internals"))]
mod engine;
#[cfg(feature = "internals")]
pub mod engine;
#[cfg(not(feature = "internals"))]
mod error;
#[cfg(feature = "internals")]
pub mod error;
#[cfg(not(feature = "internals"))]
mod task;
#[cfg(feature = "internals")]
pub mod task;
#[cfg(not(feature = "internals"))]
mod workers;
#[cfg(feature = "internals")]
pub mod workers;

fn plugin_init(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    plugin::register(plugin)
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

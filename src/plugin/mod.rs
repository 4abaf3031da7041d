//! The GStreamer elements. Each has its public type in `mod.rs` and its behaviour in `imp.rs`.

pub(crate) mod common;
mod parse;
mod rtp;

pub fn register(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    parse::register(plugin)?;
    rtp::register(plugin)
}

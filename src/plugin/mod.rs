//! The GStreamer elements. Each has its public type in `mod.rs` and its behaviour in `imp.rs`.

mod common;
mod dec;
mod demux;
mod enc;
mod mux;
mod parse;
mod rtp;

pub fn register(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    dec::register(plugin)?;
    demux::register(plugin)?;
    enc::register(plugin)?;
    mux::register(plugin)?;
    parse::register(plugin)?;
    rtp::register(plugin)
}

//! The muxers, and the element logic that they share.
//!
//! A muxer is an `Aggregator` that holds a [`Muxer`](element::Muxer), implements [`Container`](element::Container) and
//! calls `impl_aggregator!`. The rest is its [`Writer`](crate::container::Writer).

mod audio;
mod caps;
mod element;
mod file;
mod imf;
mod input;
mod mov;
mod mxf;
mod sink;
mod video;

pub fn register(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    imf::register(plugin)?;
    mov::register(plugin)?;
    mxf::register(plugin)
}

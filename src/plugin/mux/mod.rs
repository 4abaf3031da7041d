//! The muxers, and the element logic that they share.
//!
//! A muxer is an `Aggregator` that holds a [`Muxer`](element::Muxer), implements [`Container`](element::Container) and
//! calls `impl_aggregator!`. The rest is its [`Writer`](crate::container::Writer).

mod audio;
mod caps;
mod element;
mod file;
mod input;
mod mov;
mod sink;
mod video;

pub fn register(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    mov::register(plugin)
}

//! The `htj2kimfsink` element: a bin around a muxer that writes a package's files itself.

mod imp;
mod packager;

use gst::glib;
use gst::prelude::*;

glib::wrapper! {
    pub struct Htj2kImfSink(ObjectSubclass<imp::Htj2kImfSink>) @extends gst::Bin, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(Some(plugin), "htj2kimfsink", gst::Rank::NONE, Htj2kImfSink::static_type())
}

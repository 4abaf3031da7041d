//! The `htj2kmxfdemux` element, and the typefinder that leads `decodebin` to it.

mod caps;
mod imp;
mod sources;
mod streams;
mod typefind;

use gst::glib;
use gst::prelude::*;

glib::wrapper! {
    pub struct Htj2kMxfDemux(ObjectSubclass<imp::Htj2kMxfDemux>) @extends gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    // Above `mxfdemux`. Its caps have a field that only our typefinder sets, so other MXF files pass it by.
    gst::Element::register(Some(plugin), "htj2kmxfdemux", gst::Rank::PRIMARY + 1, Htj2kMxfDemux::static_type())?;
    typefind::register(plugin)
}

//! The `htj2kmovmux` element.

mod imp;

use gst::glib;
use gst::prelude::*;
use gst_video::gst_base;

glib::wrapper! {
    pub struct Htj2kMovMux(ObjectSubclass<imp::Htj2kMovMux>) @extends gst_base::Aggregator, gst::Element, gst::Object;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHtj2kMovMuxVariant")]
pub enum Variant {
    #[default]
    #[enum_value(name = "By downstream's caps, then by the file's name, else MOV", nick = "auto")]
    Auto,
    #[enum_value(name = "QuickTime", nick = "mov")]
    Mov,
    #[enum_value(name = "MPEG-4", nick = "mp4")]
    Mp4,
    #[enum_value(name = "Motion JPEG 2000", nick = "mj2")]
    Mj2,
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    // Above `mj2mux`, so that `encodebin` picks this one. It takes nothing but JPEG 2000, so other profiles pass it by.
    gst::Element::register(Some(plugin), "htj2kmovmux", gst::Rank::PRIMARY + 1, Htj2kMovMux::static_type())
}

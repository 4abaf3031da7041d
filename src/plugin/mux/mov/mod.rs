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
    // Below `qtmux`, which `encodebin` must still pick for a profile with nothing but audio.
    gst::Element::register(Some(plugin), "htj2kmovmux", gst::Rank::MARGINAL, Htj2kMovMux::static_type())
}

//! The `htj2kenc` element.

mod caps;
mod imp;
mod input;
mod layout;
mod levels;
mod negotiation;
mod output;
mod pixels;
mod quality;
mod settings;

use gst::glib;
use gst::prelude::*;

glib::wrapper! {
    pub struct Htj2kEnc(ObjectSubclass<imp::Htj2kEnc>) @extends gst_video::VideoEncoder, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    // Older JPEG 2000 decoders cannot read HT blocks, so `encodebin` should not prefer this encoder.
    gst::Element::register(Some(plugin), "htj2kenc", gst::Rank::MARGINAL, Htj2kEnc::static_type())
}

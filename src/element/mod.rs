//! The `htj2kenc` element: properties, caps, memory and the bus, around the engine.

mod backends;
mod bus;
mod caps;
mod cuda_memory;
mod description;
mod feed;
mod imp;
mod layout;
mod logging;
mod meter;
mod outbox;
mod output;
mod pixels;
mod pool;
mod properties;
mod quality;
mod refusal;
mod report;
mod stream;
mod timer;

use gst::glib;
use gst::prelude::*;

glib::wrapper! {
    pub struct Htj2kEnc(ObjectSubclass<imp::Htj2kEnc>) @extends gst_video::VideoEncoder, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    // Older JPEG 2000 decoders cannot read HT blocks, so `encodebin` should not prefer this encoder.
    gst::Element::register(Some(plugin), "htj2kenc", gst::Rank::MARGINAL, Htj2kEnc::static_type())
}

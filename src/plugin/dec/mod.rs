//! The `htj2kdec` element.

mod allocation;
mod caps;
mod coded;
mod fields;
mod frame;
mod imp;
mod input;
mod negotiation;
mod output;
mod settings;

use gst::glib;
use gst::prelude::*;

glib::wrapper! {
    pub struct Htj2kDec(ObjectSubclass<imp::Htj2kDec>) @extends gst_video::VideoDecoder, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    // No other decoder takes what `htj2kparse` makes of HT streams. For Part 1 streams, every other one comes first.
    gst::Element::register(Some(plugin), "htj2kdec", gst::Rank::MARGINAL, Htj2kDec::static_type())
}

//! `rtpj2ksclpay`: cuts codestreams into RTP packets.

mod fragments;
mod imp;
mod resolutions;
mod timing;

use gst::glib;
use gst::prelude::*;

glib::wrapper! {
    pub struct Payloader(ObjectSubclass<imp::Payloader>) @extends gst_rtp::RTPBasePayload, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(Some(plugin), "rtpj2ksclpay", gst::Rank::SECONDARY, Payloader::static_type())
}

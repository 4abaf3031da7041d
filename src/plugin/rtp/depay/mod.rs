//! `rtpj2kscldepay`: restores codestreams from RTP packets, and conceals lost ones.

mod assembler;
mod conceal;
mod imp;

use gst::glib;
use gst::prelude::*;

glib::wrapper! {
    pub struct Depayloader(ObjectSubclass<imp::Depayloader>) @extends gst_rtp::RTPBaseDepayload, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(Some(plugin), "rtpj2kscldepay", gst::Rank::SECONDARY, Depayloader::static_type())
}

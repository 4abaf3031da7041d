//! `rtpj2ksclpay` and `rtpj2kscldepay`: JPEG 2000 over RTP as in RFC 9828 (`video/jpeg2000-scl`).
//!
//! Both parse bytes from outside. [`syntax`] and [`precincts`] check and bound what a codestream
//! claims, and the other modules read codestreams only through them.

mod assembler;
mod caps;
mod conceal;
mod depay;
mod fragments;
mod header;
mod pay;
mod precincts;
mod syntax;
mod timing;

use std::sync::LazyLock;

use gst::glib;
use gst::prelude::*;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new("rtpj2kscl", gst::DebugColorFlags::empty(), Some("RFC 9828 payloader and depayloader"))
});

glib::wrapper! {
    pub struct Payloader(ObjectSubclass<pay::Payloader>) @extends gst_rtp::RTPBasePayload, gst::Element, gst::Object;
}

glib::wrapper! {
    pub struct Depayloader(ObjectSubclass<depay::Depayloader>)
        @extends gst_rtp::RTPBaseDepayload, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(Some(plugin), "rtpj2ksclpay", gst::Rank::SECONDARY, Payloader::static_type())?;
    gst::Element::register(Some(plugin), "rtpj2kscldepay", gst::Rank::SECONDARY, Depayloader::static_type())
}

//! JPEG 2000 over RTP as in RFC 9828 (`video/jpeg2000-scl`).
//!
//! Both elements handle bytes from outside, and read codestreams only through [`crate::codec::syntax`].

mod caps;
mod depay;
mod header;
mod logging;
mod packet_order;
mod pay;

pub fn register(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    pay::register(plugin)?;
    depay::register(plugin)
}

//! Recognises bare HT codestreams and JPH files. GStreamer's own typefinders know neither CAP nor that brand.

use crate::codec::boxes::is_high_throughput;
use crate::plugin::common::codestream_caps::{HIGH_THROUGHPUT, JPH_FILE};

const SIGNATURE_BOX: &[u8] = b"\0\0\0\x0CjP  \r\n\x87\n";

pub fn register(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    let types = gst::Caps::from([HIGH_THROUGHPUT, JPH_FILE].map(gst::Structure::new_empty));
    let extensions = Some("j2c,jhc,jpc,jph");
    gst::TypeFind::register(Some(plugin), "htj2k_typefind", gst::Rank::PRIMARY, extensions, Some(&types), |find| {
        let name = match find.peek(0, 24) {
            Some(start) if is_high_throughput(start) => HIGH_THROUGHPUT,
            Some(start) if start.starts_with(SIGNATURE_BOX) && start.ends_with(b"ftypjph ") => JPH_FILE,
            _ => return,
        };
        find.suggest(gst::TypeFindProbability::Maximum, &gst::Caps::new_empty_simple(name));
    })
}

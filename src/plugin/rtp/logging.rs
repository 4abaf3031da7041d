//! The debug category of both elements.

use std::sync::LazyLock;

pub static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new("rtpj2kscl", gst::DebugColorFlags::empty(), Some("RFC 9828 payloader and depayloader"))
});

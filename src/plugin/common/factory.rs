//! The metadata and pad templates that the plugin's elements share.

pub const AUTHOR: &str = "The gst-plugin-htj2k project";

pub fn pad_templates(sink: gst::Caps, src: gst::Caps) -> [gst::PadTemplate; 2] {
    [("sink", gst::PadDirection::Sink, sink), ("src", gst::PadDirection::Src, src)].map(|(name, direction, caps)| {
        gst::PadTemplate::new(name, direction, gst::PadPresence::Always, &caps).expect("a legal template")
    })
}

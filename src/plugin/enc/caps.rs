//! The caps that the encoder's pads can take.

use gst::CapsIntersectMode::First;
use gst::prelude::*;
use gst_video::VideoEncoder;
use gst_video::prelude::*;

use super::settings::EncoderSettings;
use crate::codec::Format;
use crate::codec::geometry::Size;
use crate::codec::plan::MAX_SIDE;
use crate::plugin::common::codestream_caps::{BARE, BOXED, labels};
use crate::plugin::common::raw_caps::{KNOWN_FORMATS, raw_caps};
use crate::plugin::common::settings::{BackendKind, Settings};

pub fn sink_template() -> gst::Caps {
    raw_caps(&KNOWN_FORMATS, true)
}

pub fn src_template() -> gst::Caps {
    let side = gst::IntRange::new(1, MAX_SIDE as i32);
    let coded = |name| {
        let fields = gst::Structure::builder(name).field("alignment", "frame");
        fields.field("width", side).field("height", side).build()
    };
    [BARE, BOXED].map(coded).into()
}

/// What the sink pad takes now: the formats whose codestreams downstream takes.
pub fn acceptable(
    element: &VideoEncoder,
    settings: &Settings<EncoderSettings>,
    filter: Option<&gst::Caps>,
) -> gst::Caps {
    let downstream = element.src_pad().peer_query_caps(None);
    let mut formats = KNOWN_FORMATS.clone();
    formats.retain(|format| downstream.can_intersect(&labels(format)));
    if formats.is_empty() {
        return gst::Caps::new_empty();
    }
    let offer = |formats: &[&Format]| {
        let ours = raw_caps(formats, settings.backend.kind != BackendKind::Cpu);
        // Our order of fields: `videoconvert` ignores what a format loses unless `format` comes before the size.
        let caps = ours.intersect_with_mode(&element.proxy_getcaps(Some(&ours), None), First);
        // Our order of structures, or `cudaupload` would pass system memory through.
        filter.map_or_else(|| caps.clone(), |filter| caps.intersect_with_mode(filter, First))
    };
    let (allowed, refused): (Vec<_>, Vec<_>) =
        formats.into_iter().partition(|format| settings.codec.coding.resolve(format, Size::new(64, 64)).is_ok());
    // A converter sees only what the settings allow. A source with nothing else still links, and its error says why.
    let convertible = (filter.is_some() && !allowed.is_empty()).then(|| offer(&allowed));
    convertible.filter(|caps| !caps.is_empty()).unwrap_or_else(|| offer(&[allowed, refused].concat()))
}

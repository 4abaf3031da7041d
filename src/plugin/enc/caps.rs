//! The caps that the encoder's pads can take.

use gst::prelude::*;
use gst_video::VideoEncoder;
use gst_video::prelude::*;

use super::settings::EncoderSettings;
use crate::codec::MAX_SIDE;
use crate::codec::geometry::Size;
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
    // What the settings refuse stays on offer, last, so that the refusal can give its reason.
    formats.sort_by_cached_key(|format| settings.codec.coding.resolve(format, Size::new(64, 64)).is_err());
    let caps = element.proxy_getcaps(Some(&raw_caps(&formats, settings.backend.kind != BackendKind::Cpu)), None);
    // In this order and not the filter's, or `cudaupload` would pass system memory through.
    filter.map_or_else(|| caps.clone(), |filter| caps.intersect_with_mode(filter, gst::CapsIntersectMode::First))
}

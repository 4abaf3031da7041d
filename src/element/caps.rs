//! The caps that both pads can take.

use std::sync::LazyLock;

use gst::prelude::*;
use gst_video::VideoFormat;
use gst_video::prelude::*;

use super::Htj2kEnc;
use super::properties::{BackendKind, Properties};
use crate::codec::geometry::Size;
use crate::codec::{Colour, FORMATS, Format, MAX_SIDE};

pub const CUDA_MEMORY: &str = "memory:CUDAMemory";
pub const BARE: &str = "image/x-jpc";
pub const BOXED: &str = "image/x-j2c";

/// The formats that this GStreamer knows.
static KNOWN: LazyLock<Vec<&Format>> = LazyLock::new(|| {
    FORMATS.iter().filter(|format| VideoFormat::from_string(format.name) != VideoFormat::Unknown).collect()
});

pub fn sink_template() -> gst::Caps {
    raw(&KNOWN, true)
}

pub fn src_template() -> gst::Caps {
    let side = gst::IntRange::new(1, MAX_SIDE as i32);
    let coded = |name| {
        let fields = gst::Structure::builder(name).field("alignment", "frame");
        fields.field("width", side).field("height", side).build()
    };
    [BARE, BOXED].map(coded).into()
}

fn raw(formats: &[&Format], prefer_cuda: bool) -> gst::Caps {
    let side = gst::IntRange::new(1, MAX_SIDE as i32);
    let frames = gst::Structure::builder("video/x-raw")
        .field("format", gst::List::new(formats.iter().map(|format| format.name)))
        .field("width", side)
        .field("height", side)
        .field("framerate", gst::FractionRange::new(0, i32::MAX))
        .build();
    let mut fields = frames.clone();
    fields.set("interlace-mode", "alternate");
    let mut kinds = [
        (frames.clone(), gst::CapsFeatures::new([CUDA_MEMORY])),
        (frames, gst::CapsFeatures::new([gst::CAPS_FEATURE_MEMORY_SYSTEM_MEMORY])),
        (fields, gst::CapsFeatures::new([gst_video::CAPS_FEATURE_FORMAT_INTERLACED])),
    ];
    kinds.rotate_left(usize::from(!prefer_cuda));
    kinds.into()
}

/// What the sink pad takes now: the formats whose codestreams downstream takes.
pub fn acceptable(element: &Htj2kEnc, properties: &Properties, filter: Option<&gst::Caps>) -> gst::Caps {
    let downstream = element.src_pad().peer_query_caps(None);
    let mut formats = KNOWN.clone();
    formats.retain(|format| downstream.can_intersect(&coded(format)));
    if formats.is_empty() {
        return gst::Caps::new_empty();
    }
    // What the settings refuse stays on offer, last, so that the refusal can give its reason.
    formats.sort_by_cached_key(|format| properties.coding.resolve(format, Size::new(64, 64)).is_err());
    let caps = element.proxy_getcaps(Some(&raw(&formats, properties.backend != BackendKind::Cpu)), None);
    // In this order and not the filter's, or `cudaupload` would pass system memory through.
    filter.map_or_else(|| caps.clone(), |filter| caps.intersect_with_mode(filter, gst::CapsIntersectMode::First))
}

/// The `sampling` and `colorspace` fields. `chroma` is the second component's subsampling.
pub fn colour_fields(colour: Colour, components: usize, chroma: Size) -> (&'static [&'static str], &'static str) {
    match (colour, components, chroma.area()) {
        (Colour::Grey, ..) => (&["GRAYSCALE"], "GRAY"),
        (Colour::Rgb, 3, _) => (&["RGB"], "sRGB"),
        (Colour::Rgb, ..) => (&["RGBA"], "sRGB"),
        // The parser and the decoder know the first name, and `rtpj2kpay` the second.
        (Colour::YCbCr, 4, _) => (&["YCbCrA-4:4:4:4", "YCbCrA"], "sYUV"),
        (Colour::YCbCr, _, 1) => (&["YCbCr-4:4:4"], "sYUV"),
        (Colour::YCbCr, _, 2) => (&["YCbCr-4:2:2"], "sYUV"),
        (Colour::YCbCr, ..) => (&["YCbCr-4:2:0"], "sYUV"),
    }
}

/// Each way to label a format's codestreams, the preferred first.
pub fn coded(format: &Format) -> gst::Caps {
    let components = format.components;
    let chroma = components.get(1).unwrap_or(&components[0]).subsampling;
    let (samplings, colorspace) = colour_fields(format.colour, components.len(), chroma);
    let label = |name, sampling: &str| {
        gst::Structure::builder(name)
            .field("alignment", "frame")
            .field("sampling", sampling)
            .field("colorspace", colorspace)
            .field("num-components", components.len() as i32)
            .build()
    };
    [BARE, BOXED].into_iter().flat_map(|name| samplings.iter().map(move |sampling| label(name, sampling))).collect()
}

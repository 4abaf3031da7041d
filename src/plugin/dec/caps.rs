//! The decoder's pad templates, and the raw caps that a stream's labels give.

use gst_video::{VideoColorMatrix, VideoColorRange, VideoColorimetry, VideoFormat, VideoInfo};

use crate::codec::geometry::Size;
use crate::codec::{Colour, Format};
use crate::plugin::common::codestream_caps::{BARE, BOXED, HIGH_THROUGHPUT};
use crate::plugin::common::raw_caps::{KNOWN_FORMATS, raw_caps};

const PASSED_ON: [&str; 6] =
    ["framerate", "pixel-aspect-ratio", "chroma-site", "field-order", "multiview-mode", "multiview-flags"];
const HDR: [&str; 2] = ["mastering-display-info", "content-light-level"];

pub fn sink_template() -> gst::Caps {
    // `decodebin` must not skip the parser for a file of codestreams.
    let framed = gst::Structure::builder(HIGH_THROUGHPUT).field("alignment", "frame").build();
    [gst::Structure::new_empty(BARE), gst::Structure::new_empty(BOXED), framed].into()
}

pub fn src_template() -> gst::Caps {
    let all = raw_caps(&KNOWN_FORMATS, false);
    let frames = all.iter_with_features().filter(|(fields, _)| !fields.has_field("interlace-mode"));
    frames.map(|(fields, features)| (fields.to_owned(), features.to_owned())).collect()
}

/// A picture's size, whole and without the levels that are left out.
#[derive(Clone, Copy)]
pub struct Shape {
    pub whole: Size,
    pub reduced: Size,
    /// Whether two such pictures make a frame.
    pub has_fields: bool,
}

/// The caps in system memory, for the input's `labels`. `None` if a frame would have 4 GiB or more.
pub fn raw(labels: &gst::StructureRef, format: &Format, shape: Shape) -> Option<gst::Caps> {
    let set_size = |fields: &mut gst::StructureRef, size: Size| {
        fields.set("width", size.width as i32);
        fields.set("height", (size.height << u32::from(shape.has_fields)) as i32);
    };
    let copy = |fields: &mut gst::StructureRef, names: &[&str]| {
        for &name in names {
            labels.value(name).into_iter().for_each(|value| fields.set_value(name, value.clone()));
        }
    };
    let scan = match labels.get::<&str>("interlace-mode") {
        _ if shape.has_fields => "interleaved",
        // The low-pass filter has blended two fields that were coded as one picture.
        Ok(woven @ ("interleaved" | "mixed")) if shape.reduced == shape.whole => woven,
        _ => "progressive",
    };
    let mut fields =
        gst::Structure::builder("video/x-raw").field("format", format.name).field("interlace-mode", scan).build();
    copy(&mut fields, &PASSED_ON);
    // GStreamer's default colorimetry and chroma site go by the size, and must not change with `reduce`.
    set_size(&mut fields, shape.whole);
    let defaults =
        VideoInfo::builder(VideoFormat::from_string(format.name), 16, fields.get::<i32>("height").ok()? as u32);
    let default = defaults.build().ok()?.colorimetry();
    if let Some(label) = labels.get::<&str>("colorimetry").ok().and_then(|name| name.parse().ok()) {
        fields.set("colorimetry", colorimetry(label, default, format.colour).to_string());
    }
    let mut caps = VideoInfo::from_caps(&gst::Caps::from(fields)).ok()?.to_caps().ok()?;
    let fields = caps.make_mut().structure_mut(0)?;
    set_size(fields, shape.reduced);
    copy(fields, &HDR);
    Some(caps)
}

/// Makes the range and the matrix suit the samples. GStreamer would otherwise drop the primaries and the transfer too.
fn colorimetry(label: VideoColorimetry, default: VideoColorimetry, colour: Colour) -> VideoColorimetry {
    let matrix = match (colour, label.matrix()) {
        (Colour::YCbCr, VideoColorMatrix::Rgb) => return default,
        (Colour::Rgb, _) | (Colour::YCbCr, VideoColorMatrix::Unknown) => default.matrix(),
        (_, matrix) => matrix,
    };
    // A label made for YCbCr, such as `bt709` on RGB, says nothing of RGB's range.
    let has_range = label.range() != VideoColorRange::Unknown && (colour != Colour::Rgb || matrix == label.matrix());
    let range = if has_range { label.range() } else { default.range() };
    VideoColorimetry::new(range, matrix, label.transfer(), label.primaries())
}

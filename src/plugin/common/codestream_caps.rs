//! The one mapping between a codestream and its caps.

use crate::codec::geometry::Size;
use crate::codec::syntax::Image;
use crate::codec::{Colour, Format};

/// A codestream from SOC to EOC.
pub const BARE: &str = "image/x-jpc";
/// A codestream in a `jp2c` box.
pub const BOXED: &str = "image/x-j2c";
/// A bare codestream that is known to have HT code-blocks. Under the other two names it could be Part 1.
pub const HIGH_THROUGHPUT: &str = "image/x-jphc";
/// Whole files with boxes, of Part 1's brand and of Part 15's.
pub const JP2_FILE: &str = "image/jp2";
pub const JPH_FILE: &str = "image/jph";

const FULL_SIZE: Size = Size::new(1, 1);
/// The chroma subsamplings that caps have a name for.
const CHROMA_NAMES: [(Size, &[&str]); 5] = [
    (FULL_SIZE, &["YCbCr-4:4:4"]),
    (Size::new(2, 1), &["YCbCr-4:2:2"]),
    (Size::new(2, 2), &["YCbCr-4:2:0"]),
    (Size::new(4, 1), &["YCbCr-4:1:1"]),
    (Size::new(4, 4), &["YCbCr-4:1:0"]),
];

/// What the components of a codestream are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    pub colour: Colour,
    pub components: usize,
    /// The second component's subsampling, relative to the first.
    pub chroma: Size,
}

impl Sampling {
    pub fn of_format(format: &Format) -> Sampling {
        let chroma = format.components.get(1).map_or(FULL_SIZE, |component| component.subsampling);
        Sampling { colour: format.colour, components: format.components.len(), chroma }
    }

    /// A codestream does not name its colour space, so the first of these rules that applies decides:
    ///
    /// 1. Fewer than three components are grey.
    /// 2. Subsampled components are YCbCr.
    /// 3. A `label` from the container, the caps or the RTP header holds.
    /// 4. Components with the colour transform are RGB, and those without are YCbCr, as `htj2kenc` writes them.
    pub fn of_codestream(image: &Image, has_colour_transform: bool, label: Option<Colour>) -> Sampling {
        let components = image.components.len();
        let [first, second, _, ..] = &image.components[..] else {
            return Sampling { colour: Colour::Grey, components, chroma: FULL_SIZE };
        };
        let chroma = second.subsampling.div_ceil(first.subsampling);
        let is_rgb = chroma == FULL_SIZE && label.map_or(has_colour_transform, |label| label == Colour::Rgb);
        Sampling { colour: if is_rgb { Colour::Rgb } else { Colour::YCbCr }, components, chroma }
    }

    /// Whether caps have a name for this count of components and this subsampling. If not, [`Self::name`] is a guess.
    pub fn has_name(self) -> bool {
        matches!(self.components, 1 | 3 | 4) && CHROMA_NAMES.iter().any(|&(chroma, _)| chroma == self.chroma)
    }

    /// The value of `sampling`.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// The value of `colorspace`.
    pub fn colorspace(self) -> &'static str {
        match self.colour {
            Colour::Grey => "GRAY",
            Colour::Rgb => "sRGB",
            Colour::YCbCr => "sYUV",
        }
    }

    /// The caps of one codestream in each buffer, under the preferred name.
    pub fn structure(self, media_type: &str) -> gst::Structure {
        gst::Structure::builder(media_type)
            .field("alignment", "frame")
            .field("sampling", self.name())
            .field("colorspace", self.colorspace())
            .field("num-components", self.components as i32)
            .build()
    }

    fn names(self) -> &'static [&'static str] {
        match (self.colour, self.components) {
            (Colour::Grey, _) => &["GRAYSCALE"],
            (Colour::Rgb, 3) => &["RGB"],
            (Colour::Rgb, _) => &["RGBA"],
            (Colour::YCbCr, 3) => {
                CHROMA_NAMES.iter().find(|(chroma, _)| *chroma == self.chroma).unwrap_or(&CHROMA_NAMES[0]).1
            }
            // `rtpj2kpay` knows only the second names. The parser and `openjpegdec` know only 4:4:4:4, and that
            // decoder in GStreamer 1.22 misreads alpha with subsampled chroma. So these names keep it from linking.
            (Colour::YCbCr, _) => match (self.chroma.width, self.chroma.height) {
                (2, 1) => &["YCbCrA-4:2:2:4", "YCbCrA"],
                (2, 2) => &["YCbCrA-4:2:0:4", "YCbCrA"],
                _ => &["YCbCrA-4:4:4:4", "YCbCrA"],
            },
        }
    }
}

/// Each way to label a raw format's codestreams, the preferred first.
pub fn labels(format: &Format) -> gst::Caps {
    let sampling = Sampling::of_format(format);
    let label = |media_type, name: &str| {
        let mut label = sampling.structure(media_type);
        label.set("sampling", name);
        label
    };
    [BARE, BOXED]
        .into_iter()
        .flat_map(|media_type| sampling.names().iter().map(move |name| label(media_type, name)))
        .collect()
}

/// The colour space that a codestream's caps name.
pub fn colour_label(caps: &gst::StructureRef) -> Option<Colour> {
    match caps.get::<&str>("sampling").or(caps.get("colorspace")).ok()? {
        "GRAYSCALE" | "GRAY" => Some(Colour::Grey),
        "RGB" | "RGBA" | "BGR" | "BGRA" | "sRGB" => Some(Colour::Rgb),
        _ => Some(Colour::YCbCr),
    }
}

/// Whether `downstream` takes one field in each buffer under `interlace-mode=alternate`.
///
/// GStreamer's decoders and muxers do not, though their caps leave the mode open: `openjpegdec` fails, and `mxfmux`
/// gives each field a frame's time. They get fields as progressive pictures: see [`field_rate_and_aspect`].
pub fn knows_fields(downstream: &gst::CapsRef, media_type: &str) -> bool {
    const MODE: &str = "interlace-mode";
    let alternate = gst::Structure::builder(media_type).field(MODE, "alternate").build();
    downstream.is_any() || downstream.iter().any(|offer| offer.has_field(MODE) && offer.can_intersect(&alternate))
}

/// Answers a caps query so that [`knows_fields`] holds. A source that asks with a filter could settle on fields by mistake.
pub fn with_fields(caps: gst::Caps, filter: Option<&gst::Caps>) -> gst::Caps {
    if let Some(filter) = filter {
        return filter.intersect_with_mode(&caps, gst::CapsIntersectMode::First);
    }
    let mut fields = caps.clone();
    fields.make_mut().set("interlace-mode", "alternate");
    fields.make_mut().append(caps);
    fields
}

/// Whether a buffer holds one field, given the height of its codestream. Some demuxers call such fields interleaved.
pub fn is_one_field(caps: &gst::StructureRef, height: u32) -> bool {
    match caps.get::<&str>("interlace-mode") {
        Ok("alternate") => true,
        Ok("progressive") | Err(_) => false,
        Ok(_) => caps.get::<i32>("height").is_ok_and(|frame| frame > 1 && (frame as u32).div_ceil(2) == height),
    }
}

/// The frame rate and pixel aspect ratio of fields as progressive pictures, given the frame's. `None` on overflow.
///
/// A field has half the height at twice the rate. Its pixels are twice as tall, so that it keeps the frame's shape.
pub fn field_rate_and_aspect(rate: gst::Fraction, aspect: gst::Fraction) -> Option<(gst::Fraction, gst::Fraction)> {
    let rate = gst::Fraction::new(rate.numer().checked_mul(2)?, rate.denom());
    Some((rate, gst::Fraction::new(aspect.numer(), aspect.denom().checked_mul(2)?)))
}

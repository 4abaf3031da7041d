//! Between `image/x-jpc` caps on one side, and the RFC's colour fields and SDP parameters on the other.

use gst_video::{VideoColorMatrix, VideoColorPrimaries, VideoColorRange, VideoColorimetry, VideoTransferFunction};

use super::header::{Colour, Scan};
use super::syntax::Image;

pub const ENCODING_NAME: &str = "JPEG2000-SCL";
pub const CLOCK_RATE: u32 = 90_000;

const RGB_MATRIX: u8 = 0;
const UNSPECIFIED: u8 = 2;

/// The values of the `pixel` parameter, with their sampling and their primaries, transfer and matrix.
const PIXEL_FORMATS: [(&str, &str, [u8; 3]); 9] = [
    ("rgb444sdr", "RGB", [1, 1, 0]),
    ("rgb444wcg", "RGB", [9, 1, 0]),
    ("rgb444pq", "RGB", [9, 16, 0]),
    ("rgb444hlg", "RGB", [9, 18, 0]),
    ("ycbcr420sdr", "YCbCr-4:2:0", [1, 1, 1]),
    ("ycbcr422sdr", "YCbCr-4:2:2", [1, 1, 1]),
    ("ycbcr422wcg", "YCbCr-4:2:2", [9, 1, 9]),
    ("ycbcr422pq", "YCbCr-4:2:2", [9, 16, 9]),
    ("ycbcr422hlg", "YCbCr-4:2:2", [9, 18, 9]),
];

/// The payloader's adds a payload type.
pub fn packets_template(payload: Option<gst::IntRange<i32>>) -> gst::Caps {
    let rtp = gst::Caps::builder("application/x-rtp").field("media", "video").field_if_some("payload", payload);
    rtp.field("clock-rate", CLOCK_RATE as i32).field("encoding-name", ENCODING_NAME).build()
}

pub fn codestreams_template() -> gst::Caps {
    // The first tells an encoder that fields are understood here, as they are not by muxers and decoders.
    "image/x-jpc, interlace-mode=alternate; image/x-jpc".parse().expect("legal caps")
}

fn narrow([primaries, transfer, matrix]: [u8; 3]) -> Colour {
    Colour { primaries, transfer, matrix, full_range: false }
}

fn is_positive(rate: &gst::Fraction) -> bool {
    rate.numer() > 0 && rate.denom() > 0
}

/// A frame's duration, or a field's.
pub fn picture_duration(framerate: Option<gst::Fraction>, scan: Scan) -> Option<gst::ClockTime> {
    let rate = framerate?;
    let pictures = rate.numer() as u64 * u64::from(scan.pictures_a_frame());
    Some(gst::ClockTime::SECOND * rate.denom() as u64 / pictures)
}

/// What the payloader's input caps say.
#[derive(Default)]
pub struct Source {
    pub framerate: Option<gst::Fraction>,
    /// Whether each buffer is a field.
    pub has_fields: bool,
    pub top_first: Option<bool>,
    colorimetry: Option<VideoColorimetry>,
    /// Unknown without `sampling` and `colorspace`.
    is_rgb: Option<bool>,
    /// The colour fields can only describe components in the order R, G, B.
    is_bgr: bool,
}

impl Source {
    pub fn new(caps: &gst::StructureRef) -> Source {
        let text = |name| caps.get::<&str>(name).ok();
        let is_bgr = text("sampling").is_some_and(|sampling| sampling.starts_with("BGR"));
        Source {
            framerate: caps.get("framerate").ok().filter(is_positive),
            has_fields: text("interlace-mode") == Some("alternate"),
            top_first: match text("field-order") {
                Some("top-field-first") => Some(true),
                Some("bottom-field-first") => Some(false),
                _ => None,
            },
            colorimetry: text("colorimetry").and_then(|name| name.parse().ok()),
            is_rgb: text("sampling").or(text("colorspace")).map(|name| name.contains("RGB")),
            is_bgr,
        }
    }

    pub fn colour(&self, image: &Image) -> Option<Colour> {
        if self.is_bgr || image.components.len() > 4 {
            return None;
        }
        let Some(colorimetry) = self.colorimetry else {
            // A receiver that is told nothing takes full-size components for RGB.
            let is_mistakable = self.is_rgb == Some(false) && sampling(image, None).starts_with("RGB");
            return is_mistakable.then(|| narrow([UNSPECIFIED; 3]));
        };
        let matrix = match (self.is_rgb, colorimetry.matrix().to_iso() as u8) {
            (Some(true), _) => RGB_MATRIX,
            (Some(false), RGB_MATRIX) => UNSPECIFIED,
            (_, matrix) => matrix,
        };
        Some(Colour {
            primaries: colorimetry.primaries().to_iso() as u8,
            transfer: colorimetry.transfer().to_iso() as u8,
            matrix,
            full_range: colorimetry.range() == VideoColorRange::Range0_255,
        })
    }

    /// SDP's parameters are text, and so they are in caps.
    pub fn parameters(&self, image: &Image, scan: Scan) -> gst::Structure {
        let pixel = self.colour(image).and_then(|colour| {
            let allowed = Colour { full_range: colour.full_range && colour.matrix != RGB_MATRIX, ..colour };
            let own = (sampling(image, Some(colour)), allowed);
            PIXEL_FORMATS.iter().find(|&&(_, sampling, codes)| (sampling, narrow(codes)) == own)
        });
        let sample = [8, 10, 12, 16]
            .into_iter()
            .find(|&depth| image.components.iter().all(|component| component.depth == depth && !component.signed));
        let signal = match scan {
            Scan::Progressive => "prog",
            _ if scan.has_bottom_field_first() => "bff",
            _ => "tff",
        };
        let framerate = self.framerate.map(|rate| f64::from(rate.numer()) / f64::from(rate.denom()));
        gst::Structure::builder("parameters")
            .field_if_some("pixel", pixel.map(|(name, ..)| *name))
            .field_if_some("sample", sample.map(|depth| depth.to_string()))
            .field("width", image.area.width().to_string())
            .field("height", frame_height(image, scan).to_string())
            .field("signal", signal)
            .field_if_some("a-framerate", framerate.map(|rate| rate.to_string()))
            .build()
    }
}

/// What the depayloader's input caps add to the packets.
#[derive(Clone, Copy, Default)]
pub struct Session {
    pub framerate: Option<gst::Fraction>,
    /// For a sender that leaves the colour fields empty.
    colour: Option<Colour>,
}

impl Session {
    pub fn new(caps: &gst::StructureRef) -> Session {
        let text = |name| caps.get::<&str>(name).ok();
        let framerate = text("a-framerate").and_then(|rate| gst::Fraction::approximate_f64(rate.trim().parse().ok()?));
        let pixel = PIXEL_FORMATS.iter().find(|(name, ..)| text("pixel") == Some(name));
        Session { framerate: framerate.filter(is_positive), colour: pixel.map(|&(.., codes)| narrow(codes)) }
    }

    /// The picture is small enough for the integers of caps.
    pub fn caps(&self, image: &Image, scan: Scan, colour: Option<Colour>) -> gst::Caps {
        let colour = colour.or(self.colour);
        let sampling = sampling(image, colour);
        let colorspace = match sampling {
            "GRAYSCALE" => "GRAY",
            "RGB" | "RGBA" => "sRGB",
            _ => "sYUV",
        };
        let has_fields = scan != Scan::Progressive;
        let field_order = if scan.has_bottom_field_first() { "bottom-field-first" } else { "top-field-first" };
        gst::Caps::builder("image/x-jpc")
            .field("alignment", "frame")
            .field("width", image.area.width() as i32)
            .field("height", frame_height(image, scan) as i32)
            .field("framerate", self.framerate.unwrap_or(gst::Fraction::new(0, 1)))
            .field("interlace-mode", if has_fields { "alternate" } else { "progressive" })
            .field_if("field-order", field_order, has_fields)
            .field("sampling", sampling)
            .field("colorspace", colorspace)
            .field_if_some("colorimetry", colour.and_then(colorimetry))
            .field("num-components", image.components.len() as i32)
            .build()
    }

    /// GStreamer's decoders and muxers know nothing of fields. For them, as from the encoder, a field is
    /// a progressive picture of half the height at twice the rate.
    pub fn adapt_fields(&self, caps: &mut gst::CapsRef, image: &Image, downstream: &gst::Caps) {
        let names_fields = |offer: &gst::StructureRef| {
            offer.has_field("interlace-mode") && caps.iter().any(|ours| ours.can_intersect(offer))
        };
        if downstream.is_any() || downstream.iter().any(names_fields) {
            return;
        }
        let field_rate =
            self.framerate.and_then(|rate| Some(gst::Fraction::new(rate.numer().checked_mul(2)?, rate.denom())));
        for fields in caps.iter_mut() {
            fields.remove_field("field-order");
            fields.set("interlace-mode", "progressive");
            fields.set("height", image.area.height() as i32);
            fields.set("framerate", field_rate.unwrap_or(gst::Fraction::new(0, 1)));
            fields.set("pixel-aspect-ratio", gst::Fraction::new(1, 2));
        }
    }
}

fn frame_height(image: &Image, scan: Scan) -> u64 {
    u64::from(image.area.height()) * u64::from(scan.pictures_a_frame())
}

fn colorimetry(colour: Colour) -> Option<String> {
    let range = if colour.full_range { VideoColorRange::Range0_255 } else { VideoColorRange::Range16_235 };
    let colorimetry = VideoColorimetry::new(
        range,
        VideoColorMatrix::from_iso(colour.matrix.into()),
        VideoTransferFunction::from_iso(colour.transfer.into()),
        VideoColorPrimaries::from_iso(colour.primaries.into()),
    );
    (colour != narrow([UNSPECIFIED; 3])).then(|| colorimetry.to_string())
}

fn sampling(image: &Image, colour: Option<Colour>) -> &'static str {
    let [luma, chroma, _, rest @ ..] = &image.components[..] else { return "GRAYSCALE" };
    let is_rgb = image.has_colour_transform || colour.is_none_or(|colour| colour.matrix == RGB_MATRIX);
    let (luma, chroma) = (luma.subsampling, chroma.subsampling);
    match (chroma.width / luma.width, chroma.height / luma.height, is_rgb, rest.is_empty()) {
        (2, 1, ..) => "YCbCr-4:2:2",
        (2, 2, ..) => "YCbCr-4:2:0",
        (4, 1, ..) => "YCbCr-4:1:1",
        (4, 4, ..) => "YCbCr-4:1:0",
        (.., true, true) => "RGB",
        (.., true, false) => "RGBA",
        (.., false, true) => "YCbCr-4:4:4",
        (.., false, false) => "YCbCrA-4:4:4:4",
    }
}

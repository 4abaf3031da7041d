//! Between `image/x-jpc` caps on one side, and the RFC's colour fields and SDP parameters on the other.

use gst_video::{VideoColorMatrix, VideoColorPrimaries, VideoColorRange, VideoColorimetry, VideoTransferFunction};

use super::header::{ColourCodes, Scan};
use crate::codec::Colour;
use crate::codec::syntax::{Headers, Image};
use crate::plugin::common::codestream_caps::{BARE, Sampling, colour_label, field_rate_and_aspect};

pub const ENCODING_NAME: &str = "JPEG2000-SCL";
pub const CLOCK_RATE: u32 = 90_000;

const RGB_MATRIX: u8 = 0;
const UNSPECIFIED: u8 = 2;
/// H.273 has three codes for one transfer curve. With BT.2020's primaries the RFC takes the first, and caps the others.
const BT709_TRANSFER: u8 = 1;
const BT2020_10_TRANSFER: u8 = 14;
const BT2020_12_TRANSFER: u8 = 15;
const BT2020_PRIMARIES: u8 = 9;
const UNKNOWN_RATE: gst::Fraction = gst::Fraction::from_integer(0);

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

fn narrow([primaries, transfer, matrix]: [u8; 3]) -> ColourCodes {
    ColourCodes { primaries, transfer, matrix, full_range: false }
}

fn is_positive(rate: &gst::Fraction) -> bool {
    rate.numer() > 0 && rate.denom() > 0
}

/// SDP's rate is a decimal, so 29.97, 59.94 and 23.976 or 23.98 stand for the rates over 1001.
fn parse_rate(text: &str) -> Option<gst::Fraction> {
    if let Some((frames, seconds)) = text.split_once('/') {
        let [frames, seconds] = [frames, seconds].map(|number| number.trim().parse().ok().filter(|&number| number > 0));
        return Some(gst::Fraction::new(frames?, seconds?));
    }
    let rate = text.trim().parse::<f64>().ok().filter(|rate| (0.0..1e6).contains(rate))?;
    let nominal = rate.ceil();
    let is_over_1001 = nominal > rate && (nominal / 1.001 - rate).abs() < 0.005;
    if is_over_1001 {
        Some(gst::Fraction::new(nominal as i32 * 1000, 1001))
    } else {
        gst::Fraction::approximate_f64(rate)
    }
}

fn format_rate(rate: gst::Fraction) -> String {
    let exact = f64::from(rate.numer()) / f64::from(rate.denom());
    let short = ((exact * 1000.0).round() / 1000.0).to_string();
    if parse_rate(&short) == Some(rate) { short } else { exact.to_string() }
}

/// A frame's duration, or a field's.
pub fn picture_duration(framerate: Option<gst::Fraction>, scan: Scan) -> Option<gst::ClockTime> {
    let rate = framerate?;
    let pictures = rate.numer() as u64 * u64::from(scan.pictures_per_frame());
    Some(gst::ClockTime::SECOND * rate.denom() as u64 / pictures)
}

/// What the payloader's input caps say.
#[derive(Default)]
pub struct InputCaps {
    pub framerate: Option<gst::Fraction>,
    /// Whether each buffer is a field.
    pub has_fields: bool,
    pub top_first: Option<bool>,
    colorimetry: Option<VideoColorimetry>,
    /// Unknown without `sampling` and `colorspace`.
    label: Option<Colour>,
    /// The colour fields can only describe components in the order R, G, B.
    is_bgr: bool,
}

impl InputCaps {
    pub fn new(caps: &gst::StructureRef) -> InputCaps {
        let text = |name| caps.get::<&str>(name).ok();
        let is_bgr = text("sampling").is_some_and(|sampling| sampling.starts_with("BGR"));
        InputCaps {
            framerate: caps.get("framerate").ok().filter(is_positive),
            has_fields: text("interlace-mode") == Some("alternate"),
            top_first: match text("field-order") {
                Some("top-field-first") => Some(true),
                Some("bottom-field-first") => Some(false),
                _ => None,
            },
            colorimetry: text("colorimetry").and_then(|name| name.parse().ok()),
            label: colour_label(caps),
            is_bgr,
        }
    }

    pub fn colour(&self, headers: &Headers) -> Option<ColourCodes> {
        let (image, has_colour_transform) = (&headers.image, headers.has_colour_transform());
        if self.is_bgr || image.components.len() > 4 {
            return None;
        }
        let Some(colorimetry) = self.colorimetry else {
            // Receivers differ in what they take unlabelled full-size components for, so the matrix tells them.
            let is_ambiguous =
                Sampling::of_codestream(image, has_colour_transform, Some(Colour::Rgb)).colour == Colour::Rgb;
            return match self.label.filter(|_| is_ambiguous)? {
                Colour::Rgb if has_colour_transform => None,
                Colour::Rgb => Some(ColourCodes { full_range: true, ..narrow([UNSPECIFIED, UNSPECIFIED, RGB_MATRIX]) }),
                _ => Some(narrow([UNSPECIFIED; 3])),
            };
        };
        let matrix =
            match (self.label.or(has_colour_transform.then_some(Colour::Rgb)), colorimetry.matrix().to_iso() as u8) {
                (Some(Colour::Rgb), _) => RGB_MATRIX,
                (Some(_), RGB_MATRIX) => UNSPECIFIED,
                (_, matrix) => matrix,
            };
        let (primaries, transfer) = (colorimetry.primaries().to_iso() as u8, colorimetry.transfer().to_iso() as u8);
        let is_bt2020 = primaries == BT2020_PRIMARIES && matches!(transfer, BT2020_10_TRANSFER | BT2020_12_TRANSFER);
        Some(ColourCodes {
            primaries,
            transfer: if is_bt2020 { BT709_TRANSFER } else { transfer },
            matrix,
            full_range: colorimetry.range() == VideoColorRange::Range0_255,
        })
    }

    /// SDP's parameters are text, and so they are in caps.
    pub fn parameters(&self, headers: &Headers, scan: Scan) -> gst::Structure {
        let image = &headers.image;
        let pixel = self.colour(headers).and_then(|colour| {
            let allowed = ColourCodes { full_range: colour.full_range && colour.matrix != RGB_MATRIX, ..colour };
            let own = (sampling(image, headers.has_colour_transform(), Some(colour)).name(), allowed);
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
        gst::Structure::builder("parameters")
            .field_if_some("pixel", pixel.map(|(name, ..)| *name))
            .field_if_some("sample", sample.map(|depth| depth.to_string()))
            .field("width", image.area.width().to_string())
            .field("height", frame_height(image, scan).to_string())
            .field("signal", signal)
            .field_if_some("a-framerate", self.framerate.map(format_rate))
            .build()
    }
}

/// What the depayloader's input caps add to the packets.
#[derive(Clone, Copy, Default)]
pub struct SessionCaps {
    pub framerate: Option<gst::Fraction>,
    /// For a sender that leaves the colour fields empty.
    colour: Option<ColourCodes>,
}

impl SessionCaps {
    pub fn new(caps: &gst::StructureRef) -> SessionCaps {
        let text = |name| caps.get::<&str>(name).ok();
        let framerate = text("exactframerate").or(text("a-framerate")).and_then(parse_rate);
        let pixel =
            PIXEL_FORMATS.iter().find(|(name, ..)| text("pixel").is_some_and(|pixel| pixel.eq_ignore_ascii_case(name)));
        SessionCaps { framerate: framerate.filter(is_positive), colour: pixel.map(|&(.., codes)| narrow(codes)) }
    }

    /// The picture is small enough for the integers of caps.
    pub fn caps(
        &self,
        image: &Image,
        has_colour_transform: bool,
        scan: Scan,
        colour: Option<ColourCodes>,
    ) -> gst::Caps {
        let colour = colour.or(self.colour);
        let mut caps = sampling(image, has_colour_transform, colour).structure(BARE);
        let has_fields = scan != Scan::Progressive;
        let field_order = if scan.has_bottom_field_first() { "bottom-field-first" } else { "top-field-first" };
        caps.set("width", image.area.width() as i32);
        caps.set("height", frame_height(image, scan) as i32);
        caps.set("framerate", self.framerate.unwrap_or(UNKNOWN_RATE));
        caps.set("interlace-mode", if has_fields { "alternate" } else { "progressive" });
        caps.set_if("field-order", field_order, has_fields);
        caps.set_if_some("colorimetry", colour.and_then(|colour| colorimetry(colour, image.components[0].depth)));
        caps.into()
    }

    /// The RFC carries no pixel aspect ratio, so the frame's pixels count as square.
    pub fn label_fields_as_pictures(&self, caps: &mut gst::CapsRef, image: &Image) {
        let of_field = |rate| field_rate_and_aspect(rate, gst::Fraction::new(1, 1));
        let (rate, aspect) = self.framerate.and_then(of_field).or(of_field(UNKNOWN_RATE)).expect("0 can be doubled");
        for fields in caps.iter_mut() {
            fields.remove_field("field-order");
            fields.set("interlace-mode", "progressive");
            fields.set("height", image.area.height() as i32);
            fields.set("framerate", rate);
            fields.set("pixel-aspect-ratio", aspect);
        }
    }
}

fn frame_height(image: &Image, scan: Scan) -> u64 {
    u64::from(image.area.height()) * u64::from(scan.pictures_per_frame())
}

fn colorimetry(mut colour: ColourCodes, depth: u32) -> Option<String> {
    if (colour.primaries, colour.transfer) == (BT2020_PRIMARIES, BT709_TRANSFER) {
        colour.transfer = if depth > 10 { BT2020_12_TRANSFER } else { BT2020_10_TRANSFER };
    }
    let range = if colour.full_range { VideoColorRange::Range0_255 } else { VideoColorRange::Range16_235 };
    let colorimetry = VideoColorimetry::new(
        range,
        VideoColorMatrix::from_iso(colour.matrix.into()),
        VideoTransferFunction::from_iso(colour.transfer.into()),
        VideoColorPrimaries::from_iso(colour.primaries.into()),
    );
    (colour != narrow([UNSPECIFIED; 3])).then(|| colorimetry.to_string())
}

fn sampling(image: &Image, has_colour_transform: bool, codes: Option<ColourCodes>) -> Sampling {
    let label = codes.and_then(|codes| match codes.matrix {
        RGB_MATRIX => Some(Colour::Rgb),
        UNSPECIFIED => None,
        _ => Some(Colour::YCbCr),
    });
    Sampling::of_codestream(image, has_colour_transform, label)
}

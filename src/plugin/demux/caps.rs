//! From a container's labels to caps and metas.

use gst_video::{
    ValidVideoTimeCode, VideoBufferFlags, VideoColorMatrix, VideoColorPrimaries, VideoColorRange, VideoColorimetry,
    VideoContentLightLevel, VideoMasteringDisplayInfo, VideoMasteringDisplayInfoCoordinate, VideoTimeCode,
    VideoTimeCodeFlags, VideoTransferFunction,
};

use crate::codec::Colour;
use crate::container::{Audio, Colorimetry, FieldOrder, Picture, Ratio, Scan, Timecode};
use crate::plugin::common::codestream_caps::{BARE, Sampling, field_rate_and_aspect};

fn fraction(ratio: Ratio) -> gst::Fraction {
    gst::Fraction::new(ratio.numer as i32, ratio.denom as i32)
}

/// Fields that are coded apart become progressive pictures unless downstream `knows_fields`.
pub fn picture(picture: &Picture, knows_fields: bool) -> gst::Caps {
    let (header, size) = (&picture.header, picture.header.image.area.size());
    let mut timing = (picture.rate.map_or(gst::Fraction::new(0, 1), fraction), fraction(picture.pixel_aspect));
    let (mode, order, pictures) = match picture.scan {
        Scan::Progressive => ("progressive", None, 1),
        Scan::Woven(order) => ("interleaved", Some(order), 1),
        Scan::Fields(order) if knows_fields => ("alternate", Some(order), 2),
        Scan::Fields(_) => {
            timing = field_rate_and_aspect(timing.0, timing.1).unwrap_or(timing);
            ("progressive", None, 1)
        }
    };
    let sampling = Sampling::of_codestream(&header.image, header.coding.has_colour_transform, Some(picture.colour));
    let mut fields = sampling.structure(BARE);
    fields.set("width", i32::try_from(size.width).unwrap_or(i32::MAX));
    fields.set("height", i32::try_from(size.height.saturating_mul(pictures)).unwrap_or(i32::MAX));
    fields.set("framerate", timing.0);
    fields.set("pixel-aspect-ratio", timing.1);
    fields.set("interlace-mode", mode);
    let name = |order| if order == FieldOrder::TopFirst { "top-field-first" } else { "bottom-field-first" };
    fields.set_if_some("field-order", order.map(name));
    fields.set_if_some("colorimetry", colorimetry(picture.colorimetry, picture.colour));

    let mut caps = gst::Caps::from(fields);
    if let Some(display) = picture.mastering_display {
        let point = |[x, y]: [u16; 2]| VideoMasteringDisplayInfoCoordinate { x, y };
        let (primaries, white) = (display.primaries.map(point), point(display.white));
        VideoMasteringDisplayInfo::new(primaries, white, display.max_luminance, display.min_luminance)
            .add_to_caps(caps.make_mut());
    }
    if let Some(light) = picture.content_light {
        VideoContentLightLevel::new(light.max, light.max_frame_average).add_to_caps(caps.make_mut());
    }
    caps
}

/// `None` where the file says nothing that a decoder would not assume.
fn colorimetry(labels: Colorimetry, colour: Colour) -> Option<String> {
    let Colorimetry { primaries, transfer, matrix, full_range } = labels;
    let has_codes =
        [primaries, transfer] != [Colorimetry::UNSPECIFIED; 2] || ![0, Colorimetry::UNSPECIFIED].contains(&matrix);
    (has_codes || full_range == (colour == Colour::YCbCr)).then_some(())?;
    let colorimetry = VideoColorimetry::new(
        if full_range { VideoColorRange::Range0_255 } else { VideoColorRange::Range16_235 },
        VideoColorMatrix::from_iso(matrix.into()),
        VideoTransferFunction::from_iso(transfer.into()),
        VideoColorPrimaries::from_iso(primaries.into()),
    );
    Some(colorimetry.to_string())
}

/// The flags of the picture in this edit unit.
pub fn picture_flags(scan: Scan, unit: u64) -> VideoBufferFlags {
    VideoBufferFlags::INTERLACED
        | match scan {
            Scan::Progressive => return VideoBufferFlags::empty(),
            Scan::Woven(FieldOrder::TopFirst) => VideoBufferFlags::TFF,
            Scan::Woven(FieldOrder::BottomFirst) => VideoBufferFlags::empty(),
            Scan::Fields(order) if (order == FieldOrder::TopFirst) == unit.is_multiple_of(2) => {
                VideoBufferFlags::TOP_FIELD
            }
            Scan::Fields(_) => VideoBufferFlags::BOTTOM_FIELD,
        }
}

/// The timecode of this edit unit. `None` at a rate for which GStreamer has none.
pub fn timecode(start: Timecode, unit: u64, edit_rate: Ratio) -> Option<ValidVideoTimeCode> {
    let flags = if start.drop_frame { VideoTimeCodeFlags::DROP_FRAME } else { VideoTimeCodeFlags::empty() };
    let mut timecode =
        ValidVideoTimeCode::try_from(VideoTimeCode::new(fraction(start.rate), None, flags, 0, 0, 0, 0, 0)).ok()?;
    let elapsed = u128::from(unit) * u128::from(start.rate.numer) * u128::from(edit_rate.denom)
        / (u128::from(start.rate.denom) * u128::from(edit_rate.numer));
    timecode.add_frames(i64::from(start.frames) + i64::from(u32::try_from(elapsed).ok()?));
    Some(timecode)
}

pub fn audio(audio: &Audio) -> gst::Caps {
    // GStreamer's mask has a second LFE before the side pair.
    let mask = match u64::from(audio.speakers) {
        0 if audio.channels == 2 => 0b11,
        speakers => speakers & 0x1FF | (speakers & 0x600) << 1,
    };
    gst::Caps::builder("audio/x-raw")
        .field("format", format!("S{}LE", audio.bits))
        .field("layout", "interleaved")
        .field("rate", audio.rate as i32)
        .field("channels", audio.channels as i32)
        .field_if("channel-mask", gst::Bitmask::new(mask), audio.channels > 1)
        .build()
}

//! From caps, tags and metas to a container's labels.

use std::time::Duration;

use gst_video::{
    VideoBufferFlags, VideoColorRange, VideoColorimetry, VideoContentLightLevel, VideoMasteringDisplayInfo,
    VideoTimeCodeFlags, VideoTimeCodeMeta, prelude::*,
};

use super::input::Input;
use crate::codec::Colour;
use crate::codec::syntax::MainHeader;
use crate::container::{
    Audio, Colorimetry, ContentLight, FieldOrder, MasteringDisplay, Orientation, Picture, Ratio, Refusal, Scan,
    Timecode,
};
use crate::plugin::common::codestream_caps::{Sampling, colour_label};

fn fields_of(input: &Input) -> Result<(&gst::Caps, &gst::StructureRef), Refusal> {
    let caps = input.caps.as_ref().and_then(|caps| Some((caps, caps.structure(0)?)));
    caps.ok_or_else(|| Refusal(format!("The pad {} has data but no caps", input.pad.name())))
}

/// `buffer` holds the codestream that has this header. `start` is left at zero.
pub fn picture(input: &Input, buffer: &gst::Buffer, header: MainHeader) -> Result<Picture, Refusal> {
    let (caps, fields) = fields_of(input)?;
    let colour =
        Sampling::of_codestream(&header.image, header.coding.has_colour_transform, colour_label(fields)).colour;
    let fraction = |name| fields.get(name).ok().and_then(ratio);
    Ok(Picture {
        header,
        colour,
        rate: fraction("framerate"),
        pixel_aspect: fraction("pixel-aspect-ratio").unwrap_or(Ratio::new(1, 1)),
        scan: scan(fields, buffer.video_flags()),
        colorimetry: colorimetry(fields, colour),
        mastering_display: VideoMasteringDisplayInfo::from_caps(caps).ok().map(|display| MasteringDisplay {
            primaries: display.display_primaries().map(|point| [point.x, point.y]),
            white: [display.white_point().x, display.white_point().y],
            max_luminance: display.max_display_mastering_luminance(),
            min_luminance: display.min_display_mastering_luminance(),
        }),
        content_light: VideoContentLightLevel::from_caps(caps).ok().map(|level| ContentLight {
            max: level.max_content_light_level(),
            max_frame_average: level.max_frame_average_light_level(),
        }),
        orientation: orientation(&input.tags).unwrap_or_default(),
        start: Duration::ZERO,
    })
}

fn ratio(fraction: gst::Fraction) -> Option<Ratio> {
    let term = |term: i32| u32::try_from(term).ok().filter(|&term| term > 0);
    Some(Ratio::new(term(fraction.numer())?, term(fraction.denom())?))
}

fn scan(fields: &gst::StructureRef, flags: VideoBufferFlags) -> Scan {
    let order = match fields.get::<&str>("field-order") {
        Ok("top-field-first") => FieldOrder::TopFirst,
        Ok("bottom-field-first") => FieldOrder::BottomFirst,
        _ if flags.contains(VideoBufferFlags::TFF) => FieldOrder::TopFirst,
        _ => FieldOrder::BottomFirst,
    };
    match fields.get::<&str>("interlace-mode") {
        Ok("interleaved") => Scan::Woven(order),
        Ok("mixed") if flags.contains(VideoBufferFlags::INTERLACED) => Scan::Woven(order),
        Ok("alternate") => Scan::Fields(order),
        _ => Scan::Progressive,
    }
}

fn colorimetry(fields: &gst::StructureRef, colour: Colour) -> Colorimetry {
    let stated = fields.get::<&str>("colorimetry").ok().and_then(|name| name.parse::<VideoColorimetry>().ok());
    let code = |code: fn(VideoColorimetry) -> u32| stated.map_or(Colorimetry::UNSPECIFIED, |stated| code(stated) as u8);
    Colorimetry {
        primaries: code(|stated| stated.primaries().to_iso()),
        transfer: code(|stated| stated.transfer().to_iso()),
        // Caps that come from a conversion can keep the matrix of the other colour space.
        matrix: match (colour, code(|stated| stated.matrix().to_iso())) {
            (Colour::Rgb, _) => 0,
            (_, 0) => Colorimetry::UNSPECIFIED,
            (_, matrix) => matrix,
        },
        full_range: match stated.map(|stated| stated.range()) {
            Some(VideoColorRange::Range0_255) => true,
            Some(VideoColorRange::Range16_235) => false,
            _ => colour != Colour::YCbCr,
        },
    }
}

fn orientation(tags: &gst::TagList) -> Option<Orientation> {
    let tag = tags.get::<gst::tags::ImageOrientation>()?;
    let (flip, degrees) = tag.get().split_once("rotate-")?;
    let quarter_turns = ["0", "90", "180", "270"].iter().position(|&known| known == degrees)? as u8;
    Some(Orientation { mirrored: flip == "flip-", quarter_turns })
}

pub fn timecode(buffer: &gst::Buffer) -> Option<Timecode> {
    let timecode = buffer.meta::<VideoTimeCodeMeta>()?.tc();
    Some(Timecode {
        rate: ratio(timecode.fps())?,
        frames: timecode.frames_since_daily_jam().try_into().ok()?,
        drop_frame: timecode.flags().contains(VideoTimeCodeFlags::DROP_FRAME),
    })
}

/// `start` is left at zero.
pub fn audio(input: &Input) -> Result<Audio, Refusal> {
    let (caps, fields) = fields_of(input)?;
    let unreadable = || Refusal(format!("The audio caps lack a format, a rate or a count of channels: {caps}"));
    let number = |name| fields.get::<i32>(name).ok().filter(|&number| number > 0).ok_or_else(unreadable);
    let format = fields.get::<&str>("format").map_err(|_| unreadable())?;
    let channels = number("channels")? as u32;
    Ok(Audio {
        rate: number("rate")? as u32,
        channels,
        bits: format.get(1..3).and_then(|bits| bits.parse().ok()).ok_or_else(unreadable)?,
        is_float: format.starts_with('F'),
        speakers: speakers(fields.get::<gst::Bitmask>("channel-mask").ok().map(|mask| mask.0), channels),
        language: input.tags.get::<gst::tags::LanguageCode>().map(|code| code.get().to_owned()),
        start: Duration::ZERO,
    })
}

/// GStreamer's mask has a second LFE in bit 9, and the side pair behind it. Its positions above those are in another
/// order than WAVE's, so such channels stay unlabelled.
fn speakers(mask: Option<u64>, channels: u32) -> u32 {
    const COMMON: u64 = 0x1FF;
    const SIDES: u64 = 0xC00;
    let mask = mask.unwrap_or(if channels == 2 { 0b11 } else { 0 });
    let is_known = mask & !(COMMON | SIDES) == 0 && mask.count_ones() == channels;
    if is_known { (mask & COMMON | (mask & SIDES) >> 1) as u32 } else { 0 }
}

//! Sample entries, which hold each track's labels.

use super::atom::atom;
use crate::codec::Colour;
use crate::codec::geometry::Size;
use crate::codec::syntax::ImageComponent;
use crate::container::{Audio, Colorimetry, FieldOrder, Picture, Scan, Timecode};

/// Six reserved bytes and the data reference, which start every entry.
const ENTRY_START: [u16; 4] = [0, 0, 0, 1];

pub fn picture(picture: &Picture) -> Vec<u8> {
    const DOTS_PER_INCH: u32 = 72 << 16;
    const COMPRESSOR: &[u8; 32] = b"\x19High-Throughput JPEG 2000\0\0\0\0\0\0";
    let size = picture.header.image.area.size();
    let depth: u16 = if has_alpha(picture) { 32 } else { 24 };
    let fields: [u8; 2] = match picture.scan {
        Scan::Woven(FieldOrder::TopFirst) => [2, 9],
        Scan::Woven(FieldOrder::BottomFirst) => [2, 14],
        _ => [1, 0],
    };
    let mastering_display = picture.mastering_display.map(|display| {
        let [red, green, blue] = display.primaries;
        atom!(b"mdcv", [green, blue, red, display.white], display.max_luminance, display.min_luminance)
    });
    atom!(
        b"mjp2",
        ENTRY_START,
        [0u32; 4],
        [size.width as u16, size.height as u16],
        [DOTS_PER_INCH, DOTS_PER_INCH, 0],
        1u16,
        COMPRESSOR,
        depth,
        -1i16,
        jp2_header(picture),
        colour(picture),
        atom!(b"fiel", fields),
        atom!(b"pasp", picture.pixel_aspect.numer, picture.pixel_aspect.denom),
        mastering_display,
        picture.content_light.map(|light| atom!(b"clli", light.max, light.max_frame_average)),
    )
}

fn has_alpha(picture: &Picture) -> bool {
    matches!(picture.header.image.components.len(), 2 | 4)
}

fn colour(picture: &Picture) -> Vec<u8> {
    const BT709: u8 = 1;
    const SRGB: u8 = 13;
    const NONE: u8 = Colorimetry::UNSPECIFIED;
    let Colorimetry { primaries, transfer, matrix, full_range } = picture.colorimetry;
    // GStreamer 1.22's `qtdemux` reads every range as narrow. It skips a box with a spare byte, which other
    // readers allow, and so is right wherever GStreamer's defaults say the same as the box.
    let is_default = matches!(
        (picture.colour, primaries, transfer),
        (Colour::Rgb, BT709, SRGB) | (Colour::Rgb | Colour::Grey, NONE, NONE)
    );
    let spare = (full_range && is_default).then_some(0u8);
    atom!(b"colr", b"nclx", [primaries, transfer, matrix].map(u16::from), u8::from(full_range) << 7, spare)
}

/// The JP2 header box of T.800 Annex I.
fn jp2_header(picture: &Picture) -> Vec<u8> {
    const WAVELET: u8 = 7;
    const DEPTHS_DIFFER: u8 = 255;
    let image = &picture.header.image;
    let count = image.components.len() as u16;
    let depth = |component: &ImageComponent| u8::from(component.signed) << 7 | (component.depth as u8 - 1);
    let depths: Vec<u8> = image.components.iter().map(depth).collect();
    let depth = if depths.iter().all(|&depth| depth == depths[0]) { depths[0] } else { DEPTHS_DIFFER };
    let space: u32 = match picture.colour {
        Colour::Rgb => 16,
        Colour::Grey => 17,
        Colour::YCbCr => 18,
    };
    // A channel's index, its type (1 is opacity) and its colour (0 is the whole picture).
    let channel = |index: u16| if index + 1 == count { [index, 1, 0] } else { [index, 0, index + 1] };
    atom!(
        b"jp2h",
        atom!(b"ihdr", image.area.height(), image.area.width(), count, [depth, WAVELET, 0, 0]),
        (depth == DEPTHS_DIFFER).then(|| atom!(b"bpcc", depths)),
        atom!(b"colr", [1u8, 0, 0], space),
        has_alpha(picture).then(|| atom!(b"cdef", count, (0..count).map(channel).collect::<Vec<_>>())),
    )
}

/// The boxes before each sample's `jp2c`. ffmpeg takes YCbCr 4:4:4 for RGB unless the sample is a whole JP2 file.
pub fn sample_prefix(picture: &Picture) -> Vec<u8> {
    let is_subsampled =
        picture.header.image.components.iter().any(|component| component.subsampling != Size::new(1, 1));
    if picture.colour != Colour::YCbCr || is_subsampled {
        return Vec::new();
    }
    let brand = if picture.header.capabilities.is_some() { b"jph " } else { b"jp2 " };
    [atom!(b"jP  ", b"\r\n\x87\n"), atom!(b"ftyp", brand, 0u32, brand), jp2_header(picture)].concat()
}

/// QuickTime's sound description of version 2. `qtdemux` 1.22 does not know ISO's `ipcm`.
pub fn audio(audio: &Audio) -> Vec<u8> {
    const FLOAT: u32 = 1;
    const SIGNED: u32 = 4;
    const PACKED: u32 = 8;
    const LAYOUT_BY_BITMAP: u32 = 1 << 16;
    /// The version, then fixed values in place of version 0's fields, then the size of the entry without its boxes.
    const VERSION_2: [u32; 6] = [2 << 16, 0, 3 << 16 | 16, 0xFFFE << 16, 1 << 16, 72];
    let flags = PACKED | if audio.is_float { FLOAT } else { SIGNED };
    atom!(
        b"lpcm",
        ENTRY_START,
        VERSION_2,
        f64::from(audio.rate),
        [audio.channels, 0x7F00_0000, audio.bits, flags, audio.frame_bytes() as u32, 1],
        (audio.speakers != 0).then(|| atom!(b"chan", [0, LAYOUT_BY_BITMAP, audio.speakers, 0])),
    )
}

pub fn timecode(timecode: &Timecode) -> Vec<u8> {
    const WRAPS_DAILY: u32 = 2;
    let flags = WRAPS_DAILY | u32::from(timecode.drop_frame);
    let rate = timecode.rate;
    atom!(b"tmcd", ENTRY_START, [0, flags, rate.numer, rate.denom], [timecode.rounded_rate() as u8, 0])
}

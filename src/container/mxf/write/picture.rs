//! The picture track's descriptor, from the stream's labels and its codestreams.

use num_integer::Integer;
use uuid::Uuid;

use super::header::Track;
use super::set::{Set, Value};
use crate::codec::Colour;
use crate::codec::geometry::Size;
use crate::codec::syntax::markers::{CAP, COD, QCD};
use crate::codec::syntax::{Image, ImageComponent, Segments};
use crate::container::mxf::colour::{MATRICES, PRIMARIES, TRANSFERS};
use crate::container::mxf::items::*;
use crate::container::mxf::{keys, klv};
use crate::container::{Colorimetry, FieldOrder, Orientation, Picture, Ratio, Refusal, Scan};

/// A picture element, the only one, of frame-wrapped JPEG 2000.
const TRACK_NUMBER: u32 = 0x15_01_08_01;

type Items = Vec<(Item, Value)>;

pub fn track(picture: &Picture, is_imf: bool) -> Result<Track, Refusal> {
    if picture.orientation != Orientation::default() {
        return Err(Refusal("MXF cannot label a rotated or mirrored picture: use htj2kmovmux".into()));
    }
    let image = &picture.header.image;
    let is_plain = |component: &ImageComponent| !component.signed && component.depth <= 16;
    if image.components.len() > 4 || !image.components.iter().all(is_plain) {
        return Err(Refusal("MXF takes up to four unsigned components of up to 16 bits".into()));
    }
    let coding = if picture.header.capabilities.is_some() { keys::HT_CODING } else { keys::PART_1_CODING };
    // MediaInfo takes the heights for those of a frame until it has read the layout.
    let mut items = [vec![(PICTURE_COMPRESSION, Value::Label(coding))], scan(picture), shape(picture)?].concat();
    items.extend(colour(picture, is_imf)?);
    let (class, samples) = match picture.colour {
        Colour::YCbCr => (CDCI_DESCRIPTOR, ycbcr_samples(picture)),
        Colour::Rgb | Colour::Grey => (RGBA_DESCRIPTOR, rgb_samples(picture)),
    };
    items.extend(samples);
    Ok(Track {
        kind: keys::PICTURE_TRACK,
        number: TRACK_NUMBER,
        container: match picture.scan {
            Scan::Fields(_) => keys::FIELDS,
            _ if is_imf => keys::PROGRESSIVE_FRAMES,
            _ => keys::FRAMES,
        },
        descriptor: Set::new(class, Uuid::new_v4(), items),
        sub_descriptors: vec![Set::new(JPEG2000_SUB_DESCRIPTOR, Uuid::new_v4(), image_items(image, layout(picture)))],
    })
}

fn frame_size(picture: &Picture) -> Size {
    let Size { width, height } = picture.header.image.area.size();
    Size::new(width, height.saturating_mul(picture.scan.pictures_per_frame()))
}

fn shape(picture: &Picture) -> Result<Items, Refusal> {
    let (stored, frame, pixel) = (picture.header.image.area.size(), frame_size(picture), picture.pixel_aspect);
    let across = u64::from(frame.width) * u64::from(pixel.numer);
    let down = u64::from(frame.height) * u64::from(pixel.denom);
    let term = |term: u64| i32::try_from(term / across.gcd(&down)).map(i32::cast_unsigned);
    let (Ok(numer), Ok(denom)) = (term(across), term(down)) else {
        return Err(Refusal(format!("MXF cannot hold the display aspect ratio {across}:{down}")));
    };
    Ok(vec![
        (STORED_WIDTH, Value::U32(stored.width)),
        (STORED_HEIGHT, Value::U32(stored.height)),
        (IMAGE_ASPECT_RATIO, Value::Ratio(Ratio::new(numer, denom))),
    ])
}

fn scan(picture: &Picture) -> Items {
    let line_map = |lines: [u32; 2]| (VIDEO_LINE_MAP, Value::Batch("Int32", lines.map(Value::U32).into()));
    let (layout, order) = match picture.scan {
        Scan::Progressive => return vec![(FRAME_LAYOUT, Value::Named(0, "FullFrame")), line_map([1, 0])],
        Scan::Fields(order) => (Value::Named(1, "SeparateFields"), order),
        Scan::Woven(order) => (Value::Named(3, "MixedFields"), order),
    };
    let [first, second] = match frame_size(picture).height {
        1080 => [21, 584],
        576 => [23, 336],
        480 | 486 => [21, 283],
        height => [1, height / 2 + 1],
    };
    // The first field is the top one if the two line numbers have an odd sum.
    let is_other_order = (first + second).is_odd() != (order == FieldOrder::TopFirst);
    vec![
        (FRAME_LAYOUT, layout),
        line_map([first, second + u32::from(is_other_order)]),
        (FIELD_DOMINANCE, Value::Named(1, "FieldOne")),
        (DISPLAY_F2_OFFSET, Value::U32(0)),
    ]
}

fn colour(picture: &Picture, is_imf: bool) -> Result<Items, Refusal> {
    let Colorimetry { primaries, transfer, matrix, .. } = picture.colorimetry;
    let matrix = if is_imf && picture.colour == Colour::Rgb { Colorimetry::UNSPECIFIED } else { matrix };
    let mut items = Vec::new();
    let labels = [
        (TRANSFER_CHARACTERISTIC, TRANSFERS, transfer),
        (COLOR_PRIMARIES, PRIMARIES, primaries),
        (CODING_EQUATIONS, MATRICES, matrix),
    ];
    for (item, table, code) in labels.into_iter().filter(|&(.., code)| code != Colorimetry::UNSPECIFIED) {
        let unknown =
            || Refusal(format!("MXF has no label for the {} with H.273 code {code}: use htj2kmovmux", table.name));
        items.push((item, Value::Label(table.label(code).ok_or_else(unknown)?)));
    }
    if let Some(display) = picture.mastering_display {
        let point = |[x, y]: [u16; 2]| Value::Record(vec![("X", Value::U16(x)), ("Y", Value::U16(y))]);
        items.extend([
            (MASTERING_PRIMARIES, Value::Array("ColorPrimary", display.primaries.map(point).into())),
            (MASTERING_WHITE, point(display.white)),
            (MASTERING_MAXIMUM_LUMINANCE, Value::U32(display.max_luminance)),
            (MASTERING_MINIMUM_LUMINANCE, Value::U32(display.min_luminance)),
        ]);
    }
    // IMF keeps these in the CPL.
    if let Some(light) = picture.content_light.filter(|_| !is_imf) {
        items.extend([(MAX_CLL, Value::U16(light.max)), (MAX_FALL, Value::U16(light.max_frame_average))]);
    }
    Ok(items)
}

/// Black, white, and the count of chroma levels.
fn levels(picture: &Picture) -> [Value; 3] {
    let range = 1 << picture.header.image.components[0].depth;
    let narrow = [16 * range / 256, 235 * range / 256, 224 * range / 256 + 1];
    if picture.colorimetry.full_range { [0, range - 1, range] } else { narrow }.map(Value::U32)
}

fn ycbcr_samples(picture: &Picture) -> Items {
    let (components, [black, white, chroma_levels]) = (&picture.header.image.components, levels(picture));
    let chroma = components[1].subsampling.div_ceil(components[0].subsampling);
    let mut items = vec![
        (COMPONENT_DEPTH, Value::U32(components[0].depth)),
        (HORIZONTAL_SUBSAMPLING, Value::U32(chroma.width)),
        (VERTICAL_SUBSAMPLING, Value::U32(chroma.height)),
        (BLACK_REF_LEVEL, black),
        (WHITE_REF_LEVEL, white),
        (COLOR_RANGE, chroma_levels),
    ];
    items.extend((chroma.height == 1).then_some((COLOR_SITING, Value::Named(0, "CoSiting"))));
    items.extend(components.get(3).map(|alpha| (ALPHA_SAMPLE_DEPTH, Value::U32(alpha.depth))));
    items
}

fn rgb_samples(picture: &Picture) -> Items {
    let [black, white, _] = levels(picture);
    vec![
        (COMPONENT_MAX_REF, white),
        (COMPONENT_MIN_REF, black),
        (SCANNING_DIRECTION, Value::Named(0, "ScanningDirection_LeftToRightTopToBottom")),
        (PIXEL_LAYOUT, layout(picture)),
    ]
}

/// What each component is, and its depth.
fn layout(picture: &Picture) -> Value {
    const ALPHA: (u8, &str) = (b'A', "CompAlpha");
    const LUMA: (u8, &str) = (b'Y', "CompLuma");
    let kinds: &[_] = match picture.colour {
        Colour::Grey => &[LUMA, ALPHA],
        Colour::Rgb => &[(b'R', "CompRed"), (b'G', "CompGreen"), (b'B', "CompBlue"), ALPHA],
        Colour::YCbCr => &[LUMA, (b'U', "CompColorDifferenceU"), (b'V', "CompColorDifferenceV"), ALPHA],
    };
    let entry = |(code, name), depth| {
        Value::Record(vec![("Code", Value::Named(code, name)), ("ComponentSize", Value::U8(depth))])
    };
    let components = kinds.iter().zip(&picture.header.image.components);
    let mut entries = Vec::from_iter(components.map(|(&kind, component)| entry(kind, component.depth as u8)));
    entries.resize(8, entry((0, "CompNull"), 0));
    Value::Array("RGBAComponent", entries)
}

fn image_items(image: &Image, layout: Value) -> Items {
    let Image { area, tile_size, tile_origin, .. } = image;
    let grid = [area.x1, area.y1, area.x0, area.y0, tile_size.width, tile_size.height, tile_origin.0, tile_origin.1];
    let sizing = |component: &ImageComponent| {
        let fields = [component.depth - 1, component.subsampling.width, component.subsampling.height];
        Value::Record(["Ssiz", "XRSiz", "YRSiz"].into_iter().zip(fields.map(|field| Value::U8(field as u8))).collect())
    };
    let mut items = vec![(RSIZ, Value::U16(image.profile))];
    items.extend([XSIZ, YSIZ, XOSIZ, YOSIZ, XTSIZ, YTSIZ, XTOSIZ, YTOSIZ].into_iter().zip(grid.map(Value::U32)));
    items.extend([
        (CSIZ, Value::U16(image.components.len() as u16)),
        (PICTURE_COMPONENT_SIZING, Value::Batch("J2KComponentSizing", image.components.iter().map(sizing).collect())),
        (J2C_LAYOUT, layout),
    ]);
    items
}

/// The sub-descriptor's optional items, which repeat a main header's COD, CAP and QCD.
pub fn marker_items(header: Segments) -> Items {
    // No legal segment of these three is longer, and the header has only so much room.
    let fields = |marker| header.fields_of(marker).next().filter(|fields| fields.len() < 256);
    let capabilities = fields(CAP).and_then(<[u8]>::split_first_chunk).map(|(parts, words)| {
        let words = words.chunks_exact(2).filter_map(klv::number).map(|word| Value::U16(word as u16));
        Value::Record(vec![
            ("Pcap", Value::U32(u32::from_be_bytes(*parts))),
            ("Ccapi", Value::Batch("UInt16", words.collect())),
        ])
    });
    let bytes = |marker| fields(marker).map(|fields| Value::Bytes(fields.into()));
    let items =
        [(CODING_STYLE_DEFAULT, bytes(COD)), (EXTENDED_CAPABILITIES, capabilities), (QUANTIZATION_DEFAULT, bytes(QCD))];
    items.into_iter().filter_map(|(item, value)| Some((item, value?))).collect()
}

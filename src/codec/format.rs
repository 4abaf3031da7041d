//! The raw formats that the encoder reads, as data.
//!
//! A row of a plane is a repeating group of bytes, and a component has a fixed field in the group
//! for each of its samples there.

use super::geometry::Size;

pub const MAX_COMPONENTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    Grey,
    YCbCr,
    /// Goes through the colour transform.
    Rgb,
}

/// A sample's place in its group: the word that starts at `byte`, shifted right by `shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub byte: u8,
    pub shift: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Component {
    pub plane: usize,
    pub subsampling: Size,
    pub group_bytes: usize,
    pub fields: &'static [Field],
    /// Alpha that has only two bits in memory. It is scaled to the format's depth, which all components share.
    pub has_two_bits: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Format {
    /// GStreamer's name.
    pub name: &'static str,
    pub colour: Colour,
    /// Bits of a sample. Its word is one byte at 8 bits, and two above.
    pub depth: u32,
    pub big_endian: bool,
    /// In the codestream's order: Y Cb Cr or R G B, then alpha.
    pub components: &'static [Component],
}

impl Component {
    /// The first byte of the word that holds sample `x` of a row, and the sample's shift in it.
    pub fn locate(&self, x: usize) -> (usize, u32) {
        let field = self.fields[x % self.fields.len()];
        (x / self.fields.len() * self.group_bytes + usize::from(field.byte), field.shift.into())
    }

    /// The bytes of the whole groups that hold the first `samples` samples of a row.
    pub fn row_bytes(&self, samples: u32) -> usize {
        (samples as usize).div_ceil(self.fields.len()) * self.group_bytes
    }
}

impl Format {
    pub fn by_name(name: &str) -> Option<&'static Format> {
        FORMATS.iter().find(|format| format.name == name)
    }

    pub fn word_bytes(&self) -> usize {
        self.depth.div_ceil(8) as usize
    }

    /// The bits that a sample of the component has in memory.
    pub fn stored_depth(&self, component: &Component) -> u32 {
        if component.has_two_bits { 2 } else { self.depth }
    }

    /// The factor from a sample in memory to the coded one. It keeps opaque alpha opaque.
    pub fn scale(&self, component: &Component) -> u16 {
        (((1u32 << self.depth) - 1) / ((1 << self.stored_depth(component)) - 1)) as u16
    }

    pub fn plane_count(&self) -> usize {
        self.components.iter().map(|component| component.plane + 1).max().unwrap_or(0)
    }

    /// The bytes of a row that the encoder may read, and the count of rows, in a plane of a picture.
    pub fn plane_extent(&self, plane: usize, picture: Size) -> (usize, usize) {
        self.components.iter().filter(|component| component.plane == plane).fold((0, 0), |(bytes, rows), component| {
            let size = picture.div_ceil(component.subsampling);
            (bytes.max(component.row_bytes(size.width)), rows.max(size.height as usize))
        })
    }
}

const FULL: Size = Size::new(1, 1);
const HALF_WIDTH: Size = Size::new(2, 1);
const HALF_BOTH: Size = Size::new(2, 2);
const QUARTER_WIDTH: Size = Size::new(4, 1);
const QUARTER_BOTH: Size = Size::new(4, 4);

/// `component!(plane, subsampling, group bytes; byte >> shift, …)`
macro_rules! component {
    ($plane:expr, $subsampling:expr, $group_bytes:expr; $($byte:literal >> $shift:expr),+) => {
        Component {
            plane: $plane,
            subsampling: $subsampling,
            group_bytes: $group_bytes,
            fields: &[$(Field { byte: $byte, shift: $shift }),+],
            has_two_bits: false,
        }
    };
}

/// A plane for each component: `planar!(word bytes; plane: subsampling, …)`
macro_rules! planar {
    ($bytes:expr; $($plane:literal: $subsampling:expr),+) => { &[$(component!($plane, $subsampling, $bytes; 0 >> 0)),+] };
}

/// One plane of whole pixels: `packed!(pixel bytes[, shift]; each component's byte, …)`
macro_rules! packed {
    ($bytes:expr; $($byte:literal),+) => { packed!($bytes, 0; $($byte),+) };
    ($bytes:expr, $shift:expr; $($byte:literal),+) => { &[$(component!(0, FULL, $bytes; $byte >> $shift)),+] };
}

/// A plane of luma and a plane of chroma pairs.
macro_rules! semi_planar {
    ($bytes:expr, $chroma:expr, $shift:expr; $cb:literal, $cr:literal) => {
        &[
            component!(0, FULL, $bytes; 0 >> $shift),
            component!(1, $chroma, 2 * $bytes; $cb >> $shift),
            component!(1, $chroma, 2 * $bytes; $cr >> $shift),
        ]
    };
}

/// One plane of 4:2:2, in which every other word is luma.
macro_rules! packed_422 {
    ($bytes:expr, $shift:expr; $y:literal, $cb:literal, $cr:literal) => {
        &[
            component!(0, FULL, 2 * $bytes; $y >> $shift),
            component!(0, HALF_WIDTH, 4 * $bytes; $cb >> $shift),
            component!(0, HALF_WIDTH, 4 * $bytes; $cr >> $shift),
        ]
    };
}

/// A 32-bit word with three samples of 10 bits, and two bits of alpha on top: `packed_10!(each colour's place; alpha)`
macro_rules! packed_10 {
    ($($place:literal),+ $(; $alpha:expr)?) => { &[$(component!(0, FULL, 4; $place >> 2 * $place)),+ $(, $alpha)?] };
}

const TWO_BIT_ALPHA: Component = Component { has_two_bits: true, ..component!(0, FULL, 4; 2 >> 14) };

// Planar layouts with 16-bit words, which several depths and both byte orders share.
const I420: &[Component] = planar!(2; 0: FULL, 1: HALF_BOTH, 2: HALF_BOTH);
const I422: &[Component] = planar!(2; 0: FULL, 1: HALF_WIDTH, 2: HALF_WIDTH);
const Y444: &[Component] = planar!(2; 0: FULL, 1: FULL, 2: FULL);
const A420: &[Component] = planar!(2; 0: FULL, 1: HALF_BOTH, 2: HALF_BOTH, 3: FULL);
const A422: &[Component] = planar!(2; 0: FULL, 1: HALF_WIDTH, 2: HALF_WIDTH, 3: FULL);
const A444: &[Component] = planar!(2; 0: FULL, 1: FULL, 2: FULL, 3: FULL);
const GBR: &[Component] = planar!(2; 2: FULL, 0: FULL, 1: FULL);
const GBRA: &[Component] = planar!(2; 2: FULL, 0: FULL, 1: FULL, 3: FULL);

const fn little(name: &'static str, colour: Colour, depth: u32, components: &'static [Component]) -> Format {
    Format { name, colour, depth, big_endian: false, components }
}

const fn big(name: &'static str, colour: Colour, depth: u32, components: &'static [Component]) -> Format {
    Format { big_endian: true, ..little(name, colour, depth, components) }
}

use Colour::{Grey, Rgb, YCbCr};

/// Every input format. An older GStreamer does not know all of the names.
///
/// The order matters twice. A source that offers everything takes the first row. And `videoconvert` takes the first of
/// the formats that it scores alike: it counts a sample at the top of a word as 16 bits deep, and rates every loss of
/// depth the same. So in those cases the deeper format comes first.
#[rustfmt::skip]
pub static FORMATS: &[Format] = &[
    little("I420", YCbCr, 8, planar!(1; 0: FULL, 1: HALF_BOTH, 2: HALF_BOTH)),
    little("YV12", YCbCr, 8, planar!(1; 0: FULL, 2: HALF_BOTH, 1: HALF_BOTH)),
    little("I420_10LE", YCbCr, 10, I420),
    big("I420_10BE", YCbCr, 10, I420),
    little("I420_12LE", YCbCr, 12, I420),
    big("I420_12BE", YCbCr, 12, I420),
    little("NV12", YCbCr, 8, semi_planar!(1, HALF_BOTH, 0; 0, 1)),
    little("NV21", YCbCr, 8, semi_planar!(1, HALF_BOTH, 0; 1, 0)),
    little("P016_LE", YCbCr, 16, semi_planar!(2, HALF_BOTH, 0; 0, 2)),
    big("P016_BE", YCbCr, 16, semi_planar!(2, HALF_BOTH, 0; 0, 2)),
    little("P012_LE", YCbCr, 12, semi_planar!(2, HALF_BOTH, 4; 0, 2)),
    big("P012_BE", YCbCr, 12, semi_planar!(2, HALF_BOTH, 4; 0, 2)),
    little("P010_10LE", YCbCr, 10, semi_planar!(2, HALF_BOTH, 6; 0, 2)),
    big("P010_10BE", YCbCr, 10, semi_planar!(2, HALF_BOTH, 6; 0, 2)),

    little("Y42B", YCbCr, 8, planar!(1; 0: FULL, 1: HALF_WIDTH, 2: HALF_WIDTH)),
    little("I422_10LE", YCbCr, 10, I422),
    big("I422_10BE", YCbCr, 10, I422),
    little("I422_12LE", YCbCr, 12, I422),
    big("I422_12BE", YCbCr, 12, I422),
    little("NV16", YCbCr, 8, semi_planar!(1, HALF_WIDTH, 0; 0, 1)),
    little("NV61", YCbCr, 8, semi_planar!(1, HALF_WIDTH, 0; 1, 0)),
    little("UYVY", YCbCr, 8, packed_422!(1, 0; 1, 0, 2)),
    little("YUY2", YCbCr, 8, packed_422!(1, 0; 0, 1, 3)),
    little("YVYU", YCbCr, 8, packed_422!(1, 0; 0, 3, 1)),
    little("v216", YCbCr, 16, packed_422!(2, 0; 2, 0, 4)),
    little("Y216_LE", YCbCr, 16, packed_422!(2, 0; 0, 2, 6)),
    big("Y216_BE", YCbCr, 16, packed_422!(2, 0; 0, 2, 6)),
    little("Y212_LE", YCbCr, 12, packed_422!(2, 4; 0, 2, 6)),
    big("Y212_BE", YCbCr, 12, packed_422!(2, 4; 0, 2, 6)),
    little("Y210", YCbCr, 10, packed_422!(2, 6; 0, 2, 6)),
    little("v210", YCbCr, 10, &[
        component!(0, FULL, 16; 1 >> 2, 4 >> 0, 6 >> 4, 9 >> 2, 12 >> 0, 14 >> 4),
        component!(0, HALF_WIDTH, 16; 0 >> 0, 5 >> 2, 10 >> 4),
        component!(0, HALF_WIDTH, 16; 2 >> 4, 8 >> 0, 13 >> 2),
    ]),
    big("UYVP", YCbCr, 10, &[
        component!(0, FULL, 5; 1 >> 4, 3 >> 0),
        component!(0, HALF_WIDTH, 5; 0 >> 6),
        component!(0, HALF_WIDTH, 5; 2 >> 2),
    ]),

    little("Y444", YCbCr, 8, planar!(1; 0: FULL, 1: FULL, 2: FULL)),
    little("Y444_10LE", YCbCr, 10, Y444),
    big("Y444_10BE", YCbCr, 10, Y444),
    little("Y444_12LE", YCbCr, 12, Y444),
    big("Y444_12BE", YCbCr, 12, Y444),
    little("Y444_16LE", YCbCr, 16, Y444),
    big("Y444_16BE", YCbCr, 16, Y444),
    little("NV24", YCbCr, 8, semi_planar!(1, FULL, 0; 0, 1)),
    little("v308", YCbCr, 8, packed!(3; 0, 1, 2)),
    little("IYU2", YCbCr, 8, packed!(3; 1, 0, 2)),

    little("Y41B", YCbCr, 8, planar!(1; 0: FULL, 1: QUARTER_WIDTH, 2: QUARTER_WIDTH)),
    little("YUV9", YCbCr, 8, planar!(1; 0: FULL, 1: QUARTER_BOTH, 2: QUARTER_BOTH)),
    little("YVU9", YCbCr, 8, planar!(1; 0: FULL, 2: QUARTER_BOTH, 1: QUARTER_BOTH)),

    little("A420", YCbCr, 8, planar!(1; 0: FULL, 1: HALF_BOTH, 2: HALF_BOTH, 3: FULL)),
    little("A420_10LE", YCbCr, 10, A420),
    big("A420_10BE", YCbCr, 10, A420),
    little("A420_12LE", YCbCr, 12, A420),
    big("A420_12BE", YCbCr, 12, A420),
    little("A420_16LE", YCbCr, 16, A420),
    big("A420_16BE", YCbCr, 16, A420),
    little("AV12", YCbCr, 8, &[
        component!(0, FULL, 1; 0 >> 0),
        component!(1, HALF_BOTH, 2; 0 >> 0),
        component!(1, HALF_BOTH, 2; 1 >> 0),
        component!(2, FULL, 1; 0 >> 0),
    ]),

    little("A422", YCbCr, 8, planar!(1; 0: FULL, 1: HALF_WIDTH, 2: HALF_WIDTH, 3: FULL)),
    little("A422_10LE", YCbCr, 10, A422),
    big("A422_10BE", YCbCr, 10, A422),
    little("A422_12LE", YCbCr, 12, A422),
    big("A422_12BE", YCbCr, 12, A422),
    little("A422_16LE", YCbCr, 16, A422),
    big("A422_16BE", YCbCr, 16, A422),

    little("AYUV", YCbCr, 8, packed!(4; 1, 2, 3, 0)),
    little("VUYA", YCbCr, 8, packed!(4; 2, 1, 0, 3)),
    little("A444", YCbCr, 8, planar!(1; 0: FULL, 1: FULL, 2: FULL, 3: FULL)),
    little("A444_10LE", YCbCr, 10, A444),
    big("A444_10BE", YCbCr, 10, A444),
    little("A444_12LE", YCbCr, 12, A444),
    big("A444_12BE", YCbCr, 12, A444),
    little("A444_16LE", YCbCr, 16, A444),
    big("A444_16BE", YCbCr, 16, A444),
    little("AYUV64", YCbCr, 16, packed!(8; 2, 4, 6, 0)),
    little("Y416_LE", YCbCr, 16, packed!(8; 2, 0, 4, 6)),
    big("Y416_BE", YCbCr, 16, packed!(8; 2, 0, 4, 6)),
    little("Y412_LE", YCbCr, 12, packed!(8, 4; 2, 0, 4, 6)),
    big("Y412_BE", YCbCr, 12, packed!(8, 4; 2, 0, 4, 6)),
    little("Y410", YCbCr, 10, packed_10!(1, 0, 2; TWO_BIT_ALPHA)),

    little("RGB", Rgb, 8, packed!(3; 0, 1, 2)),
    little("BGR", Rgb, 8, packed!(3; 2, 1, 0)),
    little("RGBx", Rgb, 8, packed!(4; 0, 1, 2)),
    little("BGRx", Rgb, 8, packed!(4; 2, 1, 0)),
    little("xRGB", Rgb, 8, packed!(4; 1, 2, 3)),
    little("xBGR", Rgb, 8, packed!(4; 3, 2, 1)),
    little("GBR", Rgb, 8, planar!(1; 2: FULL, 0: FULL, 1: FULL)),
    little("RGBP", Rgb, 8, planar!(1; 0: FULL, 1: FULL, 2: FULL)),
    little("BGRP", Rgb, 8, planar!(1; 2: FULL, 1: FULL, 0: FULL)),
    little("GBR_10LE", Rgb, 10, GBR),
    big("GBR_10BE", Rgb, 10, GBR),
    little("GBR_12LE", Rgb, 12, GBR),
    big("GBR_12BE", Rgb, 12, GBR),
    little("GBR_16LE", Rgb, 16, GBR),
    big("GBR_16BE", Rgb, 16, GBR),
    big("r210", Rgb, 10, &[
        component!(0, FULL, 4; 0 >> 4),
        component!(0, FULL, 4; 1 >> 2),
        component!(0, FULL, 4; 2 >> 0),
    ]),
    little("RGB10x2_LE", Rgb, 10, packed_10!(0, 1, 2)),
    little("BGR10x2_LE", Rgb, 10, packed_10!(2, 1, 0)),

    little("RGBA64_LE", Rgb, 16, packed!(8; 0, 2, 4, 6)),
    big("RGBA64_BE", Rgb, 16, packed!(8; 0, 2, 4, 6)),
    little("ARGB64_LE", Rgb, 16, packed!(8; 2, 4, 6, 0)),
    big("ARGB64_BE", Rgb, 16, packed!(8; 2, 4, 6, 0)),
    little("BGRA64_LE", Rgb, 16, packed!(8; 4, 2, 0, 6)),
    big("BGRA64_BE", Rgb, 16, packed!(8; 4, 2, 0, 6)),
    little("ABGR64_LE", Rgb, 16, packed!(8; 6, 4, 2, 0)),
    big("ABGR64_BE", Rgb, 16, packed!(8; 6, 4, 2, 0)),
    little("ARGB64", Rgb, 16, packed!(8; 2, 4, 6, 0)),
    little("RGBA", Rgb, 8, packed!(4; 0, 1, 2, 3)),
    little("BGRA", Rgb, 8, packed!(4; 2, 1, 0, 3)),
    little("ARGB", Rgb, 8, packed!(4; 1, 2, 3, 0)),
    little("ABGR", Rgb, 8, packed!(4; 3, 2, 1, 0)),
    little("RBGA", Rgb, 8, packed!(4; 0, 2, 1, 3)),
    little("GBRA", Rgb, 8, planar!(1; 2: FULL, 0: FULL, 1: FULL, 3: FULL)),
    little("GBRA_10LE", Rgb, 10, GBRA),
    big("GBRA_10BE", Rgb, 10, GBRA),
    little("GBRA_12LE", Rgb, 12, GBRA),
    big("GBRA_12BE", Rgb, 12, GBRA),
    little("RGB10A2_LE", Rgb, 10, packed_10!(0, 1, 2; TWO_BIT_ALPHA)),
    little("BGR10A2_LE", Rgb, 10, packed_10!(2, 1, 0; TWO_BIT_ALPHA)),

    little("GRAY8", Grey, 8, planar!(1; 0: FULL)),
    little("GRAY10_LE16", Grey, 10, planar!(2; 0: FULL)),
    little("GRAY16_LE", Grey, 16, planar!(2; 0: FULL)),
    big("GRAY16_BE", Grey, 16, planar!(2; 0: FULL)),
];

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

    /// Sample `x` of a component's row. Stray bits above the depth are dropped.
    pub fn sample(&self, component: &Component, row: &[u8], x: usize) -> u16 {
        let (byte, shift) = component.locate(x);
        let word = match (self.word_bytes(), self.big_endian) {
            (1, _) => row[byte].into(),
            (_, false) => u16::from_le_bytes([row[byte], row[byte + 1]]),
            (_, true) => u16::from_be_bytes([row[byte], row[byte + 1]]),
        };
        (word >> shift) & (u16::MAX >> (16 - self.depth))
    }
}

const FULL: Size = Size::new(1, 1);
const HALF_WIDTH: Size = Size::new(2, 1);
const HALF_BOTH: Size = Size::new(2, 2);

/// `component!(plane, subsampling, group bytes; byte >> shift, …)`
macro_rules! component {
    ($plane:expr, $subsampling:expr, $group_bytes:expr; $($byte:literal >> $shift:expr),+) => {
        Component {
            plane: $plane,
            subsampling: $subsampling,
            group_bytes: $group_bytes,
            fields: &[$(Field { byte: $byte, shift: $shift }),+],
        }
    };
}

/// A plane for each component: `planar!(word bytes; plane: subsampling, …)`
macro_rules! planar {
    ($bytes:expr; $($plane:literal: $subsampling:expr),+) => { &[$(component!($plane, $subsampling, $bytes; 0 >> 0)),+] };
}

/// One plane of whole pixels: `packed!(pixel bytes; each component's byte, …)`
macro_rules! packed {
    ($bytes:expr; $($byte:literal),+) => { &[$(component!(0, FULL, $bytes; $byte >> 0)),+] };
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

const fn little(name: &'static str, colour: Colour, depth: u32, components: &'static [Component]) -> Format {
    Format { name, colour, depth, big_endian: false, components }
}

const fn big(name: &'static str, colour: Colour, depth: u32, components: &'static [Component]) -> Format {
    Format { big_endian: true, ..little(name, colour, depth, components) }
}

use Colour::{Grey, Rgb, YCbCr};

/// Every input format. An older GStreamer does not know all of the names.
#[rustfmt::skip]
pub static FORMATS: &[Format] = &[
    little("I420", YCbCr, 8, planar!(1; 0: FULL, 1: HALF_BOTH, 2: HALF_BOTH)),
    little("YV12", YCbCr, 8, planar!(1; 0: FULL, 2: HALF_BOTH, 1: HALF_BOTH)),
    little("I420_10LE", YCbCr, 10, planar!(2; 0: FULL, 1: HALF_BOTH, 2: HALF_BOTH)),
    little("I420_12LE", YCbCr, 12, planar!(2; 0: FULL, 1: HALF_BOTH, 2: HALF_BOTH)),
    little("NV12", YCbCr, 8, semi_planar!(1, HALF_BOTH, 0; 0, 1)),
    little("NV21", YCbCr, 8, semi_planar!(1, HALF_BOTH, 0; 1, 0)),
    little("P010_10LE", YCbCr, 10, semi_planar!(2, HALF_BOTH, 6; 0, 2)),
    little("P012_LE", YCbCr, 12, semi_planar!(2, HALF_BOTH, 4; 0, 2)),
    little("P016_LE", YCbCr, 16, semi_planar!(2, HALF_BOTH, 0; 0, 2)),

    little("Y42B", YCbCr, 8, planar!(1; 0: FULL, 1: HALF_WIDTH, 2: HALF_WIDTH)),
    little("I422_10LE", YCbCr, 10, planar!(2; 0: FULL, 1: HALF_WIDTH, 2: HALF_WIDTH)),
    little("I422_12LE", YCbCr, 12, planar!(2; 0: FULL, 1: HALF_WIDTH, 2: HALF_WIDTH)),
    little("NV16", YCbCr, 8, semi_planar!(1, HALF_WIDTH, 0; 0, 1)),
    little("UYVY", YCbCr, 8, packed_422!(1, 0; 1, 0, 2)),
    little("YUY2", YCbCr, 8, packed_422!(1, 0; 0, 1, 3)),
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
    little("Y444_10LE", YCbCr, 10, planar!(2; 0: FULL, 1: FULL, 2: FULL)),
    little("Y444_12LE", YCbCr, 12, planar!(2; 0: FULL, 1: FULL, 2: FULL)),
    little("Y444_16LE", YCbCr, 16, planar!(2; 0: FULL, 1: FULL, 2: FULL)),
    little("AYUV", YCbCr, 8, packed!(4; 1, 2, 3, 0)),
    little("A444_10LE", YCbCr, 10, planar!(2; 0: FULL, 1: FULL, 2: FULL, 3: FULL)),

    little("RGB", Rgb, 8, packed!(3; 0, 1, 2)),
    little("BGR", Rgb, 8, packed!(3; 2, 1, 0)),
    little("RGBx", Rgb, 8, packed!(4; 0, 1, 2)),
    little("BGRx", Rgb, 8, packed!(4; 2, 1, 0)),
    little("xRGB", Rgb, 8, packed!(4; 1, 2, 3)),
    little("xBGR", Rgb, 8, packed!(4; 3, 2, 1)),
    little("RGBA", Rgb, 8, packed!(4; 0, 1, 2, 3)),
    little("BGRA", Rgb, 8, packed!(4; 2, 1, 0, 3)),
    little("ARGB", Rgb, 8, packed!(4; 1, 2, 3, 0)),
    little("ABGR", Rgb, 8, packed!(4; 3, 2, 1, 0)),
    little("GBR", Rgb, 8, planar!(1; 2: FULL, 0: FULL, 1: FULL)),
    little("GBR_10LE", Rgb, 10, planar!(2; 2: FULL, 0: FULL, 1: FULL)),
    little("GBR_12LE", Rgb, 12, planar!(2; 2: FULL, 0: FULL, 1: FULL)),
    little("GBR_16LE", Rgb, 16, planar!(2; 2: FULL, 0: FULL, 1: FULL)),
    big("r210", Rgb, 10, &[
        component!(0, FULL, 4; 0 >> 4),
        component!(0, FULL, 4; 1 >> 2),
        component!(0, FULL, 4; 2 >> 0),
    ]),
    little("ARGB64_LE", Rgb, 16, packed!(8; 2, 4, 6, 0)),
    little("RGBA64_LE", Rgb, 16, packed!(8; 0, 2, 4, 6)),

    little("GRAY8", Grey, 8, planar!(1; 0: FULL)),
    little("GRAY10_LE16", Grey, 10, planar!(2; 0: FULL)),
    little("GRAY16_LE", Grey, 16, planar!(2; 0: FULL)),
];

//! What a file says about its streams.

use std::time::Duration;

use crate::codec::Colour;
use crate::codec::syntax::MainHeader;

/// Both terms are above 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ratio {
    pub numer: u32,
    pub denom: u32,
}

impl Ratio {
    pub const fn new(numer: u32, denom: u32) -> Ratio {
        Ratio { numer, denom }
    }
}

/// The file starts with its earliest stream, so at least one `start` is zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Streams {
    pub picture: Picture,
    pub audio: Vec<Audio>,
    /// That of the first frame.
    pub timecode: Option<Timecode>,
    /// Whether the first frame has captions.
    pub has_captions: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picture {
    /// That of the first codestream. It gives the size, the depth and the subsampling.
    pub header: MainHeader,
    pub colour: Colour,
    /// Frames a second, also where fields are coded apart. `None` for a rate that varies.
    pub rate: Option<Ratio>,
    pub pixel_aspect: Ratio,
    pub scan: Scan,
    pub colorimetry: Colorimetry,
    pub mastering_display: Option<MasteringDisplay>,
    pub content_light: Option<ContentLight>,
    pub orientation: Orientation,
    pub start: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scan {
    Progressive,
    /// Two fields in one codestream.
    Woven(FieldOrder),
    /// A codestream for each field.
    Fields(FieldOrder),
}

impl Scan {
    pub fn pictures_per_frame(self) -> u32 {
        if matches!(self, Scan::Fields(_)) { 2 } else { 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldOrder {
    TopFirst,
    BottomFirst,
}

/// The code points of ITU-T H.273.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Colorimetry {
    pub primaries: u8,
    pub transfer: u8,
    pub matrix: u8,
    pub full_range: bool,
}

impl Colorimetry {
    pub const UNSPECIFIED: u8 = 2;
}

/// SMPTE ST 2086. Chromaticities are x and y in units of 0.00002, and luminances are in units of 0.0001 cd/m².
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MasteringDisplay {
    /// Red, green and blue.
    pub primaries: [[u16; 2]; 3],
    pub white: [u16; 2],
    pub max_luminance: u32,
    pub min_luminance: u32,
}

/// MaxCLL and MaxFALL, in cd/m².
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentLight {
    pub max: u16,
    pub max_frame_average: u16,
}

/// What a player does to the picture: it mirrors left and right if asked, and then turns it clockwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    pub mirrored: bool,
    /// 0 to 3.
    pub quarter_turns: u8,
}

/// Interleaved, little-endian PCM. Integers are signed, and packed with no padding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Audio {
    pub rate: u32,
    pub channels: u32,
    pub bits: u32,
    pub is_float: bool,
    /// The channels' positions as in WAVE's channel mask, or 0 if they have none.
    pub speakers: u32,
    /// An ISO 639 code.
    pub language: Option<String>,
    pub start: Duration,
}

impl Audio {
    /// The bytes of one sample of every channel.
    pub fn frame_bytes(&self) -> usize {
        self.channels as usize * self.bits as usize / 8
    }

    pub fn sample_rate(&self) -> Ratio {
        Ratio::new(self.rate, 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timecode {
    /// The frames since midnight. Numbers that drop-frame counting skips are not frames.
    pub frames: u32,
    pub rate: Ratio,
    pub drop_frame: bool,
}

impl Timecode {
    /// The frame numbers in a second: 30 at 30000/1001.
    pub fn rounded_rate(&self) -> u32 {
        (self.rate.numer + self.rate.denom / 2) / self.rate.denom
    }
}

//! Named sets of coding parameters, and the constraints that a preset promises to keep.

use std::fmt::Display;

use super::coding::Coding;
use crate::codec::format::{Colour, Format};
use crate::codec::geometry::{Log2Size, Size};
use crate::codec::syntax::{Progression, WHOLE_RESOLUTION};
use crate::codec::transform::Wavelet;
use crate::error::SettingError;

const DEFAULT_LEVELS: u32 = 5;
const HD: Size = Size::new(1920, 1080);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Preset {
    #[default]
    None,
    /// The HTJ2K constraints of IMF Application 2E (SMPTE ST 2067-21).
    Imf,
    /// The picture from top to bottom in short strips, with the packet lengths that RTP resync points need.
    LowLatency,
}

impl Preset {
    /// The value of the `preset` property.
    pub fn name(self) -> &'static str {
        match self {
            Preset::None => "none",
            Preset::Imf => "imf",
            Preset::LowLatency => "low-latency",
        }
    }

    /// Refuses interlaced input that the preset does not allow. `frame` is the size of both fields together.
    pub fn check_interlaced(self, format: &Format, frame: Size) -> Result<(), SettingError> {
        if self != Preset::Imf {
            return Ok(());
        }
        let input = format!("Interlaced {} of {}x{}", format.name, frame.width, frame.height);
        let Size { width, height } = HD;
        self.require(fits(frame, HD), &input, format!("takes interlace up to {width}x{height}"))?;
        let is_422 = format.components.iter().any(|component| component.subsampling == Size::new(2, 1));
        self.require(is_422 && matches!(format.depth, 8 | 10), &input, "takes interlace only as 4:2:2 of 8 or 10 bits")
    }

    /// The preset's parameters, at the user's count of levels if there is one.
    pub(super) fn coding(self, levels: Option<u32>, picture: Size) -> Coding {
        let levels = levels.unwrap_or(DEFAULT_LEVELS);
        let plain = Coding {
            levels,
            block: Log2Size { x: 6, y: 6 },
            precincts: vec![WHOLE_RESOLUTION; levels as usize + 1],
            progression: Progression::default(),
            tile: picture,
            tile_part_for_each_resolution: false,
            tile_part_lengths: false,
            packet_lengths: false,
            imf_magnitude_bound: false,
        };
        match self {
            Preset::None => plain,
            Preset::Imf => Coding {
                precincts: imf_precincts(levels),
                progression: Progression::Rpcl,
                tile_part_for_each_resolution: true,
                tile_part_lengths: true,
                imf_magnitude_bound: true,
                ..plain
            },
            Preset::LowLatency => Coding {
                block: Log2Size { x: 7, y: 5 },
                precincts: strip_precincts(levels),
                progression: Progression::Pcrl,
                packet_lengths: true,
                ..plain
            },
        }
    }

    /// Refuses input, and properties that the user has set, that would break the preset.
    pub(super) fn check(self, coding: &Coding, format: &Format, picture: Size) -> Result<(), SettingError> {
        if self == Preset::None {
            return Ok(());
        }
        let tile = format!("tile-width={} with tile-height={}", coding.tile.width, coding.tile.height);
        self.require(coding.tile == picture, tile, "needs the picture in one tile")?;
        let name = |order: Progression| format!("{order:?}").to_lowercase();
        let order = self.coding(None, picture).progression;
        let chosen = format!("progression-order={}", name(coding.progression));
        self.require(coding.progression == order, chosen, format!("needs {}", name(order)))?;
        if self == Preset::Imf {
            self.check_imf_input(format, picture)?;
            self.check_imf_coding(coding, picture)?;
        }
        Ok(())
    }

    fn check_imf_input(self, format: &Format, picture: Size) -> Result<(), SettingError> {
        let input = format!("The format {}", format.name);
        self.require(format.colour != Colour::Grey, &input, "takes RGB and YCbCr, but no grey")?;
        let is_allowed =
            format.components.iter().all(|component| matches!(component.subsampling, Size { width: ..=2, height: 1 }));
        self.require(is_allowed, &input, "takes 4:4:4 and 4:2:2, but no 4:2:0, 4:1:1 or 4:1:0")?;
        let largest = match format.colour {
            Colour::YCbCr if format.components[1].subsampling.width == 1 => {
                self.require(matches!(format.depth, 8 | 10), &input, "takes YCbCr 4:4:4 only at 8 or 10 bits")?;
                HD
            }
            Colour::YCbCr => Size::new(7680, 4320),
            _ => Size::new(8192, 6224),
        };
        self.require(
            fits(picture, largest),
            format!("A picture of {}x{}", picture.width, picture.height),
            format!("takes {} up to {}x{}", format.name, largest.width, largest.height),
        )
    }

    fn check_imf_coding(self, coding: &Coding, picture: Size) -> Result<(), SettingError> {
        let max_levels = imf_max_levels(picture);
        self.require(
            (1..=max_levels).contains(&coding.levels),
            format!("levels={}", coding.levels),
            format!("needs 1 to {max_levels} levels at {}x{}", picture.width, picture.height),
        )?;
        let (width, height) = (1 << coding.block.x, 1 << coding.block.y);
        self.require(matches!(width, 32 | 64 | 128), format!("block-width={width}"), "needs 32, 64 or 128")?;
        self.require(matches!(height, 32 | 64), format!("block-height={height}"), "needs 32 or 64")?;
        self.require(
            coding.precincts == imf_precincts(coding.levels),
            "Setting precinct-width or precinct-height",
            "needs 128x128 at the lowest resolution and 256x256 above",
        )
    }

    fn require(self, holds: bool, setting: impl Display, rule: impl Display) -> Result<(), SettingError> {
        if holds { Ok(()) } else { Err(SettingError::new(setting, format!("preset={} {rule}", self.name()))) }
    }
}

fn fits(size: Size, largest: Size) -> bool {
    size.width <= largest.width && size.height <= largest.height
}

pub fn imf_max_levels(picture: Size) -> u32 {
    match picture.width.max(picture.height) {
        ..=2048 => 5,
        2049..=4096 => 6,
        _ => 7,
    }
}

/// The most that ST 2067-21 lets CAP declare as B.
pub fn imf_magnitude_bound(depth: u32, wavelet: Wavelet, has_colour_transform: bool, levels: u32) -> u32 {
    match wavelet {
        Wavelet::Reversible => depth + 3 + u32::from(has_colour_transform) + u32::from(levels > 5),
        Wavelet::Irreversible => depth + 1 + u32::from(has_colour_transform && depth > 10),
    }
}

pub fn imf_precincts(levels: u32) -> Vec<Log2Size> {
    (0..=levels)
        .map(|resolution| if resolution == 0 { 7 } else { 8 })
        .map(|side| Log2Size { x: side, y: side })
        .collect()
}

/// Precincts of the two finest resolutions cover 64 lines of the picture, and the others 128.
///
/// A line needs coarse coefficients from far below it, so sending those ahead lets a receiver start sooner.
fn strip_precincts(levels: u32) -> Vec<Log2Size> {
    let height = |halvings: u32| if halvings < 2 { 6 - halvings } else { 7u32.saturating_sub(halvings).max(1) };
    (0..=levels).rev().map(|halvings| Log2Size { x: 9, y: height(halvings) }).collect()
}

//! What the user asks for, and the checks that turn it into legal coding parameters.

use super::coding::Coding;
use super::preset::Preset;
use crate::codec::format::Format;
use crate::codec::geometry::{Log2Size, Size};
use crate::codec::plan::MAX_SIDE;
use crate::codec::syntax::{MAX_BLOCK_SAMPLES, MAX_LEVELS, MAX_TILES, Progression, WHOLE_RESOLUTION};
use crate::error::SettingError;

/// With more, OpenJPEG 2.5.0 returns wrong pixels, and no error, in the orders that go by position.
/// One fewer already brings [`MAX_SIDE`] down to a single sample.
const MAX_LEVELS_BY_POSITION: u32 = 15;

/// The properties that shape a codestream. `None` leaves the choice to the preset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub preset: Preset,
    pub levels: Option<u32>,
    pub block_width: Option<u32>,
    pub block_height: Option<u32>,
    /// 0 is one precinct for each resolution.
    pub precinct_width: Option<u32>,
    pub precinct_height: Option<u32>,
    pub progression: Option<Progression>,
    /// 0 is the whole frame.
    pub tile_width: u32,
    pub tile_height: u32,
}

impl Settings {
    /// The checks that need no picture, so that a wrong line fails before any frame flows.
    pub fn check(&self) -> Result<(), SettingError> {
        self.chosen(Size::new(1, 1)).map(drop)
    }

    pub fn resolve(&self, format: &Format, picture: Size) -> Result<Coding, SettingError> {
        if [picture.width, picture.height].iter().any(|side| !(1..=MAX_SIDE).contains(side)) {
            let setting = format!("A picture of {}x{}", picture.width, picture.height);
            return Err(SettingError::new(setting, format!("width and height run from 1 to {MAX_SIDE}")));
        }
        let coding = self.chosen(picture)?;
        self.check_tiles(coding.tile, format, picture)?;
        self.preset.check(&coding, format, picture)?;
        Ok(coding)
    }

    /// The preset's choices, with what the user has set in their place.
    fn chosen(&self, picture: Size) -> Result<Coding, SettingError> {
        if let Some(levels) = self.levels.filter(|&levels| levels > MAX_LEVELS) {
            return Err(SettingError::new(format!("levels={levels}"), format!("it runs from 0 to {MAX_LEVELS}")));
        }
        let mut coding = self.preset.coding(self.levels, picture);
        coding.block = self.block(coding.block)?;
        let width = precinct_side("precinct-width", self.precinct_width)?;
        let height = precinct_side("precinct-height", self.precinct_height)?;
        for size in &mut coding.precincts {
            *size = Log2Size { x: width.unwrap_or(size.x), y: height.unwrap_or(size.y) };
        }
        coding.progression = self.progression.unwrap_or(coding.progression);
        if coding.levels > MAX_LEVELS_BY_POSITION
            && !matches!(coding.progression, Progression::Lrcp | Progression::Rlcp)
        {
            let allowed = format!("it runs to {MAX_LEVELS_BY_POSITION}, unless progression-order is lrcp or rlcp");
            return Err(SettingError::new(format!("levels={}", coding.levels), allowed));
        }
        let side = |tile: u32, whole: u32| if tile == 0 { whole } else { tile.min(whole) };
        coding.tile = Size::new(side(self.tile_width, picture.width), side(self.tile_height, picture.height));
        Ok(coding)
    }

    fn block(&self, preset: Log2Size) -> Result<Log2Size, SettingError> {
        let side = |name: &str, value: u32| match value {
            4..=1024 if value.is_power_of_two() => Ok(value.ilog2()),
            _ => Err(SettingError::new(format!("{name}={value}"), "it must be a power of two from 4 to 1024")),
        };
        let (width, height) = (self.block_width.unwrap_or(1 << preset.x), self.block_height.unwrap_or(1 << preset.y));
        let block = Log2Size { x: side("block-width", width)?, y: side("block-height", height)? };
        if width * height > MAX_BLOCK_SAMPLES {
            return Err(SettingError::new(
                format!("block-width={width} with block-height={height}"),
                format!("a code-block holds at most {MAX_BLOCK_SAMPLES} samples, and this has {}", width * height),
            ));
        }
        Ok(block)
    }

    fn check_tiles(&self, tile: Size, format: &Format, picture: Size) -> Result<(), SettingError> {
        let refuse = |allowed: String| {
            let setting = format!("tile-width={} with tile-height={}", self.tile_width, self.tile_height);
            Err(SettingError::new(setting, allowed))
        };
        let count = picture.div_ceil(tile).area();
        if count > MAX_TILES {
            let Size { width, height } = picture;
            return refuse(format!("a frame has at most {MAX_TILES} tiles, and {width}x{height} would have {count}"));
        }
        // The standard allows a tile with no samples of a component, but ffmpeg refuses the frame.
        let leaves_empty = |tile: u32, whole: u32, by: u32| {
            (0..whole).step_by(tile as usize).any(|at| at.div_ceil(by) == (at + tile).min(whole).div_ceil(by))
        };
        if format.components.iter().map(|component| component.subsampling).any(|by| {
            leaves_empty(tile.width, picture.width, by.width) || leaves_empty(tile.height, picture.height, by.height)
        }) {
            return refuse(format!("a tile of {} would have no chroma, so use even tile sizes", format.name));
        }
        Ok(())
    }
}

fn precinct_side(name: &str, value: Option<u32>) -> Result<Option<u32>, SettingError> {
    match value {
        None => Ok(None),
        Some(0) => Ok(Some(WHOLE_RESOLUTION.x)),
        Some(side @ 2..=32_768) if side.is_power_of_two() => Ok(Some(side.ilog2())),
        Some(side) => {
            Err(SettingError::new(format!("{name}={side}"), "it must be 0 or a power of two from 2 to 32768"))
        }
    }
}

//! Named sets of coding parameters, and the constraints that a preset promises to keep.

use super::geometry::{Log2Size, Size};
use super::settings::WHOLE_RESOLUTION;
use super::{Coding, Format, Progression, SettingError};

const DEFAULT_LEVELS: u32 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Preset {
    #[default]
    None,
}

impl Preset {
    /// The preset's parameters, at the user's count of levels if there is one.
    pub(super) fn coding(self, levels: Option<u32>, picture: Size) -> Coding {
        let levels = levels.unwrap_or(DEFAULT_LEVELS);
        Coding {
            levels,
            block: Log2Size { x: 6, y: 6 },
            precincts: vec![WHOLE_RESOLUTION; levels as usize + 1],
            progression: Progression::default(),
            tile: picture,
            tile_part_for_each_resolution: false,
            tile_part_lengths: false,
            packet_lengths: false,
        }
    }

    /// Refuses input, and properties that the user has set, that would break the preset.
    pub(super) fn check(self, _coding: &Coding, _format: &Format, _picture: Size) -> Result<(), SettingError> {
        Ok(())
    }
}

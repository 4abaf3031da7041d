//! The general plan, with the raw format and the encoder's choices that led to it.

use std::collections::BTreeMap;
use std::ops::Deref;

use super::coding::Coding;
use super::error_sample::ErrorSampling;
use super::preset::imf_magnitude_bound;
use super::settings::Settings;
use super::thumbnail::ThumbnailPoints;
use crate::codec::format::{Colour, Component, Format};
use crate::codec::geometry::{Band, Rect, Size};
use crate::codec::plan::{Block, Packet, Plan, PlanError};
use crate::codec::syntax::{
    BlockStyle, CodingStyle, ComponentStyle, Image, ImageComponent, PerComponent, TILE_PART_HEADER_BYTES,
};
use crate::codec::transform::Wavelet;
use crate::error::SettingError;

/// What a plan must know of the quality.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Lossless,
    /// With steps so coarse that 16-bit coefficients do for 12-bit video too.
    CoarseLossy,
    Lossy,
    /// With steps so fine that 16-bit coefficients would cost 10-bit video up to 0.4 dB.
    FineLossy,
}

impl Mode {
    pub fn for_qfactor(qfactor: f64) -> Result<Mode, SettingError> {
        match qfactor {
            0.0 => Ok(Mode::Lossless),
            1.0..=97.0 => Ok(Mode::CoarseLossy),
            97.0..=99.0 => Ok(Mode::Lossy),
            99.0..=100.0 => Ok(Mode::FineLossy),
            _ => Err(SettingError::new(format!("qfactor={qfactor}"), "it runs from 1 to 100, or is 0 for lossless")),
        }
    }
}

/// The integer type that holds a coefficient between the wavelet and the block coder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// `i16`
    Narrow,
    /// `i32`
    Wide,
}

impl Precision {
    pub fn bytes(self) -> usize {
        match self {
            Precision::Narrow => 2,
            Precision::Wide => 4,
        }
    }

    /// Stored 9/7 coefficients stay below two to this power.
    pub fn range_bits(self) -> u32 {
        match self {
            Precision::Narrow => 15,
            Precision::Wide => 22,
        }
    }
}

impl Packet {
    /// The bytes that a back end leaves free before it, for a tile-part's header.
    pub fn gap_bytes(&self) -> usize {
        if self.starts_tile_part { TILE_PART_HEADER_BYTES } else { 0 }
    }
}

/// Everything about a picture's codestream that does not depend on its pixels or its step sizes.
#[derive(Debug)]
pub struct EncodePlan {
    pub format: &'static Format,
    pub size: Size,
    pub coding: Coding,
    pub mode: Mode,
    pub wavelet: Wavelet,
    pub error_sampling: ErrorSampling,
    pub thumbnail: ThumbnailPoints,
    plan: Plan,
}

impl Deref for EncodePlan {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

impl EncodePlan {
    pub fn new(format: &'static Format, size: Size, settings: &Settings, mode: Mode) -> Result<Self, SettingError> {
        EncodePlan::with_coding(format, size, settings.resolve(format, size)?, mode)
    }

    pub fn with_coding(format: &'static Format, size: Size, coding: Coding, mode: Mode) -> Result<Self, SettingError> {
        let wavelet = if mode == Mode::Lossless { Wavelet::Reversible } else { Wavelet::Irreversible };
        let plan = Plan::new(image(format, size, &coding), coding_style(format, &coding, wavelet), BTreeMap::new());
        let mut plan = plan.map_err(|error| blame_settings(&coding, error))?;
        if coding.tile_part_for_each_resolution {
            for run in plan.packets.chunk_by_mut(|one, next| one.precinct.resolution == next.precinct.resolution) {
                run[0].starts_tile_part = true;
            }
        }
        let (error_sampling, thumbnail) = (ErrorSampling::default(), ThumbnailPoints::new(&plan));
        let plan = EncodePlan { format, size, coding, mode, wavelet, error_sampling, thumbnail, plan };
        Ok(EncodePlan { error_sampling: ErrorSampling::new(&plan), ..plan })
    }

    /// Each component's bands, from the lowest up.
    pub fn bands(&self) -> impl Iterator<Item = (usize, Band)> {
        let bands = |component| Band::all(self.coding.levels).map(move |band| (component, band));
        (0..self.format.components.len()).flat_map(bands)
    }

    pub fn band_count(&self) -> usize {
        self.format.components.len() * (3 * self.coding.levels as usize + 1)
    }

    /// The place of a block's band in [`EncodePlan::bands`].
    pub fn band_index(&self, block: &Block) -> usize {
        usize::from(block.component) * (3 * self.coding.levels as usize + 1) + block.band.index(self.coding.levels)
    }

    pub fn has_colour_transform(&self) -> bool {
        self.style.has_colour_transform
    }

    /// Whether a plan for this mode would be the same.
    pub fn serves(&self, mode: Mode) -> bool {
        (mode == Mode::Lossless) == (self.mode == Mode::Lossless) && self.precision_in(mode) == self.precision()
    }

    pub fn precision(&self) -> Precision {
        self.precision_in(self.mode)
    }

    fn precision_in(&self, mode: Mode) -> Precision {
        let narrow = match mode {
            Mode::Lossless => self.max_bit_planes() <= 16,
            Mode::CoarseLossy => self.format.depth <= 12,
            Mode::Lossy => self.format.depth <= 10,
            Mode::FineLossy => self.format.depth <= 8,
        };
        if narrow { Precision::Narrow } else { Precision::Wide }
    }

    /// The fraction bits of a stored 9/7 LL coefficient.
    pub fn fraction_bits(&self) -> u32 {
        self.precision().range_bits() - self.format.depth
    }

    /// B of the CAP marker, as a bound that holds at any step size.
    pub fn magnitude_bound(&self) -> u32 {
        let depth = self.format.depth;
        let wanted = match self.wavelet {
            Wavelet::Reversible => return self.max_bit_planes(),
            _ if self.coding.imf_magnitude_bound => self.imf_magnitude_bound(),
            // Enough for a base step of a quarter of a sample's unit.
            _ => depth + 4,
        };
        wanted.min(self.precision().range_bits() - self.coding.levels.min(1))
    }

    fn imf_magnitude_bound(&self) -> u32 {
        imf_magnitude_bound(self.format.depth, self.wavelet, self.has_colour_transform(), self.coding.levels)
    }

    /// The finest base step that is of use. At a quarter of a sample's unit nearly every sample decodes exactly.
    pub fn min_base_step(&self) -> f64 {
        match self.coding.imf_magnitude_bound {
            true => (f64::from(self.format.depth + 1) - f64::from(self.magnitude_bound())).exp2(),
            false => 0.25,
        }
    }

    /// The most magnitude bit-planes (Mb) of any band, at any step size. The top one is spare.
    pub fn max_bit_planes(&self) -> u32 {
        match self.wavelet {
            Wavelet::Reversible => self.imf_magnitude_bound(),
            Wavelet::Irreversible => self.precision().range_bits(),
        }
    }
}

fn image(format: &Format, size: Size, coding: &Coding) -> Image {
    let component = |c: &Component| ImageComponent { depth: format.depth, signed: false, subsampling: c.subsampling };
    Image {
        profile: Image::NEEDS_CAP,
        area: Rect::of_size(size),
        tile_origin: (0, 0),
        tile_size: coding.tile,
        components: format.components.iter().map(component).collect(),
    }
}

fn coding_style(format: &Format, coding: &Coding, wavelet: Wavelet) -> CodingStyle {
    let precincts = coding.precincts.clone();
    CodingStyle {
        progression: coding.progression,
        progression_changes: Vec::new(),
        layers: 1,
        may_use_sop: false,
        uses_eph: false,
        has_colour_transform: format.colour == Colour::Rgb,
        components: PerComponent::uniform(ComponentStyle {
            block: coding.block,
            block_style: BlockStyle::HT,
            wavelet,
            precincts,
        }),
    }
}

/// Names the properties that decide the counts of packets and code-blocks.
fn blame_settings(coding: &Coding, error: PlanError) -> SettingError {
    let Coding { block, tile, precincts, levels, .. } = coding;
    let precinct = precincts[*levels as usize];
    let setting = format!(
        "block-width={} block-height={} precinct-width={} precinct-height={} tile-width={} tile-height={}",
        1 << block.x,
        1 << block.y,
        1 << precinct.x,
        1 << precinct.y,
        tile.width,
        tile.height,
    );
    SettingError::new(setting, error)
}

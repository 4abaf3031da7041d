//! The tiles and code-blocks to decode, as if the levels that are left out had never been coded.

use std::ops::Range;

use super::error::DecodeError;
use super::parameters::Parameters;
use crate::codec::format::Format;
use crate::codec::geometry::{Band, Rect, Size};
use crate::codec::plan::{Block, Plan, PlanError};
use crate::codec::transform::Wavelet;

/// Each layer costs a pass over all code-blocks and precincts, however few bytes it has.
const MAX_ITEMS_IN_ALL_LAYERS: usize = 1 << 24;

#[derive(Clone, Debug)]
pub struct DecodeTile {
    /// Each component's samples, which can be none. The wavelet goes by these coordinates: even ones are low-pass.
    pub components: Vec<Rect>,
    pub blocks: Range<usize>,
}

#[derive(Debug)]
pub struct DecodePlan {
    pub parameters: Parameters,
    /// The output's. It can have more bits than the codestream, and alpha that the codestream lacks.
    pub format: &'static Format,
    /// The output's.
    pub size: Size,
    /// The finest levels that are left out.
    pub reduce: u32,
    /// The levels that remain.
    pub levels: u32,
    pub wavelet: Wavelet,
    pub has_colour_transform: bool,
    /// Each coded component's samples in the whole picture. The top left one is the first of its output plane.
    pub components: Vec<Rect>,
    pub tiles: Vec<DecodeTile>,
    /// Their bands count levels from the finest that remains.
    pub blocks: Vec<Block>,
    /// With all levels, since their packet headers must still be read.
    pub(super) coded: Plan,
    /// For each packet of `coded`, the index in `blocks` of its first, unless it is left out.
    pub(super) first_blocks: Vec<Option<u32>>,
}

impl DecodePlan {
    /// No more levels are left out than the codestream has.
    pub fn new(parameters: Parameters, format: &'static Format, reduce: u32) -> Result<DecodePlan, DecodeError> {
        if !parameters.fits(format, reduce) {
            return Err(DecodeError::Format(format.name));
        }
        let coded = Plan::new(parameters.image.clone(), parameters.coding.clone(), parameters.tile_styles.clone())?;
        let items =
            coded.tiles.iter().map(|tile| usize::from(tile.style.layers) * (tile.blocks.len() + tile.packets.len()));
        if items.sum::<usize>() > MAX_ITEMS_IN_ALL_LAYERS {
            let (items, size) = ("code-blocks and packets in all its layers", coded.image.area.size());
            return Err(PlanError::TooMany { items, limit: MAX_ITEMS_IN_ALL_LAYERS, size }.into());
        }

        let reduce = reduce.min(parameters.levels());
        let levels = parameters.levels() - reduce;
        let areas = |area: Rect| -> Vec<Rect> {
            (0..coded.image.components.len()).map(|index| parameters.component_area(area, index, reduce)).collect()
        };
        let (mut tiles, mut blocks, mut first_blocks) = (Vec::new(), Vec::new(), Vec::new());
        for tile in &coded.tiles {
            let first_block = blocks.len();
            for packet in &coded.packets[tile.packets.clone()] {
                let is_kept = packet.precinct.resolution <= levels;
                first_blocks.push(is_kept.then_some(blocks.len() as u32));
                let reduced =
                    |block: &Block| Block { band: Band { level: block.band.level - reduce, ..block.band }, ..*block };
                blocks.extend(coded.blocks[packet.blocks.clone()].iter().filter(|_| is_kept).map(reduced));
            }
            tiles.push(DecodeTile { components: areas(tile.area), blocks: first_block..blocks.len() });
        }
        Ok(DecodePlan {
            format,
            size: parameters.size(reduce),
            reduce,
            levels,
            wavelet: parameters.coding.components.get(0).wavelet,
            has_colour_transform: parameters.coding.has_colour_transform,
            components: areas(coded.image.area),
            tiles,
            blocks,
            first_blocks,
            coded,
            parameters,
        })
    }

    /// The bits of a coded sample.
    pub fn depth(&self) -> u32 {
        self.parameters.depth()
    }

    /// The decoded samples of all components in these tiles.
    pub fn samples_of(&self, tiles: &Range<usize>) -> usize {
        self.tiles[tiles.clone()].iter().flat_map(|tile| &tile.components).map(|area| area.size().area()).sum()
    }
}

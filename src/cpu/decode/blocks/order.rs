//! The orders in which a plan's blocks are visited.

use std::cmp::Reverse;
use std::ops::Range;

use super::grid::size_in_quads;
use crate::codec::decode::DecodePlan;
use crate::codec::geometry::Band;
use crate::codec::plan::Block;

/// Indices into the plan's blocks.
pub struct BlockOrder {
    /// By tile, component and band, and in raster order within the band.
    pub by_position: Vec<u32>,
    /// The component and band of each of those.
    bands: Vec<u16>,
    /// From the widest down, and from the highest down within a width.
    pub by_size: Vec<u32>,
}

impl BlockOrder {
    pub fn new(plan: &DecodePlan) -> BlockOrder {
        let key_of = |block: &Block| band_key(plan, block.component.into(), block.band);
        let mut by_position: Vec<u32> = (0..plan.blocks.len() as u32).collect();
        for tile in &plan.tiles {
            by_position[tile.blocks.clone()].sort_unstable_by_key(|&index| {
                let block = &plan.blocks[index as usize];
                (key_of(block), block.area.y0, block.area.x0)
            });
        }
        let mut by_size = by_position.clone();
        by_size.sort_by_key(|&index| {
            let quads = size_in_quads(plan.blocks[index as usize].area.size());
            Reverse((quads.width, quads.height))
        });
        let bands = by_position.iter().map(|&index| key_of(&plan.blocks[index as usize])).collect();
        BlockOrder { by_position, bands, by_size }
    }

    /// Where a band's blocks lie in [`Self::by_position`].
    pub fn band(&self, plan: &DecodePlan, tile: usize, component: usize, band: Band) -> Range<usize> {
        let (blocks, wanted) = (plan.tiles[tile].blocks.clone(), band_key(plan, component, band));
        let keys = &self.bands[blocks.clone()];
        blocks.start + keys.partition_point(|&key| key < wanted)
            ..blocks.start + keys.partition_point(|&key| key <= wanted)
    }
}

fn band_key(plan: &DecodePlan, component: usize, band: Band) -> u16 {
    (component << 8 | band.index(plan.levels)) as u16
}

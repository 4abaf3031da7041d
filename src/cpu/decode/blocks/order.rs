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
    /// From the widest down, and from the highest down within a width.
    pub by_size: Vec<u32>,
}

impl BlockOrder {
    pub fn new(plan: &DecodePlan) -> BlockOrder {
        let mut by_position: Vec<u32> = (0..plan.blocks.len() as u32).collect();
        for tile in &plan.tiles {
            by_position[tile.blocks.clone()].sort_unstable_by_key(|&index| {
                let block = &plan.blocks[index as usize];
                (band_key(plan, block), block.area.y0, block.area.x0)
            });
        }
        let mut by_size = by_position.clone();
        by_size.sort_by_key(|&index| {
            let quads = size_in_quads(plan.blocks[index as usize].area.size());
            Reverse((quads.width, quads.height))
        });
        BlockOrder { by_position, by_size }
    }

    /// Where a band's blocks lie in [`Self::by_position`].
    pub fn band(&self, plan: &DecodePlan, tile: usize, component: usize, band: Band) -> Range<usize> {
        let (blocks, wanted) = (plan.tiles[tile].blocks.clone(), (component, band.index(plan.levels)));
        let (own, key) =
            (&self.by_position[blocks.clone()], |&index: &u32| band_key(plan, &plan.blocks[index as usize]));
        let (before, through) = (own.partition_point(|i| key(i) < wanted), own.partition_point(|i| key(i) <= wanted));
        blocks.start + before..blocks.start + through
    }
}

fn band_key(plan: &DecodePlan, block: &Block) -> (usize, usize) {
    (block.component.into(), block.band.index(plan.levels))
}

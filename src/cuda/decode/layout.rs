//! Where a picture's bands and code-blocks lie in its working memory, which follows from the plan alone.

use std::ops::Range;

use super::abi::{self, WARP};
use crate::codec::decode::DecodePlan;
use crate::codec::decode::arithmetic::band_gain;
use crate::codec::geometry::{Orientation, Rect};
use crate::cuda::UNIT;

/// A level's columns start at a multiple of this, so that each band's start at a whole lane of the level before.
const COLUMN_ALIGNMENT: u32 = 16;
const LANE_COLUMNS: u32 = 8;
const COEFFICIENTS_PER_UNIT: u32 = 4;

/// One launch of the wavelet.
pub struct LevelShape {
    /// Its entries in the table of levels.
    pub entries: Range<u32>,
    /// The most of any entry.
    pub strips_across: u32,
    pub row_pairs: u32,
    /// The sum over all strips across of all entries.
    pub all_row_pairs: u64,
}

pub struct Layout {
    /// From the finest level, which writes samples. Levels with no samples in any tile are left out.
    pub shapes: Vec<LevelShape>,
    /// Each run of blocks of one band, after 4 times the index of its level plus its orientation.
    pub bands: Vec<(usize, Range<usize>)>,
    /// For each level, the factor for an LL band that the level before has written.
    pub ll_gains: Vec<f32>,
    pub coefficient_bytes: u64,
    /// Of the pair words. The refinement words take as many.
    pub pair_bytes: u64,
    pub widest_block: u32,
}

/// The tables that go to the GPU.
pub struct Entries {
    pub levels: Vec<abi::Level>,
    pub blocks: Vec<abi::Block>,
}

/// The coordinates that a level's entry counts from.
fn origin(area: Rect) -> (u32, u32) {
    (area.x0 - area.x0 % COLUMN_ALIGNMENT, area.y0 - area.y0 % 2)
}

fn difference(a: u32, b: u32) -> i32 {
    a.wrapping_sub(b) as i32
}

impl LevelShape {
    fn new(levels: &[abi::Level], first: usize) -> LevelShape {
        let strips = |level: &abi::Level| {
            let lanes = (level.x1 as u32).div_ceil(LANE_COLUMNS) - level.x0 as u32 / LANE_COLUMNS;
            lanes.saturating_sub(2).div_ceil(WARP - 2).max(1)
        };
        let (own, row_pairs) = (&levels[first..], |level: &abi::Level| (level.y1 / 2 + 1 - level.y0) as u32);
        LevelShape {
            entries: first as u32..levels.len() as u32,
            strips_across: own.iter().map(strips).max().unwrap_or(0),
            row_pairs: own.iter().map(row_pairs).max().unwrap_or(0),
            all_row_pairs: own.iter().map(|level| u64::from(strips(level) * row_pairs(level))).sum(),
        }
    }
}

impl Layout {
    pub fn new(plan: &DecodePlan) -> (Layout, Entries) {
        let (mut levels, mut shapes, mut ll_gains) = (Vec::<abi::Level>::new(), Vec::new(), Vec::new());
        let areas: Vec<Rect> = plan.tiles.iter().flat_map(|tile| tile.components.iter().copied()).collect();
        // For each tile-component, its entries from the finest level.
        let mut owned = vec![Vec::<usize>::new(); areas.len()];
        // With no levels, one band has all rows and columns.
        let (halving, band_count) = if plan.levels == 0 { (0, 1) } else { (1, 4) };
        let mut units = 0;
        for finer in 0..plan.levels.max(1) {
            let first = levels.len();
            for (index, whole) in areas.iter().enumerate().filter(|(_, whole)| !whole.reduced(finer).is_empty()) {
                let (area, component) = (whole.reduced(finer), index % plan.components.len());
                let (x, y) = origin(area);
                let (parent, (parent_x, parent_y)) = match owned[index].last() {
                    Some(&parent) => {
                        let (x, y) = origin(whole.reduced(finer - 1));
                        (levels[parent], (x / 2, y / 2))
                    }
                    None => (abi::Level::default(), (plan.components[component].x0, plan.components[component].y0)),
                };
                let stride = ((area.x1 - x).next_multiple_of(COLUMN_ALIGNMENT) >> halving) / COEFFICIENTS_PER_UNIT;
                let band_size = stride * ((area.y1 - y).next_multiple_of(2) >> halving);
                owned[index].push(levels.len());
                ll_gains.push(band_gain(area.size(), Orientation::LL));
                levels.push(abi::Level {
                    x0: difference(area.x0, x),
                    y0: difference(area.y0, y),
                    x1: difference(area.x1, x),
                    y1: difference(area.y1, y),
                    bands: units,
                    band_size,
                    stride,
                    component: component as u32,
                    output: parent.bands,
                    output_stride: parent.stride,
                    output_x: difference(x, parent_x),
                    output_y: difference(y, parent_y),
                });
                units += band_count * band_size;
            }
            shapes.extend((levels.len() > first).then(|| LevelShape::new(&levels, first)));
        }

        let (mut blocks, mut bands, mut pair_units) = (Vec::new(), Vec::<(usize, Range<usize>)>::new(), 0);
        for (index, tile) in plan.tiles.iter().enumerate() {
            for block in &plan.blocks[tile.blocks.clone()] {
                let (owner, finer) =
                    (index * plan.components.len() + usize::from(block.component), block.band.level - halving);
                let (entry, (x, y)) = (owned[owner][finer as usize], origin(areas[owner].reduced(finer)));
                let (level, orientation) = (levels[entry], block.band.orientation as u32);
                let rows_above = block.area.y0 - (y >> halving);
                let block = abi::Block {
                    coefficients: level.bands + orientation * level.band_size + rows_above * level.stride,
                    pairs: pair_units,
                    stride: level.stride as u16,
                    x: (block.area.x0 - (x >> halving)) as u16,
                    width: block.area.width() as u16,
                    height: block.area.height() as u16,
                };
                pair_units += block.pair_units();
                blocks.push(block);
                let band = 4 * entry + orientation as usize;
                match bands.last_mut() {
                    Some((last, range)) if *last == band => range.end += 1,
                    _ => bands.push((band, blocks.len() - 1..blocks.len())),
                }
            }
        }
        let layout = Layout {
            shapes,
            bands,
            ll_gains,
            coefficient_bytes: u64::from(units) * UNIT,
            pair_bytes: u64::from(pair_units) * UNIT,
            widest_block: blocks.iter().map(|block| block.width.into()).max().unwrap_or(1),
        };
        (layout, Entries { levels, blocks })
    }
}

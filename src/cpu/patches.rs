//! How a picture is cut into patches: pieces of one wavelet level that fit a core's cache.
//!
//! A patch is a cell of a grid in the coordinates of its level's bands. The grid is anchored at the
//! origin and no finer than the code-blocks', so each block lies in one patch.

use std::ops::Range;

use crate::codec::encode::Precision;
use crate::codec::geometry::{Band, Log2Size, Orientation, Rect, Size};
use crate::codec::plan::Plan;
use crate::codec::transform::Wavelet;

/// The log2 of the most coefficients that a patch has in a band, at 16 bits.
const LOG2_AREA: u32 = 15;
/// Higher patches repeat fewer rows of their neighbours, and wider ones read memory in longer runs.
const LOG2_HEIGHT: u32 = 6;
/// Narrower patches would spend their time on starting rows.
const MIN_WIDTH: u32 = 128;
/// The widest patch is as wide as the widest code-block.
pub const MAX_WIDTH: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PatchId {
    pub tile: u32,
    /// The decomposition level of its bands: from 1 up, or 0 if the plan has no levels.
    pub level: u32,
    pub component: u8,
    pub y: u16,
    pub x: u16,
}

pub struct Patches {
    pub precision: Precision,
    levels: u32,
    wavelet: Wavelet,
    has_colour_transform: bool,
    /// For each component.
    subsampling: Vec<Size>,
    tiles: Vec<Rect>,
    tile_size: Size,
    /// The size of a patch in its bands.
    cell: Log2Size,
    /// Every block's patch and index in the plan, sorted.
    blocks: Vec<(PatchId, u32)>,
}

impl Patches {
    /// All tiles and components of the plan must have the same wavelet, levels and code-block size.
    pub fn new(plan: &Plan, precision: Precision) -> Patches {
        let style = plan.style.components.get(0);
        let area = LOG2_AREA - u32::from(precision == Precision::Wide);
        let y = LOG2_HEIGHT.clamp(style.block.y, area - style.block.x);
        let cell = Log2Size { x: (area - y).clamp(MIN_WIDTH.ilog2(), MAX_WIDTH.ilog2()), y };
        let mut blocks = Vec::with_capacity(plan.blocks.len());
        for (tile, index) in plan.tiles.iter().zip(0..) {
            blocks.extend(plan.blocks[tile.blocks.clone()].iter().zip(tile.blocks.start as u32..).map(
                |(block, at)| {
                    let (x, y) = ((block.area.x0 >> cell.x) as u16, (block.area.y0 >> cell.y) as u16);
                    (PatchId { tile: index, level: block.band.level, component: block.component, y, x }, at)
                },
            ));
        }
        blocks.sort_unstable();
        Patches {
            precision,
            levels: style.levels(),
            wavelet: style.wavelet,
            has_colour_transform: plan.style.has_colour_transform,
            subsampling: plan.image.components.iter().map(|component| component.subsampling).collect(),
            tiles: plan.tiles.iter().map(|tile| tile.area).collect(),
            tile_size: plan.image.tile_size,
            cell,
            blocks,
        }
    }

    /// No patch is larger than this in a band.
    pub fn largest(&self) -> Size {
        let tile = self.tile_size;
        Size::new(tile.width.min(1 << self.cell.x), tile.height.min(1 << self.cell.y))
    }

    /// The patches that read the picture, from the top down, so that packed components find it in the cache.
    pub fn first_level(&self, tile: usize) -> Vec<PatchId> {
        let first = PatchId { tile: tile as u32, level: self.levels.min(1), component: 0, y: 0, x: 0 };
        let components = 0..self.subsampling.len() as u8;
        let first_components = components.filter(|&c| !(self.has_colour_transform && matches!(c, 1 | 2)));
        let levels = first_components.map(|component| PatchId { component, ..first });
        let mut patches: Vec<_> = levels.flat_map(|id| self.touching(id, self.span(id))).collect();
        patches.sort_by_key(|id| u32::from(id.y) * self.subsampling[usize::from(id.component)].height);
        patches
    }

    /// The components that a patch yields: its own, or all three of a colour transform.
    pub fn components(&self, id: PatchId) -> Range<u8> {
        let together = self.has_colour_transform && id.level <= 1 && id.component == 0;
        id.component..id.component + if together { 3 } else { 1 }
    }

    /// The patches of the next level that read some of this part of the LL band of `id`'s level.
    pub fn readers(&self, id: PatchId, low: Rect) -> impl Iterator<Item = PatchId> {
        let (next, margin) = (PatchId { level: id.level + 1, ..id }, self.lifting_steps());
        let [x0, y0] = [low.x0, low.y0].map(|start| start.saturating_sub(margin) / 2);
        let nearby = Rect { x0, y0, x1: low.x1 / 2 + margin, y1: low.y1 / 2 + margin };
        self.touching(next, overlap(nearby, self.span(next)))
            .filter(move |&next| !overlap(self.support(next), low).is_empty())
    }

    /// The indices in the plan of the blocks that lie in a patch.
    pub fn blocks(&self, id: PatchId) -> impl Iterator<Item = usize> {
        let first = self.blocks.partition_point(|(patch, _)| *patch < id);
        self.blocks[first..].iter().take_while(move |(patch, _)| *patch == id).map(|&(_, block)| block as usize)
    }

    /// The whole input of the patch's level in its tile: the tile-component, or the LL band of the level before.
    pub fn input(&self, id: PatchId) -> Rect {
        let subsampling = self.subsampling[usize::from(id.component)];
        self.tiles[id.tile as usize].subsampled(subsampling).reduced(id.level.saturating_sub(1))
    }

    /// The patch in its bands. At a tile's edge, a band can lack the outermost row or column.
    pub fn area(&self, id: PatchId) -> Rect {
        self.span(id).in_cell(self.cell, id.x.into(), id.y.into())
    }

    pub fn area_in_band(&self, id: PatchId, orientation: Orientation) -> Rect {
        self.input(id).band(Band { level: id.level.min(1), orientation }).in_cell(self.cell, id.x.into(), id.y.into())
    }

    /// The part of [`Self::input`] that the patch depends on: its own area and the filters' margin.
    pub fn support(&self, id: PatchId) -> Rect {
        let (area, margin) = (self.area(id), self.lifting_steps());
        if id.level == 0 {
            return area;
        }
        let [x0, y0] = [area.x0, area.y0].map(|start| (2 * start).saturating_sub(margin));
        overlap(Rect { x0, y0, x1: 2 * area.x1 + margin - 1, y1: 2 * area.y1 + margin - 1 }, self.input(id))
    }

    fn lifting_steps(&self) -> u32 {
        match self.wavelet {
            Wavelet::Reversible => 2,
            Wavelet::Irreversible => 4,
        }
    }

    /// The union of the bands of the patch's level.
    fn span(&self, id: PatchId) -> Rect {
        let input = self.input(id);
        if id.level == 0 || input.is_empty() {
            return input;
        }
        Rect { x0: input.x0 / 2, y0: input.y0 / 2, x1: input.x1.div_ceil(2), y1: input.y1.div_ceil(2) }
    }

    fn touching(&self, level: PatchId, area: Rect) -> impl Iterator<Item = PatchId> + use<> {
        area.cells(self.cell).points().map(move |(x, y)| PatchId { x: x as u16, y: y as u16, ..level })
    }
}

/// The intersection, which can be empty.
pub fn overlap(a: Rect, b: Rect) -> Rect {
    let (x0, y0) = (a.x0.max(b.x0), a.y0.max(b.y0));
    Rect { x0, y0, x1: a.x1.min(b.x1).max(x0), y1: a.y1.min(b.y1).max(y0) }
}

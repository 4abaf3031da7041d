//! Gives every band, code-block and packet of a plan its place in GPU memory.

use std::ops::Range;

use super::abi::{self, INNER_LANES, LANE_COLUMNS, MAX_HEADER_BITS_PER_BLOCK};
use crate::codec::encode::EncodePlan;
use crate::codec::geometry::{Rect, Size};
use crate::codec::plan::{Block, Packet};
use crate::codec::transform::{LIFTING, Wavelet, band_gains};
use crate::cuda::UNIT;

/// Rows start on a sector of the GPU's cache.
const ROW_ALIGNMENT: u32 = 32;
/// Each tile's regions start on a line of it.
const TILE_ALIGNMENT: u64 = 128;

/// Bytes in each region of a frame's working memory.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub coefficients: u64,
    pub scratch: u64,
    /// The most that the packets can take.
    pub output: u64,
}

/// The most work that one level has in any component of any tile.
#[derive(Clone, Copy, Default)]
pub struct LevelShape {
    pub strips_across: u32,
    pub row_pairs: u32,
}

/// The tables that the kernels read.
#[derive(Default)]
pub struct Entries {
    pub levels: Vec<abi::Level>,
    pub blocks: Vec<abi::Block>,
    pub grids: Vec<abi::Grid>,
    pub packets: Vec<abi::Packet>,
    pub thumbnail: Vec<u64>,
}

/// What the host needs to size a batch's memory and launches.
pub struct Layout {
    /// Where each tile starts, and then where the last ends.
    tile_starts: Vec<Extent>,
    pub level_shapes: Vec<LevelShape>,
    pub widest_block: u32,
    pub max_blocks_per_packet: u32,
}

impl Layout {
    pub fn new(plan: &EncodePlan) -> (Layout, Entries) {
        let level_shapes = vec![LevelShape::default(); launched_levels(plan) as usize];
        let mut builder = Builder { plan, entries: Entries::default(), end: Extent::default(), level_shapes };
        let mut tile_starts = vec![builder.end];
        for tile in &plan.tiles {
            let first_level = builder.entries.levels.len();
            for component in plan.format.components {
                builder.add_levels(tile.area.subsampled(component.subsampling));
            }
            for packet in &plan.packets[tile.packets.clone()] {
                builder.add_packet(packet, first_level);
            }
            builder.end.coefficients = builder.end.coefficients.next_multiple_of(TILE_ALIGNMENT);
            tile_starts.push(builder.end);
        }
        let offsets = plan.thumbnail.0.iter().map(|point| {
            let abi::Block { coefficients, stride, .. } = builder.entries.blocks[point.block];
            coefficients + u64::from(point.y) * u64::from(stride) + u64::from(point.x) * plan.precision().bytes() as u64
        });
        builder.entries.thumbnail = offsets.collect();
        let layout = Layout {
            tile_starts,
            level_shapes: builder.level_shapes,
            widest_block: plan.blocks.iter().map(|block| block.area.width()).max().unwrap_or(1),
            max_blocks_per_packet: plan.packets.iter().map(|packet| packet.blocks.len() as u32).max().unwrap_or(0),
        };
        (layout, builder.entries)
    }

    /// Where these tiles start in a frame's regions, and how much of each they take.
    pub fn span(&self, tiles: &Range<usize>) -> (Extent, Extent) {
        let (start, end) = (self.tile_starts[tiles.start], self.tile_starts[tiles.end]);
        let size = Extent {
            coefficients: end.coefficients - start.coefficients,
            scratch: end.scratch - start.scratch,
            output: end.output - start.output,
        };
        (start, size)
    }
}

/// With no levels, one launch still converts the samples.
fn launched_levels(plan: &EncodePlan) -> u32 {
    plan.coding.levels.max(1)
}

/// The bytes that `bits` can take once stuffed, which adds at most one bit in 15, in whole words.
fn stuffed_bytes(bits: u64) -> u64 {
    (bits * 2 / 15 + 2).next_multiple_of(4)
}

fn tag_tree_nodes(mut layer: Size) -> u32 {
    let mut nodes = 0;
    while layer.area() > 1 {
        layer = layer.div_ceil(Size::new(2, 2));
        nodes += layer.area() as u32;
    }
    nodes
}

struct Builder<'a> {
    plan: &'a EncodePlan,
    entries: Entries,
    end: Extent,
    level_shapes: Vec<LevelShape>,
}

impl Builder<'_> {
    /// Bands are half as large as their level's input, unless there are no levels.
    fn halving(&self) -> u32 {
        self.plan.coding.levels.min(1)
    }

    /// The column and the row of a level's bands that are stored first.
    fn stored_origin(&self, level: &abi::Level) -> [u32; 2] {
        [level.area[0], level.area[1]].map(|at| (at & !1) >> self.halving())
    }

    fn take_scratch(&mut self, bytes: u64) -> u32 {
        let start = self.end.scratch / UNIT;
        self.end.scratch += bytes.next_multiple_of(UNIT);
        start as u32
    }

    fn add_levels(&mut self, component: Rect) {
        let mut before = abi::Level::default();
        for index in 0..launched_levels(self.plan) {
            let area = component.reduced(index);
            let (lanes, row_pairs) =
                ((area.x1 - (area.x0 & !1)).div_ceil(LANE_COLUMNS), area.y1.div_ceil(2) - area.y0 / 2);
            let row_bytes = (lanes * LANE_COLUMNS * self.plan.precision().bytes() as u32) >> self.halving();
            let stride = row_bytes.next_multiple_of(ROW_ALIGNMENT);
            let band_bytes = u64::from(stride) * u64::from((2 * row_pairs) >> self.halving());
            before = abi::Level {
                area: [area.x0, area.y0, area.x1, area.y1],
                padding: 0,
                input: before.output,
                input_stride: before.stride,
                input_origin: self.stored_origin(&before),
                output: (self.end.coefficients / UNIT) as u32,
                band_size: (band_bytes / UNIT) as u32,
                stride,
                vertical: self.vertical_weights(area.height()),
                horizontal: self.lifting_weights(area.width()),
                gains: self.gains(area.size(), index == 0),
            };
            self.entries.levels.push(before);
            self.end.coefficients += band_bytes << (2 * self.halving());

            let shape = &mut self.level_shapes[index as usize];
            shape.strips_across = shape.strips_across.max(lanes.saturating_sub(2).div_ceil(INNER_LANES).max(1));
            shape.row_pairs = shape.row_pairs.max(row_pairs.max(1));
        }
    }

    /// Lines that are not lifted go through the same steps as any other, with weights of 0.
    fn lifting_weights(&self, length: u32) -> [u32; 4] {
        match self.plan.wavelet {
            _ if self.plan.coding.levels == 0 || length == 1 => [0; 4],
            Wavelet::Reversible => [-1, 1, 0, 0].map(i32::cast_unsigned),
            Wavelet::Irreversible => LIFTING.map(f32::to_bits),
        }
    }

    /// 5/3 doubles a lone odd row before the rows are lifted. Both its neighbours are the row itself, so a weight does that.
    fn vertical_weights(&self, height: u32) -> [u32; 4] {
        let doubles = self.plan.wavelet == Wavelet::Reversible && self.plan.coding.levels > 0 && height == 1;
        if doubles { [1, 0, 0, 0] } else { self.lifting_weights(height) }
    }

    fn gains(&self, input: Size, is_first_level: bool) -> [u32; 4] {
        let lifted = if self.plan.coding.levels == 0 { Size::new(1, 1) } else { input };
        match self.plan.wavelet {
            Wavelet::Reversible if lifted.width == 1 => [1, 2, 1, 2],
            Wavelet::Reversible => [1; 4],
            Wavelet::Irreversible => {
                band_gains(lifted, if is_first_level { self.plan.fraction_bits() } else { 0 }).map(f32::to_bits)
            }
        }
    }

    fn add_packet(&mut self, packet: &Packet, tile_first_level: usize) {
        let mut nodes = 0;
        for grid in &self.plan.grids[packet.grids.clone()] {
            self.entries.grids.push(abi::Grid {
                first_block: grid.first_block as u32,
                across: grid.size.width,
                down: grid.size.height,
                first_node: nodes,
                band: self.plan.band_index(&self.plan.blocks[grid.first_block]) as u32,
            });
            nodes += tag_tree_nodes(grid.size);
        }
        for block in &self.plan.blocks[packet.blocks.clone()] {
            self.add_block(block, tile_first_level);
        }
        let header_bytes = stuffed_bytes(1 + packet.blocks.len() as u64 * MAX_HEADER_BITS_PER_BLOCK);
        let gap = packet.gap_bytes() as u32;
        self.end.output += header_bytes + u64::from(gap);
        let entry = abi::Packet {
            first_block: packet.blocks.start as u32,
            blocks: packet.blocks.len() as u32,
            first_grid: packet.grids.start as u32,
            grids: packet.grids.len() as u32,
            nodes,
            scratch: self.take_scratch(4 * u64::from(nodes)),
            // The gather reads a word past the end.
            header: self.take_scratch(header_bytes + 4),
            gap,
        };
        self.entries.packets.push(entry);
    }

    fn add_block(&mut self, block: &Block, tile_first_level: usize) {
        let first_level = tile_first_level + usize::from(block.component) * launched_levels(self.plan) as usize;
        let level = self.entries.levels[first_level + block.band.level.saturating_sub(1) as usize];
        let [x, y] = self.stored_origin(&level);
        let band = (u64::from(level.output) + block.band.orientation as u64 * u64::from(level.band_size)) * UNIT;
        let row = u64::from(block.area.y0 - y) * u64::from(level.stride);
        let column = u64::from(block.area.x0 - x) * self.plan.precision().bytes() as u64;

        let size = block.area.size();
        let quads = size.div_ceil(Size::new(2, 2)).area() as u64;
        let event_count = quads + u64::from(size.width.div_ceil(4));
        let vlc = stuffed_bytes(size.area() as u64 * u64::from(self.plan.max_bit_planes()));
        let mel = vlc + stuffed_bytes(12 + 15 * quads);
        let mel_bytes = stuffed_bytes(6 * event_count + 1);
        self.end.output += mel + mel_bytes;
        let entry = abi::Block {
            coefficients: band + row + column,
            scratch: self.take_scratch(mel + mel_bytes),
            packet: self.entries.packets.len() as u32,
            stride: level.stride,
            width: size.width as u16,
            height: size.height as u16,
            band: self.plan.band_index(block) as u16,
            vlc: vlc as u16,
            mel: mel as u16,
            padding: 0,
        };
        self.entries.blocks.push(entry);
    }
}

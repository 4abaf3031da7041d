//! Everything about a picture's codestream that does not depend on its pixels or its step sizes.

use std::ops::Range;

use super::geometry::{Band, Log2Size, Precinct, PrecinctGrid, Rect, Size, precincts_in_order};
use super::{Coding, Colour, Format, SettingError, Settings, TILE_PART_HEADER_BYTES, Wavelet};

/// The most code-blocks, and the most packets, in a picture. It bounds the memory of the tables.
const MAX_ITEMS: usize = 1 << 22;

/// What a plan must know of the quality.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Lossless,
    Lossy,
    /// With steps so fine that 16-bit coefficients would cost 10-bit video up to 0.4 dB.
    FineLossy,
}

impl Mode {
    pub fn for_qfactor(qfactor: f64) -> Result<Mode, SettingError> {
        match qfactor {
            0.0 => Ok(Mode::Lossless),
            1.0..=99.0 => Ok(Mode::Lossy),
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

#[derive(Clone, Debug)]
pub struct Tile {
    pub area: Rect,
    pub packets: Range<usize>,
    pub blocks: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Packet {
    pub starts_tile_part: bool,
    pub grids: Range<usize>,
    pub blocks: Range<usize>,
}

impl Packet {
    /// The bytes that a back end leaves free before it, for a tile-part's header.
    pub fn gap_bytes(&self) -> usize {
        if self.starts_tile_part { TILE_PART_HEADER_BYTES } else { 0 }
    }
}

/// The code-blocks of one band of one precinct, in raster order: the leaves of two tag trees. Never empty.
#[derive(Clone, Debug)]
pub struct BlockGrid {
    pub first_block: usize,
    pub size: Size,
}

#[derive(Clone, Debug)]
pub struct Block {
    /// In the band's coordinates. Never empty.
    pub area: Rect,
    pub component: u8,
    pub band: Band,
}

/// The tables are in the codestream's order, so a run of tiles owns a run of each.
#[derive(Debug)]
pub struct Plan {
    pub format: &'static Format,
    pub size: Size,
    pub coding: Coding,
    pub mode: Mode,
    pub wavelet: Wavelet,
    pub tiles: Vec<Tile>,
    pub packets: Vec<Packet>,
    pub grids: Vec<BlockGrid>,
    pub blocks: Vec<Block>,
}

impl Plan {
    pub fn new(format: &'static Format, size: Size, settings: &Settings, mode: Mode) -> Result<Plan, SettingError> {
        Plan::with_coding(format, size, settings.resolve(format, size)?, mode)
    }

    pub fn with_coding(format: &'static Format, size: Size, coding: Coding, mode: Mode) -> Result<Plan, SettingError> {
        let (tiles, packets, grids, blocks) = Default::default();
        let wavelet = if mode == Mode::Lossless { Wavelet::Reversible } else { Wavelet::Irreversible };
        let mut plan = Plan { format, size, coding, mode, wavelet, tiles, packets, grids, blocks };
        let (tile, count) = (plan.coding.tile, plan.tile_grid());
        for (x, y) in (Rect { x0: 0, y0: 0, x1: count.width, y1: count.height }).points() {
            let (x0, y0) = (x * tile.width, y * tile.height);
            let (x1, y1) = (size.width.min(x0 + tile.width), size.height.min(y0 + tile.height));
            plan.add_tile(Rect { x0, y0, x1, y1 })?;
        }
        Ok(plan)
    }

    /// The count of tiles across and down.
    pub fn tile_grid(&self) -> Size {
        self.size.div_ceil(self.coding.tile)
    }

    pub fn has_colour_transform(&self) -> bool {
        self.format.colour == Colour::Rgb
    }

    pub fn precision(&self) -> Precision {
        let narrow = match self.mode {
            Mode::Lossless => self.max_bit_planes() <= 16,
            Mode::Lossy => self.format.depth <= 10,
            Mode::FineLossy => self.format.depth <= 8,
        };
        if narrow { Precision::Narrow } else { Precision::Wide }
    }

    /// The fraction bits of a stored 9/7 LL coefficient.
    pub fn fraction_bits(&self) -> u32 {
        self.precision().range_bits() - self.format.depth
    }

    /// The most magnitude bit-planes (Mb) of any band, at any step size. The top one is spare.
    pub fn max_bit_planes(&self) -> u32 {
        match self.wavelet {
            Wavelet::Reversible => {
                self.format.depth + 3 + u32::from(self.has_colour_transform()) + u32::from(self.coding.levels > 5)
            }
            Wavelet::Irreversible => self.precision().range_bits(),
        }
    }

    pub fn packets_of(&self, tiles: &Range<usize>) -> Range<usize> {
        self.tiles[tiles.start].packets.start..self.tiles[tiles.end - 1].packets.end
    }

    pub fn blocks_of(&self, tiles: &Range<usize>) -> Range<usize> {
        self.tiles[tiles.start].blocks.start..self.tiles[tiles.end - 1].blocks.end
    }

    /// The samples of all components in these tiles.
    pub fn samples_of(&self, tiles: &Range<usize>) -> usize {
        let samples = |tile: &Tile| -> usize {
            self.format.components.iter().map(|c| tile.area.subsampled(c.subsampling).size().area()).sum()
        };
        self.tiles[tiles.clone()].iter().map(samples).sum()
    }

    fn add_tile(&mut self, area: Rect) -> Result<(), SettingError> {
        let sizes = &self.coding.precincts;
        let components: Vec<_> =
            self.format.components.iter().map(|c| PrecinctGrid { subsampling: c.subsampling, sizes }).collect();
        self.check_count(
            "packets",
            components.iter().map(|grid| grid.count(area)).sum::<usize>() + self.packets.len(),
        )?;

        let (first_packet, first_block) = (self.packets.len(), self.blocks.len());
        let mut last_resolution = None;
        for precinct in precincts_in_order(area, &components, self.coding.progression) {
            let starts_tile_part = last_resolution
                .replace(precinct.resolution)
                .is_none_or(|last| self.coding.tile_part_for_each_resolution && last != precinct.resolution);
            self.add_packet(area, precinct, starts_tile_part)?;
        }
        let (packets, blocks) = (first_packet..self.packets.len(), first_block..self.blocks.len());
        self.tiles.push(Tile { area, packets, blocks });
        Ok(())
    }

    fn add_packet(&mut self, tile: Rect, precinct: Precinct, starts_tile_part: bool) -> Result<(), SettingError> {
        let (first_grid, first_block) = (self.grids.len(), self.blocks.len());
        let component = tile.subsampled(self.format.components[precinct.component].subsampling);
        let size = self.coding.precincts[precinct.resolution as usize];
        let halving = u32::from(precinct.resolution > 0);
        let size_in_band = Log2Size { x: size.x - halving, y: size.y - halving };
        let block_size = self.coding.block.min(size_in_band);
        for band in Band::of_resolution(precinct.resolution, self.coding.levels) {
            let area = component.band(band).in_cell(size_in_band, precinct.x, precinct.y);
            let cells = area.cells(block_size);
            if cells.is_empty() {
                continue;
            }
            self.check_count("code-blocks", self.blocks.len() + cells.size().area())?;
            self.grids.push(BlockGrid { first_block: self.blocks.len(), size: cells.size() });
            let block =
                |(x, y)| Block { area: area.in_cell(block_size, x, y), component: precinct.component as u8, band };
            self.blocks.extend(cells.points().map(block));
        }
        let (grids, blocks) = (first_grid..self.grids.len(), first_block..self.blocks.len());
        self.packets.push(Packet { starts_tile_part, grids, blocks });
        Ok(())
    }

    fn check_count(&self, items: &str, count: usize) -> Result<(), SettingError> {
        if count <= MAX_ITEMS {
            return Ok(());
        }
        let Coding { block, tile, precincts, levels, .. } = &self.coding;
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
        let Size { width, height } = self.size;
        Err(SettingError::new(
            setting,
            format!("a frame has at most {MAX_ITEMS} {items}, and {width}x{height} has more"),
        ))
    }
}

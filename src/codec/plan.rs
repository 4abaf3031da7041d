//! Every tile, packet and code-block of a codestream: all that follows from SIZ and the coding styles.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::geometry::{Band, Rect, Size};
use super::syntax::{CodingStyle, Image, Precinct, TileGeometry};

/// The largest width and height of a picture.
pub const MAX_SIDE: u32 = 16_384;
/// The most code-blocks, and the most precincts, in a picture. It bounds the memory of the tables.
const MAX_ITEMS: usize = 1 << 22;
/// Enough for four components in the most tiles that a codestream can have. It bounds the time of counting.
const MAX_TILE_COMPONENTS: usize = 1 << 18;

/// A picture that is past a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("width and height run from 1 to {MAX_SIDE}, and the picture is {}x{}", .0.width, .0.height)]
    TooLarge(Size),
    #[error("a frame has at most {limit} {items}, and {}x{} has more", .size.width, .size.height)]
    TooMany { items: &'static str, limit: usize, size: Size },
}

#[derive(Clone, Debug)]
pub struct Tile {
    /// On the reference grid.
    pub area: Rect,
    /// The main header's, unless the tile overrides it.
    pub style: Arc<CodingStyle>,
    pub packets: Range<usize>,
    pub blocks: Range<usize>,
}

/// A precinct's packet. With several layers it stands for the packets of all of them, which share its code-blocks.
#[derive(Clone, Debug)]
pub struct Packet {
    pub precinct: Precinct,
    /// Set on each tile's first packet. The encoder also sets it where it cuts a tile.
    pub starts_tile_part: bool,
    pub grids: Range<usize>,
    pub blocks: Range<usize>,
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

/// It holds no step sizes, so one plan serves all frames of a stream.
///
/// A run of tiles owns a run of each table. With one layer and no POC the tables are in the codestream's order.
/// Otherwise [`CodingStyle::for_each_packet`] gives that order.
#[derive(Debug)]
pub struct Plan {
    pub image: Image,
    /// The main header's.
    pub style: Arc<CodingStyle>,
    pub tiles: Vec<Tile>,
    pub packets: Vec<Packet>,
    pub grids: Vec<BlockGrid>,
    pub blocks: Vec<Block>,
}

impl Plan {
    /// The limits that SIZ alone decides. A reader checks these before it reads the headers of tiles.
    pub fn check_image(image: &Image) -> Result<(), PlanError> {
        let size = image.area.size();
        if size.width.max(size.height) > MAX_SIDE {
            return Err(PlanError::TooLarge(size));
        }
        check_count(image, "components", image.components.len(), usize::from(u8::MAX) + 1)?;
        check_count(image, "tile-components", image.tile_grid().area() * image.components.len(), MAX_TILE_COMPONENTS)
    }

    /// `tile_styles` holds, by tile index, the styles that differ from the main header's.
    ///
    /// All limits are checked before the tables are filled.
    pub fn new(
        image: Image,
        style: CodingStyle,
        mut tile_styles: BTreeMap<usize, CodingStyle>,
    ) -> Result<Plan, PlanError> {
        Plan::check_image(&image)?;
        let (mut packets, mut blocks) = (0usize, 0usize);
        for (index, area) in image.tiles().enumerate() {
            let tile = TileGeometry { image: &image, coding: tile_styles.get(&index).unwrap_or(&style), area };
            packets = packets.saturating_add(tile.precinct_count());
            check_count(&image, "packets", packets, MAX_ITEMS)?;
            blocks = blocks.saturating_add(tile.block_count());
            check_count(&image, "code-blocks", blocks, MAX_ITEMS)?;
        }

        let mut plan = Plan {
            tiles: Vec::with_capacity(image.tile_grid().area()),
            packets: Vec::with_capacity(packets),
            grids: Vec::new(),
            blocks: Vec::with_capacity(blocks),
            style: Arc::new(style),
            image,
        };
        for (index, area) in plan.image.tiles().enumerate() {
            plan.add_tile(area, tile_styles.remove(&index).map_or_else(|| plan.style.clone(), Arc::new));
        }
        Ok(plan)
    }

    /// The count of tiles across and down.
    pub fn tile_grid(&self) -> Size {
        self.image.tile_grid()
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
            self.image.components.iter().map(|c| tile.area.subsampled(c.subsampling).size().area()).sum()
        };
        self.tiles[tiles.clone()].iter().map(samples).sum()
    }

    fn add_tile(&mut self, area: Rect, style: Arc<CodingStyle>) {
        let (first_packet, first_block) = (self.packets.len(), self.blocks.len());
        for precinct in (TileGeometry { image: &self.image, coding: &style, area }).precincts() {
            self.add_packet(area, &style, precinct, self.packets.len() == first_packet);
        }
        let (packets, blocks) = (first_packet..self.packets.len(), first_block..self.blocks.len());
        self.tiles.push(Tile { area, style, packets, blocks });
    }

    fn add_packet(&mut self, tile: Rect, style: &CodingStyle, precinct: Precinct, starts_tile_part: bool) {
        let (first_grid, first_block) = (self.grids.len(), self.blocks.len());
        let Precinct { component, resolution, .. } = precinct;
        let samples = tile.subsampled(self.image.components[component].subsampling);
        let style = style.components.get(component);
        let block_size = style.block_at(resolution);
        for band in Band::of_resolution(resolution, style.levels()) {
            let area = samples.band(band).in_cell(style.precinct_in_band(resolution), precinct.x, precinct.y);
            let cells = area.cells(block_size);
            if cells.is_empty() {
                continue;
            }
            self.grids.push(BlockGrid { first_block: self.blocks.len(), size: cells.size() });
            let block = |(x, y)| Block { area: area.in_cell(block_size, x, y), component: component as u8, band };
            self.blocks.extend(cells.points().map(block));
        }
        let (grids, blocks) = (first_grid..self.grids.len(), first_block..self.blocks.len());
        self.packets.push(Packet { precinct, starts_tile_part, grids, blocks });
    }
}

fn check_count(image: &Image, items: &'static str, count: usize, limit: usize) -> Result<(), PlanError> {
    if count <= limit { Ok(()) } else { Err(PlanError::TooMany { items, limit, size: image.area.size() }) }
}

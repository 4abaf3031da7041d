//! SIZ: the image, its tiles and its components.

use super::error::SyntaxError;
use super::markers::SIZ;
use super::segment::{Fields, Segments, write_segment};
use crate::codec::geometry::{Rect, Size};

pub const MAX_TILES: usize = 65_535;
const MAX_COMPONENTS: u32 = 16_384;
const MAX_DEPTH: u32 = 38;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageComponent {
    pub depth: u32,
    pub signed: bool,
    /// Never 0.
    pub subsampling: Size,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Rsiz
    pub profile: u16,
    /// On the reference grid. Never empty.
    pub area: Rect,
    /// The top left corner of the first tile, which overlaps `area`.
    pub tile_origin: (u32, u32),
    pub tile_size: Size,
    /// Never empty.
    pub components: Vec<ImageComponent>,
}

impl Image {
    /// The bit of Rsiz which says that CAP is present.
    pub const NEEDS_CAP: u16 = 0x4000;

    pub(super) fn read(header: Segments) -> Result<Image, SyntaxError> {
        let mut fields = Fields::new("SIZ", header.fields_of(SIZ).next().ok_or(SyntaxError::Missing("SIZ"))?);
        let profile = fields.uint(2)? as u16;
        let x1 = fields.uint_in(4, "the right edge", 1..=u32::MAX)?;
        let y1 = fields.uint_in(4, "the bottom edge", 1..=u32::MAX)?;
        let x0 = fields.uint_in(4, "the left edge", 0..=x1 - 1)?;
        let y0 = fields.uint_in(4, "the top edge", 0..=y1 - 1)?;
        let width = fields.uint_in(4, "the tile width", 1..=u32::MAX)?;
        let height = fields.uint_in(4, "the tile height", 1..=u32::MAX)?;
        let tile_x = fields.uint_in(4, "the tiles' left edge", x0.saturating_sub(width - 1)..=x0)?;
        let tile_y = fields.uint_in(4, "the tiles' top edge", y0.saturating_sub(height - 1)..=y0)?;
        let count = fields.uint_in(2, "the count of components", 1..=MAX_COMPONENTS)?;
        let components = (0..count).map(|_| ImageComponent::read(&mut fields)).collect::<Result<_, _>>()?;
        let image = Image {
            profile,
            area: Rect { x0, y0, x1, y1 },
            tile_origin: (tile_x, tile_y),
            tile_size: Size::new(width, height),
            components,
        };
        fields.check("the count of tiles", image.tile_grid().area() as u64, 1..=MAX_TILES as u64)?;
        Ok(image)
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let Image { area, tile_origin: (tile_x, tile_y), tile_size: tile, .. } = *self;
        write_segment(out, SIZ, |out| {
            out.extend(self.profile.to_be_bytes());
            let grid = [area.x1, area.y1, area.x0, area.y0, tile.width, tile.height, tile_x, tile_y];
            out.extend(grid.into_iter().flat_map(u32::to_be_bytes));
            out.extend((self.components.len() as u16).to_be_bytes());
            for &ImageComponent { depth, signed, subsampling } in &self.components {
                out.extend(
                    [u32::from(signed) << 7 | (depth - 1), subsampling.width, subsampling.height].map(|v| v as u8),
                );
            }
        });
    }

    /// Whether the codestream uses Part 2, which can change the geometry and the meaning of other markers.
    pub fn has_extensions(&self) -> bool {
        self.profile >= 0x8000
    }

    /// The count of tiles across and down.
    pub fn tile_grid(&self) -> Size {
        Size::new(self.area.x1 - self.tile_origin.0, self.area.y1 - self.tile_origin.1).div_ceil(self.tile_size)
    }

    /// Each tile's area on the reference grid, in the order of their indices.
    pub fn tiles(&self) -> impl Iterator<Item = Rect> + use<> {
        let (Image { area, tile_origin, tile_size, .. }, grid) = (self, self.tile_grid());
        let (area, origin, size) = (*area, *tile_origin, *tile_size);
        let column = move |x: u32| origin.0.saturating_add(x.saturating_mul(size.width)).clamp(area.x0, area.x1);
        let row = move |y: u32| origin.1.saturating_add(y.saturating_mul(size.height)).clamp(area.y0, area.y1);
        Rect::of_size(grid).points().map(move |(x, y)| Rect {
            x0: column(x),
            y0: row(y),
            x1: column(x + 1),
            y1: row(y + 1),
        })
    }
}

impl ImageComponent {
    fn read(fields: &mut Fields) -> Result<ImageComponent, SyntaxError> {
        let sample = fields.uint(1)?;
        let depth = fields.check("a depth", sample % 128 + 1, 1..=MAX_DEPTH)?;
        let across = fields.uint_in(1, "a horizontal subsampling", 1..=255)?;
        let down = fields.uint_in(1, "a vertical subsampling", 1..=255)?;
        Ok(ImageComponent { depth, signed: sample >= 128, subsampling: Size::new(across, down) })
    }
}

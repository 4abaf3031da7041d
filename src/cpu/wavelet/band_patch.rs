//! A patch of one band in memory, and the sizes of rows.

use bytemuck::Pod;

use crate::codec::geometry::{Orientation, Rect, Size};
use crate::cpu::buffers::Buffer;
use crate::cpu::patches::{MAX_WIDTH, Patches};

/// The most lanes that a vector of coefficients has.
pub const LANES: usize = 32;
pub const MAX_LIFTING_STEPS: usize = 4;
pub const MAX_STRIDE: usize = band_stride(MAX_WIDTH);
pub const MAX_LINE: usize = line_length(MAX_WIDTH);

/// A row of a band's patch also holds lifting's unused first results, and is padded to whole vectors.
pub const fn band_stride(width: u32) -> usize {
    (width as usize + MAX_LIFTING_STEPS).next_multiple_of(LANES)
}

/// A line of interleaved samples is padded by a vector on either side.
pub const fn line_length(width: u32) -> usize {
    2 * band_stride(width) + 2 * LANES
}

/// The coefficients of one band in one patch.
pub struct BandPatch {
    pub component: u8,
    pub orientation: Orientation,
    /// In the band's coordinates. It can be empty.
    pub area: Rect,
    pub stride: usize,
    /// The index of the area's first coefficient.
    pub first: usize,
    pub buffer: Buffer,
}

impl BandPatch {
    /// The size of a buffer that serves any of these patches.
    pub fn buffer_bytes(patches: &Patches) -> usize {
        let Size { width, height } = patches.largest();
        (band_stride(width) * (height as usize + 1) + 2 * LANES) * patches.precision.bytes()
    }

    /// The coefficients from a point of the area on. 64 of them may be read from any within the area.
    #[inline(always)]
    pub fn from<C: Pod>(&self, x: u32, y: u32) -> &[C] {
        &self.buffer.view()[self.first + (y - self.area.y0) as usize * self.stride + (x - self.area.x0) as usize..]
    }

    /// A whole row of the buffer, counted from the patch's top.
    #[inline(always)]
    pub fn row_mut<C: Pod>(&mut self, row: usize) -> &mut [C] {
        &mut self.buffer.view_mut()[row * self.stride..][..self.stride]
    }
}

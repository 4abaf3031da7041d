//! The last few rows of a band, or of a level's output.

use std::sync::Arc;

use crate::codec::geometry::Rect;
use crate::cpu::buffers::{Buffer, BufferPool};
use crate::cpu::simd::VECTOR_BYTES;
use crate::error::Error;

/// The words before a row, for its symmetric extension.
pub const MARGIN: usize = VECTOR_BYTES / 4;

/// A ring of rows with margins. A word is an `i32` or an `f32`, as the wavelet has it.
pub struct Rows {
    pub area: Rect,
    buffer: Buffer,
    pitch: usize,
    /// A power of two.
    count: usize,
    /// Added to a row's coordinate to find its place in the ring.
    phase: i64,
    /// The index in a row of the area's first column.
    first: usize,
}

impl Rows {
    pub fn new(memory: &Arc<BufferPool>) -> Result<Rows, Error> {
        Ok(Rows { area: Rect::default(), buffer: memory.take(0)?, pitch: 0, count: 1, phase: 0, first: 0 })
    }

    /// The area starts `lead` words behind the margin, where `lead` is at most half a margin.
    pub fn start(&mut self, area: Rect, count: usize, phase: i64, lead: usize) -> Result<(), Error> {
        // An odd count of cache lines puts the rows on different sets of the cache.
        let pitch = (((area.width() as usize).div_ceil(MARGIN) + 4) | 1) * MARGIN;
        (self.area, self.pitch, self.count, self.phase, self.first) = (area, pitch, count, phase, MARGIN + lead);
        self.buffer.reserve(count * pitch * size_of::<u32>())
    }

    /// The index of column `x`, which can lie in a margin.
    #[inline(always)]
    pub fn index_of(&self, x: i64) -> usize {
        (self.first as i64 + x - i64::from(self.area.x0)) as usize
    }

    #[inline(always)]
    fn start_of(&self, y: i64) -> usize {
        ((y + self.phase) as usize & (self.count - 1)) * self.pitch
    }

    /// Row `y` from the area's first column on, with its right margin.
    #[inline(always)]
    pub fn samples(&self, y: i64) -> &[u32] {
        &self.buffer.view()[self.start_of(y)..][self.first..self.pitch]
    }

    /// Row `y`, where it holds samples of 16 bits, from `2 * MARGIN` before the area's first column on.
    pub fn narrow_samples(&mut self, y: i64) -> &mut [u16] {
        let start = 2 * self.start_of(y);
        &mut self.buffer.view_mut()[start..][self.first - MARGIN..2 * self.pitch]
    }

    /// Row `y` and the next, with their margins.
    #[inline(always)]
    pub fn pair_mut(&mut self, y: i64) -> [&mut [u32]; 2] {
        let (top, bottom, pitch) = (self.start_of(y), self.start_of(y + 1), self.pitch);
        let (before, after) = self.buffer.view_mut().split_at_mut(top.max(bottom));
        let (first, second) = (&mut before[top.min(bottom)..][..pitch], &mut after[..pitch]);
        if top < bottom { [first, second] } else { [second, first] }
    }

    /// A ring of four rows in the order of their places, without their left margins.
    #[inline(always)]
    pub fn four_mut(&mut self) -> [&mut [u32]; 4] {
        let (first, second) = self.buffer.view_mut()[..4 * self.pitch].split_at_mut(2 * self.pitch);
        let ((a, b), (c, d)) = (first.split_at_mut(self.pitch), second.split_at_mut(self.pitch));
        [&mut a[MARGIN..], &mut b[MARGIN..], &mut c[MARGIN..], &mut d[MARGIN..]]
    }
}

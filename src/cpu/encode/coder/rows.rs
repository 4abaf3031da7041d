//! A block's coefficients as the passes read them: the upper rows of all quads end to end, and then the lower rows.

use std::ops::Range;

use bytemuck::{Zeroable, cast_slice_mut};
use fearless_simd::prelude::*;

use crate::codec::geometry::Size;
use crate::cpu::coefficient::{Coefficient, Signed};
use crate::cpu::simd::{VECTOR_BYTES, load};
use crate::prefetch::prefetch;

/// The most quads in a code-block.
pub const MAX_QUADS: usize = 1024;
/// The length of an array of all quads, padded so that a vector can start at the last.
pub const PADDED_QUADS: usize = MAX_QUADS + VECTOR_BYTES;

/// A block in its band. 64 samples may be read from any of its own.
#[derive(Clone, Copy)]
pub struct BlockSamples<'a, C> {
    pub samples: &'a [C],
    pub stride: usize,
    pub size: Size,
}

/// A block's size in quads.
#[derive(Clone, Copy, PartialEq, Eq, Zeroable)]
pub struct QuadGrid {
    /// The quads of a row that lie in the block.
    pub unpadded_width: usize,
    /// An odd row ends in an empty quad, so that no pair spans two rows.
    pub width: usize,
    pub count: usize,
}

impl QuadGrid {
    pub fn new(size: Size) -> QuadGrid {
        let unpadded_width = size.width.div_ceil(2) as usize;
        let width = unpadded_width.next_multiple_of(2);
        QuadGrid { unpadded_width, width, count: width * size.height.div_ceil(2) as usize }
    }

    pub fn rows(self) -> usize {
        self.count / self.width
    }

    /// How many quads the passes cover: whole vectors of bytes, ending in empty quads.
    #[inline(always)]
    pub fn covered<S: Simd>(self) -> usize {
        self.count.next_multiple_of(S::u8s::LEN).min(MAX_QUADS)
    }
}

/// The upper and the lower rows are each half of `samples`. Empty quads fill what the shape leaves.
#[derive(Clone, Copy)]
pub struct QuadRows<'a, C> {
    pub samples: &'a [C],
    pub shape: QuadGrid,
}

impl<C> QuadRows<'_, C> {
    /// Prefetches a run of quad rows.
    #[inline(always)]
    pub fn prefetch_rows(&self, run: Range<usize>) {
        let (upper, lower) = self.samples.split_at(self.samples.len() / 2);
        let pitch = 2 * self.shape.width;
        for at in (run.start * pitch..run.end * pitch).step_by(VECTOR_BYTES / size_of::<C>()) {
            prefetch(upper.as_ptr().wrapping_add(at).cast());
            prefetch(lower.as_ptr().wrapping_add(at).cast());
        }
    }
}

impl<C: Coefficient> BlockSamples<'_, C> {
    /// Lays the block out as `quads` quads, and returns its largest magnitude. `out` has room for 64 more samples.
    #[inline(always)]
    pub fn gather<S: Simd>(self, simd: S, out: &mut [C], quads: usize) -> u32 {
        let (pitch, lanes) = (2 * QuadGrid::new(self.size).width, Signed::<S, C>::LEN);
        for parity in 0..2 {
            let (half, lines) = (&mut out[parity * 2 * quads..], (self.size.height as usize + 1 - parity) / 2);
            match self.size.width {
                ..=8 => self.copy_lines::<8>(parity, lines, half, pitch),
                9..=32 => self.copy_lines::<32>(parity, lines, half, pitch),
                _ => self.copy_lines::<64>(parity, lines, half, pitch),
            }
            half[lines * pitch..2 * quads].fill(C::default());
        }
        out[4 * quads..][..2 * lanes].fill(C::default());
        let mut peaks = [Signed::<S, C>::splat(simd, C::default()); 2];
        for pair in out[..(4 * quads).next_multiple_of(2 * lanes)].chunks_exact(2 * lanes) {
            for (peak, at) in peaks.iter_mut().zip([0, lanes]) {
                *peak = peak.max(load::<S, Signed<S, C>>(simd, pair, at).saturating_abs());
            }
        }
        peaks[0].max(peaks[1]).reduce_max().into() as u32
    }

    /// Copies every other line, `RUN` samples at a time. What that writes past a line's end, the next line replaces.
    #[inline(always)]
    fn copy_lines<const RUN: usize>(self, first: usize, count: usize, out: &mut [C], pitch: usize) {
        let (width, mut from, mut to) = (self.size.width as usize, first * self.stride, 0);
        for _ in 0..count {
            out[to..][..RUN].copy_from_slice(&self.samples[from..][..RUN]);
            if RUN == 64 {
                for x in (RUN..width).step_by(RUN) {
                    out[to + x..][..RUN].copy_from_slice(&self.samples[from + x..][..RUN]);
                }
            }
            if width < pitch {
                out[to + width..][..4].fill(C::default());
            }
            (from, to) = (from + 2 * self.stride, to + pitch);
        }
    }
}

/// Memory for [`QuadRows`] of either type of coefficient that cover whole vectors.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct RowBuffer([i32; 4 * PADDED_QUADS]);

impl RowBuffer {
    /// Returns the block's rows and its largest magnitude.
    #[inline(always)]
    pub fn gather<S: Simd, C: Coefficient>(&mut self, simd: S, block: BlockSamples<C>) -> (QuadRows<'_, C>, u32) {
        let (shape, samples) = (QuadGrid::new(block.size), cast_slice_mut(&mut self.0));
        let peak = block.gather(simd, samples, shape.covered::<S>());
        (QuadRows { samples: &samples[..4 * shape.covered::<S>()], shape }, peak)
    }

    /// A block of only these runs of quad rows. It copies nothing if the runs are all of `block`.
    #[inline(always)]
    pub fn pick<'a, S: Simd, C: Coefficient>(
        &'a mut self,
        _: S,
        block: QuadRows<'a, C>,
        runs: impl Iterator<Item = Range<usize>> + Clone,
    ) -> QuadRows<'a, C> {
        let shape = QuadGrid { count: runs.clone().map(|run| run.len() * block.shape.width).sum(), ..block.shape };
        let (pitch, length) = (2 * shape.width, 4 * shape.covered::<S>());
        if shape == block.shape && block.samples.len() == length {
            return block;
        }
        let samples = &mut cast_slice_mut(&mut self.0)[..length];
        for (from, to) in block.samples.chunks(block.samples.len() / 2).zip(samples.chunks_mut(length / 2)) {
            let mut end = 0;
            for run in runs.clone().map(|run| &from[run.start * pitch..run.end * pitch]) {
                to[end..][..run.len()].copy_from_slice(run);
                end += run.len();
            }
            to[end..].fill(C::default());
        }
        QuadRows { samples, shape }
    }
}

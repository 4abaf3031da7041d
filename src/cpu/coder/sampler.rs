//! Sizes some of a block's quad rows without writing bits, for rate control.
//!
//! Each sampled row and the one above it become rows of a shorter block, which is analysed as any other.

use bytemuck::{Zeroable, cast_slice_mut};
use fearless_simd::prelude::*;

use super::analysis::{Analysis, EVENT};
use super::quads::{BlockSamples, Shape};
use super::writer::residual_lengths;
use super::{MAX_QUADS, QUAD_ROOM};
use crate::codec::geometry::Size;
use crate::codec::rate::RowSample;
use crate::cpu::coefficient::Coefficient;
use crate::cpu::simd::{VECTOR_BYTES, load};

/// The quad rows `first`, and each `period` later. `period` is at least 2.
#[derive(Clone, Copy)]
pub struct SampledRows {
    pub first: u32,
    pub period: u32,
}

impl SampledRows {
    /// What they emit where they and the rows above them are empty: an event of 0 for each quad.
    pub fn of_empty(self, size: Size) -> RowSample {
        let rows = size.height.div_ceil(2).saturating_sub(self.first).div_ceil(self.period);
        RowSample { events: (rows * size.width.div_ceil(2)) as u16, ..RowSample::default() }
    }
}

#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Sampler {
    /// The shorter block, in either type of coefficient.
    samples: [i32; 4 * MAX_QUADS + VECTOR_BYTES],
    /// All ones for each of its quads that is in a sampled row.
    counts: [u8; QUAD_ROOM],
}

impl Sampler {
    /// `block` has no gaps between its lines.
    pub fn shorten<C: Coefficient>(&mut self, block: BlockSamples<C>, rows: SampledRows) -> BlockSamples<'_, C> {
        let (samples, Size { width, height }) = (cast_slice_mut(&mut self.samples), block.size);
        let mut lines = 0;
        for line in (2 * rows.first..height).step_by(2 * rows.period as usize) {
            let (from, to) = (line.saturating_sub(2), height.min(line + 2));
            let run = &block.samples[(from * width) as usize..(to * width) as usize];
            samples[(lines * width) as usize..][..run.len()].copy_from_slice(run);
            lines += to - from;
        }
        BlockSamples { samples, stride: block.stride, size: Size::new(width, lines) }
    }

    /// Sums over the analysis of what [`Self::shorten`] gave.
    #[inline(always)]
    pub fn count<S: Simd>(&mut self, simd: S, shape: Shape, analysis: &Analysis, rows: SampledRows) -> RowSample {
        // A block's first row has none above it.
        let has_first_row = rows.first == 0;
        self.counts[..shape.covered::<S>()].fill(0);
        for row in self.counts[..shape.count].chunks_mut(shape.width).skip(usize::from(!has_first_row)).step_by(2) {
            row.fill(0xFF);
        }
        let bytes = load::<S, S::u8s>;
        let [mut bits, mut events, mut ones] = [S::u16s::splat(simd, 0); 3];
        for at in (0..shape.covered::<S>()).step_by(S::u8s::LEN) {
            let (counts, mut lengths) = (bytes(simd, &self.counts, at), bytes(simd, &analysis.codeword_lengths, at));
            lengths += residual_lengths(simd, bytes(simd, &analysis.residual_classes, at));
            for magnitude_lengths in &analysis.magnitude_lengths {
                lengths += bytes(simd, magnitude_lengths, at);
            }
            bits += (lengths & counts).pairwise_widening_add();
            let kinds = if has_first_row && at < shape.width { 2 } else { 1 };
            for stored in &[&analysis.events, &analysis.pair_events][..kinds] {
                let stored = bytes(simd, *stored, at) & counts;
                events += stored.min(1).pairwise_widening_add();
                ones += stored.saturating_sub(EVENT).pairwise_widening_add();
            }
        }
        RowSample {
            bits: bits.pairwise_widening_add().reduce_sum(),
            events: events.reduce_sum(),
            ones: ones.reduce_sum(),
        }
    }
}

//! Sizes some of a block's quad rows without writing bits, for rate control.
//!
//! Each sampled row and the one above it become rows of a shorter block, which is analysed as any other.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;

use super::analysis::{Analysis, EVENT};
use super::rows::{PADDED_QUADS, QuadGrid};
use super::writer::residual_lengths;
use crate::codec::encode::{RowSample, first_sampled_row};
use crate::cpu::simd::load;

/// The quad rows `first`, and each `period` later. `period` is at least 2.
#[derive(Clone, Copy)]
pub struct SampledRows {
    pub first: u32,
    pub period: u32,
}

impl SampledRows {
    /// The sampled rows of the plan's block `index`.
    pub fn new(index: usize, period: u32) -> SampledRows {
        SampledRows { first: first_sampled_row(index, period), period }
    }

    /// The rows of the shorter block. A block's first row has none above it.
    pub fn runs(self, shape: QuadGrid) -> impl Iterator<Item = Range<usize>> + Clone {
        let rows = (self.first as usize..shape.rows()).step_by(self.period as usize);
        rows.map(|row| row.saturating_sub(1)..row + 1)
    }
}

#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Sampler {
    /// All ones for each quad of the shorter block that is in a sampled row.
    counts: [u8; PADDED_QUADS],
}

impl Sampler {
    /// Sums over the analysis of the shorter block.
    #[inline(always)]
    pub fn count<S: Simd>(&mut self, simd: S, shape: QuadGrid, analysis: &Analysis, rows: SampledRows) -> RowSample {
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

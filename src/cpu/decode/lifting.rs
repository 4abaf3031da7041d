//! One step of a wavelet level: two rows of each band go in, and four rows of samples come out.
//!
//! Lifting takes an even sample and the odd one after it, and each step needs one value of the pair before. Along a row
//! that value is in the lane to the left, and down the columns it waits in memory. So on either axis the results lag
//! `STEPS` samples behind the input.

use fearless_simd::prelude::*;

use super::filter::{InverseFilter, MAX_STEPS};
use crate::cpu::simd::{left_neighbours, load, store, unrolled};

/// Which of a sample's two neighbours lie inside its line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Neighbours {
    Both,
    Before,
    After,
    None,
}

/// What a step must know of the ends of its lines. Longer rows are extended in memory instead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Edges {
    pub across: Neighbours,
    /// For each pair of input rows and each lifting step.
    pub down: [[Neighbours; MAX_STEPS]; 2],
}

impl Edges {
    pub const NONE: Edges = Edges { across: Neighbours::Both, down: [[Neighbours::Both; MAX_STEPS]; 2] };
}

pub struct Lifting<'a> {
    /// For each of four input rows its low-pass samples, and its high-pass ones from one earlier.
    pub input: [[&'a [u32]; 2]; 4],
    /// Of the rows' low-pass samples in LL.
    pub gain: f32,
    /// Of low-pass samples to take.
    pub count: usize,
    /// `2 * STEPS` vectors for each vector of low-pass samples.
    pub memory: &'a mut [u32],
    pub out: [&'a mut [u32]; 4],
}

impl Lifting<'_> {
    #[inline(always)]
    pub fn run<S: Simd, F: InverseFilter>(self, simd: S, edges: Edges) {
        let Lifting { input, gain, count, memory, mut out } = self;
        let lanes = S::u32s::LEN;
        let mut left = [[S::u32s::splat(simd, 0); MAX_STEPS]; 4];
        for (at, memory) in (0..count).step_by(lanes).zip(memory.chunks_exact_mut(2 * F::STEPS * lanes)) {
            let mut rows = unrolled!(y => {
                let ([lows, highs], left) = (input[y], &mut left[y]);
                let low: S::u32s = load(simd, lows, at);
                let mut pair = [if y.is_multiple_of(2) { F::scale::<S>(low, gain) } else { low }, load(simd, highs, at + 1)];
                pair = lift::<S, F>(0, pair, load(simd, highs, at), edges.across);
                for (step, left) in left.iter_mut().enumerate().take(F::STEPS).skip(1) {
                    let before = left_neighbours(std::mem::replace(left, pair[1]), pair[1]);
                    pair = lift::<S, F>(step, pair, before, edges.across);
                }
                pair
            });
            for parity in [0, 1] {
                let mut pairs = unrolled!(i => [rows[2 * i][parity], rows[2 * i + 1][parity]]; 0, 1);
                for step in 0..F::STEPS {
                    let at = (parity * F::STEPS + step) * lanes;
                    let befores = [load(simd, memory, at), pairs[0][1]];
                    store(pairs[1][1], memory, at);
                    pairs = unrolled!(i => lift::<S, F>(step, pairs[i], befores[i], edges.down[i][step]); 0, 1);
                }
                unrolled!(y => rows[y][parity] = pairs[y / 2][y % 2]);
            }
            for (out, [even, odd]) in out.iter_mut().zip(rows) {
                let ((first, second), out) = (even.interleave(odd), &mut out[2 * at..][..2 * lanes]);
                store(first, out, 0);
                store(second, out, lanes);
            }
        }
    }
}

/// Lifts the first sample of a pair. The next step's pair is the sample before it, and the result.
#[inline(always)]
fn lift<S: Simd, F: InverseFilter>(
    step: usize,
    [sample, after]: [S::u32s; 2],
    before: S::u32s,
    inside: Neighbours,
) -> [S::u32s; 2] {
    let neighbours = match inside {
        Neighbours::Both => [before, after],
        Neighbours::Before => [before, before],
        Neighbours::After => [after, after],
        Neighbours::None => return [before, F::lift_alone::<S>(step, sample)],
    };
    [before, F::lift::<S>(step, sample, neighbours)]
}

//! One step of a wavelet level: two rows of each band go in, and four rows of samples come out.
//!
//! Lifting takes an even sample and the odd one after it, and each step needs one value of the pair before. Along a row
//! that value is in the lane to the left, and down the columns it waits in memory. So on either axis the results lag
//! `STEPS` samples behind the input.

use fearless_simd::prelude::*;

use super::filter::{InverseFilter, MAX_STEPS, Rounding};
use crate::cpu::simd::{left_neighbours, load, store, unrolled};
use crate::prefetch::prefetch;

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
    /// Set where the results are the picture's samples. Each then takes 16 bits of `out`.
    pub rounding: Option<Rounding>,
    /// Where those samples will go. Fetching it meanwhile hides the wait for memory.
    pub destination: [*const u8; 4],
}

impl Lifting<'_> {
    #[inline(always)]
    pub fn run<S: Simd, F: InverseFilter>(self, simd: S, edges: Edges) {
        let Lifting { input, gain, count, memory, out, rounding, destination } = self;
        let (lanes, vectors) = (S::u32s::LEN, count.div_ceil(S::u32s::LEN));
        // Slices of one known length need no checks in the loop.
        let input = unrolled!(y => unrolled!(i => &input[y][i.min(1)][i / 2..][..vectors * lanes]; 0, 1, 2));
        let mut out = out.map(|row| &mut row[..2 * vectors * lanes]);
        let mut memory = memory.chunks_exact_mut(2 * F::STEPS * lanes);
        let zero = S::u32s::splat(simd, 0);
        let (mut left, mut next) = ([[zero; MAX_STEPS]; 4], [[zero; 2]; 4]);
        // The columns run a vector behind the rows, so that they need not wait for them.
        for vector in 0..vectors + 1 {
            let mut rows = next;
            if vector < vectors {
                next = unrolled!(y => {
                    let [low, before, high] = unrolled!(i => load::<S, S::u32s>(simd, input[y][i], vector * lanes); 0, 1, 2);
                    let low = if y.is_multiple_of(2) { F::scale::<S>(low, gain) } else { low };
                    lift_row::<S, F>([low, high], before, &mut left[y], edges.across)
                });
            }
            if let Some(at) = vector.checked_sub(1).map(|behind| behind * lanes) {
                let Some(memory) = memory.next() else { return };
                lift_columns::<S, F>(simd, &mut rows, memory, edges);
                if let Some(rounding) = rounding {
                    unrolled!(y => store(rounding.pairs::<S, F>(rows[y]), out[y], at));
                    unrolled!(y => prefetch(destination[y].wrapping_add(at * size_of::<u32>())));
                } else {
                    unrolled!(y => {
                        let ((first, second), out) = (rows[y][0].interleave(rows[y][1]), &mut out[y][2 * at..2 * (at + lanes)]);
                        store(first, out, 0);
                        store(second, out, lanes);
                    });
                }
            }
        }
    }
}

/// From low-pass and high-pass samples to even and odd ones. `left` has what each step took in the vector before.
#[inline(always)]
fn lift_row<S: Simd, F: InverseFilter>(
    pair: [S::u32s; 2],
    highs_before: S::u32s,
    left: &mut [S::u32s; MAX_STEPS],
    inside: Neighbours,
) -> [S::u32s; 2] {
    let mut pair = lift::<S, F>(0, pair, highs_before, inside);
    unrolled!(step => if step < F::STEPS {
        let before = left_neighbours(std::mem::replace(&mut left[step], pair[1]), pair[1]);
        pair = lift::<S, F>(step, pair, before, inside);
    }; 1, 2, 3);
    pair
}

#[inline(always)]
fn lift_columns<S: Simd, F: InverseFilter>(simd: S, rows: &mut [[S::u32s; 2]; 4], memory: &mut [u32], edges: Edges) {
    unrolled!(parity => {
        let mut pairs = unrolled!(i => [rows[2 * i][parity], rows[2 * i + 1][parity]]; 0, 1);
        unrolled!(step => if step < F::STEPS {
            let at = (parity * F::STEPS + step) * S::u32s::LEN;
            let befores = [load(simd, memory, at), pairs[0][1]];
            store(pairs[1][1], memory, at);
            pairs = unrolled!(i => lift::<S, F>(step, pairs[i], befores[i], edges.down[i][step]); 0, 1);
        });
        unrolled!(y => rows[y][parity] = pairs[y / 2][y % 2]);
    }; 0, 1);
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

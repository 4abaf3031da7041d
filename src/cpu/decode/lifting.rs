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
#[derive(Clone, Copy)]
pub enum Neighbours {
    Both,
    Before,
    After,
    None,
}

/// What a step must know of the ends of its lines. Longer rows are extended in memory instead.
#[derive(Clone, Copy)]
pub struct Edges {
    pub across: Neighbours,
    /// For each pair of input rows and each lifting step.
    pub down: [[Neighbours; MAX_STEPS]; 2],
}

impl Edges {
    pub const NONE: Edges = Edges { across: Neighbours::Both, down: [[Neighbours::Both; MAX_STEPS]; 2] };
}

/// Where four rows of the last level will go in the picture. Fetching that meanwhile hides the wait for memory.
pub type Destination = Option<[*const u8; 4]>;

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
    pub destination: Destination,
}

impl Lifting<'_> {
    #[inline(always)]
    pub fn run<S: Simd, F: InverseFilter>(&mut self, simd: S, edges: Edges) {
        let Lifting { ref input, gain, count, ref mut memory, ref mut out, rounding, destination } = *self;
        let (lanes, vectors) = (S::u32s::LEN, count.div_ceil(S::u32s::LEN));
        // Slices of one known length need no checks in the loop.
        let input = unrolled!(y => unrolled!(i => &input[y][i.min(1)][i / 2..][..vectors * lanes]; 0, 1, 2));
        let out = out.each_mut().map(|row| &mut row[..2 * vectors * lanes]);
        let mut left = [[S::u32s::splat(simd, 0); 4]; MAX_STEPS];
        for (vector, memory) in (0..vectors).zip(memory.chunks_exact_mut(2 * F::STEPS * lanes)) {
            let at = vector * lanes;
            let first_step = unrolled!(y => {
                let [low, before, high] = unrolled!(i => load::<S, S::u32s>(simd, input[y][i], at); 0, 1, 2);
                let low = if y.is_multiple_of(2) { F::scale::<S>(low, gain) } else { low };
                lift::<S, F>(0, [low, high], before, edges.across)
            });
            let rows = lift_columns::<S, F>(simd, finish_rows::<S, F>(first_step, &mut left, edges), memory, edges);
            if let Some(destination) = destination {
                unrolled!(y => prefetch(destination[y].wrapping_add(at * size_of::<u32>())));
            }
            if let Some(rounding) = rounding {
                unrolled!(y => store(rounding.pairs::<S, F>(rows[y]), out[y], at));
            } else {
                unrolled!(y => {
                    let (first, second) = rows[y][0].interleave(rows[y][1]);
                    let out = &mut out[y][2 * at..2 * (at + lanes)];
                    store(first, out, 0);
                    store(second, out, lanes);
                });
            }
        }
    }
}

/// Two vectors for each of four rows.
type Pairs<S> = [[<S as Simd>::u32s; 2]; 4];

/// The later steps along the rows, which leave even and odd samples. `left` has what each took in the vector before.
///
/// Each step goes through all rows before the next, so that their latencies overlap.
#[inline(always)]
fn finish_rows<S: Simd, F: InverseFilter>(
    mut rows: Pairs<S>,
    left: &mut [[S::u32s; 4]; MAX_STEPS],
    edges: Edges,
) -> Pairs<S> {
    unrolled!(step => if step < F::STEPS {
        let befores = unrolled!(y => left_neighbours(std::mem::replace(&mut left[step][y], rows[y][1]), rows[y][1]));
        rows = unrolled!(y => lift::<S, F>(step, rows[y], befores[y], edges.across));
    }; 1, 2, 3);
    rows
}

#[inline(always)]
fn lift_columns<S: Simd, F: InverseFilter>(simd: S, mut rows: Pairs<S>, memory: &mut [u32], edges: Edges) -> Pairs<S> {
    unrolled!(step => if step < F::STEPS {
        unrolled!(parity => {
            let at = (2 * step + parity) * S::u32s::LEN;
            let befores = [load(simd, memory, at), rows[1][parity]];
            store(rows[3][parity], memory, at);
            unrolled!(i => {
                let pair = [rows[2 * i][parity], rows[2 * i + 1][parity]];
                [rows[2 * i][parity], rows[2 * i + 1][parity]] = lift::<S, F>(step, pair, befores[i], edges.down[i][step]);
            }; 0, 1);
        }; 0, 1);
    });
    rows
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

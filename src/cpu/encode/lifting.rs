//! One wavelet level as a stream: two rows go in, and a row of each band comes out.
//!
//! Lifting takes an odd sample and the even one after it, and each step needs one value of the pair
//! before. Down the columns that value is kept in [`Rows`], and along a row it is in the lane to the
//! left. The first `STEPS` results on either axis lack some of their inputs, and are not used.

use fearless_simd::prelude::*;

use crate::cpu::simd::{left_neighbours, load, store, unrolled};
use crate::cpu::wavelet::{Filter, LANES, MAX_LIFTING_STEPS, MAX_STRIDE};

/// Longer than needed, so that rows fall on different sets of the cache.
const PITCH: usize = MAX_STRIDE + 12 * LANES;

/// The state of vertical lifting. Each row is split into its odd and even columns, which start at index [`LANES`].
///
/// There is a row for each step, of which the last is the high-pass result. Then come the low-pass result, and
/// a row that has had half of its horizontal steps.
pub type Rows<T> = [[[T; PITCH]; 2]; MAX_LIFTING_STEPS + 2];

pub struct Lifting<F: Filter> {
    pub down: [F::Real; 4],
    pub across: [F::Real; 4],
    pub gains: [f32; 4],
    /// The results in a band's row, with those that are not used.
    pub count: usize,
}

impl<F: Filter> Lifting<F> {
    /// Zeroes the state, since integers left in it would read as subnormal floats, which are slow.
    pub fn clear(&self, rows: &mut Rows<F::Real>) {
        for half in rows[..F::STEPS + 2].as_flattened_mut() {
            half[LANES - 1..LANES + self.count.next_multiple_of(LANES)].fill(F::Real::default());
        }
    }

    /// `lines` are an odd row and the even one below it, each from an odd column on.
    #[inline(always)]
    pub fn down<S: Simd>(&self, simd: S, lines: [&[F::Real]; 2], rows: &mut Rows<F::Real>) {
        let (weights, lanes) = (self.down, F::Vector::<S>::LEN);
        let [odd_line, even_line] = unrolled!(i => lines[i].chunks_exact(2 * lanes); 0, 1);
        for ((at, odd_line), even_line) in
            (LANES..LANES + self.count.min(MAX_STRIDE)).step_by(lanes).zip(odd_line).zip(even_line)
        {
            let (odd_line, even_line) = (by_parity(simd, odd_line), by_parity(simd, even_line));
            for parity in 0..2 {
                let (mut sample, mut after) = (odd_line[parity], even_line[parity]);
                for (step, state) in rows[..F::STEPS].iter_mut().enumerate() {
                    let before = load(simd, &state[parity], at);
                    store(after, &mut state[parity], at);
                    (sample, after) = (before, F::lift::<S>(step, weights[step], sample, [before, after]));
                }
                store(after, &mut rows[F::STEPS][parity], at);
            }
        }
    }

    /// Lifts the results of [`Self::down`] into a row of LL, HL, LH and HH.
    #[inline(always)]
    pub fn across<S: Simd>(&self, simd: S, rows: &mut Rows<F::Real>, [ll, hl, lh, hh]: [&mut [F::Stored]; 4]) {
        let Lifting { across: weights, gains, count, .. } = *self;
        let (lanes, count) = (F::Vector::<S>::LEN, count.min(MAX_STRIDE));
        let (results, [halfway, ..]) = rows.split_at_mut(F::STEPS + 1) else { return };
        for (high_y, [lows, highs]) in [[ll, hl], [lh, hh]].into_iter().enumerate() {
            let mut row = &results[F::STEPS - high_y];
            let mut left = F::Vector::<S>::splat(simd, F::Real::default());
            if F::STEPS == MAX_LIFTING_STEPS {
                for at in (LANES..LANES + count).step_by(lanes) {
                    let [sample, after] = two_steps::<S, F>(simd, 0, weights, row, at, &mut left);
                    store(sample, &mut halfway[0], at);
                    store(after, &mut halfway[1], at);
                }
                row = halfway;
            }
            let outputs = lows.chunks_exact_mut(lanes).zip(highs.chunks_exact_mut(lanes));
            for (at, (lows, highs)) in (LANES..LANES + count).step_by(lanes).zip(outputs) {
                let [_, low] = two_steps::<S, F>(simd, F::STEPS - 2, weights, row, at, &mut left);
                F::store::<S>(low, gains[2 * high_y], lows, 0);
                F::store::<S>(left, gains[2 * high_y + 1], highs, 0);
            }
        }
    }
}

#[inline(always)]
fn by_parity<S: Simd, V: SimdBase<S>>(simd: S, samples: &[V::Element]) -> [V; 2] {
    load::<S, V>(simd, samples, 0).deinterleave(load::<S, V>(simd, samples, V::LEN)).into()
}

/// Two steps along a row, as a load finds the first one's left neighbours faster than a shuffle.
///
/// `odd` goes from vector to vector, and holds the first step's results. Returns the row for the steps after.
#[inline(always)]
fn two_steps<S: Simd, F: Filter>(
    simd: S,
    step: usize,
    weights: [F::Real; 4],
    row: &[[F::Real; PITCH]; 2],
    at: usize,
    odd: &mut F::Vector<S>,
) -> [F::Vector<S>; 2] {
    let even = load(simd, &row[1], at - 1);
    let after = F::lift::<S>(step, weights[step], load(simd, &row[0], at), [even, load(simd, &row[1], at)]);
    let before = left_neighbours(std::mem::replace(odd, after), after);
    [before, F::lift::<S>(step + 1, weights[step + 1], even, [before, after])]
}

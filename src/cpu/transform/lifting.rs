//! One wavelet level as a stream: two rows go in, and a row of each band comes out.
//!
//! Lifting takes an odd sample and the even one after it, and each step remembers one value of the
//! pair before. Down the columns that value waits in memory, and along a row it is in the lane to the
//! left. The first `STEPS` results on either axis only fill that memory.

use fearless_simd::prelude::*;

use super::filter::Filter;
use crate::cpu::simd::{left_neighbours, load, store};

pub struct Lifting<F: Filter> {
    pub down: [F::Real; 4],
    pub across: [F::Real; 4],
    pub gains: [f32; 4],
    /// The results in a band's row, with those that only fill the memory.
    pub count: usize,
}

impl<F: Filter> Lifting<F> {
    /// `rows` are an odd row and the even one below it, each from an odd column on.
    /// `memory` holds `STEPS` such rows, and goes from call to call.
    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, rows: [&[F::Real]; 2], memory: &mut [F::Real], bands: [&mut [F::Stored]; 4]) {
        let Lifting { down, across, gains, count } = *self;
        let (lanes, zero) = (F::Vector::<S>::LEN, F::Vector::<S>::splat(simd, F::Real::default()));
        let mut to_the_left = [[zero; 4]; 2];
        for (at, memory) in (0..count).step_by(lanes).zip(memory.chunks_exact_mut(2 * F::STEPS * lanes)) {
            let (odd_row, even_row) = (by_parity(simd, rows[0], 2 * at), by_parity(simd, rows[1], 2 * at));
            let mut columns = [[zero; 2]; 2];
            for parity in 0..2 {
                let mut above = [zero; 4];
                for (step, above) in above.iter_mut().enumerate().take(F::STEPS) {
                    *above = load(simd, memory, (2 * step + parity) * lanes);
                }
                columns[parity] = lift::<S, F, false>(down, &mut above, odd_row[parity], even_row[parity]);
                for (step, &above) in above.iter().enumerate().take(F::STEPS) {
                    store(above, memory, (2 * step + parity) * lanes);
                }
            }
            for high_y in 0..2 {
                let results =
                    lift::<S, F, true>(across, &mut to_the_left[high_y], columns[0][high_y], columns[1][high_y]);
                F::store::<S>(results[0], gains[2 * high_y], bands[2 * high_y], at);
                F::store::<S>(results[1], gains[2 * high_y + 1], bands[2 * high_y + 1], at);
            }
        }
    }
}

#[inline(always)]
fn by_parity<S: Simd, V: SimdBase<S>>(simd: S, row: &[V::Element], at: usize) -> [V; 2] {
    let both = &row[at..at + 2 * V::LEN];
    load::<S, V>(simd, both, 0).deinterleave(load::<S, V>(simd, both, V::LEN)).into()
}

/// The low-pass and the high-pass result.
#[inline(always)]
fn lift<S: Simd, F: Filter, const ACROSS: bool>(
    weights: [F::Real; 4],
    memory: &mut [F::Vector<S>; 4],
    odd: F::Vector<S>,
    even: F::Vector<S>,
) -> [F::Vector<S>; 2] {
    let (mut sample, mut after, mut high) = (odd, even, odd);
    for step in 0..F::STEPS {
        let before = if ACROSS { left_neighbours(memory[step], after) } else { memory[step] };
        (memory[step], high) = (after, after);
        (sample, after) = (before, F::lift::<S>(step, weights[step], sample, [before, after]));
    }
    [after, high]
}

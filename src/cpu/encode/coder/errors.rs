//! Adds up the quantisation errors of a block's sampled quads.
//!
//! The sampled pieces of quad rows are copied end to end, so that vectors are full whatever the block's shape.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::Lossy;
use super::quads::{load_quads, quantised_odd};
use super::rows::QuadRows;
use crate::codec::encode::{ErrorSampling, ErrorSums, Quantiser};
use crate::cpu::coefficient::{Coefficient, Signed};
use crate::cpu::simd::{VECTOR_BYTES, store, unrolled};
use crate::prefetch::prefetch;

const STRIP_WIDTH: usize = ErrorSampling::STRIP_WIDTH as usize;
/// The sums of this many quads fit in 32 bits.
const CHUNK_QUADS: usize = 64;

/// The sampled quads of the plan's block `index`.
#[derive(Clone, Copy)]
pub struct SampledQuads<'a> {
    pub sampling: &'a ErrorSampling,
    pub index: usize,
}

impl SampledQuads<'_> {
    /// Calls `visit` with where each piece starts in either half of a block's rows, and with its length.
    #[inline(always)]
    fn for_each_piece<C>(self, block: QuadRows<C>, mut visit: impl FnMut(usize, usize)) {
        if !self.sampling.has_block(self.index) {
            return;
        }
        let (pitch, end) = (2 * block.shape.width, 2 * block.shape.count);
        for strip in 0..pitch.div_ceil(STRIP_WIDTH) {
            let column = strip * STRIP_WIDTH;
            let mut start = self.sampling.first_row(self.index, strip as u32) as usize * pitch + column;
            while start < end {
                visit(start, STRIP_WIDTH.min(pitch - column));
                start += self.sampling.period as usize * pitch;
            }
        }
    }

    pub fn prefetch<C>(self, block: QuadRows<C>) {
        let (upper, lower) = block.samples.split_at(block.samples.len() / 2);
        self.for_each_piece(block, |start, _| {
            prefetch(upper[start..].as_ptr().cast());
            prefetch(lower[start..].as_ptr().cast());
        });
    }
}

/// The arrays of `i32` hold either type of coefficient.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct ErrorSampler {
    /// The upper and the lower rows of a chunk of quads.
    rows: [[i32; 2 * CHUNK_QUADS]; 2],
    /// For each quad: its four errors, the count of its significant samples, and the magnitudes of their errors.
    results: [[i32; CHUNK_QUADS + VECTOR_BYTES / 4]; 6],
}

impl ErrorSampler {
    pub fn run<C: Coefficient>(&mut self, level: Level, block: QuadRows<C>, lossy: Lossy) {
        let Lossy { quantiser, sampled, errors } = lossy;
        let mut add_chunk = |this: &mut Self, filled: usize| {
            this.rows.iter_mut().for_each(|row| cast_slice_mut(row)[filled..2 * CHUNK_QUADS].fill(C::default()));
            *errors += dispatch!(level, simd => this.sum::<_, C>(simd, quantiser));
        };
        let ((upper, lower), mut filled) = (block.samples.split_at(block.samples.len() / 2), 0);
        sampled.for_each_piece(block, |start, length| {
            for (from, to) in [upper, lower].into_iter().zip(&mut self.rows) {
                let (from, to) = (&from[start..], &mut cast_slice_mut::<_, C>(to)[filled..][..STRIP_WIDTH]);
                // A copy of constant length needs no call.
                if length == STRIP_WIDTH {
                    to.copy_from_slice(&from[..STRIP_WIDTH]);
                } else {
                    to.fill(C::default());
                    to[..length].copy_from_slice(&from[..length]);
                }
            }
            filled += STRIP_WIDTH;
            if filled == 2 * CHUNK_QUADS {
                add_chunk(self, std::mem::take(&mut filled));
            }
        });
        if filled > 0 {
            add_chunk(self, filled);
        }
    }

    /// As [`Quantiser::error`], with the coefficient's sign.
    #[inline(always)]
    fn find_errors<S: Simd, C: Coefficient>(&mut self, simd: S, quantiser: &Quantiser) {
        let rows: [&[C]; 2] = [cast_slice(&self.rows[0]), cast_slice(&self.rows[1])];
        let (zero, one) = (C::splat_unsigned(simd, 0), C::splat_unsigned(simd, 1));
        let half_step = C::splat_unsigned(simd, quantiser.half_step);
        let rounding = C::splat_unsigned(simd, 1 << (Quantiser::ERROR_ROUNDING_BITS - 1));
        let [left, right] = quantiser.error_shifts;
        for at in (0..CHUNK_QUADS).step_by(Signed::<S, C>::LEN) {
            let samples = load_quads::<S, C>(simd, rows, at);
            let magnitudes = unrolled!(j => samples[j].unsigned_abs());
            let odd = quantised_odd::<S, C>(simd, quantiser, magnitudes);
            let (mut significant, mut significant_magnitudes) = (zero, zero);
            unrolled!(j => {
                let is_significant = odd[j].min(one);
                let rebuilt = (odd[j] + is_significant + is_significant) * half_step;
                let scaled = (magnitudes[j] << left >> right) - rebuilt + rounding;
                let error = scaled.cast_signed() >> Quantiser::ERROR_ROUNDING_BITS;
                let sign = samples[j] >> (C::BITS as u32 - 1);
                store((error ^ sign) - sign, cast_slice_mut(&mut self.results[j]), at);
                significant += is_significant;
                significant_magnitudes += is_significant * error.unsigned_abs();
            });
            store(significant.cast_signed(), cast_slice_mut(&mut self.results[4]), at);
            store(significant_magnitudes.cast_signed(), cast_slice_mut(&mut self.results[5]), at);
        }
    }

    #[inline(always)]
    fn sum<S: Simd, C: Coefficient>(&mut self, simd: S, quantiser: &Quantiser) -> ErrorSums {
        self.find_errors::<S, C>(simd, quantiser);
        let mut sums = [S::i32s::splat(simd, 0); 6];
        for at in (0..CHUNK_QUADS).step_by(S::i32s::LEN) {
            // A quad's samples go down first.
            let [a, b, c, d, significant, significant_magnitudes] =
                unrolled!(j => C::load_as_i32(simd, cast_slice(&self.results[j]), at); 0, 1, 2, 3, 4, 5);
            let magnitudes = (a.unsigned_abs() + b.unsigned_abs() + c.unsigned_abs() + d.unsigned_abs()).cast_signed();
            let squares = a * a + b * b + c * c + d * d;
            let terms = [squares, magnitudes, a * c + b * d, a * b + c * d, significant, significant_magnitudes];
            sums = unrolled!(j => sums[j] + terms[j]; 0, 1, 2, 3, 4, 5);
        }
        bytemuck::cast(unrolled!(j => i64::from(sums[j].reduce_sum()); 0, 1, 2, 3, 4, 5))
    }
}

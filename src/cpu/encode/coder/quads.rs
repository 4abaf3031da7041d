//! From a block of coefficients to each sample's MagSgn value and exponent.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

use super::rows::{PADDED_QUADS, QuadGrid, QuadRows};
use crate::codec::encode::Quantiser;
use crate::cpu::coefficient::{Coefficient, Signed, Unsigned};
use crate::cpu::simd::{VECTOR_BYTES, load, store, unrolled};

/// Zeros before the first exponent, which stand for the row above the block: 512 quads and a corner.
pub const ABOVE: usize = 512 + VECTOR_BYTES;

/// The arrays of `i32` hold either type of coefficient.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Quads {
    /// v, for each of a quad's four samples.
    values: [[i32; PADDED_QUADS]; 4],
    /// E, for each of a quad's four samples, from index [`ABOVE`].
    pub exponents: [[u8; ABOVE + PADDED_QUADS]; 4],
    pub shape: QuadGrid,
}

impl Quads {
    #[inline(always)]
    pub fn values<C: Coefficient>(&self, sample: usize) -> &[C] {
        cast_slice(&self.values[sample])
    }

    /// Returns whether any sample is significant. `rows` cover whole vectors.
    #[inline(always)]
    pub fn fill<S: Simd, C: Coefficient>(&mut self, simd: S, rows: QuadRows<C>, quantiser: Option<&Quantiser>) -> bool {
        self.shape = rows.shape;
        let half = 2 * self.shape.covered::<S>();
        let rows = [&rows.samples[..half], &rows.samples[half..][..half]];
        let lanes = Signed::<S, C>::LEN;
        let (zero, one) = (C::splat_unsigned(simd, 0), C::splat_unsigned(simd, 1));
        let mut seen = zero;
        for at in (0..self.shape.covered::<S>()).step_by(lanes) {
            let samples = load_quads::<S, C>(simd, rows, at);
            let magnitudes = unrolled!(j => samples[j].unsigned_abs());
            // 2μ − 1, or 0 for μ = 0. Its bit length is E.
            let odd = match quantiser {
                Some(quantiser) => quantised_odd::<S, C>(simd, quantiser, magnitudes),
                None => unrolled!(j => magnitudes[j] + magnitudes[j].saturating_sub(one)),
            };
            unrolled!(j => {
                // v is one less for a positive sample.
                store(odd[j].cast_signed() + (!samples[j] >> (C::BITS as u32 - 1)), cast_slice_mut(&mut self.values[j]), at);
                C::store_bit_lengths::<S>(odd[j], &mut self.exponents[j], ABOVE + at);
                seen |= odd[j];
            });
        }
        seen.simd_ne(zero).any_true()
    }
}

/// The four samples of a vector of quads from quad `at` on, down first. `rows` are the upper and the lower.
#[inline(always)]
pub fn load_quads<S: Simd, C: Coefficient>(simd: S, rows: [&[C]; 2], at: usize) -> [Signed<S, C>; 4] {
    let [upper, next_upper, lower, next_lower]: [Signed<S, C>; 4] =
        unrolled!(i => load(simd, rows[i / 2], 2 * at + i % 2 * Signed::<S, C>::LEN));
    let (upper, lower) = (upper.deinterleave(next_upper), lower.deinterleave(next_lower));
    [upper.0, lower.0, upper.1, lower.1]
}

/// 2μ − 1, or 0, for the μ of [`Quantiser::quad`].
#[inline(always)]
pub fn quantised_odd<S: Simd, C: Coefficient>(
    simd: S,
    quantiser: &Quantiser,
    magnitudes: [Unsigned<S, C>; 4],
) -> [Unsigned<S, C>; 4] {
    let [a, b, c, d] = magnitudes;
    let activity = a.saturating_add(b).saturating_add(c.saturating_add(d));
    let dead_zone = C::splat_unsigned(simd, quantiser.max_dead_zone)
        .saturating_sub(activity >> Quantiser::DEAD_ZONE_SHIFT)
        .max(C::splat_unsigned(simd, quantiser.min_dead_zone));
    let offset = C::splat_unsigned(simd, quantiser.max_offset)
        .saturating_sub(activity >> Quantiser::OFFSET_SHIFT)
        .max(C::splat_unsigned(simd, quantiser.min_offset));
    unrolled!(j => {
        let excess = magnitudes[j].saturating_sub(offset);
        let steps = C::multiply_high(simd, excess, quantiser.multiplier) >> quantiser.shift;
        let odd = steps + steps + C::splat_unsigned(simd, 1);
        magnitudes[j].simd_lt(dead_zone).select(C::splat_unsigned(simd, 0), odd)
    })
}

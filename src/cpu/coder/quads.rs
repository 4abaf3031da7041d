//! From a block of coefficients to each sample's MagSgn value and exponent.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

use super::{MAX_QUADS, QUAD_ROOM};
use crate::codec::Quantiser;
use crate::codec::geometry::Size;
use crate::cpu::coefficient::{Coefficient, Signed, Unsigned};
use crate::cpu::simd::{VECTOR_BYTES, four, load, store};

/// Zeros before the first exponent, which stand for the row above the block: 512 quads and a corner.
pub const ABOVE: usize = 512 + VECTOR_BYTES;

/// A block in its band. 64 samples may be read from any of its own.
#[derive(Clone, Copy)]
pub struct BlockSamples<'a, C> {
    pub samples: &'a [C],
    pub stride: usize,
    pub size: Size,
}

#[derive(Clone, Copy, PartialEq, Eq, Zeroable)]
pub struct Shape {
    /// The quads of a row that lie in the block.
    pub real_width: usize,
    /// An odd row ends in an empty quad, so that no pair spans two rows.
    pub width: usize,
    pub count: usize,
}

impl Shape {
    fn new(size: Size) -> Shape {
        let real_width = size.width.div_ceil(2) as usize;
        let width = real_width.next_multiple_of(2);
        Shape { real_width, width, count: width * size.height.div_ceil(2) as usize }
    }

    /// How many quads the passes cover: whole vectors of bytes, ending in empty quads.
    #[inline(always)]
    pub fn covered<S: Simd>(self) -> usize {
        self.count.next_multiple_of(S::u8s::LEN).min(MAX_QUADS)
    }
}

/// The arrays of `i32` hold either type of coefficient.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Quads {
    /// The upper rows of all quads, end to end, and the lower rows.
    rows: [[i32; 2 * QUAD_ROOM]; 2],
    /// v, for each of a quad's four samples.
    values: [[i32; QUAD_ROOM]; 4],
    /// E, for each of a quad's four samples, from index [`ABOVE`].
    pub exponents: [[u8; ABOVE + QUAD_ROOM]; 4],
    pub shape: Shape,
}

impl Quads {
    /// Returns whether any sample is significant. If none is, the arrays are not valid.
    #[inline(always)]
    pub fn fill<S: Simd, C: Coefficient>(
        &mut self,
        simd: S,
        block: BlockSamples<C>,
        quantiser: Option<&Quantiser>,
    ) -> bool {
        self.gather::<S, C>(block);
        let peak = self.peak::<S, C>(simd);
        let may_be_significant = quantiser.map_or(peak > 0, |quantiser| quantiser.may_pass(C::PRECISION, peak));
        may_be_significant && self.quantise::<S, C>(simd, quantiser)
    }

    #[inline(always)]
    pub fn values<C: Coefficient>(&self, sample: usize) -> &[C] {
        cast_slice(&self.values[sample])
    }

    #[inline(always)]
    fn gather<S: Simd, C: Coefficient>(&mut self, block: BlockSamples<C>) {
        self.shape = Shape::new(block.size);
        match block.size.width {
            ..=8 => self.copy_rows::<C, 8>(block),
            9..=32 => self.copy_rows::<C, 32>(block),
            _ => self.copy_rows::<C, 64>(block),
        }
        for (rows, count) in self.rows.iter_mut().zip([block.size.height.div_ceil(2), block.size.height / 2]) {
            let end = count as usize * 2 * self.shape.width;
            cast_slice_mut(rows)[end..2 * self.shape.covered::<S>()].fill(C::default());
        }
    }

    /// Copies `RUN` samples at a time. What that writes past a row's end, the next row replaces.
    #[inline(always)]
    fn copy_rows<C: Coefficient, const RUN: usize>(&mut self, block: BlockSamples<C>) {
        let (width, pitch) = (block.size.width as usize, 2 * self.shape.width);
        for (parity, rows) in self.rows.iter_mut().enumerate() {
            let rows: &mut [C] = cast_slice_mut(rows);
            let (mut from, mut to) = (parity * block.stride, 0);
            for _ in 0..(block.size.height as usize + 1 - parity) / 2 {
                rows[to..][..RUN].copy_from_slice(&block.samples[from..][..RUN]);
                if RUN == 64 {
                    for x in (RUN..width).step_by(RUN) {
                        rows[to + x..][..RUN].copy_from_slice(&block.samples[from + x..][..RUN]);
                    }
                }
                if width < pitch {
                    rows[to + width..][..4].fill(C::default());
                }
                (from, to) = (from + 2 * block.stride, to + pitch);
            }
        }
    }

    #[inline(always)]
    fn peak<S: Simd, C: Coefficient>(&self, simd: S) -> u32 {
        let mut peaks = [Signed::<S, C>::splat(simd, C::default()); 2];
        for at in (0..2 * self.shape.covered::<S>()).step_by(Signed::<S, C>::LEN) {
            for (peak, rows) in peaks.iter_mut().zip(&self.rows) {
                *peak = peak.max(load::<S, Signed<S, C>>(simd, cast_slice(rows), at).saturating_abs());
            }
        }
        peaks[0].max(peaks[1]).reduce_max().into() as u32
    }

    #[inline(always)]
    fn quantise<S: Simd, C: Coefficient>(&mut self, simd: S, quantiser: Option<&Quantiser>) -> bool {
        let lanes = Signed::<S, C>::LEN;
        let (zero, one) = (C::splat_unsigned(simd, 0), C::splat_unsigned(simd, 1));
        let mut seen = zero;
        for at in (0..self.shape.covered::<S>()).step_by(lanes) {
            let [upper, next_upper, lower, next_lower]: [Signed<S, C>; 4] =
                four!(i => load(simd, cast_slice(&self.rows[i / 2]), 2 * at + i % 2 * lanes));
            let (upper, lower) = (upper.deinterleave(next_upper), lower.deinterleave(next_lower));
            let samples = [upper.0, lower.0, upper.1, lower.1];
            let magnitudes = four!(j => samples[j].unsigned_abs());
            // 2μ − 1, or 0 for μ = 0. Its bit length is E.
            let odd = match quantiser {
                Some(quantiser) => quantised_odd::<S, C>(simd, quantiser, magnitudes),
                None => four!(j => magnitudes[j] + magnitudes[j].saturating_sub(one)),
            };
            four!(j => {
                // v is one less for a positive sample.
                store(odd[j].cast_signed() + (!samples[j] >> (C::BITS as u32 - 1)), cast_slice_mut(&mut self.values[j]), at);
                C::store_bit_lengths::<S>(odd[j], &mut self.exponents[j], ABOVE + at);
                seen |= odd[j];
            });
        }
        seen.simd_ne(zero).any_true()
    }
}

/// 2μ − 1, or 0, for the μ of [`Quantiser::quad`].
#[inline(always)]
fn quantised_odd<S: Simd, C: Coefficient>(
    simd: S,
    quantiser: &Quantiser,
    magnitudes: [Unsigned<S, C>; 4],
) -> [Unsigned<S, C>; 4] {
    let [a, b, c, d] = magnitudes;
    let activity = a.saturating_add(b).saturating_add(c.saturating_add(d));
    let zero_bin = C::splat_unsigned(simd, quantiser.widest_zero_bin)
        .saturating_sub(activity >> Quantiser::ACTIVITY_SHIFT)
        .max(C::splat_unsigned(simd, quantiser.narrowest_zero_bin));
    four!(j => {
        let excess = magnitudes[j].saturating_sub(C::splat_unsigned(simd, quantiser.offset));
        let steps = C::multiply_high(simd, excess, quantiser.multiplier) >> quantiser.shift;
        let odd = steps + steps + C::splat_unsigned(simd, 1);
        magnitudes[j].simd_lt(zero_bin).select(C::splat_unsigned(simd, 0), odd)
    })
}

//! The two integer types that hold coefficients, so that each pass is written once for both.

use bytemuck::Pod;
use fearless_simd::SimdIntElement;
use fearless_simd::prelude::*;

use super::simd::{load, multiply_high_u16, multiply_high_u32, store, store_first};
use crate::codec::encode::Precision;

/// A vector of coefficients.
pub type Signed<S, C> = <C as SimdIntElement>::Native<S>;
/// A vector of their magnitudes.
pub type Unsigned<S, C> = <Signed<S, C> as SimdInt<S>>::Unsigned;

/// The loads read a whole vector of their source, even where they use half of it.
pub trait Coefficient: SimdIntElement<Signed = Self> + Pod + Into<i32> + Send + Sync {
    const PRECISION: Precision;

    fn splat_unsigned<S: Simd>(simd: S, value: u32) -> Unsigned<S, Self>;

    fn load_from_i16<S: Simd>(simd: S, from: &[i16], at: usize) -> Signed<S, Self>;

    fn load_as_i32<S: Simd>(simd: S, from: &[Self], at: usize) -> S::i32s;

    /// Keeps the low bits of each lane.
    fn store_from_i32<S: Simd>(vector: S::i32s, to: &mut [Self], at: usize);

    /// The high half of each product.
    fn multiply_high<S: Simd>(simd: S, vector: Unsigned<S, Self>, factor: u32) -> Unsigned<S, Self>;

    /// Stores each lane's bit length as a byte. The lanes are below 2^24.
    fn store_bit_lengths<S: Simd>(vector: Unsigned<S, Self>, to: &mut [u8], at: usize);
}

const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;
/// A float's exponent field, less this, is the bit length of its whole part.
const EXPONENT_EXCESS: u16 = 126;

#[inline(always)]
fn as_float_bits<S: Simd>(vector: S::u32s) -> S::u32s {
    vector.bitcast::<S::i32s>().to_float::<S::f32s>().to_bits()
}

#[inline(always)]
fn store_exponents<S: Simd>(fields: S::u16s, count: usize, to: &mut [u8], at: usize) {
    let lengths = fields.saturating_sub(EXPONENT_EXCESS);
    store_first(lengths.narrow(lengths), count, to, at);
}

impl Coefficient for i16 {
    const PRECISION: Precision = Precision::Narrow;

    #[inline(always)]
    fn splat_unsigned<S: Simd>(simd: S, value: u32) -> S::u16s {
        S::u16s::splat(simd, value as u16)
    }

    #[inline(always)]
    fn load_from_i16<S: Simd>(simd: S, from: &[i16], at: usize) -> S::i16s {
        load(simd, from, at)
    }

    #[inline(always)]
    fn load_as_i32<S: Simd>(simd: S, from: &[i16], at: usize) -> S::i32s {
        load::<S, S::i16s>(simd, from, at).widen().0
    }

    #[inline(always)]
    fn store_from_i32<S: Simd>(vector: S::i32s, to: &mut [i16], at: usize) {
        store_first(vector.narrow(vector), S::i32s::LEN, to, at);
    }

    #[inline(always)]
    fn multiply_high<S: Simd>(simd: S, vector: S::u16s, factor: u32) -> S::u16s {
        multiply_high_u16(simd, vector, S::u16s::splat(simd, factor as u16))
    }

    #[inline(always)]
    fn store_bit_lengths<S: Simd>(vector: S::u16s, to: &mut [u8], at: usize) {
        let pairs: S::u32s = vector.bitcast();
        let even = as_float_bits::<S>(pairs & 0xFFFF) >> MANTISSA_BITS;
        let odd = as_float_bits::<S>(pairs >> 16) >> (MANTISSA_BITS - 16) & 0xFFFF_0000;
        store_exponents::<S>((even | odd).bitcast(), S::u16s::LEN, to, at);
    }
}

impl Coefficient for i32 {
    const PRECISION: Precision = Precision::Wide;

    #[inline(always)]
    fn splat_unsigned<S: Simd>(simd: S, value: u32) -> S::u32s {
        S::u32s::splat(simd, value)
    }

    #[inline(always)]
    fn load_from_i16<S: Simd>(simd: S, from: &[i16], at: usize) -> S::i32s {
        i16::load_as_i32(simd, from, at)
    }

    #[inline(always)]
    fn load_as_i32<S: Simd>(simd: S, from: &[i32], at: usize) -> S::i32s {
        load(simd, from, at)
    }

    #[inline(always)]
    fn store_from_i32<S: Simd>(vector: S::i32s, to: &mut [i32], at: usize) {
        store(vector, to, at);
    }

    #[inline(always)]
    fn multiply_high<S: Simd>(_: S, vector: S::u32s, factor: u32) -> S::u32s {
        multiply_high_u32::<S>(vector, factor)
    }

    #[inline(always)]
    fn store_bit_lengths<S: Simd>(vector: S::u32s, to: &mut [u8], at: usize) {
        let fields = as_float_bits::<S>(vector) >> MANTISSA_BITS;
        store_exponents::<S>(fields.narrow(fields), S::u32s::LEN, to, at);
    }
}

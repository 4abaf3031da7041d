//! The arithmetic of [`crate::codec::decode::arithmetic`], on vectors of words that hold `i32` or `f32`.

use fearless_simd::prelude::*;

use crate::codec::decode::DecodePlan;
use crate::codec::decode::arithmetic::INVERSE_ICT;
use crate::codec::transform::{LIFTING, ROUNDING_OFFSET};

pub const MAX_STEPS: usize = 4;

/// From a block's magnitudes, in halves of its lowest decoded bit-plane, to coefficients.
#[derive(Clone, Copy, Default)]
pub struct Dequantiser {
    plane: u32,
    scale: f32,
}

impl Dequantiser {
    pub fn new(plane: u8, step: f32) -> Dequantiser {
        Dequantiser { plane: plane.into(), scale: step * (1u32 << plane) as f32 }
    }
}

/// From the transforms' results to a component's samples as the format stores them.
#[derive(Clone, Copy)]
pub struct Rounding {
    centre: i32,
    /// From the coded depth to the format's, and from there to the bits that the component has.
    up: u32,
    down: u32,
}

impl Rounding {
    pub fn new(plan: &DecodePlan, component: usize) -> Rounding {
        let (format, depth) = (plan.format, plan.depth());
        let down = format.depth - format.stored_depth(&format.components[component]);
        Rounding { centre: 1 << (depth - 1), up: format.depth - depth, down }
    }

    /// The samples of two vectors, one after the other.
    #[inline(always)]
    pub fn joined<S: Simd, F: InverseFilter>(self, [left, right]: [S::u32s; 2]) -> S::u16s {
        self.stored::<S>(F::round::<S>(left, self.centre).narrow(F::round::<S>(right, self.centre)))
    }

    /// The samples of two vectors in turn.
    #[inline(always)]
    pub fn pairs<S: Simd, F: InverseFilter>(self, [even, odd]: [S::u32s; 2]) -> S::u32s {
        let pairs = F::round::<S>(even, self.centre) & 0xFFFF | F::round::<S>(odd, self.centre) << 16;
        self.stored::<S>(pairs.bitcast()).bitcast()
    }

    #[inline(always)]
    fn stored<S: Simd>(self, centred: S::u16s) -> S::u16s {
        let samples = centred + self.centre as u16;
        if self.up | self.down == 0 { samples } else { samples << self.up >> self.down }
    }
}

/// A wavelet with its colour transform.
pub trait InverseFilter {
    /// They change the even and the odd samples in turn.
    const STEPS: usize;

    /// The lowest bit of `sign` is set for a negative coefficient.
    fn dequantise<S: Simd>(halves: S::u32s, sign: S::u32s, dequantiser: Dequantiser) -> S::u32s;

    fn scale<S: Simd>(sample: S::u32s, gain: f32) -> S::u32s;

    fn lift<S: Simd>(step: usize, sample: S::u32s, neighbours: [S::u32s; 2]) -> S::u32s;

    /// What a step does to a line of one sample.
    fn lift_alone<S: Simd>(step: usize, sample: S::u32s) -> S::u32s;

    fn to_rgb<S: Simd>(components: [S::u32s; 3]) -> [S::u32s; 3];

    /// The nearest integer from `-centre` to `centre - 1`, in the low 16 bits.
    fn round<S: Simd>(sample: S::u32s, centre: i32) -> S::u32s;
}

pub struct Inverse53;

impl InverseFilter for Inverse53 {
    const STEPS: usize = 2;

    #[inline(always)]
    fn dequantise<S: Simd>(halves: S::u32s, sign: S::u32s, dequantiser: Dequantiser) -> S::u32s {
        let magnitude = (halves << dequantiser.plane >> 1).cast_signed();
        (sign & 1).simd_eq(0).select(magnitude, -magnitude).cast_unsigned()
    }

    #[inline(always)]
    fn scale<S: Simd>(sample: S::u32s, _: f32) -> S::u32s {
        sample
    }

    #[inline(always)]
    fn lift<S: Simd>(step: usize, sample: S::u32s, [a, b]: [S::u32s; 2]) -> S::u32s {
        if step == 0 { sample - shift_signed::<S>(a + b + 2, 2) } else { sample + shift_signed::<S>(a + b, 1) }
    }

    #[inline(always)]
    fn lift_alone<S: Simd>(step: usize, sample: S::u32s) -> S::u32s {
        shift_signed::<S>(sample, step as u32)
    }

    #[inline(always)]
    fn to_rgb<S: Simd>([y, cb, cr]: [S::u32s; 3]) -> [S::u32s; 3] {
        let g = y - shift_signed::<S>(cb + cr, 2);
        [cr + g, g, cb + g]
    }

    #[inline(always)]
    fn round<S: Simd>(sample: S::u32s, centre: i32) -> S::u32s {
        sample.cast_signed().max(-centre).min(centre - 1).cast_unsigned()
    }
}

#[inline(always)]
fn shift_signed<S: Simd>(words: S::u32s, by: u32) -> S::u32s {
    (words.cast_signed() >> by).cast_unsigned()
}

pub struct Inverse97;

impl InverseFilter for Inverse97 {
    const STEPS: usize = MAX_STEPS;

    #[inline(always)]
    fn dequantise<S: Simd>(halves: S::u32s, sign: S::u32s, dequantiser: Dequantiser) -> S::u32s {
        (halves.cast_signed().to_float::<S::f32s>() * dequantiser.scale).to_bits() | sign << 31
    }

    #[inline(always)]
    fn scale<S: Simd>(sample: S::u32s, gain: f32) -> S::u32s {
        (S::f32s::from_bits(sample) * gain).to_bits()
    }

    #[inline(always)]
    fn lift<S: Simd>(step: usize, sample: S::u32s, [a, b]: [S::u32s; 2]) -> S::u32s {
        let sum = S::f32s::from_bits(a) + S::f32s::from_bits(b);
        sum.mul_add_precise(-LIFTING[MAX_STEPS - 1 - step], S::f32s::from_bits(sample)).to_bits()
    }

    #[inline(always)]
    fn lift_alone<S: Simd>(_: usize, sample: S::u32s) -> S::u32s {
        sample
    }

    #[inline(always)]
    fn to_rgb<S: Simd>(mut components: [S::u32s; 3]) -> [S::u32s; 3] {
        let [y, cb, cr] = components;
        let (y, cb, cr) = (S::f32s::from_bits(y), S::f32s::from_bits(cb), S::f32s::from_bits(cr));
        for (component, weights) in components.iter_mut().zip(INVERSE_ICT) {
            *component = cr.mul_add_precise(weights[1], cb.mul_add_precise(weights[0], y)).to_bits();
        }
        components
    }

    #[inline(always)]
    fn round<S: Simd>(sample: S::u32s, centre: i32) -> S::u32s {
        (S::f32s::from_bits(sample).max(-centre as f32).min((centre - 1) as f32) + ROUNDING_OFFSET).to_bits()
    }
}

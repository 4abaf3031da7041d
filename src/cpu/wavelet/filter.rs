//! The arithmetic of [`crate::codec::transform`], on vectors.

use std::marker::PhantomData;

use bytemuck::Pod;
use fearless_simd::prelude::*;

use crate::codec::transform::{ICT, LIFTING, ROUNDING_OFFSET};
use crate::cpu::coefficient::{Coefficient, Signed};
use crate::cpu::simd::{load, store};

/// A wavelet with its colour transform, and the type that its bands are stored in.
pub trait Filter {
    type Stored: Coefficient;
    /// The type that lifting computes in.
    type Real: Pod + Default;
    type Vector<S: Simd>: SimdBase<S, Element = Self::Real>;
    const STEPS: usize;

    /// The weight of each lifting step for a line from `start` to `end`. A line of one sample has special weights.
    fn weights(start: u32, end: u32) -> [Self::Real; 4];

    fn lift<S: Simd>(
        step: usize,
        weight: Self::Real,
        sample: Self::Vector<S>,
        neighbours: [Self::Vector<S>; 2],
    ) -> Self::Vector<S>;

    fn forward_colour<S: Simd>(rgb: [Self::Vector<S>; 3]) -> [Self::Vector<S>; 3];

    fn load_samples<S: Simd>(simd: S, from: &[i16], at: usize) -> Self::Vector<S>;

    fn load_stored<S: Simd>(simd: S, from: &[Self::Stored], at: usize) -> Self::Vector<S>;

    fn store<S: Simd>(vector: Self::Vector<S>, gain: f32, to: &mut [Self::Stored], at: usize);
}

pub struct Reversible<C>(PhantomData<C>);

impl<C: Coefficient> Filter for Reversible<C> {
    type Stored = C;
    type Real = C;
    type Vector<S: Simd> = Signed<S, C>;
    const STEPS: usize = 2;

    fn weights(start: u32, end: u32) -> [C; 4] {
        let doubles = end - start == 1 && start % 2 == 1;
        [if doubles { C::from(true) } else { !C::from(false) }; 4]
    }

    #[inline(always)]
    fn lift<S: Simd>(step: usize, weight: C, sample: Signed<S, C>, [a, b]: [Signed<S, C>; 2]) -> Signed<S, C> {
        // The sum itself could overflow.
        let mean = (a & b) + ((a ^ b) >> 1);
        if step == 0 { sample + mean * weight } else { sample + mean - (mean >> 1) }
    }

    #[inline(always)]
    fn forward_colour<S: Simd>([r, g, b]: [Signed<S, C>; 3]) -> [Signed<S, C>; 3] {
        [(r + g + g + b) >> 2, b - g, r - g]
    }

    #[inline(always)]
    fn load_samples<S: Simd>(simd: S, from: &[i16], at: usize) -> Signed<S, C> {
        C::load_from_i16(simd, from, at)
    }

    #[inline(always)]
    fn load_stored<S: Simd>(simd: S, from: &[C], at: usize) -> Signed<S, C> {
        load(simd, from, at)
    }

    #[inline(always)]
    fn store<S: Simd>(vector: Signed<S, C>, _: f32, to: &mut [C], at: usize) {
        store(vector, to, at);
    }
}

pub struct Irreversible<C>(PhantomData<C>);

impl<C: Coefficient> Filter for Irreversible<C> {
    type Stored = C;
    type Real = f32;
    type Vector<S: Simd> = S::f32s;
    const STEPS: usize = 4;

    fn weights(start: u32, end: u32) -> [f32; 4] {
        if end - start == 1 { [0.0; 4] } else { LIFTING }
    }

    #[inline(always)]
    fn lift<S: Simd>(_: usize, weight: f32, sample: S::f32s, [a, b]: [S::f32s; 2]) -> S::f32s {
        (a + b).mul_add_precise(weight, sample)
    }

    #[inline(always)]
    fn forward_colour<S: Simd>(rgb: [S::f32s; 3]) -> [S::f32s; 3] {
        let ([r, g, b], mut components) = (rgb, rgb);
        for (component, weights) in components.iter_mut().zip(ICT) {
            *component = b.mul_add_precise(weights[2], g.mul_add_precise(weights[1], r * weights[0]));
        }
        components
    }

    #[inline(always)]
    fn load_samples<S: Simd>(simd: S, from: &[i16], at: usize) -> S::f32s {
        i16::load_as_i32(simd, from, at).to_float()
    }

    #[inline(always)]
    fn load_stored<S: Simd>(simd: S, from: &[C], at: usize) -> S::f32s {
        C::load_as_i32(simd, from, at).to_float()
    }

    #[inline(always)]
    fn store<S: Simd>(vector: S::f32s, gain: f32, to: &mut [C], at: usize) {
        let rounded = vector.mul_add_precise(gain, ROUNDING_OFFSET).to_bits() - ROUNDING_OFFSET.to_bits();
        C::store_from_i32::<S>(rounded.bitcast(), to, at);
    }
}

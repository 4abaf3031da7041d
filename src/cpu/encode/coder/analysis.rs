//! From exponents to everything that a quad emits, with a byte for each quad in a lane.

use std::sync::LazyLock;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;

use super::quads::{ABOVE, Quads};
use super::rows::{PADDED_QUADS, QuadGrid};
use crate::codec::ht;
use crate::cpu::simd::{PairTable, load, store, unrolled};

/// A MEL event is stored as this plus its value, and 0 is no event.
pub const EVENT: u8 = 1;
/// A residual's class picks its prefix. It is the residual itself, up to this.
pub const LARGEST_CLASS: u8 = 5;

/// A quad's case has a digit for each sample: 0 if it is insignificant, 2 if it is in `top`, and else 1.
const DIGIT_WEIGHTS: [u8; 4] = [1, 3, 9, 27];

/// For later rows and for the first, by context and case: the codeword, and `e_k << 4 | length`.
static CODEWORDS: LazyLock<[PairTable; 2]> = LazyLock::new(|| {
    [false, true].map(|first_row| {
        PairTable::new(|context, case| {
            let from =
                |digit| (0..4).map(|j| usize::from(case / usize::from(DIGIT_WEIGHTS[j]) % 3 >= digit) << j).sum();
            let [rho, top]: [usize; 2] = [1, 2].map(from);
            let codeword = ht::codewords(first_row)[context << 8 | rho << 4 | top];
            [codeword.code.bits as u8, (codeword.known_top_bits << 4 | codeword.code.length) as u8]
        })
    })
});

type PerQuad = [u8; PADDED_QUADS];

#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Analysis {
    /// The MagSgn bits of each of a quad's four samples.
    pub magnitude_lengths: [PerQuad; 4],
    pub codewords: PerQuad,
    pub codeword_lengths: PerQuad,
    /// The residual u, less the 2 that a pair of large ones in the first row subtracts.
    pub residuals: PerQuad,
    /// Each residual's class. It is [`LARGEST_CLASS`] + u for one that the first row codes as a single bit.
    pub residual_classes: PerQuad,
    pub events: PerQuad,
    /// The event that follows a pair, at its first quad. Set only in vectors that touch the first row.
    pub pair_events: PerQuad,
    edges: Edges,
}

/// Masks of all ones or all zeros for each quad.
#[derive(Zeroable)]
#[repr(C)]
struct Edges {
    has_left: PerQuad,
    in_block: PerQuad,
    in_first_row: PerQuad,
    shape: QuadGrid,
}

impl Edges {
    fn set(&mut self, shape: QuadGrid) {
        self.shape = shape;
        self.has_left.fill(0xFF);
        self.in_block.fill(0);
        self.in_block[..shape.count].fill(0xFF);
        self.in_first_row.fill(0);
        self.in_first_row[..shape.width].fill(0xFF);
        for row_end in (shape.width..=shape.count).step_by(shape.width) {
            self.has_left[row_end] = 0;
            self.in_block[row_end - 1] = if shape.unpadded_width < shape.width { 0 } else { 0xFF };
        }
    }
}

/// A context with a bit set for each argument that is not 0.
#[inline(always)]
fn context_of<S: Simd>(bit0: S::u8s, bit1: S::u8s, bit2: S::u8s) -> S::u8s {
    let upper = bit2.min(1) + bit2.min(1) + bit1.min(1);
    upper + upper + bit0.min(1)
}

impl Analysis {
    #[inline(always)]
    pub fn run<S: Simd>(&mut self, simd: S, quads: &Quads) {
        if self.edges.shape != quads.shape {
            self.edges.set(quads.shape);
        }
        let tables = &*CODEWORDS;
        for at in (0..quads.shape.covered::<S>()).step_by(S::u8s::LEN) {
            self.analyse(simd, quads, tables, at);
        }
        for at in (0..quads.shape.width).step_by(S::u8s::LEN) {
            self.adjust_first_row(simd, at);
        }
    }

    #[inline(always)]
    fn analyse<S: Simd>(&mut self, simd: S, quads: &Quads, tables: &[PairTable; 2], at: usize) {
        let bytes = load::<S, S::u8s>;
        let (zero, width) = (S::u8s::splat(simd, 0), quads.shape.width.min(ABOVE - 1));
        let (exponents, here, above) = (&quads.exponents, ABOVE + at, ABOVE + at - width);
        let (has_left, has_right) = (bytes(simd, &self.edges.has_left, at), bytes(simd, &self.edges.has_left, at + 1));
        let own = unrolled!(j => bytes(simd, &exponents[j], here));
        let left = unrolled!(j => bytes(simd, &exponents[j], here - 1) & has_left);
        let above_left = (bytes(simd, &exponents[3], above - 1) & has_left).max(bytes(simd, &exponents[1], above));
        let above_right = (bytes(simd, &exponents[1], above + 1) & has_right).max(bytes(simd, &exponents[3], above));

        let significant = unrolled!(j => own[j].min(1));
        let several = (significant[0] + significant[1] + significant[2] + significant[3]).simd_ne(1);
        let kappa = several.select(above_left.max(above_right), zero).max(2) - 1;
        let largest = own[0].max(own[1]).max(own[2].max(own[3]));
        let (bound, top_exponent) = (largest.max(kappa), largest.max(kappa + 1));
        let mut case = zero;
        unrolled!(j => {
            let weight = S::u8s::splat(simd, DIGIT_WEIGHTS[j]);
            case += own[j].simd_eq(0).select(zero, weight) + own[j].simd_eq(top_exponent).select(weight, zero);
        });

        let in_block = bytes(simd, &self.edges.in_block, at);
        let mut context = context_of::<S>(above_left, left[2] | left[3], above_right) & in_block;
        let (mut codeword, mut details) = tables[0].look_up(simd, context, case);
        if at < width {
            let in_first_row = bytes(simd, &self.edges.in_first_row, at).simd_ne(0);
            context = in_first_row.select(context_of::<S>(left[0] | left[1], left[2], left[3]) & in_block, context);
            let first = tables[1].look_up(simd, context, case);
            (codeword, details) = (in_first_row.select(first.0, codeword), in_first_row.select(first.1, details));
        }

        unrolled!(j => {
            let length = bound - (details & (0x10 << j)).min(1);
            store(own[j].simd_eq(0).select(zero, length), &mut self.magnitude_lengths[j], at);
        });
        store(codeword, &mut self.codewords, at);
        store(details & 0x0F, &mut self.codeword_lengths, at);
        store(bound - kappa, &mut self.residuals, at);
        store((bound - kappa).min(LARGEST_CLASS), &mut self.residual_classes, at);
        store(context.simd_eq(0).select(largest.min(1) + EVENT, zero) & in_block, &mut self.events, at);
    }

    /// The cases of [`ht::residual_pair`], with a pair of quads in a lane.
    #[inline(always)]
    fn adjust_first_row<S: Simd>(&mut self, simd: S, at: usize) {
        let zero = S::u16s::splat(simd, 0);
        let pairs: S::u16s = load::<S, S::u8s>(simd, &self.residuals, at).bitcast();
        let in_first_row: S::u16s = load::<S, S::u8s>(simd, &self.edges.in_first_row, at).bitcast();
        let (first, second) = (pairs & 0xFF, pairs >> 8);
        let smaller = first.min(second) & in_first_row;
        let (has_event, both_large) = (smaller.simd_ne(0), smaller.simd_gt(2));
        let second_is_one_bit = has_event & !both_large & first.simd_gt(2);

        let residuals = both_large.select(pairs - 0x0202, pairs).to_bytes();
        let raise = second_is_one_bit.select(S::u16s::splat(simd, u16::from(LARGEST_CLASS) << 8), zero).to_bytes();
        let event = S::u16s::splat(simd, EVENT.into());
        store(residuals, &mut self.residuals, at);
        store(residuals.min(LARGEST_CLASS) + raise, &mut self.residual_classes, at);
        store(both_large.select(event + 1, has_event.select(event, zero)).to_bytes(), &mut self.pair_events, at);
    }
}

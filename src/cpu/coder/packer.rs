//! Joins codes of up to 32 bits into a stream, a vector of codes at a time and without a branch.
//!
//! A running sum of the lengths places each code in its word. Since codes never overlap, adding
//! them is the same as joining them, so a second running sum, taken at each code that fills a
//! word, is the total of all words so far. The differences of those totals are the words.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

use crate::cpu::simd::{VECTOR_BYTES, left_neighbours, load, running_sums, store};

/// The words that a buffer needs beyond its stream.
pub const SPARE_WORDS: usize = VECTOR_BYTES;

/// Bits that fill bytes from the lowest up, and then padding for a vector or more.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub bytes: &'a [u8],
    pub bits: usize,
}

impl Stream<'_> {
    pub fn new(words: &[u32], bits: usize) -> Stream<'_> {
        Stream { bytes: cast_slice(words), bits }
    }
}

pub struct Packer<'a, S: Simd> {
    simd: S,
    totals: &'a mut [u32],
    full_words: usize,
    /// These two are the same in all lanes.
    position: S::u32s,
    total: S::u32s,
}

impl<'a, S: Simd> Packer<'a, S> {
    /// The stream starts with `ones` set bits, fewer than a word has.
    #[inline(always)]
    pub fn new(simd: S, words: &'a mut [u32], ones: u32) -> Self {
        let (position, total) = (S::u32s::splat(simd, ones), S::u32s::splat(simd, (1 << ones) - 1));
        Packer { simd, totals: words, full_words: 0, position, total }
    }

    /// `codes` have no bits set beyond their `lengths`.
    #[inline(always)]
    pub fn put(&mut self, codes: S::u32s, lengths: S::u32s) {
        let (simd, last) = (self.simd, S::u32s::LEN - 1);
        let ends = running_sums(simd, lengths);
        let offsets = (self.position + ends - lengths) & 31;
        let spilled = codes >> 1 >> (offsets ^ 31);
        let sums = running_sums(simd, codes << offsets | spilled);
        let fills_word = (offsets + lengths).bitcast::<S::i32s>().simd_gt(31);
        store((self.total + sums - spilled).compress(fills_word), self.totals, self.full_words);
        self.full_words += fills_word.to_bitmask().count_ones() as usize;
        self.position += ends[last];
        self.total += sums[last];
    }

    /// Turns the totals into words, pads with copies of `padding`'s bits, and returns the count of bits.
    #[inline(always)]
    pub fn finish(self, padding: u8) -> usize {
        let bits = self.position[0] as usize;
        self.totals[self.full_words] = self.total[0];
        let mut before = S::u32s::splat(self.simd, 0);
        for at in (0..=self.full_words).step_by(S::u32s::LEN) {
            let totals = load(self.simd, self.totals, at);
            store(totals - left_neighbours(before, totals), self.totals, at);
            before = totals;
        }
        self.totals[self.full_words] |= u32::from_ne_bytes([padding; 4]) << (bits % 32);
        store(S::u8s::splat(self.simd, padding), cast_slice_mut(self.totals), 4 * (self.full_words + 1));
        bits
    }
}

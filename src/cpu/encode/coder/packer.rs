//! Joins codes of up to 32 bits into a stream, a vector of codes at a time and without a branch.
//!
//! A prefix sum of the lengths places each code in its word. Since codes never overlap, adding
//! them is the same as joining them, so a second prefix sum, taken at each code that fills a
//! word, is the total of all words so far. The differences of those totals are the words.
//!
//! Each of these steps is a loop of its own. In one loop their latencies add up to more than a core can hide.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

use super::rows::MAX_QUADS;
use crate::cpu::simd::{VECTOR_BYTES, left_neighbours, load, prefix_sums, store};

/// The words that a buffer needs beyond its stream.
pub const PADDING_WORDS: usize = VECTOR_BYTES;

/// Bits that fill bytes from the lowest up, and then padding for a vector or more.
#[derive(Clone, Copy)]
pub struct BitStream<'a> {
    pub bytes: &'a [u8],
    pub bits: usize,
}

/// Holds up to one code for each sample.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct CodeList {
    codes: [u32; 4 * MAX_QUADS],
    /// Each code's length, and later its offset in its word, which is negative if it fills the word.
    places: [u32; 4 * MAX_QUADS],
}

pub struct Packer<'a> {
    list: &'a mut CodeList,
    count: usize,
}

impl<'a> Packer<'a> {
    #[inline(always)]
    pub fn new(list: &'a mut CodeList) -> Self {
        Packer { list, count: 0 }
    }

    /// `codes` have no bits set beyond their `lengths`.
    #[inline(always)]
    pub fn put<S: Simd>(&mut self, codes: S::u32s, lengths: S::u32s) {
        store(codes, &mut self.list.codes, self.count);
        store(lengths, &mut self.list.places, self.count);
        self.count += S::u32s::LEN * usize::from(lengths.simd_ne(0).any_true());
    }

    /// The stream starts with `ones` set bits, fewer than a word has, and is padded with bytes of `padding`.
    #[inline(always)]
    pub fn finish<S: Simd>(mut self, simd: S, ones: u32, padding: u8, words: &mut [u32]) -> usize {
        let bits = self.place(simd, ones) as usize;
        self.sum(simd, (1 << ones) - 1, words);
        let (last_word, mut before) = (bits / 32, S::u32s::splat(simd, 0));
        for at in (0..last_word + 1).step_by(S::u32s::LEN) {
            let totals = load(simd, words, at);
            store(totals - left_neighbours(before, totals), words, at);
            before = totals;
        }
        words[last_word] |= u32::from_ne_bytes([padding; 4]) << (bits % 32);
        store(S::u8s::splat(simd, padding), cast_slice_mut(words), 4 * (last_word + 1));
        bits
    }

    /// Turns the lengths into places, and returns where the last code ends.
    #[inline(always)]
    fn place<S: Simd>(&mut self, simd: S, start: u32) -> u32 {
        let mut position = S::u32s::splat(simd, start);
        for places in self.list.places[..self.count].chunks_exact_mut(S::u32s::LEN) {
            let lengths = S::u32s::from_slice(simd, places);
            let ends = prefix_sums(simd, lengths);
            let offsets = (position + ends - lengths) & 31;
            (offsets | (offsets + lengths) >> 5 << 31).store_slice(places);
            position += ends[S::u32s::LEN - 1];
        }
        position.reduce_max()
    }

    /// Writes the total up to each word, the last partial one included.
    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, start: u32, totals: &mut [u32]) {
        let (mut total, mut full_words) = (S::u32s::splat(simd, start), 0);
        let [codes, places] =
            [&self.list.codes, &self.list.places].map(|list| list[..self.count].chunks_exact(S::u32s::LEN));
        for (codes, places) in codes.zip(places) {
            let (codes, places) = (S::u32s::from_slice(simd, codes), S::u32s::from_slice(simd, places));
            let (offsets, fills_word) = (places & 31, places.cast_signed().simd_lt(0));
            let spilled = codes >> 1 >> (offsets ^ 31);
            let sums = prefix_sums(simd, codes << offsets | spilled);
            store((total - spilled + sums).compress(fills_word), totals, full_words);
            full_words += fills_word.to_bitmask().count_ones() as usize;
            total += sums[S::u32s::LEN - 1];
        }
        store(total, totals, full_words);
    }
}

impl BitStream<'_> {
    pub fn new(words: &[u32], bits: usize) -> BitStream<'_> {
        BitStream { bytes: cast_slice(words), bits }
    }
}

//! The MagSgn streams of a row of blocks, for one row of quads, with a quad in each 32-bit lane.
//!
//! From the row above to a coefficient is a long chain of dependent operations. So the work is cut into passes over the
//! whole row, whose short steps overlap.

use std::hint::black_box;

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;

use super::vlc::PREDICTS;
use crate::cpu::decode::filter::{Dequantiser, InverseFilter};
use crate::cpu::simd::{VECTOR_BYTES, load, pick_bytes_or_zero, prefix_sums, store, unrolled, words_at_bits};
use crate::prefetch::{prefetch, prefetch_near};

/// The most lanes that a vector of quads has.
pub const LANES: usize = VECTOR_BYTES / 4;
/// What a row may read beyond the end of its stream.
pub const STREAM_MARGIN: usize = 4 * VECTOR_BYTES + 16;
/// Up to this bound a column of a quad fits a word, and a vector of quads two vectors of the stream.
const MAX_NARROW_BOUND: u32 = 16;
pub const PREFETCH_ROWS: usize = 3;
/// In each byte of a word, the bits of a record that hold that sample's state, and the lower of them.
const STATES: u32 = 0xC030_0C03;
const STATE_ONE: u32 = 0x4010_0401;

/// A coded block's progress through its stream.
pub struct BlockStream {
    /// In the plan.
    pub index: usize,
    /// The next bit. It stops at `too_far`, which is a fault.
    pub bit: usize,
    pub too_far: usize,
    pub exceeds_bound: bool,
}

/// The columns of a block that one vector of quads covers. All but `x` is 0 where the block is absent or faulty.
#[derive(Clone, Copy, Default)]
pub struct Strip {
    /// Of the top left quad.
    pub record: usize,
    pub record_stride: u16,
    /// From a record to its refinement, if the block has any.
    pub refinement_offset: u16,
    pub quads: u8,
    pub max_bound: u8,
    pub has_magref: bool,
    /// In [`Row::blocks`].
    pub block: u32,
    /// The index of the first column in the output.
    pub x: u32,
    /// The index of the first quad in [`Row::above`].
    pub above: u32,
    pub dequantiser: Dequantiser,
}

/// Which of 64 strips have significant samples: in this row of quads, and in the two before.
pub type Significant = [u64; 3];

/// A strip's row with significant samples, between two passes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Located {
    /// A byte for each sample: its state, in the bits that it has in the record.
    states: [u8; VECTOR_BYTES],
    /// A byte for each sample: the bits that it has in the stream.
    lengths: [u8; VECTOR_BYTES],
    /// Each quad's first bit, counted from `byte`.
    starts: [u32; LANES],
    byte: u64,
    strip: u32,
    is_wide: u32,
    padding: [u32; LANES - 4],
}

pub struct Row<'a> {
    /// Of quads, from the top of the blocks.
    pub index: usize,
    pub records: &'a [u16],
    pub streams: &'a [u8],
    pub blocks: &'a mut [BlockStream],
    /// From left to right.
    pub strips: &'a [Strip],
    pub significant: &'a mut [Significant],
    /// The values of each quad's bottom left and bottom right sample. Zeros lie between blocks.
    pub above: [&'a mut [u32]; 2],
    /// The top and the bottom row of coefficients. A strip writes zeros beyond the end of its block.
    pub out: [&'a mut [u32]; 2],
}

/// The passes, in their order.
impl Row<'_> {
    #[inline(always)]
    pub fn find_significant<S: Simd>(&mut self, simd: S) {
        for (strips, [now, before, earlier]) in self.strips.chunks(64).zip(&mut *self.significant) {
            let mut found = 0;
            for strip in strips.iter().rev() {
                let at = strip.record + self.index * usize::from(strip.record_stride);
                let mut words = load_words(simd, self.records, at, strip.quads);
                prefetch(
                    self.records.as_ptr().wrapping_add(at + PREFETCH_ROWS * usize::from(strip.record_stride)).cast(),
                );
                if strip.refinement_offset > 0 {
                    words |= load_words(simd, self.records, at + usize::from(strip.refinement_offset), strip.quads);
                }
                found = 2 * found + u64::from(words.simd_ne(0).any_true());
            }
            (*now, *before, *earlier) = (found, *now, *before);
        }
    }

    /// Finds where each sample's bits lie, and returns the count of strips with any.
    #[inline(always)]
    pub fn locate<S: Simd>(&mut self, simd: S, located: &mut [Located]) -> usize {
        let mut count = 0;
        for word in 0..self.significant.len() {
            for index in set_bits(self.significant[word][0]) {
                self.locate_strip(simd, 64 * word + index, &mut located[count]);
                count += 1;
            }
        }
        count
    }

    #[inline(always)]
    fn locate_strip<S: Simd>(&mut self, simd: S, index: usize, located: &mut Located) {
        let (lanes, strip) = (S::u32s::LEN, &self.strips[index]);
        let (block, at) = (&mut self.blocks[strip.block as usize], strip.above as usize);
        let (lefts, rights) = (&self.above[0][at..at + lanes + 1], &self.above[1][at - 1..at + lanes]);
        let above = unrolled!(i => load::<S, S::u32s>(simd, lefts, i) | load::<S, S::u32s>(simd, rights, i); 0, 1);
        let at = strip.record + self.index * usize::from(strip.record_stride);
        let (records, max_bound) = (load_words(simd, self.records, at, strip.quads), u32::from(strip.max_bound));
        let mut bounds = bounds::<S>(records, above[0] | above[1]);
        (located.strip, located.is_wide) = (index as u32, 0);
        if bounds.simd_gt(max_bound.min(MAX_NARROW_BOUND)).any_true() {
            block.exceeds_bound |= bounds.simd_gt(max_bound).any_true();
            (bounds, located.is_wide) = (bounds.min(max_bound), 1);
        }
        let states = low_byte_repeated(simd, records) & S::u32s::splat(simd, STATES).to_bytes();
        let (known, bounds) =
            (states.simd_gt(S::u32s::splat(simd, STATE_ONE).to_bytes()), low_byte_repeated(simd, bounds));
        let lengths = states.simd_ne(0).select(known.select(bounds - 1, bounds), S::u8s::splat(simd, 0));
        let totals = lengths.pairwise_widening_add().pairwise_widening_add();
        let (ends, first) = (prefix_sums(simd, totals), block.bit);
        let stream = self.streams.as_ptr().wrapping_add(first / 8);
        unrolled!(line => prefetch_near(stream.wrapping_add(line * S::u8s::LEN)); 0, 1, 2);
        store(states, &mut located.states, 0);
        store(lengths, &mut located.lengths, 0);
        store(ends - totals + (first % 8) as u32, &mut located.starts, 0);
        (located.byte, block.bit) = ((first / 8) as u64, block.too_far.min(first + ends[lanes - 1] as usize));
    }

    /// Zeros stay in the output, whose ring holds up to two rows of quads, so most empty strips need no writing.
    #[inline(always)]
    pub fn clear<S: Simd>(&mut self, simd: S) {
        let zero = S::u32s::splat(simd, 0);
        for (strips, &[now, before, earlier]) in self.strips.chunks(64).zip(&*self.significant) {
            for strip in set_bits(!now & (before | earlier)).map_while(|index| strips.get(index)) {
                write::<S>(strip, [zero; 4], &mut self.out, [zero; 2], &mut self.above);
            }
        }
    }

    #[inline(always)]
    pub fn read<S: Simd, F: InverseFilter>(&mut self, simd: S, located: &[Located]) {
        // Hidden from the compiler, which would replace each shuffle with several shifts and masks.
        let byte_shuffles = black_box(unrolled!(j => {
            S::u8s::from_fn(simd, |byte| if byte % 4 == 0 { (byte % 16 + j) as u8 } else { 0x80 })
        }));
        let (zero, all) = (S::u8s::splat(simd, 0), black_box(S::u32s::splat(simd, u32::MAX)));
        for located in located {
            let (strip, states) = (&self.strips[located.strip as usize], load::<S, S::u8s>(simd, &located.states, 0));
            let has_top_bit = states.simd_eq(S::u32s::splat(simd, STATES).to_bytes());
            let top_bits = by_sample::<S>(has_top_bit.select(S::u8s::splat(simd, 1), zero), &byte_shuffles);
            let threes = by_sample::<S>(states.simd_ne(0).select(S::u8s::splat(simd, 3), zero), &byte_shuffles);
            let lengths = by_sample::<S>(load(simd, &located.lengths, 0), &byte_shuffles);
            let words = self.words(simd, located, &lengths);
            // `2 · (μ − 1) + sign`, and 0 where the sample is not significant.
            let values = unrolled!(j => words[j] & !(all << lengths[j]) | top_bits[j] << lengths[j]);
            let (mut halves, mut signs) = (unrolled!(j => (values[j] & !1) + threes[j]), values);
            if strip.refinement_offset > 0 {
                let at =
                    strip.record + self.index * usize::from(strip.record_stride) + usize::from(strip.refinement_offset);
                let (refinement, has_magref) =
                    (load_words(simd, self.records, at, strip.quads), u32::from(strip.has_magref));
                for j in 0..4 {
                    let bit = refinement >> j as u32 & 1;
                    halves[j] = threes[j].simd_eq(0).select(bit + bit + bit, ((halves[j] + bit) << 1) - has_magref);
                    signs[j] |= refinement >> (8 + j as u32);
                }
            }
            let coefficients = unrolled!(j => F::dequantise::<S>(halves[j], signs[j], strip.dequantiser));
            write::<S>(strip, coefficients, &mut self.out, [values[1], values[3]], &mut self.above);
        }
    }

    /// For each sample, a word that starts with its bits.
    #[inline(always)]
    fn words<S: Simd>(&self, simd: S, located: &Located, lengths: &[S::u32s; 4]) -> [S::u32s; 4] {
        let stream = &self.streams[located.byte as usize..][..STREAM_MARGIN];
        let left: S::u32s = load(simd, &located.starts, 0);
        let right = left + lengths[0] + lengths[1];
        if located.is_wide != 0 {
            let starts = [left, left + lengths[0], right, right + lengths[2]];
            return unrolled!(j => gather(simd, stream, starts[j]));
        }
        let (left, right) = (words_at_bits(simd, stream, left), words_at_bits(simd, stream, right));
        [left, left >> lengths[0], right, right >> lengths[2]]
    }
}

#[inline(always)]
fn write<S: Simd>(
    strip: &Strip,
    samples: [S::u32s; 4],
    out: &mut [&mut [u32]; 2],
    values: [S::u32s; 2],
    above: &mut [&mut [u32]; 2],
) {
    unrolled!(i => {
        let (left, right) = samples[i].interleave(samples[i + 2]);
        let out = &mut out[i][strip.x as usize..strip.x as usize + 2 * S::u32s::LEN];
        store(left, out, 0);
        store(right, out, S::u32s::LEN);
        store(values[i], above[i], strip.above as usize);
    }; 0, 1);
}

/// `count` words from `at` on, and zeros in the other lanes.
#[inline(always)]
fn load_words<S: Simd>(simd: S, words: &[u16], at: usize, count: u8) -> S::u32s {
    let is_wanted = S::i32s::from_fn(simd, |lane| lane as i32).simd_lt(i32::from(count));
    is_wanted.select(load::<S, S::u16s>(simd, words, at).widen().0, S::u32s::splat(simd, 0))
}

/// Each quad's U. `above` is the OR of the four values above it, which has the bit length of the largest.
#[inline(always)]
fn bounds<S: Simd>(records: S::u32s, above: S::u32s) -> S::u32s {
    const EXPONENT_OF_HALF: u32 = 126;
    let predicts = (records.cast_signed() << 16 >> 31).cast_unsigned();
    // With the second highest bit clear, the conversion cannot round up to the next power of two.
    let halved = above >> 1 & !(above >> 2) & predicts | 1;
    let exponent = halved.cast_signed().to_float::<S::f32s>().to_bits() >> (f32::MANTISSA_DIGITS - 1);
    exponent + ((records >> 8 & u32::from(PREDICTS - 1)) - EXPONENT_OF_HALF)
}

#[inline(always)]
fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(index)
    })
}

#[inline(always)]
fn low_byte_repeated<S: Simd>(simd: S, words: S::u32s) -> S::u8s {
    words.to_bytes().swizzle_dyn_within_blocks(S::u8s::from_fn(simd, |byte| byte as u8 & 12))
}

/// From a byte for each sample to a vector for each sample of the quads.
#[inline(always)]
fn by_sample<S: Simd>(bytes: S::u8s, shuffles: &[S::u8s; 4]) -> [S::u32s; 4] {
    unrolled!(j => pick_bytes_or_zero(bytes.token(), bytes, shuffles[j]).bitcast())
}

/// As [`words_at_bits`], for any offsets.
#[inline(always)]
fn gather<S: Simd>(simd: S, stream: &[u8], offsets: S::u32s) -> S::u32s {
    let mut words = [0; LANES];
    for (word, &offset) in words.iter_mut().zip(offsets.as_slice()) {
        let bytes = stream[usize::from((offset / 8) as u8)..][..8].try_into().unwrap_or_default();
        *word = (u64::from_le_bytes(bytes) >> (offset % 8)) as u32;
    }
    load(simd, &words, 0)
}

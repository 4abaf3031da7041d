//! The MagSgn stream of the cleanup pass, for one row of a block's quads, with a quad in each 32-bit lane.

use fearless_simd::prelude::*;

use super::vlc::PREDICTS;
use crate::cpu::decode::filter::{Dequantiser, InverseFilter};
use crate::cpu::simd::{VECTOR_BYTES, left_neighbours, load, prefix_sums, store, unrolled, words_at_bits};
use crate::prefetch::prefetch;

/// The most lanes that a vector of quads has.
pub const LANES: usize = VECTOR_BYTES / 4;
/// What a row may read beyond the end of its stream.
pub const STREAM_MARGIN: usize = 4 * VECTOR_BYTES + 16;
/// Up to this bound a column of a quad fits a word, and a vector of quads two vectors of the stream.
const MAX_NARROW_BOUND: u32 = 16;

/// A block's progress through its rows. Positions are in the memories of [`Row`].
#[derive(Clone, Copy)]
pub struct Cursor {
    /// The index of the block's first column in the output.
    pub x: usize,
    pub quads: usize,
    pub record: usize,
    pub record_stride: usize,
    pub refinement_offset: usize,
    /// The next bit of the stream, and the last value that this may take.
    pub bit: usize,
    pub last_bit: usize,
    /// The start of [`above_words`] words, which are zeros before the first row.
    pub above: usize,
    pub max_bound: u32,
    pub passes: u8,
    pub dequantiser: Dequantiser,
}

/// What a block of this many quads across keeps of the row above.
pub fn above_words(quads: usize) -> usize {
    2 * quads.next_multiple_of(LANES) + LANES
}

pub struct Row<'a> {
    pub records: &'a [u16],
    pub streams: &'a [u8],
    pub above: &'a mut [u32],
    /// The top and the bottom row of coefficients. Up to two vectors to the right of a block are overwritten.
    pub out: [&'a mut [u32]; 2],
}

impl Row<'_> {
    /// Returns false if the block has a fault.
    #[inline(always)]
    pub fn decode<S: Simd, F: InverseFilter, const REFINED: bool>(&mut self, simd: S, cursor: &mut Cursor) -> bool {
        let Cursor { x, quads, record, mut bit, last_bit, max_bound, dequantiser, .. } = *cursor;
        let (lanes, padded) = (S::u32s::LEN, quads.next_multiple_of(LANES));
        // For each quad: the OR of the three values from its left neighbour's on, and its own left value.
        let (near, lefts) = self.above[cursor.above..][..above_words(quads)].split_at_mut(padded);
        let (mut previous, mut is_sound) = (S::u32s::splat(simd, 0), true);
        prefetch(self.records.as_ptr().wrapping_add(record + 2 * cursor.record_stride).cast());
        for at in (0..quads).step_by(lanes) {
            let is_inside = S::u32s::from_fn(simd, |lane| lane as u32).simd_lt((quads - at) as u32);
            let records = is_inside.select(load_words(simd, self.records, record + at), S::u32s::splat(simd, 0));
            let above = load::<S, S::u32s>(simd, near, at) | load::<S, S::u32s>(simd, lefts, at + 1);
            let mut bounds = bounds::<S>(records, above);
            let is_wide = bounds.simd_gt(max_bound.min(MAX_NARROW_BOUND)).any_true();
            if is_wide {
                is_sound &= bounds.simd_le(max_bound).all_true();
                bounds = bounds.min(max_bound);
            }
            let quads = Quads::new(simd, records, bounds);
            let (values, bits) = quads.read(simd, self.streams, bit, is_wide);
            bit = (bit + bits).min(last_bit + 1);
            store(values[1] | values[3] | left_neighbours(previous, values[3]), near, at);
            store(values[1], lefts, at);
            previous = values[3];

            let refinement =
                if REFINED { load_words(simd, self.records, record + cursor.refinement_offset + at) } else { records };
            let coefficients = unrolled!(j => {
                let (value, three) = (values[j], byte_of(simd, quads.significant & 0x0303_0303, j));
                let (mut halves, mut sign) = ((value & !1) + three, value);
                if REFINED {
                    let (bit, has_magref) = (refinement >> j as u32 & 1, u32::from(cursor.passes == 3));
                    halves = three.simd_eq(0).select(bit + bit + bit, ((halves + bit) << 1) - has_magref);
                    sign |= refinement >> (8 + j as u32);
                }
                F::dequantise::<S>(halves, sign, dequantiser)
            });
            for (y, out) in self.out.iter_mut().enumerate() {
                let (left, right) = coefficients[y].interleave(coefficients[y + 2]);
                let out = &mut out[x + 2 * at..][..2 * lanes];
                store(left, out, 0);
                store(right, out, lanes);
            }
        }
        (cursor.bit, cursor.record) = (bit, record + cursor.record_stride);
        is_sound && bit <= last_bit
    }
}

#[inline(always)]
fn load_words<S: Simd>(simd: S, words: &[u16], at: usize) -> S::u32s {
    load::<S, S::u16s>(simd, words, at).widen().0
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

/// Each field has a byte for each sample of a quad.
struct Quads<S: Simd> {
    /// All ones, or 0.
    significant: S::u32s,
    /// The bits that the sample has in the stream.
    lengths: S::u32s,
    /// The bit that goes above those.
    top_bits: S::u32s,
}

impl<S: Simd> Quads<S> {
    #[inline(always)]
    fn new(simd: S, records: S::u32s, bounds: S::u32s) -> Self {
        let (ones, threes) =
            (S::u32s::splat(simd, 0x4010_0401).to_bytes(), S::u32s::splat(simd, 0xC030_0C03).to_bytes());
        let (states, bounds) = (low_byte_repeated(simd, records) & threes, low_byte_repeated(simd, bounds));
        let (zero, is_significant) = (S::u8s::splat(simd, 0), states.simd_ne(0));
        Quads {
            significant: is_significant.to_vector().bitcast(),
            lengths: is_significant.select(states.simd_gt(ones).select(bounds - 1, bounds), zero).bitcast(),
            top_bits: states.simd_eq(threes).select(S::u8s::splat(simd, 1), zero).bitcast(),
        }
    }

    /// Each sample's `2 · (μ − 1) + sign`, or 0, and the count of bits read from bit `first` on.
    #[inline(always)]
    fn read(&self, simd: S, stream: &[u8], first: usize, is_wide: bool) -> ([S::u32s; 4], usize) {
        let lengths = unrolled!(j => byte_of(simd, self.lengths, j));
        let (left, right) = (lengths[0] + lengths[1], lengths[2] + lengths[3]);
        let ends = prefix_sums(simd, left + right);
        let (stream, starts) = (&stream[first / 8..][..STREAM_MARGIN], ends + (first % 8) as u32 - right);
        let starts = [starts - left, starts];
        let words = if is_wide {
            let starts = [starts[0], starts[0] + lengths[0], starts[1], starts[1] + lengths[2]];
            unrolled!(j => gather(simd, stream, starts[j]))
        } else {
            let columns = unrolled!(i => words_at_bits(simd, stream, starts[i]); 0, 1);
            [columns[0], columns[0] >> lengths[0], columns[1], columns[1] >> lengths[2]]
        };
        let all = S::u32s::splat(simd, u32::MAX);
        let values = unrolled!(j => words[j] & !(all << lengths[j]) | byte_of(simd, self.top_bits, j) << lengths[j]);
        (values, ends[S::u32s::LEN - 1] as usize)
    }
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

#[inline(always)]
fn byte_of<S: Simd>(_: S, words: S::u32s, index: usize) -> S::u32s {
    words >> (8 * index as u32) & 0xFF
}

#[inline(always)]
fn low_byte_repeated<S: Simd>(simd: S, words: S::u32s) -> S::u8s {
    words.to_bytes().swizzle_dyn_within_blocks(S::u8s::from_fn(simd, |byte| byte as u8 & 12))
}

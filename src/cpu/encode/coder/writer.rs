//! From an analysed block to its segment: MagSgn, MEL, and VLC in reverse.

use std::sync::LazyLock;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;

use super::analysis::{Analysis, LARGEST_CLASS};
use super::mel::Events;
use super::packer::{BitStream, CodeList, PADDING_WORDS, Packer};
use super::quads::Quads;
use super::rows::{MAX_QUADS, QuadGrid};
use super::stuffing::{MAGSGN, VLC, stuff};
use crate::codec::ht::{self, Code};
use crate::cpu::coefficient::Coefficient;
use crate::cpu::simd::{VECTOR_BYTES, load, load_bytes_as_u32, look_up_nibble, store, unrolled};

/// No coefficient has more bits than this.
const MAGSGN_BITS: usize = 4 * MAX_QUADS * 24;
const VLC_BITS: usize = MAX_QUADS * 15 + SCUP_BITS as usize;
const MEL_BITS: usize = MAX_QUADS * 9;
/// The set bits at the start of VLC that Scup, the length of MEL and VLC, later replaces.
const SCUP_BITS: u32 = 12;

/// The longest segment, and what its vectors write beyond it.
pub const SEGMENT_CAPACITY: usize = (MAGSGN_BITS + VLC_BITS + MEL_BITS) / 7 + 2 * VECTOR_BYTES;

/// The parts of a residual's code, by its class.
#[derive(Default)]
struct ResidualCodes {
    prefixes: [u8; 16],
    prefix_lengths: [u8; 16],
    /// The residual whose suffix is 0.
    bases: [u8; 16],
    suffix_lengths: [u8; 16],
}

static RESIDUAL_CODES: LazyLock<ResidualCodes> = LazyLock::new(|| {
    let usual = (0..=u32::from(LARGEST_CLASS)).map(|u| (u, ht::residual(u)));
    let one_bit = (1..=2).map(|u| (u, (Code { bits: u - 1, length: 1 }, Code::default())));
    let mut codes = ResidualCodes::default();
    for (class, (u, (prefix, suffix))) in usual.chain(one_bit).enumerate() {
        (codes.prefixes[class], codes.prefix_lengths[class]) = (prefix.bits as u8, prefix.length as u8);
        (codes.bases[class], codes.suffix_lengths[class]) = ((u - suffix.bits) as u8, suffix.length as u8);
    }
    codes
});

/// The bits of a residual's code, by its class.
#[inline(always)]
pub fn residual_lengths<S: Simd>(simd: S, classes: S::u8s) -> S::u8s {
    let table = &*RESIDUAL_CODES;
    look_up_nibble(simd, &table.prefix_lengths, classes) + look_up_nibble(simd, &table.suffix_lengths, classes)
}

#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Writer {
    list: CodeList,
    magsgn: [u32; MAGSGN_BITS / 32 + PADDING_WORDS],
    vlc: [u32; (VLC_BITS / 32 + PADDING_WORDS).next_multiple_of(VECTOR_BYTES)],
    /// The VLC bytes, after a vector of padding.
    stuffed_vlc: [u8; VLC_BITS / 7 + 3 * VECTOR_BYTES],
    magsgn_bits: usize,
}

impl Writer {
    /// A code holds a whole quad where they all fit, else half of one, else one sample.
    #[inline(always)]
    pub fn pack_magnitudes<S: Simd, C: Coefficient>(&mut self, simd: S, quads: &Quads, analysis: &Analysis) {
        let mut packer = Packer::new(&mut self.list);
        let ones = S::u32s::splat(simd, u32::MAX);
        for at in (0..quads.shape.covered::<S>()).step_by(S::u32s::LEN) {
            let lengths = unrolled!(j => load_bytes_as_u32(simd, &analysis.magnitude_lengths[j], at));
            let codes =
                unrolled!(j => C::load_as_i32(simd, quads.values(j), at).cast_unsigned() & !(ones << lengths[j]));
            let (left_length, right_length) = (lengths[0] + lengths[1], lengths[2] + lengths[3]);
            let (left, right) = (codes[0] | codes[1] << lengths[0], codes[2] | codes[3] << lengths[2]);
            if !any_above::<S>(left_length + right_length, 32) {
                packer.put::<S>(left | right << (left_length & 31), left_length + right_length);
            } else if C::BITS == 16 || !any_above::<S>(left_length.max(right_length), 32) {
                let (codes, lengths) = (left.interleave(right), left_length.interleave(right_length));
                packer.put::<S>(codes.0, lengths.0);
                packer.put::<S>(codes.1, lengths.1);
            } else {
                for (codes, lengths) in in_sample_order::<S>(codes).into_iter().zip(in_sample_order::<S>(lengths)) {
                    packer.put::<S>(codes, lengths);
                }
            }
        }
        self.magsgn_bits = packer.finish(simd, 0, 0xFF, &mut self.magsgn);
    }

    /// Follows [`Self::pack_magnitudes`], and returns the segment's length.
    #[inline(always)]
    pub fn finish_segment<S: Simd>(&mut self, simd: S, shape: QuadGrid, analysis: &Analysis, out: &mut [u8]) -> usize {
        let events = Events::gather(simd, shape, analysis);
        let vlc_bits = self.pack_vlc(simd, shape, analysis);

        let magsgn = stuff(simd, BitStream::new(&self.magsgn, self.magsgn_bits), MAGSGN, out);
        let magsgn = magsgn - usize::from(out[..magsgn].ends_with(&[0xFF]));
        let vlc = stuff(simd, BitStream::new(&self.vlc, vlc_bits), VLC, &mut self.stuffed_vlc[VECTOR_BYTES..]);
        let mel = events.write(&mut out[magsgn..]);
        for at in (0..vlc).step_by(S::u8s::LEN) {
            let last: S::u8s = load(simd, &self.stuffed_vlc, VECTOR_BYTES + vlc - at - S::u8s::LEN);
            store(last.reverse(), out, magsgn + mel + at);
        }
        let (suffix, length) = (mel + vlc, magsgn + mel + vlc);
        out[length - 1] = (suffix >> 4) as u8;
        out[length - 2] = out[length - 2] & 0xF0 | suffix as u8 & 0x0F;
        length
    }

    /// A code holds a pair of quads: both codewords, both prefixes, and both suffixes.
    #[inline(always)]
    fn pack_vlc<S: Simd>(&mut self, simd: S, shape: QuadGrid, analysis: &Analysis) -> usize {
        let table = &*RESIDUAL_CODES;
        let mut packer = Packer::new(&mut self.list);
        for at in (0..shape.covered::<S>()).step_by(S::u8s::LEN) {
            let bytes = load::<S, S::u8s>;
            let class = bytes(simd, &analysis.residual_classes, at);
            let [prefix, prefix_length, base, suffix_length] = unrolled!(i => {
                look_up_nibble(simd, [&table.prefixes, &table.prefix_lengths, &table.bases, &table.suffix_lengths][i], class)
            });
            let (codewords, codewords_length) =
                join_pairs(simd, bytes(simd, &analysis.codewords, at), bytes(simd, &analysis.codeword_lengths, at));
            let (prefixes, prefixes_length) = join_pairs(simd, prefix, prefix_length);
            let (suffixes, suffixes_length) =
                join_pairs(simd, bytes(simd, &analysis.residuals, at) - base, suffix_length);
            let residuals = prefixes | shift_left_by_multiply(simd, suffixes, prefixes_length);

            let (first, second, shift) = (codewords.widen(), residuals.widen(), codewords_length.widen());
            let lengths = (codewords_length + prefixes_length + suffixes_length).widen();
            packer.put::<S>(first.0 | second.0 << shift.0, lengths.0);
            packer.put::<S>(first.1 | second.1 << shift.1, lengths.1);
        }
        packer.finish(simd, SCUP_BITS, 0, &mut self.vlc)
    }
}

#[inline(always)]
fn any_above<S: Simd>(lengths: S::u32s, limit: i32) -> bool {
    lengths.bitcast::<S::i32s>().simd_gt(limit).any_true()
}

/// From a vector for each of a quad's samples to the samples in the order of the stream.
#[inline(always)]
fn in_sample_order<S: Simd>([a, b, c, d]: [S::u32s; 4]) -> [S::u32s; 4] {
    let (even, odd) = (a.interleave(c), b.interleave(d));
    let (low, high) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
    [low.0, low.1, high.0, high.1]
}

/// Shifts each lane by its own count, up to 7, as a product: AVX2 has no such shift of 16 bits.
#[inline(always)]
fn shift_left_by_multiply<S: Simd>(simd: S, values: S::u16s, counts: S::u16s) -> S::u16s {
    const POWERS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
    values * (look_up_nibble(simd, &POWERS, counts.to_bytes()).bitcast::<S::u16s>() & 0xFF)
}

/// Joins each even lane's code with the next lane's.
#[inline(always)]
fn join_pairs<S: Simd>(simd: S, codes: S::u8s, lengths: S::u8s) -> (S::u16s, S::u16s) {
    let pairs: S::u16s = codes.bitcast();
    (pairs & 0xFF | shift_left_by_multiply(simd, pairs >> 8, lengths.bitcast()), lengths.pairwise_widening_add())
}

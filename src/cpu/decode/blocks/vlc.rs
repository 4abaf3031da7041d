//! The MEL and VLC streams of the cleanup pass, for one block in each byte of a vector.
//!
//! They need nothing of MagSgn, and yield a record of 16 bits for each quad. Its low byte has two bits for each sample:
//! 0 if it is not significant, 1 if it is, and 2 or 3 if its highest MagSgn bit is also known to be 0 or 1. The high
//! byte is the residual u, and [`PREDICTS`].

use std::sync::LazyLock;

use fearless_simd::prelude::*;

use super::grid::Grid;
use super::lane_reader::{LaneReader, LaneStreams};
use super::mel::{self, MelDecoder};
use crate::codec::decode::tables::{CODEWORD_BITS, quad_codes};
use crate::cpu::simd::{PairTable, look_up_nibble, unrolled};

/// Set for a quad with several significant samples, whose bound depends on the row above.
pub const PREDICTS: u8 = 0x80;
/// Two codewords, two prefixes and two suffixes.
const MAX_PAIR_BITS: u8 = 30;
const HAS_RESIDUAL: u8 = 0x80;

/// For later rows and for the first: `rho | length << 4` with [`HAS_RESIDUAL`], and the low byte of the record.
static CODES: LazyLock<[PairTable; 2]> = LazyLock::new(|| {
    [false, true].map(|first_row| {
        PairTable::new(|context, bits| {
            let row = quad_codes(first_row)[context << CODEWORD_BITS | bits];
            let state = |j: u32| (row.rho >> j & 1) + (row.known_top_bits >> j & 1) + (row.top_bits >> j & 1);
            let states: u32 = (0..4).map(|j| state(j) << (2 * j)).sum();
            [(row.rho | row.code.length << 4) as u8 | (row.has_residual as u8 * HAS_RESIDUAL), states as u8]
        })
    })
});

/// `nibble_table!(index => entry)`
macro_rules! nibble_table {
    ($index:ident => $entry:expr) => {
        const {
            let (mut table, mut $index) = ([0u8; 16], 0u8);
            while $index < 16 {
                table[$index as usize] = $entry;
                $index += 1;
            }
            table
        }
    };
}

/// Fills the grid's significance and words. Returns a bit for each block with a significant sample outside it.
#[inline(always)]
pub fn decode<S: Simd>(simd: S, grid: &mut Grid, vlc: &mut LaneStreams, mel: &mut LaneStreams) -> u64 {
    let (vlc, mel) = (LaneReader::new(simd, vlc), MelDecoder::new(simd, mel));
    let mut decoder = Decoder { simd, vlc, mel, outside: S::u8s::splat(simd, 0) };
    // The stream starts with half a byte of Scup.
    decoder.vlc.skip(S::u8s::splat(simd, 4));
    decoder.row::<true>(grid, 0);
    for y in 1..grid.rows {
        decoder.row::<false>(grid, y);
    }
    decoder.outside.simd_ne(0).to_bitmask()
}

struct Decoder<'a, S: Simd> {
    simd: S,
    vlc: LaneReader<'a, S>,
    mel: MelDecoder<'a, S>,
    outside: S::u8s,
}

impl<S: Simd> Decoder<'_, S> {
    #[inline(always)]
    fn row<const FIRST: bool>(&mut self, grid: &mut Grid, y: usize) {
        let (simd, pitch, table) = (self.simd, grid.pitch(), &CODES[usize::from(FIRST)]);
        let (above, own) = grid.significance[y * pitch..][..2 * pitch].split_at_mut(pitch);
        let (inside_row, zero) = (grid.inside_row[y].get(simd), S::u8s::splat(simd, 0));
        let records = grid.words[y * grid.columns..][..grid.columns].as_chunks_mut::<2>().0;
        let outputs = records.iter_mut().zip(own[1..].as_chunks_mut::<2>().0);
        let inputs = above.windows(4).step_by(2).zip(grid.inside_column.as_chunks::<2>().0);
        let mut left = zero;
        for ((records, own), (above, inside)) in outputs.zip(inputs) {
            self.vlc.reserve(MAX_PAIR_BITS);
            self.mel.reader.reserve(3 * mel::MAX_CODE_BITS);
            // Whether a sample is significant on either side of each of the pair's three top corners.
            let corners = unrolled!(i => (above[i].get(simd) & 8 | above[i + 1].get(simd) & 2).min(1); 0, 1, 2);
            let codes = unrolled!(i => {
                let context = if FIRST {
                    look_up_nibble(simd, &nibble_table!(rho => (rho & 3 != 0) as u8 | rho >> 2 << 1), left)
                } else {
                    corners[i] | corners[i + 1] << 2 | look_up_nibble(simd, &nibble_table!(rho => 2 * (rho > 3) as u8), left)
                };
                let inside = inside[i].get(simd) & inside_row;
                let (code, states) = self.quad(table, context, inside.simd_ne(0));
                left = code & 15;
                self.outside |= left & !inside;
                own[i].set::<S>(left);
                records[i][0].set::<S>(states);
                code
            }; 0, 1);
            let residuals = self.residuals::<FIRST>(unrolled!(i => codes[i].simd_ge(HAS_RESIDUAL); 0, 1));
            let predicts = &nibble_table!(rho => PREDICTS * (rho.count_ones() > 1) as u8);
            unrolled!(i => records[i][1].set::<S>(residuals[i] | look_up_nibble(simd, predicts, codes[i] & 15)); 0, 1);
        }
    }

    /// Both bytes of the quad's entry in the table, or zeros where it has no codeword.
    #[inline(always)]
    fn quad(&mut self, table: &PairTable, context: S::u8s, is_inside: S::mask8s) -> (S::u8s, S::u8s) {
        let (code, states) = table.look_up(self.simd, context, self.vlc.peek() & 0x7F);
        let (asks_mel, zero) = (context.simd_eq(0), S::u8s::splat(self.simd, 0));
        let is_coded = is_inside & (self.mel.next(is_inside & asks_mel) | !asks_mel);
        let code = is_coded.select(code, zero);
        self.vlc.skip(code >> 4 & 7);
        (code, is_coded.select(states, zero))
    }

    #[inline(always)]
    fn residuals<const FIRST: bool>(&mut self, has_residual: [S::mask8s; 2]) -> [S::u8s; 2] {
        let (simd, bits) = (self.simd, self.vlc.peek());
        let (first, first_length) = self.prefix(bits, has_residual[0]);
        let bits = (first_length & 1).simd_ne(0).select(bits >> 1, bits);
        let bits = first_length.simd_gt(1).select(bits >> 2, bits);
        let (mut second, mut second_length) = self.prefix(bits, has_residual[1]);
        let mut base = S::u8s::splat(simd, 0);
        if FIRST {
            let both = has_residual[0] & has_residual[1];
            let both_above_2 = both & self.mel.next(both);
            let is_one_bit = both & !both_above_2 & first.simd_gt(2);
            second = is_one_bit.select((bits & 1) + 1, second);
            second_length = is_one_bit.select(S::u8s::splat(simd, 1), second_length);
            base = both_above_2.select(S::u8s::splat(simd, 2), base);
        }
        self.vlc.skip(first_length + second_length);
        const SUFFIX_BITS: [u8; 16] = nibble_table!(prefix => match prefix { 3 => 1, 5 => 5, _ => 0 });
        unrolled!(i => {
            let prefix = [first, second][i];
            let mask = look_up_nibble(simd, &nibble_table!(prefix => (1 << SUFFIX_BITS[prefix as usize]) - 1), prefix);
            let suffix = self.vlc.peek() & mask;
            self.vlc.skip(look_up_nibble(simd, &SUFFIX_BITS, prefix));
            base + prefix + suffix
        }; 0, 1)
    }

    /// The value and the length of the prefix that `bits` start with, or zeros where there is none.
    #[inline(always)]
    fn prefix(&self, bits: S::u8s, is_present: S::mask8s) -> (S::u8s, S::u8s) {
        const VALUES: [u8; 16] = [5, 1, 2, 1, 3, 1, 2, 1, 0, 0, 0, 0, 0, 0, 0, 0];
        let index = is_present.select(bits & 7, S::u8s::splat(self.simd, 8));
        let value = look_up_nibble(self.simd, &VALUES, index);
        (value, value.min(3))
    }
}

//! The look-up tables that turn VLC and MEL bits into the pair words of kernels/decode/streams.cuh.

use std::array::from_fn;

use super::abi::Codes;
use crate::codec::decode::tables::quad_codes;
use crate::codec::ht::{self, Mel, TableRow};

/// Residuals and MEL are looked up by this many bits.
const LOOK_UP_BITS: u32 = 6;

pub fn codes() -> Codes {
    Codes {
        codewords: [true, false].map(|first_row| quad_codes(first_row).map(|row| codeword(row, first_row))),
        residuals: from_fn(|mode| from_fn(|bits| residuals(mode, bits as u32))),
        mel: from_fn(|k| from_fn(|bits| mel_step(k, bits as u32))),
    }
}

/// The flags of a pair's first quad, and in the gaps between them:
///
/// | Bits | Meaning |
/// |---|---|
/// | 9 to 11 | This quad's part of the next one's context |
/// | 12 | Whether it has a residual |
/// | 24 to 26 | The codeword's length |
/// | 31, 30 | The significance of its bottom samples, from the left |
fn codeword(row: TableRow, first_row: bool) -> u32 {
    let TableRow { rho, known_top_bits, top_bits, has_residual, code, .. } = row;
    let flags = |pattern: u32| (0..4).map(|j| (pattern >> j & 1) << (j / 2 * 16 + j % 2 * 2)).sum::<u32>();
    let context = if first_row { u32::from(rho & 3 != 0) | rho >> 2 << 1 } else { u32::from(rho >> 2 != 0) << 1 };
    let quad =
        flags(rho & !known_top_bits | top_bits) | flags(known_top_bits) << 4 | u32::from(rho.count_ones() > 1) << 8;
    quad | context << 9 | has_residual << 12 | code.length << 24 | (rho >> 1 & 1) << 31 | (rho >> 3) << 30
}

/// How a residual is read, once its prefix is known.
#[derive(Default)]
struct Prefix {
    length: u32,
    suffix_length: u32,
    base: u32,
}

impl Prefix {
    fn read(bits: u32) -> Prefix {
        let candidates = [1, 2, 3, 5].map(|base| (base, ht::residual(base)));
        let found = candidates.into_iter().find(|(_, (prefix, _))| bits % (1 << prefix.length) == prefix.bits);
        let (base, (prefix, suffix)) = found.expect("the prefixes are a complete code");
        Prefix { length: prefix.length, suffix_length: suffix.length, base }
    }
}

/// Modes 0 to 3 have a bit for each quad with a residual. In the first row, mode 3 becomes 4 plus its MEL event.
///
/// From the lowest bit, the entry has the prefixes' length, the first suffix's length, the first residual's base, the
/// second suffix's length, the length of all, and the second base. Lengths have five bits, and bases six.
fn residuals(mode: usize, bits: u32) -> u32 {
    let first = if matches!(mode, 0 | 2) { Prefix::default() } else { Prefix::read(bits) };
    let second = match mode {
        0 | 1 => Prefix::default(),
        4 if first.base > 2 => Prefix { length: 1, suffix_length: 0, base: 1 + (bits >> first.length & 1) },
        _ => Prefix::read(bits >> first.length),
    };
    let (prefixes, added) = (first.length + second.length, if mode == 5 { 2 } else { 0 });
    let lengths = (prefixes + first.suffix_length + second.suffix_length) << 21 | second.suffix_length << 16;
    (second.base + added) << 26 | lengths | (first.base + added) << 10 | first.suffix_length << 5 | prefixes
}

/// Decodes the whole symbols that give up to 32 events. The first word has the events from its lowest bit. The second has
/// the count of bits in its lowest byte, the count of events in the next, and above them the index of the next state's row.
fn mel_step(mut k: usize, bits: u32) -> [u32; 2] {
    let (mut events, mut count, mut used) = (0, 0, 0);
    loop {
        let (exponent, is_full_run) = (Mel::EXPONENTS[k], bits >> used & 1 == 1);
        let run = (1..=exponent).fold(0, |run, bit| 2 * run + (bits >> (used + bit) & 1));
        let (length, added) = if is_full_run { (1, 1 << exponent) } else { (1 + exponent, run + 1) };
        if used + length > LOOK_UP_BITS || count + added > u32::BITS {
            return [events, used | count << 8 | (k as u32) << (16 + LOOK_UP_BITS)];
        }
        (used, count) = (used + length, count + added);
        events |= u32::from(!is_full_run) << (count - 1);
        k = if is_full_run { (k + 1).min(Mel::EXPONENTS.len() - 1) } else { k.saturating_sub(1) };
    }
}

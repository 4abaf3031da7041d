//! Bit stuffing, as a copy at full width that starts again after each of the rare stuffed bytes.

use fearless_simd::prelude::*;

use super::packer::BitStream;
use crate::cpu::simd::{load, store};

/// When a byte takes only seven bits: after a byte of at least `after`, if it has all the bits of `required_bits`.
#[derive(Clone, Copy)]
pub struct StuffingRule {
    after: u8,
    required_bits: u8,
}

pub const MAGSGN: StuffingRule = StuffingRule { after: 0xFF, required_bits: 0 };
pub const VLC: StuffingRule = StuffingRule { after: 0x90, required_bits: 0x7F };

/// Returns the count of bytes. It may write a vector beyond them.
#[inline(always)]
pub fn stuff<S: Simd>(simd: S, stream: BitStream, rule: StuffingRule, out: &mut [u8]) -> usize {
    let lanes = S::u8s::LEN;
    let (mut position, mut written, mut carry) = (0, 0, 0);
    loop {
        let remaining = stream.bits.saturating_sub(position).div_ceil(8);
        let (byte, shift) = (position / 8, position as u32 % 8);
        let low: S::u16s = load::<S, S::u8s>(simd, stream.bytes, byte).bitcast();
        let high: S::u16s = load::<S, S::u8s>(simd, stream.bytes, byte + 1).bitcast();
        let bytes = (low >> shift | high << (8 - shift)).to_bytes();
        store(bytes, out, written);

        let triggers = bytes.simd_ge(rule.after).to_bitmask();
        let stuffed = (triggers << 1 | carry) & (bytes & rule.required_bits).simd_eq(rule.required_bits).to_bitmask();
        let first = stuffed.trailing_zeros() as usize;
        if first < lanes.min(remaining) {
            out[written + first] &= 0x7F;
            (position, written, carry) = (position + 8 * first + 7, written + first + 1, 0);
        } else if remaining > lanes {
            (position, written, carry) = (position + 8 * lanes, written + lanes, triggers >> (lanes - 1));
        } else {
            return written + remaining;
        }
    }
}

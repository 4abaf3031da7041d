//! The MEL decoder, for one block in each byte of a vector.

use fearless_simd::prelude::*;

use super::lane_reader::{LaneReader, LaneStreams};
use crate::codec::ht::Mel;
use crate::cpu::simd::look_up_nibble;

/// The longest code: a zero, and the length of a run.
pub const MAX_CODE_BITS: u8 = 6;
const MAX_STATE: u8 = Mel::EXPONENTS.len() as u8 - 1;

/// For each state, the bits of a code that ends a run early, and the value of that code's last bit in a byte.
const TABLES: [[u8; 16]; 2] = {
    let (mut tables, mut k) = ([[0; 16]; 2], 0);
    while k < Mel::EXPONENTS.len() {
        (tables[0][k], tables[1][k]) = (1 + Mel::EXPONENTS[k] as u8, 0x80 >> Mel::EXPONENTS[k]);
        k += 1;
    }
    tables
};

/// It reads each code ahead of its events, so that the next event is known before it is asked for.
pub struct MelDecoder<'a, S: Simd> {
    simd: S,
    pub reader: LaneReader<'a, S>,
    state: S::u8s,
    /// Falls by `unit` with each event, and below 0 with the code's last. The unit saves shifting each lane apart.
    run: S::u8s,
    unit: S::u8s,
    ends_in_one: S::mask8s,
}

impl<'a, S: Simd> MelDecoder<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, streams: &'a mut LaneStreams) -> Self {
        let (zero, all) = (S::u8s::splat(simd, 0), S::mask8s::splat(simd, true));
        let reader = LaneReader::new(simd, streams);
        let mut decoder = MelDecoder { simd, reader, state: zero, run: zero, unit: zero, ends_in_one: all };
        decoder.read_code(all);
        decoder
    }

    /// Takes an event in the lanes of `wanted`. The result holds for those lanes only.
    #[inline(always)]
    pub fn next(&mut self, wanted: S::mask8s) -> S::mask8s {
        let is_last = self.run.simd_lt(self.unit);
        let event = is_last & self.ends_in_one;
        self.run = wanted.select(self.run - self.unit, self.run);
        self.read_code(wanted & is_last);
        event
    }

    #[inline(always)]
    fn read_code(&mut self, lanes: S::mask8s) {
        let (simd, state, code) = (self.simd, self.state, self.reader.peek().reverse_bits());
        let ends_in_one = code.simd_lt(0x80);
        let length = ends_in_one.select(look_up_nibble(simd, &TABLES[0], state), S::u8s::splat(simd, 1));
        self.reader.skip(lanes.select(length, S::u8s::splat(simd, 0)));
        self.run = lanes.select(code.min(0x7F), self.run);
        self.unit = lanes.select(look_up_nibble(simd, &TABLES[1], state), self.unit);
        self.ends_in_one = lanes.select(ends_in_one, self.ends_in_one);
        self.state = lanes.select(ends_in_one.select(state.saturating_sub(1), (state + 1).min(MAX_STATE)), state);
    }
}

//! The MEL stream. Its events are gathered as bits, and one table lookup codes eight.

use std::sync::LazyLock;

use fearless_simd::prelude::*;

use super::analysis::{Analysis, EVENT};
use super::rows::{MAX_QUADS, QuadGrid};
use crate::codec::ht::{Code, Mel};
use crate::codec::syntax::StuffedBits;
use crate::cpu::simd::{extract_bits, load};

/// An event for each quad and each pair, and a word to spill into.
const EVENT_WORDS: usize = MAX_QUADS * 3 / 2 / 64 + 2;
const EVENTS_PER_LOOKUP: usize = 8;
const STATES: usize = 85;

struct Tables {
    states: Vec<Mel>,
    /// By the events of a lookup and the state's index: the index of the state after them.
    next: [[u8; STATES]; 1 << EVENTS_PER_LOOKUP],
    /// By the same: what they write, up to 30 bits, below a 1.
    codes: [[u32; STATES]; 1 << EVENTS_PER_LOOKUP],
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let states: Vec<Mel> = Mel::states().collect();
    let mut tables = Tables { states, next: [[0; _]; _], codes: [[0; _]; _] };
    for events in 0..1 << EVENTS_PER_LOOKUP {
        for (index, mut mel) in tables.states.iter().copied().enumerate() {
            let code = encode_each(&mut mel, events as u64, EVENTS_PER_LOOKUP);
            tables.next[events][index] = tables.states.iter().take_while(|state| **state != mel).count() as u8;
            tables.codes[events][index] = 1 << code.length | code.bits;
        }
    }
    tables
});

fn encode_each(mel: &mut Mel, events: u64, count: usize) -> Code {
    (0..count).map(|index| mel.encode(events >> index & 1 != 0)).fold(Code::default(), |all, code| Code {
        bits: all.bits << code.length | code.bits,
        length: all.length + code.length,
    })
}

/// A block's events, from the lowest bit up.
pub struct Events {
    words: [u64; EVENT_WORDS],
    count: usize,
}

impl Events {
    #[inline(always)]
    pub fn gather<S: Simd>(simd: S, shape: QuadGrid, analysis: &Analysis) -> Events {
        let mut events = Events { words: [0; EVENT_WORDS], count: 0 };
        for at in (0..shape.covered::<S>()).step_by(S::u8s::LEN) {
            let mut of_quads: S::u8s = load(simd, &analysis.events, at);
            if at < shape.width {
                let of_pairs: S::u16s = load::<S, S::u8s>(simd, &analysis.pair_events, at).bitcast();
                let (low, high) = of_quads.bitcast::<S::u16s>().interleave(of_pairs);
                events.push(simd, low.to_bytes());
                of_quads = high.to_bytes();
            }
            events.push(simd, of_quads);
        }
        events
    }

    #[inline(always)]
    fn push<S: Simd>(&mut self, simd: S, events: S::u8s) {
        let present = events.simd_ne(0);
        let bits = u128::from(extract_bits(simd, events.simd_eq(EVENT + 1), present)) << (self.count % 64);
        self.words[self.count / 64] |= bits as u64;
        self.words[self.count / 64 + 1] = (bits >> 64) as u64;
        self.count += present.to_bitmask().count_ones() as usize;
    }

    /// Returns the count of bytes.
    #[inline(always)]
    pub fn write(&self, out: &mut [u8]) -> usize {
        let (tables, mut bits, mut state) = (&*TABLES, StuffedBits::new(out), 0);
        let from = |index: usize| self.words[index / 64] >> (index % 64);
        let in_whole_steps = self.count - self.count % EVENTS_PER_LOOKUP;
        for index in (0..in_whole_steps).step_by(EVENTS_PER_LOOKUP) {
            let events = from(index) as usize % (1 << EVENTS_PER_LOOKUP);
            let code = tables.codes[events][state];
            state = usize::from(tables.next[events][state]);
            let length = (code | 1).ilog2();
            bits.put(code ^ 1 << length, length);
        }
        let mut mel = tables.states[state];
        for code in [encode_each(&mut mel, from(in_whole_steps), self.count - in_whole_steps), mel.finish()] {
            bits.put(code.bits, code.length);
        }
        bits.finish()
    }
}

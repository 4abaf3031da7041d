//! Reads many bit streams at once, one in each byte of a vector.

use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::unstuff::{OUTPUT_MARGIN, Stream, Unstuffer};
use crate::cpu::simd::{VECTOR_BYTES, bytes_at_bits, load, store};

/// One unstuffed stream for each lane.
pub struct LaneStreams {
    bytes: Vec<u8>,
    length: usize,
    positions: [u32; VECTOR_BYTES],
    /// The first byte of each stream's fill, where its position stops.
    ends: [u32; VECTOR_BYTES],
}

impl Default for LaneStreams {
    fn default() -> Self {
        LaneStreams { bytes: vec![0; OUTPUT_MARGIN], length: 0, positions: [0; _], ends: [0; _] }
    }
}

impl LaneStreams {
    /// A lane that gets no stream after this reads any bits.
    pub fn clear(&mut self) {
        (self.length, self.positions, self.ends) = (0, [0; _], [0; _]);
    }

    pub fn set(&mut self, level: Level, unstuffer: &mut Unstuffer, lane: usize, stream: Stream, bytes: &[u8]) {
        let start = self.length;
        self.bytes.resize(self.bytes.len().max(start + bytes.len() + OUTPUT_MARGIN), 0);
        let end = start + unstuffer.run(level, stream, bytes, &mut self.bytes[start..]).div_ceil(8);
        (self.positions[lane], self.ends[lane], self.length) = (start as u32, end as u32, end + size_of::<u64>());
    }
}

pub struct LaneReader<'a, S: Simd> {
    simd: S,
    streams: &'a mut LaneStreams,
    /// The 64 bits at each lane's position, laid out for [`bytes_at_bits`].
    windows: [S::u64s; 8],
    /// The bits of its window that each lane has read.
    used: S::u8s,
}

impl<'a, S: Simd> LaneReader<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, streams: &'a mut LaneStreams) -> Self {
        let mut reader =
            LaneReader { simd, streams, windows: [S::u64s::splat(simd, 0); 8], used: S::u8s::splat(simd, 0) };
        reader.refill();
        reader
    }

    /// Lets every lane read this many more bits, up to 56.
    #[inline(always)]
    pub fn reserve(&mut self, bits: u8) {
        if self.used.simd_gt(63 - bits).any_true() {
            self.refill();
        }
    }

    /// Each lane's next eight bits, of which only those that were reserved are right.
    #[inline(always)]
    pub fn peek(&self) -> S::u8s {
        bytes_at_bits(self.simd, &self.windows, self.used)
    }

    #[inline(always)]
    pub fn skip(&mut self, bits: S::u8s) {
        self.used += bits;
    }

    #[inline(always)]
    fn refill(&mut self) {
        let (simd, LaneStreams { bytes, positions, ends, .. }) = (self.simd, &mut *self.streams);
        let (low, high) = (self.used >> 3).widen();
        let ((first, second), (third, fourth)) = (low.widen(), high.widen());
        for (quarter, advance) in [first, second, third, fourth].into_iter().enumerate() {
            let at = quarter * S::u32s::LEN;
            store(
                (advance + load::<S, S::u32s>(simd, positions, at)).min(load::<S, S::u32s>(simd, ends, at)),
                positions,
                at,
            );
        }
        self.used &= 7;
        let mut words = [[0; VECTOR_BYTES / 8]; 8];
        for (lane, &position) in positions[..S::u8s::LEN].iter().enumerate() {
            let word = bytes[position as usize..position as usize + 8].try_into().unwrap_or_default();
            words[lane % 8][lane / 8] = u64::from_le_bytes(word);
        }
        for (window, words) in self.windows.iter_mut().zip(&words) {
            *window = load(simd, words, 0);
        }
    }
}

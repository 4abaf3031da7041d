//! The bit streams of packet headers and MEL.

use super::error::SyntaxError;

/// Fills bytes from the highest bit, and gives a byte after FF only seven.
pub struct StuffedBits<'a> {
    out: &'a mut [u8],
    written: usize,
    pending: u64,
    count: u32,
    /// The bits that the next byte takes.
    room: u32,
}

impl<'a> StuffedBits<'a> {
    pub fn new(out: &'a mut [u8]) -> Self {
        StuffedBits { out, written: 0, pending: 0, count: 0, room: 8 }
    }

    /// Up to 32 bits.
    #[inline(always)]
    pub fn put(&mut self, bits: u32, length: u32) {
        self.pending = self.pending << length | u64::from(bits);
        self.count += length;
        // Four bytes at a time, since no predictor can tell when the next one is due.
        while self.count >= 32 {
            for _ in 0..4 {
                self.write_byte();
            }
        }
    }

    /// Fills the last byte with zeros, never ends on FF, and returns the count of bytes.
    #[inline(always)]
    pub fn finish(mut self) -> usize {
        const PADDING: u32 = 16;
        (self.pending, self.count) = (self.pending << PADDING, self.count + PADDING);
        while self.count > PADDING || self.room < 8 {
            self.write_byte();
        }
        self.written
    }

    #[inline(always)]
    fn write_byte(&mut self) {
        self.count -= self.room;
        let byte = (self.pending >> self.count) as u8 & (0xFF >> (8 - self.room));
        self.out[self.written] = byte;
        self.written += 1;
        self.room = 8 - u32::from(byte == 0xFF);
    }
}

/// Reads what [`StuffedBits`] writes. Past the end it reads zeros, and [`finish`](Self::finish) then fails.
pub struct StuffedBitReader<'a> {
    bytes: &'a [u8],
    loaded: usize,
    /// The unread bits are the highest `count`, and zeros follow them.
    pending: u64,
    count: u32,
}

impl<'a> StuffedBitReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        StuffedBitReader { bytes, loaded: 0, pending: 0, count: 0 }
    }

    /// Up to 32 bits.
    #[inline(always)]
    pub fn get(&mut self, length: u32) -> u32 {
        let value = (u64::from(self.peek()) << length >> 32) as u32;
        self.skip(length);
        value
    }

    #[inline(always)]
    pub fn flag(&mut self) -> bool {
        self.get(1) == 1
    }

    /// Counts bits that equal `bit`, up to `limit`. Below the limit it also takes the other bit that ends them.
    #[inline(always)]
    pub fn run_of(&mut self, bit: bool, limit: u32) -> u32 {
        let mut left = limit;
        loop {
            let run = if bit { !self.peek() } else { self.peek() }.leading_zeros();
            if run < left && run < u32::BITS {
                self.skip(run + 1);
                return limit - left + run;
            }
            let taken = run.min(left);
            self.skip(taken);
            left -= taken;
            if left == 0 {
                return limit;
            }
        }
    }

    /// Skips the padding, and returns the count of bytes.
    pub fn finish(mut self) -> Result<usize, SyntaxError> {
        while self.loaded > 0 && self.count >= bits_in_byte(self.bytes, self.loaded - 1) {
            self.loaded -= 1;
            self.count -= bits_in_byte(self.bytes, self.loaded);
        }
        let length = self.loaded + usize::from(bits_in_byte(self.bytes, self.loaded) < 8);
        if length <= self.bytes.len() { Ok(length) } else { Err(SyntaxError::PacketHeader("is cut short")) }
    }

    #[inline(always)]
    fn skip(&mut self, length: u32) {
        (self.pending, self.count) = (self.pending << length, self.count - length);
    }

    /// The next 32 bits.
    #[inline(always)]
    fn peek(&mut self) -> u32 {
        while self.count < 32 {
            let (bits, length) = four_bytes(self.bytes, self.loaded);
            (self.count, self.loaded) = (self.count + length, self.loaded + 4);
            self.pending |= u64::from(bits) << (64 - self.count);
        }
        (self.pending >> 32) as u32
    }
}

fn bits_in_byte(bytes: &[u8], index: usize) -> u32 {
    8 - u32::from(bytes.get(index.wrapping_sub(1)) == Some(&0xFF))
}

/// The bits of four bytes from `first`, and their count. Headers are full of FF, so it does not branch on that.
#[inline(never)]
fn four_bytes(bytes: &[u8], first: usize) -> (u32, u32) {
    let byte = |offset: usize| bytes.get((first + offset).wrapping_sub(1)).copied().unwrap_or(0);
    let inner = bytes.get(first.wrapping_sub(1)..).and_then(<[u8]>::first_chunk::<5>);
    let window = inner.copied().unwrap_or_else(|| std::array::from_fn(byte));
    (0..4).fold((0, 0), |(bits, count), index| {
        let is_stuffed = u32::from(window[index] == 0xFF);
        (bits << (8 - is_stuffed) | u32::from(window[index + 1]) & !(is_stuffed << 7), count + 8 - is_stuffed)
    })
}

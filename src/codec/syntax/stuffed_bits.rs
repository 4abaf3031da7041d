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
        let mut total = 0;
        loop {
            let run = if bit { self.peek().leading_ones() } else { self.peek().leading_zeros() };
            let room = (limit - total).min(u32::BITS);
            if run < room {
                self.skip(run + 1);
                return total + run;
            }
            self.skip(room);
            total += room;
            if total == limit {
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
        if self.count < 32 {
            let (bits, length) = four_bytes(self.bytes, self.loaded);
            self.push(bits, length, 4);
            if self.count < 32 {
                let length = bits_in_byte(self.bytes, self.loaded);
                self.push(byte_at(self.bytes, self.loaded, length), length, 1);
            }
        }
        (self.pending >> 32) as u32
    }

    #[inline(always)]
    fn push(&mut self, bits: u32, length: u32, bytes: usize) {
        (self.count, self.loaded) = (self.count + length, self.loaded + bytes);
        self.pending |= u64::from(bits) << (64 - self.count);
    }
}

fn bits_in_byte(bytes: &[u8], index: usize) -> u32 {
    8 - u32::from(bytes.get(index.wrapping_sub(1)) == Some(&0xFF))
}

fn byte_at(bytes: &[u8], index: usize, length: u32) -> u32 {
    bytes.get(index).map_or(0, |&byte| u32::from(byte) & (0xFF >> (8 - length)))
}

/// The bits of four bytes from `first`, and their count.
#[inline(always)]
fn four_bytes(bytes: &[u8], first: usize) -> (u32, u32) {
    match bytes.get(first.wrapping_sub(1)..).and_then(<[u8]>::first_chunk::<5>) {
        Some(&[before, a, b, c, d]) if ![before, a, b, c].contains(&0xFF) => (u32::from_be_bytes([a, b, c, d]), 32),
        _ => (first..first + 4).fold((0, 0), |(bits, count), index| {
            let length = bits_in_byte(bytes, index);
            (bits << length | byte_at(bytes, index, length), count + length)
        }),
    }
}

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

/// Reads what [`StuffedBits`] writes.
pub struct StuffedBitReader<'a> {
    bytes: &'a [u8],
    consumed: usize,
    /// The unread bits are the lowest `count`. Between reads they all belong to the last byte consumed.
    pending: u64,
    count: u32,
    after_ff: bool,
}

impl<'a> StuffedBitReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        StuffedBitReader { bytes, consumed: 0, pending: 0, count: 0, after_ff: false }
    }

    /// Up to 32 bits.
    #[inline]
    pub fn get(&mut self, length: u32) -> Result<u32, SyntaxError> {
        while self.count < length {
            self.read_byte()?;
        }
        self.count -= length;
        Ok((self.pending >> self.count & ((1 << length) - 1)) as u32)
    }

    #[inline]
    pub fn flag(&mut self) -> Result<bool, SyntaxError> {
        Ok(self.get(1)? == 1)
    }

    /// Skips the padding, and returns the count of bytes.
    pub fn finish(mut self) -> Result<usize, SyntaxError> {
        if self.after_ff {
            self.read_byte()?;
        }
        Ok(self.consumed)
    }

    #[inline]
    fn read_byte(&mut self) -> Result<(), SyntaxError> {
        let byte = *self.bytes.get(self.consumed).ok_or(SyntaxError::PacketHeader("is cut short"))?;
        let bits = 8 - u32::from(self.after_ff);
        self.pending = self.pending << bits | u64::from(byte & (0xFF >> (8 - bits)));
        (self.consumed, self.count, self.after_ff) = (self.consumed + 1, self.count + bits, byte == 0xFF);
        Ok(())
    }
}

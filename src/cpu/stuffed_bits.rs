//! The bit writer of packet headers and MEL.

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

//! Where a worker keeps the segments that it has coded, until all lengths are known.

use std::sync::Arc;

use super::coder::SEGMENT_CAPACITY;
use crate::cpu::buffers::{Buffer, BufferPool};
use crate::error::Error;

pub const CHUNK_BYTES: usize = 256 << 10;

struct Entry {
    part: u32,
    block: u32,
    chunk: u32,
    start: u32,
    length: u32,
}

#[derive(Default)]
pub struct Segments {
    chunks: Vec<Buffer>,
    /// The bytes in use in the last chunk.
    used: usize,
    entries: Vec<Entry>,
}

impl Segments {
    /// `code` gets room for any segment, and returns the length that it used.
    pub fn add(
        &mut self,
        pool: &Arc<BufferPool>,
        part: usize,
        block: usize,
        code: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Error> {
        if self.chunks.last().is_none_or(|chunk| self.used + SEGMENT_CAPACITY > chunk.as_ref().len()) {
            self.chunks.push(pool.take(CHUNK_BYTES)?);
            self.used = 0;
        }
        let (chunk, start) = (self.chunks.len() - 1, self.used);
        let length = code(&mut self.chunks[chunk].as_mut()[start..]);
        if length > 0 {
            let [part, block, chunk, start, length] = [part, block, chunk, start, length].map(|value| value as u32);
            self.entries.push(Entry { part, block, chunk, start, length });
        }
        self.used += length;
        Ok(())
    }

    /// Each segment's part, its block's index in the plan, and its bytes.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize, &[u8])> {
        self.entries.iter().map(|entry| {
            let bytes = &self.chunks[entry.chunk as usize].as_ref()[entry.start as usize..][..entry.length as usize];
            (entry.part as usize, entry.block as usize, bytes)
        })
    }
}

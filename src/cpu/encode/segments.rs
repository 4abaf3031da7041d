//! Where a worker keeps the segments that it has coded, until all lengths are known.

use std::sync::Arc;

use super::coder::SEGMENT_CAPACITY;
use crate::cpu::buffers::{Buffer, BufferPool};
use crate::error::Error;
use crate::prefetch::Prefetcher;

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
    /// The chunk that follows, where [`Segments::upcoming`] has taken it early.
    next_chunk: Option<Buffer>,
    /// The bytes in use in the last chunk.
    used: usize,
    entries: Vec<Entry>,
}

impl Segments {
    /// The memory that the next segments will go to.
    pub fn upcoming(&mut self, pool: &Arc<BufferPool>) -> Result<Prefetcher<'_>, Error> {
        let next = self.next_chunk.take().map_or_else(|| pool.take(CHUNK_BYTES), Ok)?;
        // A chunk is left once the longest segment no longer fits, and most segments are far shorter.
        let rest = self
            .chunks
            .last()
            .map(AsRef::as_ref)
            .and_then(|chunk| chunk.get(self.used..chunk.len() - SEGMENT_CAPACITY / 2));
        Ok(Prefetcher([rest.unwrap_or_default(), (*self.next_chunk.insert(next)).as_ref()]))
    }

    /// `code` gets room for any segment, and returns the length that it used.
    pub fn add(
        &mut self,
        pool: &Arc<BufferPool>,
        part: usize,
        block: usize,
        code: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Error> {
        if self.chunks.last().is_none_or(|chunk| self.used + SEGMENT_CAPACITY > chunk.as_ref().len()) {
            self.chunks.push(self.next_chunk.take().map_or_else(|| pool.take(CHUNK_BYTES), Ok)?);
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

//! The pinned chunks that packets are downloaded into, and that become output buffers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::driver::{Gpu, Pinned};
use super::lock;
use crate::engine::EncodeError;

/// Past this much for one encoder, output goes to ordinary memory, so that a downstream that holds
/// its buffers neither stalls the encoder nor pins the machine's memory.
const MOST_PINNED_BYTES: usize = 512 << 20;
const SMALLEST_CHUNK: usize = 64 << 10;

#[derive(Default)]
pub struct OutputPool {
    chunks: Arc<Mutex<Chunks>>,
    likely_bytes: AtomicUsize,
}

#[derive(Default)]
struct Chunks {
    free: Vec<Pinned>,
    /// Free or lent.
    bytes: usize,
}

pub struct Lent {
    chunk: Option<Pinned>,
    pool: Weak<Mutex<Chunks>>,
}

impl OutputPool {
    /// At least `bytes`, unless too much is pinned, and in `allocating` the time for any new memory.
    pub fn take(&self, gpu: &Arc<Gpu>, bytes: usize, allocating: &mut Duration) -> Result<Option<Lent>, EncodeError> {
        let lend = |chunk| Some(Lent { chunk: Some(chunk), pool: Arc::downgrade(&self.chunks) });
        let mut chunks = lock(&self.chunks);
        let sizes = chunks.free.iter().map(|chunk| chunk.as_ref().len()).enumerate();
        if let Some((index, _)) = sizes.filter(|&(_, size)| size >= bytes).min_by_key(|&(_, size)| size) {
            return Ok(lend(chunks.free.swap_remove(index)));
        }
        let began = Instant::now();
        // Pinning is slow, so a chunk leaves room for the frames to grow.
        let size = (bytes + bytes / 2).next_multiple_of(SMALLEST_CHUNK);
        // All that is free is too small. Freeing stalls the GPU, so it is done only to make room.
        let outgrown =
            if chunks.bytes + size > MOST_PINNED_BYTES { std::mem::take(&mut chunks.free) } else { Vec::new() };
        chunks.bytes -= outgrown.iter().map(|chunk| chunk.as_ref().len()).sum::<usize>();
        let has_room = chunks.bytes + size <= MOST_PINNED_BYTES;
        chunks.bytes += if has_room { size } else { 0 };
        drop((chunks, outgrown));
        if !has_room {
            return Ok(None);
        }
        let chunk = gpu.alloc_pinned(size).inspect_err(|_| lock(&self.chunks).bytes -= size)?;
        *allocating += began.elapsed();
        Ok(lend(chunk))
    }

    /// A little over the largest of the latest parts' packets, or 0 before the first.
    pub fn likely_bytes(&self) -> usize {
        self.likely_bytes.load(Relaxed)
    }

    /// It is only a guess, so two slots at once may lose one size.
    pub fn note_size(&self, bytes: usize) {
        let before = self.likely_bytes.load(Relaxed);
        self.likely_bytes.store((bytes + bytes / 8).max(before - before / 32), Relaxed);
    }

    pub fn pinned_bytes(&self) -> usize {
        lock(&self.chunks).bytes
    }
}

impl Lent {
    pub fn address(&self) -> u64 {
        self.chunk.as_ref().map_or(0, Pinned::address)
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        self.chunk.as_ref().map_or(&[], Pinned::as_ref)
    }
}

impl AsMut<[u8]> for Lent {
    fn as_mut(&mut self) -> &mut [u8] {
        self.chunk.as_mut().map_or(&mut [], Pinned::as_mut)
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            lock(&pool).free.extend(self.chunk.take());
        }
    }
}

//! The pinned chunks that packets are downloaded into, and that become output buffers.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::driver::{Gpu, Pinned};
use super::lock;
use crate::codec::Storage;
use crate::engine::EncodeError;

/// Past this much for one encoder, output goes to ordinary memory, so that a downstream that holds
/// its buffers neither stalls the encoder nor pins the machine's memory.
const MOST_PINNED_BYTES: usize = 512 << 20;
const SMALLEST_CHUNK: usize = 64 << 10;

#[derive(Default)]
pub struct OutputPool(Arc<Mutex<Chunks>>);

#[derive(Default)]
struct Chunks {
    free: Vec<Pinned>,
    /// Free or lent.
    bytes: usize,
}

struct Lent {
    chunk: Option<Pinned>,
    pool: Weak<Mutex<Chunks>>,
}

impl OutputPool {
    /// At least `bytes`, and in `allocating` the time for any new memory.
    pub fn take(
        &self,
        gpu: &Arc<Gpu>,
        bytes: usize,
        allocating: &mut Duration,
    ) -> Result<Box<dyn Storage>, EncodeError> {
        let lend = |chunk| Box::new(Lent { chunk: Some(chunk), pool: Arc::downgrade(&self.0) });
        let mut chunks = lock(&self.0);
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
        let storage: Box<dyn Storage> = match has_room {
            true => lend(gpu.alloc_pinned(size).inspect_err(|_| lock(&self.0).bytes -= size)?),
            false => Box::new(vec![0; bytes]),
        };
        *allocating += began.elapsed();
        Ok(storage)
    }

    pub fn pinned_bytes(&self) -> usize {
        lock(&self.0).bytes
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

//! Memory that goes back to its pool when it is dropped, so that the steady state allocates nothing big.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::simd::VECTOR_BYTES;
use crate::error::Error;
use crate::workers::lock;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; VECTOR_BYTES]);

pub struct BufferPool {
    free: Mutex<Vec<Vec<CacheLine>>>,
    max_free: usize,
    /// Counts the bytes of all its buffers, free or not.
    allocated_bytes: Arc<AtomicU64>,
}

impl BufferPool {
    pub fn new(max_free: usize, allocated_bytes: Arc<AtomicU64>) -> Arc<BufferPool> {
        Arc::new(BufferPool { free: Mutex::default(), max_free, allocated_bytes })
    }

    /// A buffer of at least `bytes`, not cleared. The one returned last is reused first, since it is in the cache.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Buffer, Error> {
        let count = bytes.div_ceil(VECTOR_BYTES);
        let reused = lock(&self.free).pop();
        let lines = match reused {
            // Downstream may hold a small codestream for long, so it must not sit in a huge buffer.
            Some(lines) if (count..=4 * count).contains(&lines.len()) => lines,
            wrong_size => {
                self.count_freed(wrong_size.as_deref().unwrap_or_default());
                let (mut lines, capacity) = (Vec::new(), count + count / 8);
                lines
                    .try_reserve_exact(capacity)
                    .map_err(|_| Error::Resources(format!("cannot allocate {bytes} bytes")))?;
                lines.resize(capacity, CacheLine::zeroed());
                self.allocated_bytes.fetch_add(size_of_val(&*lines) as u64, Ordering::Relaxed);
                lines
            }
        };
        Ok(Buffer { lines, pool: Arc::downgrade(self) })
    }

    fn count_freed(&self, lines: &[CacheLine]) {
        self.allocated_bytes.fetch_sub(size_of_val(lines) as u64, Ordering::Relaxed);
    }
}

impl Drop for BufferPool {
    fn drop(&mut self) {
        lock(&self.free).iter().for_each(|lines| self.count_freed(lines));
    }
}

/// A few free buffers of one size that a worker keeps, to avoid the pool's lock.
pub struct LocalCache<'a> {
    pool: &'a Arc<BufferPool>,
    bytes: usize,
    free: Vec<Buffer>,
}

impl<'a> LocalCache<'a> {
    const CAPACITY: usize = 14;

    pub fn new(pool: &'a Arc<BufferPool>, bytes: usize) -> Self {
        LocalCache { pool, bytes, free: Vec::new() }
    }

    pub fn take(&mut self) -> Result<Buffer, Error> {
        self.free.pop().map_or_else(|| self.pool.take(self.bytes), Ok)
    }

    pub fn put(&mut self, buffer: Buffer) {
        if self.free.len() < Self::CAPACITY {
            self.free.push(buffer);
        }
    }
}

/// Aligned for any vector. It can outlive its pool.
pub struct Buffer {
    lines: Vec<CacheLine>,
    pool: Weak<BufferPool>,
}

impl Buffer {
    /// Grows to at least `bytes`, and may lose its contents.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Error> {
        if bytes > size_of_val(&*self.lines) {
            let pool = self.pool.upgrade().ok_or_else(|| Error::Resources("a buffer has outlived its pool".into()))?;
            *self = pool.take(bytes)?;
        }
        Ok(())
    }

    pub fn view<T: Pod>(&self) -> &[T] {
        cast_slice(&self.lines)
    }

    pub fn view_mut<T: Pod>(&mut self) -> &mut [T] {
        cast_slice_mut(&mut self.lines)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self.view()
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self.view_mut()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade() else { return };
        let mut free = lock(&pool.free);
        if free.len() < pool.max_free {
            free.push(std::mem::take(&mut self.lines));
        } else {
            pool.count_freed(&self.lines);
        }
    }
}

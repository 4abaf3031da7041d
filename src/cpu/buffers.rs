//! Memory that goes back to its pool when it is dropped, so that the steady state allocates nothing big.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::simd::VECTOR_BYTES;
use crate::engine::EncodeError;
use crate::workers::lock;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; VECTOR_BYTES]);

pub struct Pool {
    free: Mutex<Vec<Vec<Line>>>,
    most_free: usize,
    /// Counts the bytes of all its buffers, free or not.
    meter: Arc<AtomicU64>,
}

impl Pool {
    pub fn new(most_free: usize, meter: Arc<AtomicU64>) -> Arc<Pool> {
        Arc::new(Pool { free: Mutex::default(), most_free, meter })
    }

    /// At least `bytes`, holding whatever they last held. The latest to come back is first out, as it is in the cache.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Buffer, EncodeError> {
        let count = bytes.div_ceil(VECTOR_BYTES);
        let reused = lock(&self.free).pop();
        let lines = match reused {
            // Downstream may hold a small codestream for long, so it must not sit in a huge buffer.
            Some(lines) if (count..=4 * count).contains(&lines.len()) => lines,
            unfit => {
                self.forget(unfit.as_deref().unwrap_or_default());
                let (mut lines, with_room_to_grow) = (Vec::new(), count + count / 8);
                lines
                    .try_reserve_exact(with_room_to_grow)
                    .map_err(|_| EncodeError::Resources(format!("cannot allocate {bytes} bytes")))?;
                lines.resize(with_room_to_grow, Line::zeroed());
                self.meter.fetch_add(size_of_val(&*lines) as u64, Ordering::Relaxed);
                lines
            }
        };
        Ok(Buffer { lines, pool: Arc::downgrade(self) })
    }

    fn forget(&self, lines: &[Line]) {
        self.meter.fetch_sub(size_of_val(lines) as u64, Ordering::Relaxed);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        lock(&self.free).iter().for_each(|lines| self.forget(lines));
    }
}

/// One worker's few spare buffers of one size, which save it the pool's lock.
pub struct Spares<'a> {
    pool: &'a Arc<Pool>,
    bytes: usize,
    kept: Vec<Buffer>,
}

impl<'a> Spares<'a> {
    const MOST_KEPT: usize = 14;

    pub fn new(pool: &'a Arc<Pool>, bytes: usize) -> Self {
        Spares { pool, bytes, kept: Vec::new() }
    }

    pub fn take(&mut self) -> Result<Buffer, EncodeError> {
        self.kept.pop().map_or_else(|| self.pool.take(self.bytes), Ok)
    }

    pub fn give_back(&mut self, buffer: Buffer) {
        if self.kept.len() < Self::MOST_KEPT {
            self.kept.push(buffer);
        }
    }
}

/// Aligned for any vector. It can outlive its pool.
pub struct Buffer {
    lines: Vec<Line>,
    pool: Weak<Pool>,
}

impl Buffer {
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
        if free.len() < pool.most_free {
            free.push(std::mem::take(&mut self.lines));
        } else {
            pool.forget(&self.lines);
        }
    }
}

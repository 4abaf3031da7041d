//! A GPU's pinned host memory, and the pool of it that output buffers come from.
//!
//! Freeing pinned memory waits for every stream, so the pool frees none while it lives. When no more can be pinned,
//! pageable memory takes its place, which is slower but no fault.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::clock::Clock;
use crate::cuda::Result;
use crate::cuda::driver::{Gpu, Pinned};
use crate::error::Error;
use crate::workers::lock;

/// Limits on pinned output, so that a downstream that holds its buffers cannot pin the machine's memory.
const MAX_BYTES_PER_CHANNEL: usize = 512 << 20;
/// A channel may exceed that up to this many times its frame, since a flood has 56 buffers of 1.5 frames in flight.
const MAX_FRAMES_PER_CHANNEL: usize = 96;
const MAX_BYTES_PER_GPU: usize = 4 << 30;
const MIN_BUFFER_BYTES: usize = 64 << 10;
const MAX_GROWTH_BYTES: usize = 48 << 20;
const MAX_GROWTH_BUFFERS: usize = 16;
/// A failed attempt to pin is slow too, so none follows it for this long.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

pub struct PinnedPool {
    gpu: Arc<Gpu>,
    idle: Arc<Mutex<Vec<Pinned>>>,
    /// Of output buffers, idle or in use.
    bytes: AtomicUsize,
    last_shortage: Mutex<Option<Instant>>,
}

pub enum HostBuffer {
    Pinned(Pinned),
    Pooled(PooledBuffer),
    Pageable(Vec<u128>),
}

/// Returns to its pool on drop, if that still lives.
pub struct PooledBuffer {
    memory: Option<Pinned>,
    pool: Weak<Mutex<Vec<Pinned>>>,
    channel_bytes: Arc<AtomicUsize>,
}

impl PinnedPool {
    pub fn new(gpu: Arc<Gpu>) -> PinnedPool {
        PinnedPool { gpu, idle: Arc::default(), bytes: AtomicUsize::new(0), last_shortage: Mutex::default() }
    }

    /// New pinned memory, or `None` if the host has no more.
    pub fn pin(&self, bytes: usize) -> Result<Option<Pinned>> {
        if lock(&self.last_shortage).is_some_and(|at| Clock::global().now() < at + RETRY_INTERVAL) {
            return Ok(None);
        }
        match self.gpu.alloc_pinned(bytes) {
            Err(Error::Resources(cause)) => {
                tracing::warn!(cause, "using pageable memory");
                *lock(&self.last_shortage) = Some(Clock::global().now());
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// New memory, pinned if possible.
    pub fn allocate(&self, bytes: usize) -> Result<HostBuffer> {
        Ok(self.pin(bytes)?.map_or_else(|| HostBuffer::pageable(bytes), HostBuffer::Pinned))
    }

    /// An output buffer of at least `bytes`. `channel_bytes` counts it, and `allocation` the time for any new memory.
    pub fn take(
        &self,
        bytes: usize,
        channel_bytes: &Arc<AtomicUsize>,
        allocation: &mut Duration,
    ) -> Result<HostBuffer> {
        let may_pin = channel_bytes.load(Relaxed) + bytes <= MAX_BYTES_PER_CHANNEL.max(MAX_FRAMES_PER_CHANNEL * bytes);
        let pooled = |memory: Pinned| {
            channel_bytes.fetch_add(memory.as_ref().len(), Relaxed);
            let (pool, channel_bytes) = (Arc::downgrade(&self.idle), channel_bytes.clone());
            HostBuffer::Pooled(PooledBuffer { memory: Some(memory), pool, channel_bytes })
        };
        if may_pin && let Some(memory) = self.smallest_idle(bytes) {
            return Ok(pooled(memory));
        }
        // Pinning is slow, so a new buffer leaves room for the frames to grow.
        let (began, size) = (Instant::now(), (bytes + bytes / 2).next_multiple_of(MIN_BUFFER_BYTES));
        // Each call holds up the GPU for about as long whatever its size, so a large pool grows by several buffers.
        let held = self.bytes.load(Relaxed);
        let added = size * ((held / 4).min(MAX_GROWTH_BYTES) / size).clamp(1, MAX_GROWTH_BUFFERS);
        let pinned = if may_pin && held + added <= MAX_BYTES_PER_GPU { self.pin(added)? } else { None };
        let pinned = pinned.and_then(|memory| {
            self.bytes.fetch_add(added, Relaxed);
            let mut idle = lock(&self.idle);
            idle.extend(memory.split(size));
            idle.pop()
        });
        let buffer = pinned.map_or_else(|| HostBuffer::pageable(bytes), pooled);
        *allocation += began.elapsed();
        Ok(buffer)
    }

    fn smallest_idle(&self, bytes: usize) -> Option<Pinned> {
        let mut idle = lock(&self.idle);
        let sizes = idle.iter().map(|memory| memory.as_ref().len()).enumerate();
        let (index, _) = sizes.filter(|&(_, size)| size >= bytes).min_by_key(|&(_, size)| size)?;
        Some(idle.swap_remove(index))
    }
}

impl HostBuffer {
    /// The wide elements align it for any report.
    fn pageable(bytes: usize) -> HostBuffer {
        HostBuffer::Pageable(vec![0; bytes.div_ceil(size_of::<u128>())])
    }

    pub fn pinned_address(&self) -> Option<u64> {
        match self {
            HostBuffer::Pinned(memory) => Some(memory.address()),
            HostBuffer::Pooled(buffer) => buffer.memory.as_ref().map(Pinned::address),
            HostBuffer::Pageable(_) => None,
        }
    }
}

impl AsRef<[u8]> for HostBuffer {
    fn as_ref(&self) -> &[u8] {
        match self {
            HostBuffer::Pinned(memory) => memory.as_ref(),
            HostBuffer::Pooled(buffer) => buffer.memory.as_ref().map_or(&[], Pinned::as_ref),
            HostBuffer::Pageable(words) => bytemuck::cast_slice(words),
        }
    }
}

impl AsMut<[u8]> for HostBuffer {
    fn as_mut(&mut self) -> &mut [u8] {
        match self {
            HostBuffer::Pinned(memory) => memory.as_mut(),
            HostBuffer::Pooled(buffer) => buffer.memory.as_mut().map_or(&mut [], Pinned::as_mut),
            HostBuffer::Pageable(words) => bytemuck::cast_slice_mut(words),
        }
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        let Some(memory) = self.memory.take() else { return };
        self.channel_bytes.fetch_sub(memory.as_ref().len(), Relaxed);
        if let Some(idle) = self.pool.upgrade() {
            lock(&idle).push(memory);
        }
    }
}

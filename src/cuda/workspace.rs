//! A GPU's workspaces, which the batches of all channels lease, first come first served.
//!
//! Freeing device memory waits for every stream. So the pool is sized when a channel is set up, and is left
//! alone while frames flow. All its workspaces have one size, that of the largest batch of any channel.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use crossbeam_channel::{Sender, bounded};

use super::Result;
use super::device::Device;
use super::driver::{DeviceBuffer, Event, Pinned, Stream};
use super::launch::GraphCache;
use super::timeline::Timeline;
use super::transfer::HostBuffer;
use crate::workers::lock;

/// This many batches fill a GPU and its link, and more only crowd the cores that stage them.
/// A channel with more slots gets as many workspaces, so that its depth holds.
const SHARED_WORKSPACES: usize = 6;

/// All that a batch needs while it is on the GPU.
pub struct Workspace {
    pub graphs: GraphCache,
    pub stream: Stream,
    pub timeline: Timeline,
    /// For waiting on upstream's stream.
    pub upstream: Event,
    pub memory: DeviceBuffer,
    /// A batch's description for the kernels, and their reports. The start of `memory` mirrors it.
    pub params: HostBuffer,
    /// Allocated by the first batch of pageable input.
    pub staging: Option<Pinned>,
}

/// The bytes of a workspace's `memory` and `params`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct WorkspaceSize {
    pub memory: usize,
    pub params: usize,
}

/// Hands out regions of a workspace's memory, one after another.
#[derive(Clone, Copy)]
pub struct Arena {
    pub end: u64,
}

impl Arena {
    pub const ALIGNMENT: u64 = 256;

    /// Returns the region's offset.
    pub fn take(&mut self, bytes: u64) -> u64 {
        let start = self.end;
        self.end += bytes.next_multiple_of(Arena::ALIGNMENT);
        start
    }
}

/// A channel's claim on the pool: `slots` batches at once, of up to `size`. It holds for as long as it lives.
pub struct Reservation {
    size: WorkspaceSize,
    slots: usize,
}

#[derive(Default)]
pub struct WorkspacePool {
    /// Locked while the pool is resized. Leases never take this lock.
    capacity: Mutex<Capacity>,
    line: Mutex<Line>,
}

#[derive(Default)]
struct Capacity {
    reservations: Vec<Weak<Reservation>>,
    size: WorkspaceSize,
    count: usize,
}

#[derive(Default)]
struct Line {
    /// The most recently used is last.
    idle: Vec<Workspace>,
    waiting: VecDeque<Sender<Workspace>>,
    /// The leases that are held or waited for.
    leases: usize,
}

/// Returns its workspace on drop.
pub struct Lease<'a> {
    pool: &'a WorkspacePool,
    workspace: Option<Workspace>,
    /// No other lease was held when this one was asked for.
    pub found_gpu_idle: bool,
}

impl WorkspaceSize {
    pub fn max(self, other: WorkspaceSize) -> WorkspaceSize {
        WorkspaceSize { memory: self.memory.max(other.memory), params: self.params.max(other.params) }
    }

    fn holds(self, other: WorkspaceSize) -> bool {
        self.max(other) == self
    }
}

impl Workspace {
    fn new(device: &Device, size: WorkspaceSize) -> Result<Workspace> {
        Ok(Workspace {
            memory: DeviceBuffer::new(&device.gpu, size.memory)?,
            graphs: GraphCache::default(),
            stream: Stream::new(&device.gpu)?,
            timeline: Timeline::new(&device.gpu)?,
            upstream: Event::new(&device.gpu, false)?,
            params: device.pinned.allocate(size.params)?,
            staging: None,
        })
    }

    pub fn staging_bytes(&self) -> usize {
        self.staging.as_ref().map_or(0, |staging| staging.as_ref().len())
    }
}

impl WorkspacePool {
    /// Makes room for a channel. The pool takes no more memory than its reservations add up to. If the GPU has less,
    /// it makes do with fewer workspaces. If not even one fits, this fails and the other channels run on.
    pub fn reserve(&self, device: &Device, size: WorkspaceSize, slots: usize) -> Result<Arc<Reservation>> {
        let (reservation, mut capacity) = (Arc::new(Reservation { size, slots }), lock(&self.capacity));
        capacity.reservations.retain(|held| held.strong_count() > 0);
        capacity.reservations.push(Arc::downgrade(&reservation));
        let all: Vec<_> = capacity.reservations.iter().filter_map(Weak::upgrade).collect();
        let size = all.iter().map(|held| held.size).fold(size, WorkspaceSize::max);
        let total_bytes: usize = all.iter().map(|held| held.slots * held.size.memory).sum();
        let max_count = all.iter().map(|held| held.slots).fold(SHARED_WORKSPACES, usize::max);
        let count = (total_bytes / size.memory).min(max_count);

        if capacity.size.holds(size) && capacity.count >= count {
            return Ok(reservation);
        }
        if capacity.size != size {
            let first = Workspace::new(device, size)?;
            let replaced: Vec<_> = (0..capacity.count).map(|_| self.lease(0).workspace.take()).collect();
            self.add(first);
            (capacity.size, capacity.count) = (size, 1);
            drop(replaced);
        }
        while capacity.count < count {
            let Ok(workspace) = Workspace::new(device, size) else { break };
            self.add(workspace);
            capacity.count += 1;
        }
        Ok(reservation)
    }

    /// Waits for a workspace. The caller holds a reservation, and will stage `staging_bytes`.
    pub fn lease(&self, staging_bytes: usize) -> Lease<'_> {
        let mut line = lock(&self.line);
        line.leases += 1;
        let found_gpu_idle = line.leases == 1;
        // Those that lack staging memory go first, so that a stream pins it all at its start and none in a later burst.
        let lacking = line.idle.iter().position(|idle| idle.staging_bytes() < staging_bytes);
        let workspace = lacking.map(|index| line.idle.remove(index)).or_else(|| line.idle.pop()).unwrap_or_else(|| {
            let (sender, receiver) = bounded(1);
            line.waiting.push_back(sender);
            drop(line);
            receiver.recv().expect("the pool outlives its leases")
        });
        Lease { pool: self, workspace: Some(workspace), found_gpu_idle }
    }

    fn add(&self, workspace: Workspace) {
        let mut line = lock(&self.line);
        match line.waiting.pop_front() {
            Some(first) => assert!(first.send(workspace).is_ok(), "a batch never leaves the line"),
            None => line.idle.push(workspace),
        }
    }
}

impl Lease<'_> {
    pub fn workspace(&mut self) -> &mut Workspace {
        self.workspace.as_mut().expect("it is held until drop")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        lock(&self.pool.line).leases -= 1;
        if let Some(workspace) = self.workspace.take() {
            self.pool.add(workspace);
        }
    }
}

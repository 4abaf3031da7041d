//! A GPU's workspaces, and the line of batches that wait for one, first come first served.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::{Add, Mul};
use std::sync::Mutex;

use crossbeam_channel::{Sender, bounded};

use super::Result;
use super::device::Device;
use super::driver::{DeviceBuffer, Pinned, Stream};
use super::launch::GraphCache;
use super::timeline::Timeline;
use super::transfer::HostBuffer;
use crate::workers::lock;

/// All that a batch needs while it is on the GPU.
pub struct Workspace {
    /// Its place in the pool, counted from 0.
    number: usize,
    pub graphs: GraphCache,
    pub stream: Stream,
    pub timeline: Timeline,
    pub memory: DeviceBuffer,
    /// A batch's description for the kernels, and their reports. The start of `memory` mirrors it.
    pub params: HostBuffer,
    /// `None` until a channel has pageable input, or if no more memory can be pinned.
    pub staging: Option<Pinned>,
}

/// The bytes of a workspace's buffers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct WorkspaceSize {
    pub memory: usize,
    pub params: usize,
    pub staging: usize,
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

#[derive(Default)]
pub struct WorkspacePool(Mutex<Line>);

#[derive(Default)]
struct Line {
    /// They are used in turn, so that a stream builds all their graphs at its start and none in a later burst.
    idle: VecDeque<Workspace>,
    waiting: VecDeque<Ticket>,
    leased: usize,
}

/// A place in the line. Dropping it ends its owner's wait, with no workspace.
pub struct Ticket {
    /// What another batch needs to know to take this one along.
    pub request: Box<dyn Any + Send>,
    /// The one workspace that will do, if not any.
    number: Option<usize>,
    turn: Sender<Workspace>,
}

/// Returns its workspace on drop.
pub struct Lease<'a> {
    pool: &'a WorkspacePool,
    workspace: Option<Workspace>,
    /// No other lease was held when this one was asked for.
    pub found_gpu_idle: bool,
}

impl WorkspaceSize {
    fn zip(self, other: Self, combine: fn(usize, usize) -> usize) -> Self {
        WorkspaceSize {
            memory: combine(self.memory, other.memory),
            params: combine(self.params, other.params),
            staging: combine(self.staging, other.staging),
        }
    }

    pub fn max(self, other: Self) -> Self {
        self.zip(other, usize::max)
    }

    pub fn holds(self, other: Self) -> bool {
        self.max(other) == self
    }
}

impl Add for WorkspaceSize {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, usize::add)
    }
}

impl Mul<usize> for WorkspaceSize {
    type Output = Self;

    fn mul(self, count: usize) -> Self {
        self.zip(WorkspaceSize { memory: count, params: count, staging: count }, usize::mul)
    }
}

impl Workspace {
    pub fn size(&self) -> WorkspaceSize {
        let staging = self.staging.as_ref().map_or(0, |staging| staging.as_ref().len());
        WorkspaceSize { memory: self.memory.bytes(), params: self.params.as_ref().len(), staging }
    }
}

impl WorkspacePool {
    /// Adds a workspace with no staging memory.
    pub fn add(&self, device: &Device, number: usize, size: WorkspaceSize) -> Result<()> {
        let workspace = Workspace {
            number,
            memory: DeviceBuffer::new(&device.gpu, size.memory)?,
            graphs: GraphCache::default(),
            stream: Stream::new(&device.gpu)?,
            timeline: Timeline::new(&device.gpu)?,
            params: device.pinned.allocate(size.params)?,
            staging: None,
        };
        lock(&self.0).leased += 1;
        self.release(workspace);
        Ok(())
    }

    pub fn remove(&self, number: usize) {
        let workspace = self.lease_number(number).workspace.take();
        lock(&self.0).leased -= 1;
        drop(workspace);
    }

    /// Waits for a workspace. Gives none if another batch has taken the ticket with this `request`, and dropped it.
    pub fn lease(&self, request: Box<dyn Any + Send>) -> Option<Lease<'_>> {
        self.wait(None, request)
    }

    pub fn lease_number(&self, number: usize) -> Lease<'_> {
        self.wait(Some(number), Box::new(())).expect("no batch takes a ticket without a request")
    }

    /// Takes the tickets whose requests `accept` wants out of the line. It sees them in their order.
    pub fn take_waiting(&self, mut accept: impl FnMut(&dyn Any) -> bool) -> Vec<Ticket> {
        let waiting = &mut lock(&self.0).waiting;
        let (taken, left): (Vec<_>, Vec<_>) = waiting.drain(..).partition(|ticket| accept(&*ticket.request));
        waiting.extend(left);
        taken
    }

    fn wait(&self, number: Option<usize>, request: Box<dyn Any + Send>) -> Option<Lease<'_>> {
        let mut line = lock(&self.0);
        let found_gpu_idle = line.leased == 0;
        let workspace = match line.idle.iter().position(|idle| number.is_none_or(|number| number == idle.number)) {
            Some(index) => {
                line.leased += 1;
                line.idle.remove(index)
            }
            None => {
                let (turn, receiver) = bounded(1);
                line.waiting.push_back(Ticket { request, number, turn });
                drop(line);
                Some(receiver.recv().ok()?)
            }
        };
        Some(Lease { pool: self, workspace, found_gpu_idle })
    }

    fn release(&self, workspace: Workspace) {
        let mut line = lock(&self.0);
        let first = line.waiting.iter().position(|next| next.number.is_none_or(|number| number == workspace.number));
        if let Some(ticket) = first.and_then(|index| line.waiting.remove(index)) {
            drop(line);
            assert!(ticket.turn.send(workspace).is_ok(), "a batch never leaves the line");
        } else {
            line.leased -= 1;
            line.idle.push_back(workspace);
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
        if let Some(workspace) = self.workspace.take() {
            self.pool.release(workspace);
        }
    }
}

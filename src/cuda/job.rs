//! One batch on a leased workspace, in either direction.
//!
//! A job is a series of rounds. Each uploads, launches and downloads what it has, and then waits for the GPU.
//! Between rounds the host reads the kernels' reports and describes the next one.

#![allow(unsafe_code)]

use std::time::Instant;

use bytemuck::{Pod, Zeroable};

use super::driver::{Kernel, Launch, Module, Shape, Waiter};
use super::launch::{Command, LaunchList};
use super::timeline::{Mark, Timeline};
use super::transfer::{self, Download, HostBuffer, Inputs};
use super::workspace::{Lease, Workspace};
use super::{Channel, Result, UNIT, assert_sizes};
use crate::metrics::Stage;
use crate::metrics::cost::Cost;

const FETCH_THREADS: u32 = 256;

/// The parameter of the kernel in fetch.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FetchLaunch {
    from: u64,
    to: u64,
    /// Of `UNIT` bytes.
    chunks: u64,
}
assert_sizes!(FetchLaunch = 24);

/// The kernels that every module has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CommonKernels {
    fetch: Kernel,
    unpack: Kernel,
}

impl CommonKernels {
    pub fn of(module: &Module) -> Result<CommonKernels> {
        Ok(CommonKernels { fetch: module.kernel("fetch_from_host")?, unpack: module.kernel("unpack_rows")? })
    }
}

#[derive(Default)]
pub struct Round<'a> {
    pub inputs: Inputs<'a>,
    /// Ends with a mark, unless it is empty.
    pub launches: LaunchList,
    /// The first bytes of the params, which go to the start of the workspace's memory before the launches.
    /// The rest of the params is for reports.
    pub description_bytes: usize,
    pub downloads: Vec<Download<'a>>,
}

pub struct Job<'a> {
    channel: &'a Channel,
    owners: Vec<&'a Channel>,
    kernels: CommonKernels,
    lease: Lease<'a>,
    /// `RESUMED` once the timeline has started.
    opening_mark: Mark,
    waiter: Waiter,
    cost: Cost,
}

impl<'a> Job<'a> {
    /// `channel` runs it, and `owners` has the channel of each part.
    pub fn new(channel: &'a Channel, kernels: CommonKernels, lease: Lease<'a>, owners: Vec<&'a Channel>) -> Self {
        let waiter = if lease.found_gpu_idle { Waiter::spinning() } else { Waiter::default() };
        Job { channel, owners, kernels, lease, opening_mark: Mark::START, waiter, cost: Cost::new(Instant::now()) }
    }

    /// Whether no other batch was on the GPU, so that this one should aim at latency more than at throughput.
    pub fn is_alone(&self) -> bool {
        self.lease.found_gpu_idle
    }

    /// The address of the workspace's memory. Panics if that has fewer than `bytes`.
    pub fn memory_address(&mut self, bytes: usize) -> u64 {
        self.lease.workspace().memory.address_of(0, bytes)
    }

    pub fn params(&mut self) -> &mut [u8] {
        self.lease.workspace().params.as_mut()
    }

    /// Where kernels write reports. Without pinned memory they use the mirror, which each round then downloads.
    pub fn params_address(&mut self) -> u64 {
        let Workspace { params, memory, .. } = self.lease.workspace();
        params.pinned_address().unwrap_or(memory.address())
    }

    pub fn timeline(&mut self) -> &Timeline {
        &self.lease.workspace().timeline
    }

    /// Takes memory for `bytes` of a part's output.
    pub fn output_buffer(&mut self, part: usize, bytes: usize) -> Result<HostBuffer> {
        self.channel.device.pinned.take(bytes, &self.owners[part].output_bytes, &mut self.cost.host.allocation)
    }

    /// The cost of all rounds, but for the stages of the codec's own kernels.
    pub fn cost(&mut self) -> Cost {
        let (mut cost, timeline) = (self.cost.clone(), &self.lease.workspace().timeline);
        cost.stages[Stage::Upload] = timeline.spent(Mark::UPLOADED);
        cost.stages[Stage::Download] = timeline.spent(Mark::DOWNLOADED);
        cost.host.waiting = self.waiter.waited;
        let cache_hit = cost.host.allocation.is_zero();
        Cost { start: timeline.start, end: timeline.end(), timed_on_gpu: true, cache_hit, ..cost }
    }

    /// Runs a round to its end.
    ///
    /// # Safety
    /// The launches are valid, given the description and the workspace's memory.
    pub unsafe fn run(&mut self, round: Round) -> Result<()> {
        let Job { channel, kernels, lease, opening_mark, waiter, cost, .. } = self;
        let Workspace { graphs, stream, timeline, memory, params, staging, .. } = lease.workspace();
        let Round { inputs, launches, description_bytes, downloads } = round;
        let pinned_params = params.pinned_address();
        let (description, reports) = params.as_mut().split_at_mut(description_bytes);
        let staging = staging.as_mut().map_or(&mut [][..], AsMut::as_mut);
        let mut next_opening = || std::mem::replace(opening_mark, Mark::RESUMED);

        stream.scope(memory, waiter, |queue, waiter| {
            if !inputs.uploads.is_empty() {
                timeline.record(queue, next_opening())?;
                transfer::upload(channel, queue, &inputs, staging, kernels.unpack, waiter, cost)?;
                timeline.record(queue, Mark::UPLOADED)?;
            }
            if launches.is_empty() {
                timeline.record(queue, next_opening())?;
            } else {
                let (began, mut list) = (Instant::now(), LaunchList::new());
                match pinned_params {
                    Some(from) => list.push(fetch(kernels.fetch, from, queue.memory().address(), description_bytes)),
                    None => queue.upload(&[description], 0)?,
                }
                list.push(Command::Mark(next_opening()));
                list.extend(launches);
                // SAFETY: the caller's promise. The fetch stays inside the params and their mirror.
                cost.dispatches += unsafe { graphs.enqueue(queue, timeline, list) }?;
                cost.host.launching += began.elapsed();
                if pinned_params.is_none() {
                    timeline.wait(queue, waiter)?;
                    queue.download(description_bytes as u64, reports.into())?;
                }
            }
            if !downloads.is_empty() {
                transfer::download(&channel.device, queue, downloads, waiter, cost)?;
                timeline.record(queue, Mark::DOWNLOADED)?;
            }
            timeline.wait(queue, waiter)
        })
    }
}

fn fetch(kernel: Kernel, from: u64, to: u64, bytes: usize) -> Command {
    let chunks = bytes as u64 / UNIT;
    let shape =
        Shape { grid: [(chunks as u32).div_ceil(FETCH_THREADS), 1, 1], threads: FETCH_THREADS, shared_bytes: 0 };
    Command::Launch(Launch::new(kernel, shape, &FetchLaunch { from, to, chunks }, &()))
}

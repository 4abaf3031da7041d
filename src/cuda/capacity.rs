//! Sizes a GPU's workspaces for the channels that it has.
//!
//! Allocating and freeing hold up the whole GPU for a few milliseconds. So the pool never shrinks for being idle, and the
//! channel that needs more swaps the new buffers into one workspace at a time, while the other channels run on.

use std::collections::BTreeMap;
use std::mem::replace;
use std::sync::Mutex;

use super::device::Device;
use super::driver::DeviceBuffer;
use super::workspace::WorkspaceSize;
use super::{Channel, Result};
use crate::engine::task::MAX_BATCH_PARTS;
use crate::workers::lock;

/// This many batches fill a GPU, even while some wait for the host between the rounds of a rate search.
/// A channel with more slots gets as many workspaces, so that its depth holds.
const SHARED_WORKSPACES: usize = 12;
/// Merging batches past this size gains no speed. It is four UHD frames on an H100.
const MERGED_BYTES_PER_MULTIPROCESSOR: usize = 3_500_000;
/// Staged batches wait for the link anyway, so merging them past this size is not worth its pinned memory.
const MERGED_STAGING_BYTES: usize = 48 << 20;

/// A channel's claim: `slots` batches at once, of up to `size`.
#[derive(Clone, Copy, Default)]
pub struct Reservation {
    pub size: WorkspaceSize,
    pub slots: usize,
    /// How far `slots` may grow.
    pub max_slots: usize,
}

#[derive(Default)]
pub struct Capacity {
    /// By the channel's address.
    reservations: Mutex<BTreeMap<usize, Reservation>>,
    /// Of each workspace. They differ only in their staging memory. Locked while the pool is resized.
    sizes: Mutex<Vec<WorkspaceSize>>,
}

impl Capacity {
    /// Replaces what a channel has `held`. If the GPU is short of memory, the pool makes do with fewer workspaces.
    /// If not even one fits, this fails and the other channels run on.
    pub fn reserve(&self, channel: &Channel, held: &mut Reservation, wanted: Reservation) -> Result<()> {
        // Channels that start together all note their claims first, and so share one resize.
        self.set(channel, wanted);
        let mut sizes = lock(&self.sizes);
        let result = self.grow(&channel.device, &mut sizes, wanted.size);
        if result.is_ok() {
            // Staging memory that could not be pinned is asked for again.
            let staging = sizes.iter().map(|size| size.staging).fold(wanted.size.staging, usize::min);
            *held = Reservation { size: WorkspaceSize { staging, ..wanted.size }, ..wanted };
        }
        self.set(channel, *held);
        result
    }

    pub fn set(&self, channel: &Channel, reservation: Reservation) {
        let (key, mut reservations) = (std::ptr::from_ref(channel).addr(), lock(&self.reservations));
        if reservation.slots == 0 {
            reservations.remove(&key)
        } else {
            reservations.insert(key, reservation)
        };
    }

    fn grow(&self, device: &Device, sizes: &mut Vec<WorkspaceSize>, needed: WorkspaceSize) -> Result<()> {
        let on_gpu = |size: WorkspaceSize| WorkspaceSize { staging: 0, ..size };
        let current = |sizes: &[WorkspaceSize]| on_gpu(sizes.first().copied().unwrap_or_default());
        let ((size, count), needed) = (self.wanted(device), on_gpu(needed));
        let is_enough = sizes.len() >= count && current(sizes).holds(on_gpu(size));
        if !is_enough && resize(device, sizes, on_gpu(size), count).is_err() && !current(sizes).holds(needed) {
            resize(device, sizes, current(sizes).max(needed), 1)?;
        }
        for (number, held) in sizes.iter_mut().enumerate().filter(|(_, held)| held.staging < size.staging) {
            let Some(staging) = device.pinned.pin(size.staging)? else { break };
            let old = device.workspaces.lease_number(number).workspace().staging.replace(staging);
            held.staging = size.staging;
            drop(old);
        }
        Ok(())
    }

    /// The size and the count of workspaces, which take no more memory than the reservations add up to.
    fn wanted(&self, device: &Device) -> (WorkspaceSize, usize) {
        let all: Vec<_> = lock(&self.reservations).values().copied().collect();
        let total_bytes: usize = all.iter().map(|held| held.slots * held.size.memory).sum();
        let max_count = all.iter().map(|held| held.slots).fold(SHARED_WORKSPACES, usize::max);
        let room = (total_bytes / max_count).min(device.gpu.multiprocessors as usize * MERGED_BYTES_PER_MULTIPROCESSOR);
        // Powers of two, so that few of the channels that start cause a resize.
        let merged = |size: WorkspaceSize| {
            let several = size * (1 << (room / size.memory).clamp(1, MAX_BATCH_PARTS).ilog2());
            WorkspaceSize { staging: several.staging.min(MERGED_STAGING_BYTES).max(size.staging), ..several }
        };
        let size = all.iter().map(|held| merged(held.size)).fold(WorkspaceSize::default(), WorkspaceSize::max);
        (size, (total_bytes / size.memory).min(max_count))
    }
}

/// An error leaves the pool as it was, or else with fewer workspaces of the new size.
fn resize(device: &Device, sizes: &mut Vec<WorkspaceSize>, size: WorkspaceSize, count: usize) -> Result<()> {
    let (pool, mut resized) = (&device.workspaces, 0);
    let result = sizes.iter_mut().take(count).try_for_each(|held| {
        if (held.memory, held.params) != (size.memory, size.params) {
            let new = (DeviceBuffer::new(&device.gpu, size.memory)?, device.pinned.allocate(size.params)?);
            let mut lease = pool.lease_number(resized);
            let old = (replace(&mut lease.workspace().memory, new.0), replace(&mut lease.workspace().params, new.1));
            drop((lease, old));
            *held = WorkspaceSize { staging: held.staging, ..size };
        }
        resized += 1;
        Ok(())
    });
    if resized > 0 {
        (resized..sizes.len()).for_each(|number| pool.remove(number));
        sizes.truncate(resized);
    }
    result?;
    (resized..count).try_for_each(|number| pool.add(device, number, size).map(|()| sizes.push(size)))
}

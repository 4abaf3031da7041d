//! Copies across the PCIe link, and the host memory for them.

mod packing;
mod pinned;
mod staging;
mod streaming;
mod upload;
mod window;

use std::sync::Mutex;
use std::time::Instant;

pub use packing::Packing;
pub use pinned::{HostBuffer, PinnedPool};
pub use upload::{Inputs, Upload, upload};
pub use window::Window;

use super::Result;
use super::device::Device;
use super::driver::{Event, HostRowsMut, Queue, Waiter};
use crate::metrics::cost::Cost;
use crate::workers::lock;

/// Makes batches take turns on one direction of the link. It holds the end of the latest turn.
///
/// Left alone, their copies interleave and all end together. The batches then move in step, and the
/// link idles while they all compute.
#[derive(Default)]
pub struct Link(Mutex<Option<Event>>);

impl Link {
    /// What `enqueue` puts on the queue runs after all earlier turns. It must not block.
    fn take_turn(&self, queue: &Queue, enqueue: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut latest = lock(&self.0);
        let end = latest.take().map_or_else(|| Event::new(queue.gpu(), false), Ok)?;
        let end = latest.insert(end);
        queue.wait_for_event(end)?;
        enqueue()?;
        queue.record(end)
    }
}

/// Bytes on their way from `offset` in a workspace to the host.
pub struct Download<'a> {
    pub offset: u64,
    pub to: HostRowsMut<'a>,
    pub is_pinned: bool,
}

/// Copies into pageable memory block, so they stay out of the turn.
pub fn download<'a>(
    device: &Device,
    queue: &Queue<'a>,
    downloads: Vec<Download<'a>>,
    waiter: &mut Waiter,
    cost: &mut Cost,
) -> Result<()> {
    let bytes: usize = downloads.iter().map(|copy| copy.to.bytes()).sum();
    waiter.expect_copy(Instant::now(), bytes);
    cost.bytes_downloaded += bytes as u64;
    let (pinned, pageable) = downloads.into_iter().partition(|copy| copy.is_pinned);
    let enqueue =
        |copies: Vec<Download<'a>>| copies.into_iter().try_for_each(|copy| queue.download(copy.offset, copy.to));
    cost.barriers += 1;
    device.downlink.take_turn(queue, || enqueue(pinned))?;
    enqueue(pageable)
}

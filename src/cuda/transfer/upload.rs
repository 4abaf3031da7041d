//! A batch's input, and its upload.

use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;

use super::{Packing, staging};
use crate::cuda::driver::{Gpu, HostRows, Kernel, Queue, Waiter};
use crate::cuda::{Channel, Result};
use crate::metrics::cost::Cost;
use crate::task::pixels::DevicePlanes;

/// What must happen before a batch's first kernel.
#[derive(Default)]
pub struct Inputs<'a> {
    pub uploads: Vec<Upload<'a>>,
    /// The pictures in device memory, which their streams may still be using.
    pub on_device: Vec<DevicePlanes<'a>>,
}

/// Rows on their way to `offset` in a workspace.
#[derive(Clone, Copy)]
pub struct Upload<'a> {
    pub rows: HostRows<'a>,
    pub offset: u64,
    /// A multiple of `UNIT`.
    pub pitch: usize,
    /// The start of the pinned allocation that holds the rows. Without one they are staged.
    pub pinned_allocation: Option<usize>,
    /// How staging packs the rows, and the offset where they wait to be unpacked.
    pub packed: Option<(Packing, u64)>,
}

impl Inputs<'_> {
    /// Returns how many of the streams were busy.
    #[allow(unsafe_code)]
    pub fn wait_for_streams(&self, gpu: &Arc<Gpu>) -> Result<u64> {
        let streams = self.on_device.iter().map(DevicePlanes::stream).dedup();
        // SAFETY: the planes vouch for their stream.
        streams.map(|stream| unsafe { gpu.wait_for_stream(stream) }.map(u64::from)).sum()
    }

    pub fn staging_bytes(&self) -> usize {
        self.uploads.iter().filter(|upload| upload.pinned_allocation.is_none()).map(Upload::link_bytes).sum()
    }
}

impl Upload<'_> {
    /// The rows in a group, and the bytes that it takes on the link.
    pub(super) fn group(&self) -> (usize, usize) {
        self.packed.map_or((1, self.pitch), |(packing, _)| (packing.carriers() + 1, packing.carriers() * self.pitch))
    }

    pub fn link_bytes(&self) -> usize {
        let (rows, bytes) = self.group();
        self.rows.count.div_ceil(rows) * bytes
    }

    fn continues_into(&self, next: &Upload) -> bool {
        let is_dense = |upload: &Upload| upload.rows.stride == upload.pitch && upload.rows.row_bytes == upload.pitch;
        is_dense(self)
            && is_dense(next)
            && self.pinned_allocation == next.pinned_allocation
            && self.rows.bytes.as_ptr_range().end == next.rows.bytes.as_ptr()
            && self.offset + self.link_bytes() as u64 == next.offset
    }
}

/// If `staging` is too small, as when pinned memory has run out, the driver copies pageable input itself.
pub fn upload<'a>(
    channel: &Channel,
    queue: &Queue<'a>,
    inputs: &Inputs<'a>,
    staging: &'a mut [u8],
    unpack: Kernel,
    waiter: &mut Waiter,
    cost: &mut Cost,
) -> Result<()> {
    let link_bytes = |uploads: &[Upload]| uploads.iter().map(Upload::link_bytes).sum::<usize>();
    let (pinned, mut pageable): (Vec<Upload>, Vec<Upload>) =
        inputs.uploads.iter().partition(|upload| upload.pinned_allocation.is_some());
    if !pinned.is_empty() {
        waiter.expect_copy(Instant::now(), link_bytes(&pinned));
        channel.device.uplink.take_turn(queue, || upload_directly(queue, &pinned))?;
        cost.barriers += 1;
    }
    if !pageable.is_empty() {
        let began = Instant::now();
        if staging.len() >= link_bytes(&pageable) {
            staging::stage_and_upload(queue, &pageable, staging, channel.threads)?;
            cost.dispatches += staging::unpack(queue, unpack, &pageable)?;
        } else {
            pageable.iter_mut().for_each(|upload| upload.packed = None);
            upload_directly(queue, &pageable)?;
        }
        cost.host.staging += began.elapsed();
    }
    cost.bytes_uploaded += (link_bytes(&pinned) + link_bytes(&pageable)) as u64;
    Ok(())
}

/// The link idles for about 4 µs between copies, so planes that lie end to end go in one.
fn upload_directly<'a>(queue: &Queue<'a>, uploads: &[Upload<'a>]) -> Result<()> {
    uploads.chunk_by(Upload::continues_into).try_for_each(|run| match run {
        [one] => queue.upload_rows(one.rows, one.offset, one.pitch),
        _ => queue.upload(&run.iter().map(|upload| upload.rows.bytes).collect::<Vec<_>>(), run[0].offset),
    })
}

//! Uploads pageable memory, which the driver would move at a sixth of the link's speed.
//!
//! Several threads copy it to pinned memory in slices, which are uploaded while later ones are being staged.
//! Only the calling thread talks to the driver, whose lock would put the others to sleep.

use std::ops::{Range, RangeInclusive};
use std::sync::Mutex;

use bytemuck::{Pod, Zeroable};
use itertools::Itertools;

use super::Upload;
use super::packing::{self, Packing};
use crate::cuda::driver::{HostRows, Kernel, Launch, Queue, Shape};
use crate::cuda::{Result, UNIT, assert_sizes};
use crate::workers::{self, lock};

/// Slices are small enough to share the work evenly.
const SLICES_PER_BATCH: usize = 32;
const SLICE_BYTES: RangeInclusive<usize> = 256 << 10..=2 << 20;
/// The link idles for about 4 µs between copies, so slices are joined up to this size.
const MAX_COPY_BYTES: usize = 8 << 20;
/// More threads than this only compete for the memory bus.
const MAX_THREADS: usize = 6;
/// Staging less takes less time than waking a thread and waiting for it.
const BYTES_PER_THREAD: usize = 1 << 20;
const UNPACK_THREADS: u32 = 128;

/// The parameter of the kernel in unpack.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct UnpackLaunch {
    from: u64,
    to: u64,
    /// Of `UNIT` bytes.
    row_chunks: u32,
    rows: u32,
    carriers: u32,
    depth: u32,
    shift: u32,
    padding: u32,
}
assert_sizes!(UnpackLaunch = 40);

/// Whole groups of an upload's rows, and where they go.
struct Slice<'a> {
    rows: HostRows<'a>,
    packing: Option<Packing>,
    offset: u64,
    link_bytes: usize,
}

/// `staging` holds all uploads. `threads` is the most to use, or 0 for no limit.
pub fn stage_and_upload<'a>(
    queue: &Queue<'a>,
    uploads: &[Upload],
    mut staging: &'a mut [u8],
    threads: usize,
) -> Result<()> {
    let bytes: usize = uploads.iter().map(Upload::link_bytes).sum();
    let slice_bytes = (bytes / SLICES_PER_BATCH).clamp(*SLICE_BYTES.start(), *SLICE_BYTES.end());
    let slices: Vec<_> = uploads.iter().flat_map(|&upload| slices(upload, slice_bytes)).collect();
    let pool = workers::pool()?;
    let threads = if threads == 0 { pool.current_num_threads() } else { threads };
    let helpers = threads.min(MAX_THREADS).min(bytes.div_ceil(BYTES_PER_THREAD)).min(slices.len()) - 1;

    let unstaged = Mutex::new(slices.iter().enumerate().map(|(index, slice)| {
        (index, slice, staging.split_off_mut(..slice.link_bytes).expect("staging holds every upload"))
    }));
    let stage_next = || {
        let (index, slice, staged) = lock(&unstaged).next()?;
        packing::stage(slice.rows, slice.packing, staged);
        Some((index, &*staged))
    };
    let (done, ready) = crossbeam_channel::unbounded();
    pool.in_place_scope(|scope| {
        for done in std::iter::repeat_n(done, helpers) {
            scope.spawn(move |_| _ = std::iter::from_fn(stage_next).try_for_each(|staged| done.send(staged)));
        }
        let next = || ready.try_recv().ok().or_else(stage_next).or_else(|| ready.recv().ok());
        let mut copies = copies(&slices, bytes).peekable();
        let mut staged: Vec<&[u8]> = vec![&[]; slices.len()];
        for (index, bytes) in std::iter::from_fn(next) {
            staged[index] = bytes;
            while let Some(copy) = copies.next_if(|copy| staged[copy.clone()].iter().all(|bytes| !bytes.is_empty())) {
                queue.upload(&staged[copy.clone()], slices[copy.start].offset)?;
            }
        }
        Ok(())
    })
}

/// Runs of slices that lie end to end on the GPU. A run holds no more bytes than follow it, so that little is
/// left to upload when staging ends.
fn copies(slices: &[Slice], total_bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let end = |slice: &Slice| slice.offset + slice.link_bytes as u64;
    let mut bytes_left = total_bytes - slices[0].link_bytes;
    (0..slices.len()).map(|index| index..index + 1).coalesce(move |run, next| {
        let (first, last, added) = (&slices[run.start], &slices[run.end - 1], &slices[next.start]);
        bytes_left -= added.link_bytes;
        let joins = end(last) == added.offset && end(added) - first.offset <= bytes_left.min(MAX_COPY_BYTES) as u64;
        if joins { Ok(run.start..next.end) } else { Err((run, next)) }
    })
}

fn slices(whole: Upload<'_>, slice_bytes: usize) -> impl Iterator<Item = Slice<'_>> {
    let (rows, (group_rows, group_bytes)) = (whole.rows, whole.group());
    let (packing, start) = whole.packed.map_or((None, whole.offset), |(packing, offset)| (Some(packing), offset));
    let rows_per_slice = rows.count.div_ceil(whole.link_bytes().div_ceil(slice_bytes)).next_multiple_of(group_rows);
    (0..rows.count).step_by(rows_per_slice).map(move |first| {
        let rows = rows.part(first..rows.count.min(first + rows_per_slice));
        let offset = start + (first / group_rows * group_bytes) as u64;
        Slice { rows, packing, offset, link_bytes: Upload { rows, ..whole }.link_bytes() }
    })
}

/// Queues `kernel`, which is `unpack_rows`, for each upload that was packed. Returns their count.
#[allow(unsafe_code)]
pub fn unpack(queue: &Queue, kernel: Kernel, uploads: &[Upload]) -> Result<u64> {
    let mut launches = 0;
    for upload in uploads {
        let Some((packing @ Packing { depth, shift }, packed_offset)) = upload.packed else { continue };
        let from = queue.memory().address_of(packed_offset, upload.link_bytes());
        let to = queue.memory().address_of(upload.offset, upload.rows.count * upload.pitch);
        let (row_chunks, rows, carriers) =
            ((upload.pitch as u64 / UNIT) as u32, upload.rows.count as u32, packing.carriers() as u32);
        let parameter = UnpackLaunch { from, to, row_chunks, rows, carriers, depth, shift, padding: 0 };
        let grid = [row_chunks.div_ceil(UNPACK_THREADS), rows.div_ceil(carriers + 1), 1];
        let shape = Shape { grid, threads: UNPACK_THREADS, shared_bytes: 0 };
        // SAFETY: the kernel touches only the two ranges that were just checked.
        unsafe { Launch::new(kernel, shape, &parameter, &()).enqueue(queue) }?;
        launches += 1;
    }
    Ok(launches)
}

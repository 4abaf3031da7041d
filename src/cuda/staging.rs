//! Uploads ordinary memory, which the driver would move at a sixth of the link's speed.
//!
//! Several threads copy it to pinned memory in slices, which set off while later ones are being staged.
//! Only the calling thread talks to the driver, whose lock would put the others to sleep.

use std::ops::{Range, RangeInclusive};
use std::sync::Mutex;

use itertools::Itertools;

use super::abi::{self, UNIT};
use super::driver::{Current, HostRows, Launch, Shape, Stream};
use super::lock;
use super::packing::{self, Packing};
use super::program::Program;
use super::upload::Transfer;
use crate::engine::EncodeError;
use crate::workers;

/// Slices are small enough to start the link early, and to share the work evenly.
const SLICES_A_BATCH: usize = 32;
const SLICE_BYTES: RangeInclusive<usize> = 256 << 10..=2 << 20;
/// The link idles for about 4 µs between copies. So where other batches keep it busy, slices wait to go together.
const JOINED_BYTES: usize = 8 << 20;
/// More threads than this only compete for the memory bus.
const MOST_THREADS: usize = 6;
const UNPACK_THREADS: u32 = 128;

/// `staging` holds all transfers. `threads` is the most to use, or 0 for no limit.
pub fn stage_and_upload(
    current: &Current,
    stream: &Stream,
    transfers: &[Transfer],
    mut staging: &mut [u8],
    threads: usize,
    alone: bool,
) -> Result<(), EncodeError> {
    let bytes: usize = transfers.iter().map(Transfer::size).sum();
    let slice_bytes = (bytes / SLICES_A_BATCH).clamp(*SLICE_BYTES.start(), *SLICE_BYTES.end());
    let slices: Vec<_> = transfers.iter().flat_map(|&transfer| slices(transfer, slice_bytes)).collect();
    let pool = workers::pool()?;
    let threads = if threads == 0 { pool.current_num_threads() } else { threads };
    let helpers = threads.min(MOST_THREADS).min(slices.len()) - 1;

    let unstaged = Mutex::new(slices.iter().enumerate().map(|(index, slice)| {
        (index, slice, staging.split_off_mut(..slice.bytes).expect("staging holds every transfer"))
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
        let mut copies = copies(&slices, if alone { 0 } else { JOINED_BYTES }).peekable();
        let mut staged: Vec<&[u8]> = vec![&[]; slices.len()];
        for (index, bytes) in std::iter::from_fn(next) {
            staged[index] = bytes;
            while let Some(copy) = copies.next_if(|copy| staged[copy.clone()].iter().all(|bytes| !bytes.is_empty())) {
                stream.upload_adjacent(current, &staged[copy.clone()], slices[copy.start].address)?;
            }
        }
        Ok(())
    })
}

/// Runs of slices that lie end to end on the GPU. Each is one slice, or at most `most_bytes`.
fn copies(slices: &[Slice], most_bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let end = |slice: &Slice| slice.address + slice.bytes as u64;
    (0..slices.len()).map(|index| index..index + 1).coalesce(move |run, next| {
        let (first, last, added) = (&slices[run.start], &slices[run.end - 1], &slices[next.start]);
        let joins = end(last) == added.address && end(added) - first.address <= most_bytes as u64;
        if joins { Ok(run.start..next.end) } else { Err((run, next)) }
    })
}

/// Whole groups of a transfer's rows, and where they go.
struct Slice<'a> {
    rows: HostRows<'a>,
    packing: Option<Packing>,
    address: u64,
    /// On the link.
    bytes: usize,
}

fn slices(whole: Transfer<'_>, slice_bytes: usize) -> impl Iterator<Item = Slice<'_>> {
    let (rows, (group_rows, group_bytes)) = (whole.rows, whole.group());
    let start = whole.packed.map_or(whole.address, |(_, address)| address);
    let rows_a_slice = rows.count.div_ceil(whole.size().div_ceil(slice_bytes)).next_multiple_of(group_rows);
    (0..rows.count).step_by(rows_a_slice).map(move |first| {
        let rows = rows.part(first..rows.count.min(first + rows_a_slice));
        let address = start + (first / group_rows * group_bytes) as u64;
        Slice {
            rows,
            packing: whole.packed.map(|(packing, _)| packing),
            address,
            bytes: Transfer { rows, ..whole }.size(),
        }
    })
}

/// Queues a kernel for each transfer that was packed, and returns their count.
pub fn unpack(
    current: &Current,
    stream: &Stream,
    program: &Program,
    transfers: &[Transfer],
) -> Result<u64, EncodeError> {
    let mut launches = 0;
    for transfer in transfers {
        let Some((packing @ Packing { depth, shift }, from)) = transfer.packed else { continue };
        let (row_chunks, rows, carriers) =
            ((transfer.pitch as u64 / UNIT) as u32, transfer.rows.count as u32, packing.carriers() as u32);
        let launch =
            abi::UnpackLaunch { from, to: transfer.address, row_chunks, rows, carriers, depth, shift, padding: 0 };
        let grid = [row_chunks.div_ceil(UNPACK_THREADS), rows.div_ceil(carriers + 1), 1];
        let (kernel, shape) = (program.kernels.unpack_rows, Shape { grid, threads: UNPACK_THREADS, shared_bytes: 0 });
        let parameters = [bytemuck::bytes_of(&program.tables), bytemuck::bytes_of(&launch)];
        stream.launch(current, Launch { kernel, shape, parameters })?;
        launches += 1;
    }
    Ok(launches)
}

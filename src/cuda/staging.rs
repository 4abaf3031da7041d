//! Uploads ordinary memory, which the driver would move at a sixth of the link's speed.
//!
//! Several threads copy it to pinned memory in slices, and each slice sets off as soon as it is there.
//! Only the calling thread talks to the driver, whose lock would put the others to sleep.

use std::ops::RangeInclusive;
use std::sync::Mutex;

use super::abi::{self, UNIT};
use super::driver::{Current, HostRows, Launch, Shape, Stream};
use super::lock;
use super::packing::{self, Packing};
use super::program::Program;
use super::upload::Transfer;
use crate::engine::EncodeError;
use crate::workers;

/// Slices are small enough to start the link early, and large enough to keep it full.
const SLICES_A_BATCH: usize = 32;
const SLICE_BYTES: RangeInclusive<usize> = 256 << 10..=2 << 20;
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
) -> Result<(), EncodeError> {
    let bytes: usize = transfers.iter().map(Transfer::size).sum();
    let slice_bytes = (bytes / SLICES_A_BATCH).clamp(*SLICE_BYTES.start(), *SLICE_BYTES.end());
    let slices = transfers.iter().flat_map(|&transfer| slices(transfer, slice_bytes));
    let slices: Vec<_> = slices
        .map(|slice| (staging.split_off_mut(..slice.transfer.size()).expect("staging holds every transfer"), slice))
        .collect();
    let pool = workers::pool()?;
    let threads = if threads == 0 { pool.current_num_threads() } else { threads };
    let helpers = threads.min(MOST_THREADS).min(slices.len()) - 1;

    let slices = Mutex::new(slices.into_iter());
    let stage_next = || {
        let (staged, Slice { transfer, address }) = lock(&slices).next()?;
        packing::stage(transfer.rows, transfer.packed.map(|(packing, _)| packing), staged);
        Some((&*staged, address))
    };
    let (done, ready) = crossbeam_channel::unbounded();
    pool.in_place_scope(|scope| {
        for done in std::iter::repeat_n(done, helpers) {
            scope.spawn(move |_| _ = std::iter::from_fn(stage_next).try_for_each(|staged| done.send(staged)));
        }
        let next = || ready.try_recv().ok().or_else(stage_next).or_else(|| ready.recv().ok());
        std::iter::from_fn(next).try_for_each(|(staged, address)| stream.upload(current, staged, address))
    })
}

/// Whole groups of a transfer's rows, and where they go.
struct Slice<'a> {
    transfer: Transfer<'a>,
    address: u64,
}

fn slices(whole: Transfer<'_>, slice_bytes: usize) -> impl Iterator<Item = Slice<'_>> {
    let (rows, (group_rows, group_bytes)) = (whole.rows, whole.group());
    let start = whole.packed.map_or(whole.address, |(_, address)| address);
    let rows_a_slice = rows.count.div_ceil(whole.size().div_ceil(slice_bytes)).next_multiple_of(group_rows);
    (0..rows.count).step_by(rows_a_slice).map(move |first| {
        let (bytes, count) = (&rows.bytes[first * rows.stride..], rows_a_slice.min(rows.count - first));
        let transfer = Transfer { rows: HostRows { bytes, count, ..rows }, ..whole };
        Slice { transfer, address: start + (first / group_rows * group_bytes) as u64 }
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

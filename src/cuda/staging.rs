//! Uploads ordinary memory, which the driver would move at a sixth of the link's speed.
//!
//! Several threads copy it to pinned memory in slices, and each slice sets off as soon as it is there.
//! Only the calling thread talks to the driver, whose lock would put the others to sleep.

use std::ops::RangeInclusive;
use std::sync::Mutex;

use super::driver::{Current, HostRows, Stream};
use super::lock;
use super::upload::Transfer;
use crate::engine::EncodeError;
use crate::workers;

/// Slices are small enough to start the link early, and large enough to keep it full.
const SLICES_A_BATCH: usize = 32;
const SLICE_BYTES: RangeInclusive<usize> = 256 << 10..=2 << 20;
/// More threads than this only compete for the memory bus.
const MOST_THREADS: usize = 6;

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
        .map(|slice| (slice, staging.split_off_mut(..slice.size()).expect("staging holds every transfer")))
        .collect();
    let pool = workers::pool()?;
    let threads = if threads == 0 { pool.current_num_threads() } else { threads };
    let helpers = threads.min(MOST_THREADS).min(slices.len()) - 1;

    let slices = Mutex::new(slices.into_iter());
    let stage_next = || {
        let (slice, staged) = lock(&slices).next()?;
        copy_rows(slice, staged);
        Some((&*staged, slice.address))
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

fn slices(whole: Transfer<'_>, slice_bytes: usize) -> impl Iterator<Item = Transfer<'_>> {
    let Transfer { rows, address, pitch, .. } = whole;
    let rows_a_slice = rows.count.div_ceil(whole.size().div_ceil(slice_bytes));
    (0..rows.count).step_by(rows_a_slice).map(move |first| Transfer {
        rows: HostRows {
            bytes: &rows.bytes[first * rows.stride..],
            count: rows_a_slice.min(rows.count - first),
            ..rows
        },
        address: address + (first * pitch) as u64,
        ..whole
    })
}

/// Writes past the cache: the GPU reads slowly what lies in a core's own cache.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn copy_rows(slice: Transfer, staged: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
    for (row, staged) in staged.chunks_exact_mut(slice.pitch).enumerate() {
        let (whole, rest) = slice.rows.bytes[row * slice.rows.stride..][..slice.rows.row_bytes].as_chunks::<16>();
        let (aligned, padded) = staged.split_at_mut(size_of_val(whole));
        for (to, &from) in bytemuck::cast_slice_mut::<u8, __m128i>(aligned).iter_mut().zip(whole) {
            // SAFETY: `to` is aligned and ours, and the fence below comes before any other use of it.
            unsafe { _mm_stream_si128(to, bytemuck::cast(from)) };
        }
        padded[..rest.len()].copy_from_slice(rest);
    }
    // SAFETY: every x86-64 has SSE.
    unsafe { _mm_sfence() };
}

#[cfg(not(target_arch = "x86_64"))]
fn copy_rows(Transfer { rows, pitch, .. }: Transfer, staged: &mut [u8]) {
    for (row, staged) in staged.chunks_exact_mut(pitch).enumerate() {
        staged[..rows.row_bytes].copy_from_slice(&rows.bytes[row * rows.stride..][..rows.row_bytes]);
    }
}

//! Brings the samples that a batch needs from host memory to the GPU.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::driver::{Gpu, HostRows, Stream};
use super::lock;
use crate::codec::Plan;
use crate::codec::geometry::Rect;
use crate::engine::{EncodeError, Plane};
use crate::workers;

/// The wavelet's wide loads need rows that are aligned to this.
const ROW_ALIGNMENT: usize = 16;
/// Small enough to start the link early, and large enough to keep it full.
const SLICE_BYTES: usize = 1 << 20;
/// More threads than this only compete for the memory bus.
const MOST_STAGING_THREADS: usize = 8;

/// The part of a plane that some tiles need.
#[derive(Clone)]
pub struct Window {
    rows: Range<usize>,
    bytes: Range<usize>,
}

impl Window {
    pub fn new(plan: &Plan, tiles: &Range<usize>, plane: usize) -> Window {
        let (first, last) = (plan.tiles[tiles.start].area, plan.tiles[tiles.end - 1].area);
        let area = Rect { x1: last.x1, y1: last.y1, ..first };
        let windows = plan.format.components.iter().filter(|component| component.plane == plane).map(|component| {
            let Rect { x0, y0, x1, y1 } = area.subsampled(component.subsampling);
            let start = x0 as usize / component.fields.len() * component.group_bytes;
            Window { rows: y0 as usize..y1 as usize, bytes: start - start % ROW_ALIGNMENT..component.row_bytes(x1) }
        });
        let union = |a: Window, b: Window| Window {
            bytes: a.bytes.start.min(b.bytes.start)..a.bytes.end.max(b.bytes.end),
            ..a
        };
        windows.reduce(union).expect("a plane holds a component")
    }

    /// The stride of its copy on the GPU.
    pub fn pitch(&self) -> usize {
        self.bytes.len().next_multiple_of(ROW_ALIGNMENT)
    }

    pub fn size(&self) -> usize {
        self.pitch() * self.rows.len()
    }

    /// Where the plane would start, if the copy is at `address`.
    pub fn plane_origin(&self, address: u64) -> u64 {
        address.wrapping_sub((self.rows.start * self.pitch() + self.bytes.start) as u64)
    }

    pub fn of<'a>(&self, plane: Plane<'a>) -> HostRows<'a> {
        let (start, end) =
            (self.rows.start * plane.stride + self.bytes.start, (self.rows.end - 1) * plane.stride + self.bytes.end);
        HostRows {
            bytes: &plane.bytes[start..end],
            stride: plane.stride,
            row_bytes: self.bytes.len(),
            count: self.rows.len(),
        }
    }
}

/// Rows on their way to `address`.
#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    pub rows: HostRows<'a>,
    pub address: u64,
    pub pitch: usize,
}

impl<'a> Transfer<'a> {
    pub fn size(&self) -> usize {
        self.pitch * self.rows.count
    }

    fn slices(self) -> impl Iterator<Item = Transfer<'a>> {
        let rows_a_slice = self.rows.count.div_ceil(self.size().div_ceil(SLICE_BYTES));
        (0..self.rows.count).step_by(rows_a_slice).map(move |first| Transfer {
            rows: HostRows {
                bytes: &self.rows.bytes[first * self.rows.stride..],
                count: rows_a_slice.min(self.rows.count - first),
                ..self.rows
            },
            address: self.address + (first * self.pitch) as u64,
            pitch: self.pitch,
        })
    }

    fn copy_to(&self, staged: &mut [u8]) {
        let HostRows { bytes, stride, row_bytes, count } = self.rows;
        if stride == row_bytes && stride == self.pitch {
            return staged.copy_from_slice(&bytes[..count * stride]);
        }
        for (row, staged) in staged.chunks_exact_mut(self.pitch).enumerate() {
            staged[..row_bytes].copy_from_slice(&bytes[row * stride..][..row_bytes]);
        }
    }
}

/// Uploads ordinary memory, which the driver would move at a sixth of the link's speed. Several threads
/// copy it to pinned `staging` in slices, and each slice sets off as soon as it is there.
pub fn stage_and_upload(
    gpu: &Arc<Gpu>,
    stream: &Stream,
    transfers: &[Transfer],
    mut staging: &mut [u8],
    threads: usize,
) -> Result<(), EncodeError> {
    let mut with_room =
        |slice: Transfer<'_>| staging.split_off_mut(..slice.size()).expect("staging holds every transfer");
    let slices: Vec<_> =
        transfers.iter().flat_map(|transfer| transfer.slices()).map(|slice| (slice, with_room(slice))).collect();
    let pool = workers::pool()?;
    let threads = if threads == 0 { pool.current_num_threads() } else { threads };
    let helpers = threads.min(MOST_STAGING_THREADS).min(slices.len()).saturating_sub(1);

    let (slices, outcome) = (Mutex::new(slices.into_iter()), Mutex::new(Ok(())));
    let next = || lock(&slices).next();
    let work = || {
        let current = gpu.enter()?;
        std::iter::from_fn(next).try_for_each(|(slice, staged)| {
            slice.copy_to(staged);
            stream.upload(&current, staged, slice.address)
        })
    };
    let work_and_report = || {
        if let Err(error) = work() {
            *lock(&outcome) = Err(error);
        }
    };
    pool.in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| work_and_report()));
        work_and_report();
    });
    lock(&outcome).clone()
}

//! Which bytes of a host picture a batch needs, and their upload from pinned memory.

use std::ops::Range;

use super::abi::{self, UNIT};
use super::driver::{Current, HostRows, Launch, Pinning, Shape, Stream};
use super::packing::Packing;
use super::program::Program;
use super::script::FETCH_THREADS;
use crate::codec::Plan;
use crate::codec::geometry::Rect;
use crate::engine::{EncodeError, Plane};

/// The wavelet's wide loads need rows that are aligned to this.
const ROW_ALIGNMENT: usize = 16;
/// Kernels fetch one byte in so many. Alone, they would carry a tenth less than a copy engine at its best.
const FETCHED_ONE_IN: usize = 3;
const FETCH_THREAD_BLOCKS: u32 = 16;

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
    pub pinning: Option<Pinning>,
    /// How staging packs the rows, and where they wait on the GPU to be unpacked.
    pub packed: Option<(Packing, u64)>,
}

impl Transfer<'_> {
    /// The rows in a group, and the bytes that it takes on the link.
    pub fn group(&self) -> (usize, usize) {
        self.packed.map_or((1, self.pitch), |(packing, _)| (packing.carriers() + 1, packing.carriers() * self.pitch))
    }

    /// On the link.
    pub fn size(&self) -> usize {
        let (rows, bytes) = self.group();
        self.rows.count.div_ceil(rows) * bytes
    }

    fn is_dense(&self) -> bool {
        self.rows.stride == self.pitch && self.rows.row_bytes == self.pitch
    }

    fn continues_into(&self, next: &Transfer) -> bool {
        let allocation = |transfer: &Transfer| transfer.pinning.map(|pinning| pinning.allocation);
        self.is_dense()
            && next.is_dense()
            && allocation(self) == allocation(next)
            && self.rows.bytes.as_ptr_range().end == next.rows.bytes.as_ptr()
            && self.address + self.size() as u64 == next.address
    }
}

/// Queues kernels that fetch the first rows, and leaves the rest in `transfers`. Returns the count of kernels.
///
/// On some hosts a copy engine alone leaves the link part empty. So while a batch waits for its turn, these read
/// beside the copies of the batches before it.
pub fn fetch_a_share(
    current: &Current,
    stream: &Stream,
    program: &Program,
    transfers: &mut Vec<Transfer>,
) -> Result<u64, EncodeError> {
    let (mut wanted, mut launches) = (transfers.iter().map(Transfer::size).sum::<usize>() / FETCHED_ONE_IN, 0);
    for transfer in transfers.iter_mut().filter(|transfer| transfer.is_dense()) {
        let Transfer { rows, address, pitch, pinning, .. } = *transfer;
        let Some(from) = pinning.and_then(|pinning| pinning.for_kernels).filter(|from| from % UNIT == 0) else {
            continue;
        };
        let count = (wanted / pitch).min(rows.count);
        if count == 0 {
            break;
        }
        let bytes = count * pitch;
        let launch = abi::FetchLaunch { from, to: address, chunks: bytes as u64 / UNIT };
        let shape = Shape { grid: [FETCH_THREAD_BLOCKS, 1, 1], threads: FETCH_THREADS, shared_bytes: 0 };
        let parameters = [bytemuck::bytes_of(&program.tables), bytemuck::bytes_of(&launch)];
        stream.launch(current, Launch { kernel: program.kernels.fetch_from_host, shape, parameters })?;
        let pinning = pinning.map(|pinning| Pinning { for_kernels: Some(from + bytes as u64), ..pinning });
        *transfer =
            Transfer { rows: rows.part(count..rows.count), address: address + bytes as u64, pinning, ..*transfer };
        (wanted, launches) = (wanted - bytes, launches + 1);
    }
    transfers.retain(|transfer| transfer.rows.count > 0);
    Ok(launches)
}

/// The link idles for about 4 µs between copies, so planes that lie end to end go in one.
pub fn upload_pinned(current: &Current, stream: &Stream, transfers: &[Transfer]) -> Result<(), EncodeError> {
    transfers.chunk_by(Transfer::continues_into).try_for_each(|run| match run {
        [one] => stream.upload_rows(current, one.rows, one.address, one.pitch),
        _ => stream.upload_adjacent(
            current,
            &run.iter().map(|piece| piece.rows.bytes).collect::<Vec<_>>(),
            run[0].address,
        ),
    })
}

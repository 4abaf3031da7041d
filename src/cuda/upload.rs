//! Which bytes of a host picture a batch needs, and their upload from pinned memory.

use std::ops::Range;

use super::driver::{Current, HostRows, Stream};
use super::packing::Packing;
use crate::codec::Plan;
use crate::codec::geometry::Rect;
use crate::engine::{EncodeError, Plane};

/// The wavelet's wide loads need rows that are aligned to this.
const ROW_ALIGNMENT: usize = 16;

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
    /// The start of the pinned allocation that holds the rows, if one does.
    pub allocation: Option<u64>,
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

    fn continues_into(&self, next: &Transfer) -> bool {
        let is_dense = |Transfer { rows, pitch, .. }: &Transfer| rows.stride == *pitch && rows.row_bytes == *pitch;
        is_dense(self)
            && is_dense(next)
            && self.allocation == next.allocation
            && self.rows.bytes.as_ptr_range().end == next.rows.bytes.as_ptr()
            && self.address + self.size() as u64 == next.address
    }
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

//! The part of a picture's plane that a run of tiles covers.

use std::ops::Range;

use crate::codec::encode::EncodePlan;
use crate::codec::geometry::Rect;
use crate::cuda::driver::HostRows;
use crate::task::pixels::Plane;

/// The wavelet's wide loads need rows that are aligned to this.
const ROW_ALIGNMENT: usize = 16;

#[derive(Clone)]
pub struct Window {
    rows: Range<usize>,
    bytes: Range<usize>,
}

impl Window {
    pub fn new(plan: &EncodePlan, tiles: &Range<usize>, plane: usize) -> Window {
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

    /// Where the plane would start, if the copy is at `offset`.
    pub fn plane_origin(&self, offset: u64) -> u64 {
        offset.wrapping_sub((self.rows.start * self.pitch() + self.bytes.start) as u64)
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

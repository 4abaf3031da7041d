//! Where a picture's planes go: straight to device memory, or from the workspace to the host.

#![allow(unsafe_code)]

use rayon::prelude::*;

use crate::codec::decode::DecodePlan;
use crate::cuda::driver::HostRowsMut;
use crate::cuda::transfer::{Download, HostBuffer};
use crate::cuda::{Gpu, Result, UNIT};
use crate::task::pixels::{Destination, DevicePlanes, HostPlanes};
use crate::workers;

/// More threads than this only compete for the memory bus.
const MAX_COPY_THREADS: usize = 6;
/// Less is not worth waking a thread for.
const MIN_COPY_BYTES: usize = 256 << 10;

/// A plane of a picture that lies in a workspace, or in a copy of that on the host.
#[derive(Clone, Copy)]
pub struct PlaneExtent {
    /// From the first plane, which the others follow with no gap.
    pub offset: usize,
    pub pitch: usize,
    row_bytes: usize,
    rows: usize,
}

/// The planes, and the bytes of all.
pub fn plane_extents(plan: &DecodePlan) -> (Vec<PlaneExtent>, usize) {
    let mut bytes = 0;
    let planes = (0..plan.format.plane_count()).map(|plane| {
        let (row_bytes, rows) = plan.format.plane_extent(plane, plan.size);
        let extent = PlaneExtent { offset: bytes, pitch: row_bytes.next_multiple_of(UNIT as usize), row_bytes, rows };
        bytes += extent.pitch * rows;
        extent
    });
    (planes.collect(), bytes)
}

pub enum Output<'a> {
    Device(DevicePlanes<'a>),
    /// `is_whole` if it lies in one allocation exactly as in the workspace, so that one copy serves.
    Pinned {
        planes: HostPlanes<'a>,
        is_whole: bool,
    },
    /// The driver would write it at a sixth of the link's speed, so it goes through pinned memory.
    Pageable {
        staging: Option<HostBuffer>,
    },
}

impl<'a> Output<'a> {
    pub fn new(gpu: &Gpu, plan: &DecodePlan, destination: &'a dyn Destination) -> Result<Output<'a>> {
        if let Some(planes) = destination.on_device() {
            return Ok(Output::Device(planes));
        }
        let (planes, mut first_allocation, mut is_whole) = (destination.on_host()?, None, true);
        for (index, extent) in plane_extents(plan).0.into_iter().enumerate() {
            let (start, stride) = (planes.row(index, 0), planes.stride(index));
            let span = std::ptr::slice_from_raw_parts(start, (extent.rows - 1) * stride + extent.row_bytes);
            let Some(allocation) = gpu.pinned_allocation(span)? else {
                return Ok(Output::Pageable { staging: None });
            };
            is_whole &= *first_allocation.get_or_insert(allocation) == allocation
                && (stride, extent.pitch) == (extent.row_bytes, extent.row_bytes)
                && start == planes.row(0, 0).wrapping_add(extent.offset);
        }
        Ok(Output::Pinned { planes, is_whole })
    }

    /// The copies of the picture at `offset` in the workspace. Pageable output has its staging memory by now.
    pub fn downloads(&mut self, plan: &DecodePlan, offset: u64) -> Vec<Download<'_>> {
        let (extents, bytes) = plane_extents(plan);
        let whole = [PlaneExtent { offset: 0, pitch: bytes, row_bytes: bytes, rows: 1 }];
        match self {
            Output::Device(_) | Output::Pageable { staging: None } => Vec::new(),
            Output::Pageable { staging: Some(staging) } => {
                let is_pinned = staging.pinned_address().is_some();
                vec![Download { offset, to: (&mut staging.as_mut()[..bytes]).into(), is_pinned }]
            }
            Output::Pinned { planes, is_whole } => {
                let download = |(index, extent): (usize, &PlaneExtent)| {
                    // SAFETY: the rows are this back end's to write. Where they are joined, no other bytes lie between them.
                    let to = unsafe {
                        HostRowsMut::new(planes.row(index, 0), planes.stride(index), extent.row_bytes, extent.rows)
                    };
                    Download { offset: offset + extent.offset as u64, to, is_pinned: true }
                };
                if *is_whole { &whole[..] } else { &extents }.iter().enumerate().map(download).collect()
            }
        }
    }

    pub fn into_staging(self) -> Option<HostBuffer> {
        if let Output::Pageable { staging } = self { staging } else { None }
    }

    /// Copies staged planes to their place, on at most `threads` threads, or 0 for no limit.
    pub fn finish(destination: &dyn Destination, staged: &[u8], plan: &DecodePlan, threads: usize) -> Result<()> {
        let (planes, (extents, bytes)) = (destination.on_host()?, plane_extents(plan));
        let limit = if threads == 0 { MAX_COPY_THREADS } else { threads.min(MAX_COPY_THREADS) };
        let shares = bytes.div_ceil(MIN_COPY_BYTES).min(limit);
        let copy_share = |share: usize| {
            for (index, extent) in extents.iter().enumerate() {
                for y in extent.rows * share / shares..extent.rows * (share + 1) / shares {
                    let row = &staged[extent.offset + y * extent.pitch..][..extent.row_bytes];
                    // SAFETY: the row is this back end's to write, and belongs to no other share.
                    unsafe { planes.row(index, y).copy_from_nonoverlapping(row.as_ptr(), row.len()) };
                }
            }
        };
        match shares {
            1 => copy_share(0),
            _ => workers::pool()?.install(|| (0..shares).into_par_iter().for_each(copy_share)),
        }
        Ok(())
    }
}

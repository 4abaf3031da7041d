//! Lays a batch out in a workspace's memory: the mirror of its params, and then each part's regions.

use std::ops::Range;

use super::abi::{self, PACKET_PLACE_BYTES, SEGMENT_LENGTHS_BYTES};
use super::layout::Layout;
use super::params::Params;
use super::program::Program;
use crate::codec::encode::EncodePlan;
use crate::cuda::Result;
use crate::cuda::transfer::{Inputs, Packing, Upload, Window};
use crate::cuda::workspace::{Arena, WorkspaceSize};
use crate::task::encode::Batch;

impl Arena {
    /// Room for these entries of a table, as the address that entry 0 would have.
    fn take_entries(&mut self, entries: &Range<usize>, entry_bytes: u64) -> u64 {
        self.take(entries.len() as u64 * entry_bytes).wrapping_sub(entries.start as u64 * entry_bytes)
    }

    /// A part's working memory. Its input, bands, sums and reports are left for the caller to fill in.
    fn take_part(&mut self, plan: &EncodePlan, layout: &Layout, tiles: &Range<usize>) -> abi::Part {
        let (start, size) = layout.span(tiles);
        let (blocks, packets) = (plan.blocks_of(tiles), plan.packets_of(tiles));
        let points = plan.thumbnail.of_blocks(blocks.clone());
        // The packets overwrite the coefficients, which have been coded by then.
        let shared = self.take(size.coefficients.max(size.output));
        abi::Part {
            coefficients: shared.wrapping_sub(start.coefficients),
            output: shared,
            scratch: self.take(size.scratch).wrapping_sub(start.scratch),
            segment_lengths: self.take_entries(&blocks, SEGMENT_LENGTHS_BYTES),
            segment_offsets: self.take_entries(&blocks, 4),
            packet_places: self.take_entries(&packets, PACKET_PLACE_BYTES),
            first_tile: tiles.start as u32,
            tiles: tiles.len() as u32,
            first_block: blocks.start as u32,
            blocks: blocks.len() as u32,
            first_packet: packets.start as u32,
            packets: packets.len() as u32,
            first_point: points.start as u32,
            points: points.len() as u32,
            band_count: plan.band_count() as u32,
            error_period: plan.error_sampling.period,
            error_block_mask: plan.error_sampling.block_mask,
            ..abi::Part::default()
        }
    }
}

/// The most that any one tile needs, with its uploaded input. A batch needs no more for each of its tiles.
pub fn tile_size(plan: &EncodePlan, layout: &Layout) -> WorkspaceSize {
    let size = |tile: usize| {
        let (mut arena, tiles) = (Arena { end: 0 }, tile..tile + 1);
        let params = Params::new(plan, std::iter::once(&tiles)).bytes();
        arena.take(params as u64);
        arena.take_part(plan, layout, &tiles);
        for plane in 0..plan.format.plane_count() {
            arena.take(Window::new(plan, &tiles, plane).size() as u64);
        }
        WorkspaceSize { memory: arena.end as usize, params, staging: 0 }
    };
    (0..plan.tiles.len()).map(size).fold(WorkspaceSize::default(), WorkspaceSize::max)
}

/// A batch's layout, which suits any workspace.
pub struct Placement {
    pub params: Params,
    /// With offsets in place of the workspace's addresses, and with whether its input is uploaded.
    parts: Vec<(abi::Part, bool)>,
    pub bytes: usize,
}

impl Placement {
    pub fn new<'a>(program: &Program, batch: &'a Batch) -> Result<(Placement, Inputs<'a>)> {
        let Program { plan, layout, channel, .. } = program;
        let params = Params::new(plan, batch.parts.iter().map(|part| &part.tiles));
        let (mut arena, mut parts, mut inputs) = (Arena { end: 0 }, Vec::new(), Inputs::default());
        arena.take(params.bytes() as u64);
        for part in &batch.parts {
            let mut entry = arena.take_part(plan, layout, &part.tiles);
            if let Some(planes) = part.pixels.on_device() {
                (entry.planes, entry.strides) = (planes.addresses(), planes.strides().map(|stride| stride as u32));
                inputs.on_device.push(planes);
                parts.push((entry, false));
                continue;
            }
            // Packed rows wait where the coefficients will go.
            let mut spare = Arena { end: entry.output };
            let spare_end = entry.output + layout.span(&part.tiles).1.coefficients;
            for (index, &plane) in part.pixels.on_host()?[..plan.format.plane_count()].iter().enumerate() {
                let window = Window::new(plan, &part.tiles, index);
                let (rows, offset, pitch) = (window.of(plane), arena.take(window.size() as u64), window.pitch());
                (entry.planes[index], entry.strides[index]) = (window.plane_origin(offset), pitch as u32);
                let pinned_allocation = channel.device.gpu.pinned_allocation(rows.bytes)?;
                let packed = Packing::of(plan.format).filter(|_| pinned_allocation.is_none()).zip(Some(spare.end));
                let upload = Upload { rows, offset, pitch, pinned_allocation, packed };
                spare.take(upload.link_bytes() as u64);
                inputs.uploads.push(Upload { packed: packed.filter(|_| spare.end <= spare_end), ..upload });
            }
            parts.push((entry, true));
        }
        Ok((Placement { params, parts, bytes: arena.end as usize }, inputs))
    }

    /// The parts in a workspace whose memory starts at `base`, but for their bands, sums and reports.
    pub fn parts_at(&self, base: u64) -> Vec<abi::Part> {
        let relocate = |&(mut part, is_uploaded): &(abi::Part, bool)| {
            let abi::Part {
                coefficients,
                scratch,
                output,
                segment_lengths,
                segment_offsets,
                packet_places,
                planes,
                ..
            } = &mut part;
            let regions = [coefficients, scratch, output, segment_lengths, segment_offsets, packet_places];
            for offset in regions.into_iter().chain(planes.iter_mut().filter(|_| is_uploaded)) {
                *offset = offset.wrapping_add(base);
            }
            part
        };
        self.parts.iter().map(relocate).collect()
    }
}

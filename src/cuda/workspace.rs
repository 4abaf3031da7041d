//! Lays a batch out in a slot's one block of GPU memory.

use std::ops::Range;

use super::abi::{self, PACKET_PLACE_BYTES, SEGMENT_LENGTHS_BYTES};
use super::driver::Current;
use super::layout::Layout;
use super::packing::Packing;
use super::upload::{Transfer, Window};
use crate::codec::Plan;
use crate::engine::{Batch, EncodeError};

const REGION_ALIGNMENT: u64 = 256;

/// Hands out regions, one after another.
struct Arena {
    end: u64,
}

impl Arena {
    fn take(&mut self, bytes: u64) -> u64 {
        let start = self.end;
        self.end += bytes.next_multiple_of(REGION_ALIGNMENT);
        start
    }

    /// Room for these entries of a table, as the address that entry 0 would have.
    fn take_entries(&mut self, entries: &Range<usize>, entry_bytes: u64) -> u64 {
        self.take(entries.len() as u64 * entry_bytes).wrapping_sub(entries.start as u64 * entry_bytes)
    }

    /// A part's working memory. Its input, bands and report are left for the caller to fill in.
    fn take_part(&mut self, plan: &Plan, layout: &Layout, tiles: &Range<usize>) -> abi::Part {
        let (start, size) = layout.span(tiles);
        let (blocks, packets) = (plan.blocks_of(tiles), plan.packets_of(tiles));
        // The coefficients are spent by the time that the packets are gathered.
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
            ..abi::Part::default()
        }
    }
}

/// The most GPU memory that any one tile needs, with its uploaded input.
pub fn bytes_per_tile(plan: &Plan, layout: &Layout) -> u64 {
    let bytes = |tile: usize| {
        let (mut arena, tiles) = (Arena { end: 0 }, tile..tile + 1);
        arena.take_part(plan, layout, &tiles);
        for plane in 0..plan.format.plane_count() {
            arena.take(Window::new(plan, &tiles, plane).size() as u64);
        }
        arena.end
    };
    (0..plan.tiles.len()).map(bytes).max().unwrap_or(0)
}

/// A batch, placed in a workspace.
pub struct Placed {
    /// But for their bands and reports.
    pub parts: Vec<abi::Part>,
    pub bytes_uploaded: u64,
    pub end: u64,
}

/// What must happen before a batch's first kernel.
#[derive(Default)]
pub struct Inputs<'a> {
    pub pinned: Vec<Transfer<'a>>,
    pub pageable: Vec<Transfer<'a>>,
    /// Those that may still be writing the input.
    pub upstream_streams: Vec<usize>,
}

impl Placed {
    pub fn new<'a>(
        current: &Current,
        batch: &'a Batch,
        layout: &Layout,
        start: u64,
    ) -> Result<(Placed, Inputs<'a>), EncodeError> {
        let (mut arena, mut parts, mut inputs) = (Arena { end: start }, Vec::new(), Inputs::default());
        let packing = Packing::of(batch.plan.format);
        for part in &batch.parts {
            let mut entry = arena.take_part(&batch.plan, layout, &part.tiles);
            if let Some(planes) = part.pixels.on_device() {
                (entry.planes, entry.strides) = (planes.addresses(), planes.strides().map(|stride| stride as u32));
                if !inputs.upstream_streams.contains(&planes.stream()) {
                    inputs.upstream_streams.push(planes.stream());
                }
            } else {
                // Packed rows wait where the coefficients will go.
                let (mut spare, spare_end) =
                    (Arena { end: entry.output }, entry.output + layout.span(&part.tiles).1.coefficients);
                for (index, &plane) in part.pixels.on_host()?[..batch.plan.format.plane_count()].iter().enumerate() {
                    let window = Window::new(&batch.plan, &part.tiles, index);
                    let (rows, address, pitch) = (window.of(plane), arena.take(window.size() as u64), window.pitch());
                    (entry.planes[index], entry.strides[index]) = (window.plane_origin(address), pitch as u32);
                    let pinning = current.pinning(rows.bytes);
                    let plain = Transfer { rows, address, pitch, pinning, packed: None };
                    if pinning.is_some() {
                        inputs.pinned.push(plain);
                        continue;
                    }
                    let packed = Transfer { packed: packing.map(|packing| (packing, spare.end)), ..plain };
                    spare.take(packed.size() as u64);
                    inputs.pageable.push(if spare.end <= spare_end { packed } else { plain });
                }
            }
            parts.push(entry);
        }
        let bytes_uploaded = inputs.pinned.iter().chain(&inputs.pageable).map(|rows| rows.size() as u64).sum();
        Ok((Placed { parts, bytes_uploaded, end: arena.end }, inputs))
    }
}

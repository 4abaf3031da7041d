//! Finds the resolution of each JPEG 2000 packet by reading the packet headers, for codestreams without resync points.

use std::collections::BTreeMap;

use crate::codec::plan::Plan;
use crate::codec::syntax::markers::{COC, COD, SOP_BYTES, starts_with_sop};
use crate::codec::syntax::{CodingStyle, Headers, PacketReader, TileGeometry};
use crate::plugin::rtp::packet_order::{MAX_PACKETS, reorders_packets, resolution_label};

/// Bounds the plan's memory. An 8K picture in blocks of 32×32 has a fifth of this.
const MAX_BLOCKS: usize = 1 << 19;

/// Keeps the last plan, since a stream seldom changes its coding parameters.
#[derive(Default)]
pub struct ResolutionFinder {
    plan: Option<Plan>,
    reader: PacketReader,
}

impl ResolutionFinder {
    /// Each packet's end and its RES, in the codestream's order. `None` unless it is HT with one layer and one style.
    pub fn find(&mut self, bytes: &[u8], headers: &Headers) -> Option<Vec<(usize, u8)>> {
        let style = CodingStyle::read(headers.main, headers.image.components.len()).ok()?;
        if !self.plan.as_ref().is_some_and(|plan| plan.image == headers.image && *plan.style == style) {
            self.plan = plan_for(headers, style, bytes.len());
        }
        let plan = self.plan.as_ref().filter(|_| !reorders_packets(headers.main))?;
        let mut unread: Vec<_> = plan.tiles.iter().map(|tile| plan.packets[tile.packets.clone()].iter()).collect();
        let mut ends = Vec::with_capacity(plan.packets.len());
        for (part, end) in headers.tile_parts(bytes) {
            if reorders_packets(part.segments) || part.segments.contains(COD) || part.segments.contains(COC) {
                return None;
            }
            let mut at = part.header.end;
            while at < end {
                let packet = unread.get_mut(usize::from(part.id.tile))?.next()?;
                self.reader.start(plan.grids[packet.grids.clone()].iter().map(|grid| grid.size));
                at += if starts_with_sop(&bytes[at..end]) { SOP_BYTES } else { 0 };
                let mut body_bytes = 0;
                at += self.reader.read(&bytes[at..end], |segment| body_bytes += segment.bytes as usize).ok()?;
                at += body_bytes;
                ends.push((at, resolution_label(&plan.style, &packet.precinct)));
            }
            if at != end {
                return None;
            }
        }
        Some(ends)
    }
}

/// A packet takes at least a byte, so `available_bytes` keeps the work in proportion to the input.
fn plan_for(headers: &Headers, style: CodingStyle, available_bytes: usize) -> Option<Plan> {
    let image = &headers.image;
    Plan::check_image(image).ok().filter(|()| image.tile_grid().area() <= available_bytes)?;
    let is_ht = (0..image.components.len()).all(|component| style.components.get(component).block_style.is_ht());
    let total = |count: fn(&TileGeometry) -> usize| {
        image.tiles().map(|area| count(&TileGeometry { image, coding: &style, area })).fold(0, usize::saturating_add)
    };
    let is_small = total(|tile| tile.precinct_count()) <= available_bytes.min(MAX_PACKETS)
        && total(|tile| tile.block_count()) <= MAX_BLOCKS.min(64 * available_bytes);
    let is_readable = is_ht && is_small && style.layers == 1 && !image.has_extensions();
    is_readable.then(|| Plan::new(image.clone(), style, BTreeMap::new()).ok())?
}

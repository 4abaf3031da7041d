//! The order of a codestream's JPEG 2000 packets, in the RFC's terms and within fixed limits.

use std::ops::ControlFlow;

use super::header::PRECINCT_IDS;
use crate::codec::syntax::markers::{POC, PPM, PPT};
use crate::codec::syntax::{CodingStyle, Headers, Image, Precinct, Progression, Segments, TileGeometry};

/// The most JPEG 2000 packets in a codestream with resync points.
pub const MAX_PACKETS: usize = 1 << 17;
/// Bounds the work of counting packets, which is done for every codestream.
const MAX_COMPONENTS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct PacketLabel {
    /// PID
    pub precinct: u32,
    /// RES
    pub resolution: u8,
    pub layer: u16,
}

/// The packets of a codestream of one tile.
pub struct PacketOrder {
    image: Image,
    pub style: CodingStyle,
    pub packets: Vec<PacketLabel>,
}

impl PacketOrder {
    fn new(tile: TileGeometry) -> Option<PacketOrder> {
        let TileGeometry { image, coding, .. } = tile;
        let (precincts, mut packets) = (tile.precincts(), Vec::new());
        let walk = coding.for_each_packet(&precincts, |index, layer| {
            let precinct = &precincts[index];
            let id = precinct.component as u32 + precinct.number * image.components.len() as u32;
            packets.push(PacketLabel { precinct: id, resolution: resolution_label(coding, precinct), layer });
            if id < PRECINCT_IDS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        walk.is_continue().then(|| PacketOrder { image: image.clone(), style: coding.clone(), packets })
    }

    /// ORDH
    pub fn signal(&self) -> u8 {
        self.style.progression as u8 + 1
    }

    /// Whether all packets of a precinct follow each other.
    pub fn keeps_layers_together(&self) -> bool {
        self.style.layers == 1 || !matches!(self.style.progression, Progression::Lrcp | Progression::Rlcp)
    }
}

/// Keeps the last order, since a stream seldom changes its coding parameters.
#[derive(Default)]
pub struct OrderCache(Option<PacketOrder>);

impl OrderCache {
    /// `None` if the codestream can have no resync points.
    ///
    /// A packet takes at least a byte, so `available_bytes` keeps the work in proportion to the input.
    pub fn get(&mut self, headers: &Headers, available_bytes: usize) -> Option<&PacketOrder> {
        let Headers { image, main, first } = headers;
        let components = image.components.len();
        let is_plain = !image.has_extensions() && !reorders_packets(*main) && !reorders_packets(first.segments);
        if !is_plain || image.tile_grid().area() > 1 || components > MAX_COMPONENTS {
            return None;
        }
        let style = CodingStyle::read(*main, components).ok()?.for_tile(&[first.segments], components).ok()?;
        let tile = TileGeometry { image, coding: &style, area: image.area };
        if tile.precinct_count().saturating_mul(style.layers.into()) > available_bytes.min(MAX_PACKETS) {
            return None;
        }
        if !self.0.as_ref().is_some_and(|last| last.image == *image && last.style == style) {
            self.0 = PacketOrder::new(tile);
        }
        self.0.as_ref()
    }
}

/// RES: 7 at the finest resolution, and 0 where that would not be above 0.
pub fn resolution_label(style: &CodingStyle, precinct: &Precinct) -> u8 {
    (precinct.resolution + 7).saturating_sub(style.components.get(precinct.component).levels()) as u8
}

/// Whether a header changes the progression, or moves the packet headers out of the packets.
pub fn reorders_packets(header: Segments) -> bool {
    [POC, PPM, PPT].into_iter().any(|marker| header.contains(marker))
}

//! The order of a codestream's JPEG 2000 packets, worked out from its headers within fixed bounds.

use super::header::PRECINCT_IDS;
use super::syntax::{Headers, Segments};
use crate::codec::geometry::{Log2Size, Precinct, PrecinctGrid, Rect, Size, precincts_in_order};
use crate::codec::markers::{COC, COD, POC, PPM, PPT};
use crate::codec::{MAX_LEVELS, Progression, WHOLE_RESOLUTION};

/// The most JPEG 2000 packets in a codestream with resync points.
pub const MAX_PACKETS: usize = 1 << 17;
/// Up to here, COC names a component in one byte.
const MAX_COMPONENTS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Packet {
    /// PID
    pub precinct: u32,
    /// RES: 7 at the finest resolution, and 0 where that would not be above 0.
    pub resolution: u8,
    pub layer: u16,
}

/// The coding parameters that decide which packets a codestream of one tile has.
#[derive(Debug, Default, PartialEq)]
pub struct Style {
    pub progression: Progression,
    pub layers: u16,
    /// Whether each packet header ends with EPH.
    pub ends_packet_headers: bool,
    area: Rect,
    /// The subsampling, and the precinct size of each resolution.
    components: Vec<(Size, Vec<Log2Size>)>,
}

impl Style {
    fn parse(headers: &Headers) -> Option<Style> {
        let image = &headers.image;
        if !image.is_one_tile || image.has_extensions || image.components.len() > MAX_COMPONENTS {
            return None;
        }
        let components = image.components.iter().map(|component| (component.subsampling, Vec::new())).collect();
        let mut style = Style { area: image.area, components, ..Style::default() };
        style.apply(headers.main)?;
        style.apply(headers.first.segments)?;
        (style.layers > 0).then_some(style)
    }

    /// A tile's header overrides the main header, and within each COC overrides COD.
    fn apply(&mut self, header: Segments) -> Option<()> {
        if reorders_packets(header) {
            return None;
        }
        if let Some(fields) = header.fields_of(COD).next() {
            let (&[flags, progression, layers_high, layers_low, _], rest) = fields.split_first_chunk()?;
            self.progression = *Progression::ALL.get(usize::from(progression))?;
            self.layers = u16::from_be_bytes([layers_high, layers_low]);
            self.ends_packet_headers = flags & 4 != 0;
            let sizes = precinct_sizes(flags, rest)?;
            self.components.iter_mut().for_each(|(_, own)| own.clone_from(&sizes));
        }
        for fields in header.fields_of(COC) {
            let (&[component, flags], rest) = fields.split_first_chunk()?;
            self.components.get_mut(usize::from(component))?.1 = precinct_sizes(flags, rest)?;
        }
        Some(())
    }

    /// Whether all packets of a precinct follow each other.
    pub fn keeps_layers_together(&self) -> bool {
        self.layers == 1 || !matches!(self.progression, Progression::Lrcp | Progression::Rlcp)
    }

    fn grids(&self) -> Vec<PrecinctGrid<'_>> {
        self.components.iter().map(|(subsampling, sizes)| PrecinctGrid { subsampling: *subsampling, sizes }).collect()
    }

    fn packet_count(&self) -> usize {
        let precincts = self.grids().iter().map(|grid| grid.count(self.area)).fold(0, usize::saturating_add);
        precincts.saturating_mul(self.layers.into())
    }

    fn packets(&self) -> Option<Vec<Packet>> {
        let precincts = precincts_in_order(self.area, &self.grids(), self.progression);
        // Each of these runs goes through all layers before the next starts.
        let runs = precincts.chunk_by(|one, next| match self.progression {
            Progression::Lrcp => true,
            Progression::Rlcp => one.resolution == next.resolution,
            _ => false,
        });
        let packet = |precinct: &Precinct, layer| {
            let id = precinct.component as u32 + precinct.number * self.components.len() as u32;
            let levels = self.components[precinct.component].1.len() as u32 - 1;
            let resolution = (precinct.resolution + 7).saturating_sub(levels) as u8;
            (id < PRECINCT_IDS).then_some(Packet { precinct: id, resolution, layer })
        };
        runs.flat_map(|run| (0..self.layers).flat_map(move |layer| run.iter().map(move |one| packet(one, layer))))
            .collect()
    }
}

/// Whether a header changes the progression, or moves the packet headers out of the packets.
pub fn reorders_packets(header: Segments) -> bool {
    header.iter().any(|segment| [POC, PPM, PPT].contains(&segment.marker))
}

/// From the part that COD and COC have in common.
fn precinct_sizes(flags: u8, fields: &[u8]) -> Option<Vec<Log2Size>> {
    let (&[levels, _, _, _, _], listed) = fields.split_first_chunk()?;
    let resolutions = (u32::from(levels) <= MAX_LEVELS).then_some(usize::from(levels) + 1)?;
    if flags & 1 == 0 {
        return Some(vec![WHOLE_RESOLUTION; resolutions]);
    }
    let size = |&both: &u8| Log2Size { x: u32::from(both % 16), y: u32::from(both / 16) };
    Some(listed.get(..resolutions)?.iter().map(size).collect())
}

/// A stream seldom changes its style, so the last order is kept.
#[derive(Default)]
pub struct PacketOrder {
    pub style: Style,
    pub packets: Vec<Packet>,
}

impl PacketOrder {
    /// `None` if the codestream can have no resync points.
    ///
    /// A packet takes at least a byte, so `bytes_at_hand` keeps the work in proportion to the input.
    pub fn of(&mut self, headers: &Headers, bytes_at_hand: usize) -> Option<&PacketOrder> {
        let style = Style::parse(headers).filter(|style| style.packet_count() <= bytes_at_hand.min(MAX_PACKETS))?;
        if style != self.style {
            *self = PacketOrder { packets: style.packets()?, style };
        }
        Some(self)
    }

    /// ORDH
    pub fn signal(&self) -> u8 {
        self.style.progression as u8 + 1
    }
}

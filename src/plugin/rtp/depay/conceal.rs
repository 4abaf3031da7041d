//! Rebuilds a codestream from the precincts that arrived whole, with empty packets for the others.

use std::collections::HashMap;
use std::ops::Range;

use crate::codec::syntax::markers::{EOC, EPH, PLM, PLT, SOC, SOP_BYTES, TLM, find_eoc, starts_with_sop};
use crate::codec::syntax::{Headers, Segments, TILE_PART_HEADER_BYTES, TilePartId, write_tile_part_header};
use crate::plugin::rtp::packet_order::{MAX_PACKETS, PacketOrder};

/// SOT, its length and tile 0. Packets never hold these bytes.
const TILE_PART_START: [u8; 6] = [0xFF, 0x90, 0, 10, 0, 0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Packets are missing, so the precinct may have gone on.
    Gap,
    NextPrecinct,
    MarkerBit,
}

/// Bytes that arrived unbroken, from a resync point on.
struct PrecinctRun {
    precinct: u32,
    bytes: Range<usize>,
    ending: Ending,
}

/// Where the resync points lie in the bytes received of one codestream.
#[derive(Default)]
pub struct PrecinctRuns {
    ended: Vec<PrecinctRun>,
    /// A precinct, and its first byte.
    open: Option<(u32, usize)>,
}

impl PrecinctRuns {
    /// A payload that was stored at `offset` holds the bytes `before`, and then a resync point.
    pub fn start(&mut self, precinct: u32, offset: usize, before: &[u8]) {
        // SOP comes before the resync point, but belongs to its packet.
        let sop = before.last_chunk::<SOP_BYTES>().is_some_and(|bytes| starts_with_sop(bytes));
        let at = offset + before.len() - if sop { SOP_BYTES } else { 0 };
        self.end(at, Ending::NextPrecinct);
        self.open = (self.ended.len() < MAX_PACKETS).then_some((precinct, at));
    }

    pub fn end(&mut self, at: usize, ending: Ending) {
        self.ended.extend(self.open.take().map(|(precinct, start)| PrecinctRun { precinct, bytes: start..at, ending }));
    }
}

impl PrecinctRun {
    /// The precinct's packets, if they are known to be all there.
    fn whole<'a>(&self, received: &'a [u8], listed_length: Option<usize>) -> Option<&'a [u8]> {
        let bytes = received.get(self.bytes.clone())?;
        if listed_length == Some(bytes.len()) && self.ending != Ending::MarkerBit {
            return Some(bytes);
        }
        let next_tile_part = bytes.windows(TILE_PART_START.len()).position(|window| window == TILE_PART_START);
        let length = next_tile_part.or_else(|| match self.ending {
            Ending::Gap => None,
            Ending::NextPrecinct => Some(bytes.len()),
            Ending::MarkerBit => find_eoc(bytes),
        })?;
        (length > 0 && listed_length.is_none_or(|listed| listed == length)).then(|| &bytes[..length])
    }
}

/// A codestream of which parts are missing.
pub struct Damaged<'a> {
    pub headers: &'a Headers<'a>,
    /// False if they are an earlier codestream's, whose PLT says nothing of this one.
    pub has_own_headers: bool,
    pub received: &'a [u8],
    pub runs: &'a PrecinctRuns,
    /// False if no sequence number is missing, so that only PLT can tell where the damage is.
    pub has_gap: bool,
}

impl Damaged<'_> {
    /// A codestream of one tile-part. `None` if no precinct is whole, or the damage cannot be told apart.
    pub fn conceal(&self, order: &PacketOrder) -> Option<Vec<u8>> {
        let (style, layers) = (&order.style, usize::from(order.style.layers));
        if !order.keeps_layers_together() || (layers > 1 && self.headers.first.id.count != 1) {
            return None;
        }
        let runs: HashMap<_, _> = self.runs.ended.iter().map(|run| (run.precinct, run)).collect();
        if runs.len() != self.runs.ended.len() {
            return None;
        }
        let mut empty = vec![0];
        empty.extend(style.uses_eph.then_some(EPH.to_be_bytes()).iter().flatten());
        let empty = empty.repeat(layers);

        let mut listed = self.headers.first.packet_lengths().filter(|_| self.has_own_headers);
        let mut packets = Vec::with_capacity(order.packets.len() / layers);
        for precinct in order.packets.iter().step_by(layers).map(|packet| packet.precinct) {
            let length: Option<usize> = (0..layers).map(|_| listed.next()).sum();
            if length.is_none() && !self.has_gap {
                return None;
            }
            packets.push(runs.get(&precinct).and_then(|run| run.whole(self.received, length)));
        }
        packets.iter().any(Option::is_some).then(|| self.join(packets.iter().map(|whole| whole.unwrap_or(&empty))))?
    }

    fn join<'a>(&self, precincts: impl Iterator<Item = &'a [u8]> + Clone) -> Option<Vec<u8>> {
        let data_bytes: usize = precincts.clone().map(<[u8]>::len).sum();
        let mut out = Vec::with_capacity(self.headers.length() + data_bytes + EOC.len());
        out.extend(SOC.to_be_bytes());
        copy_all_but_lengths(&mut out, self.headers.main);
        let mut segments = Vec::new();
        copy_all_but_lengths(&mut segments, self.headers.first.segments);
        let length = u32::try_from(TILE_PART_HEADER_BYTES + segments.len() + data_bytes).ok()?;
        write_tile_part_header(&mut out, TilePartId { tile: 0, index: 0, count: 1 }, length, &segments);
        precincts.for_each(|bytes| out.extend_from_slice(bytes));
        out.extend(EOC);
        Some(out)
    }
}

fn copy_all_but_lengths(out: &mut Vec<u8>, header: Segments) {
    for segment in header.iter().filter(|segment| ![TLM, PLM, PLT].contains(&segment.marker)) {
        out.extend_from_slice(segment.bytes);
    }
}

//! Cuts a codestream into the payloads of its main and body packets.

use std::ops::Range;

use super::resolutions::ResolutionFinder;
use crate::codec::syntax::markers::{EOC, SOP_BYTES, find_signature, starts_with_sop};
use crate::codec::syntax::{Headers, SyntaxError};
use crate::plugin::rtp::header::{Body, ColourCodes, Kind, MainFields, Resync};
use crate::plugin::rtp::packet_order::{OrderCache, reorders_packets};

/// The smallest payload size: SOP and the byte that a resync point names, and one to spare for EOC.
pub const MIN_PAYLOAD_BYTES: usize = SOP_BYTES + 2;

pub struct Fragment {
    pub bytes: Range<usize>,
    pub kind: Kind,
    /// Whether it holds EOC.
    pub holds_end: bool,
}

/// Bytes that share no packet with their neighbours: a precinct's, or a tile-part's header.
struct Unit {
    bytes: Range<usize>,
    body: Body,
}

#[derive(Default)]
pub struct Fragmenter {
    order: OrderCache,
    resolutions: ResolutionFinder,
}

impl Fragmenter {
    /// No fragment is longer than `max_payload`, which is at least [`MIN_PAYLOAD_BYTES`].
    pub fn cut(
        &mut self,
        bytes: &[u8],
        headers: &Headers,
        colour: Option<ColourCodes>,
        max_payload: usize,
    ) -> Result<Vec<Fragment>, SyntaxError> {
        let end = headers.codestream_length(bytes)?;
        // Anything but a second codestream is padding.
        if find_signature(&bytes[end..]).is_some() {
            return Err(SyntaxError::Surplus);
        }
        let (order, mut units) = self.precinct_units(bytes, headers).unwrap_or_default();
        match units.last_mut() {
            Some(last) => last.bytes.end = end,
            None => units.push(Unit { bytes: headers.length()..end, body: Body::default() }),
        }

        let main = MainFields { order, colour, ..MainFields::default() };
        let mut fragments = Vec::with_capacity(end / max_payload + units.len() + 2);
        fragments.extend(pieces(0..headers.length(), max_payload).map(|bytes| {
            let last = bytes.end == headers.length();
            Fragment { kind: Kind::Main { main, only: last && bytes.start == 0, last }, bytes, holds_end: false }
        }));
        for Unit { bytes, mut body } in units {
            fragments.extend(pieces(bytes, max_payload).map(|bytes| {
                let kind = Kind::Body(body);
                body.resync = None;
                Fragment { holds_end: bytes.end == end, bytes, kind }
            }));
        }
        // The marker bit goes with EOC, so both its bytes share a packet.
        if let [.., before, last] = &mut fragments[..]
            && last.bytes.len() < EOC.len()
        {
            before.bytes.end -= 1;
            last.bytes.start -= 1;
        }
        if order == 0 {
            label_resolutions(&mut fragments, &self.resolutions.find(bytes, headers).unwrap_or_default());
        }
        Ok(fragments)
    }

    /// ORDH and the units up to EOC, if PLT lists every packet and agrees with the other markers.
    fn precinct_units(&mut self, bytes: &[u8], headers: &Headers) -> Option<(u8, Vec<Unit>)> {
        headers.first.packet_lengths().next()?;
        let order = self.order.get(headers, bytes.len())?;
        let mut packets = order.packets.iter();
        let mut units: Vec<Unit> = Vec::with_capacity(packets.len());
        for (index, (part, end)) in headers.tile_parts(bytes).enumerate() {
            if reorders_packets(part.segments) || index > usize::from(u8::MAX) {
                return None;
            }
            if index > 0 {
                units.push(Unit { bytes: part.header.clone(), body: Body::default() });
            }
            let (mut at, mut last_precinct) = (part.header.end, None);
            for length in part.packet_lengths() {
                let packet = packets.next()?;
                let own = bytes[..end].get(at..at + length)?;
                let position = if starts_with_sop(own) { SOP_BYTES } else { 0 };
                own.get(position)?;
                if last_precinct.replace(packet.precinct) == Some(packet.precinct) {
                    units.last_mut()?.bytes.end += length;
                } else {
                    let resync = Resync { position: position as u16, precinct: packet.precinct };
                    let (resync, layer) = ((packet.layer == 0).then_some(resync), packet.layer.min(7) as u8);
                    units.push(Unit {
                        bytes: at..at + length,
                        body: Body { resolution: packet.resolution, layer, resync },
                    });
                }
                at += length;
            }
            if at != end {
                return None;
            }
        }
        packets.next().is_none().then_some((order.signal(), units))
    }
}

/// Gives each body the lowest resolution among the packets that it touches. `packets` has their ends and resolutions.
fn label_resolutions(fragments: &mut [Fragment], packets: &[(usize, u8)]) {
    for Fragment { bytes, kind, .. } in fragments {
        let [first, last] = [bytes.start, bytes.end - 1].map(|at| packets.partition_point(|&(end, _)| end <= at));
        if let Kind::Body(body) = kind {
            let touched = packets.iter().take(last + 1).skip(first.min(packets.len().saturating_sub(1)));
            body.resolution = touched.map(|&(_, resolution)| resolution).min().unwrap_or(0);
        }
    }
}

fn pieces(bytes: Range<usize>, max_payload: usize) -> impl Iterator<Item = Range<usize>> {
    let end = bytes.end;
    bytes.step_by(max_payload).map(move |start| start..end.min(start + max_payload))
}

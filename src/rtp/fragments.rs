//! Cuts a codestream into the payloads of its main and body packets.

use std::ops::Range;

use super::header::{Body, Colour, Kind, Main, Resync};
use super::precincts::{PacketOrder, reorders_packets};
use super::syntax::{Headers, Malformed, SOP_BYTES, starts_with_sop};
use crate::codec::markers::EOC;

/// The least room for a payload: SOP and the byte that a resync point names, and one to spare for EOC.
pub const LEAST_ROOM: usize = SOP_BYTES + 2;

pub struct Fragment {
    pub bytes: Range<usize>,
    pub kind: Kind,
    /// Whether it holds EOC.
    pub holds_end: bool,
}

/// Bytes that share no packet with their neighbours: a precinct's, or a tile-part's header.
struct Span {
    bytes: Range<usize>,
    body: Body,
}

#[derive(Default)]
pub struct Cutter {
    order: PacketOrder,
}

impl Cutter {
    /// No fragment is longer than `room`, which is at least [`LEAST_ROOM`].
    pub fn cut(
        &mut self,
        bytes: &[u8],
        headers: &Headers,
        colour: Option<Colour>,
        room: usize,
    ) -> Result<Vec<Fragment>, Malformed> {
        let end = headers.codestream_length(bytes)?;
        if bytes[end..].iter().any(|&padding| padding != 0) {
            return Err(Malformed::Surplus);
        }
        let (order, mut spans) = self.precinct_spans(bytes, headers).unwrap_or_default();
        match spans.last_mut() {
            Some(last) => last.bytes.end = end,
            None => spans.push(Span { bytes: headers.length()..end, body: Body::default() }),
        }

        let main = Main { order, colour, ..Main::default() };
        let mut fragments = Vec::with_capacity(end / room + spans.len() + 2);
        fragments.extend(pieces(0..headers.length(), room).map(|bytes| {
            let last = bytes.end == headers.length();
            Fragment { kind: Kind::Main { main, only: last && bytes.start == 0, last }, bytes, holds_end: false }
        }));
        for Span { bytes, mut body } in spans {
            fragments.extend(pieces(bytes, room).map(|bytes| {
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
        Ok(fragments)
    }

    /// ORDH and the spans up to EOC, if PLT lists every packet and agrees with the other markers.
    fn precinct_spans(&mut self, bytes: &[u8], headers: &Headers) -> Option<(u8, Vec<Span>)> {
        headers.first.packet_lengths().next()?;
        let order = self.order.of(headers, bytes.len())?;
        let mut packets = order.packets.iter();
        let mut spans: Vec<Span> = Vec::with_capacity(packets.len());
        for (index, (part, end)) in headers.tile_parts(bytes).enumerate() {
            if reorders_packets(part.segments) || index > usize::from(u8::MAX) {
                return None;
            }
            if index > 0 {
                spans.push(Span { bytes: part.header.clone(), body: Body::default() });
            }
            let (mut at, mut last_precinct) = (part.header.end, None);
            for length in part.packet_lengths() {
                let packet = packets.next()?;
                let own = bytes[..end].get(at..at + length)?;
                let position = if starts_with_sop(own) { SOP_BYTES } else { 0 };
                own.get(position)?;
                if last_precinct.replace(packet.precinct) == Some(packet.precinct) {
                    spans.last_mut()?.bytes.end += length;
                } else {
                    let resync = Resync { position: position as u16, precinct: packet.precinct };
                    let (resync, layer) = ((packet.layer == 0).then_some(resync), packet.layer.min(7) as u8);
                    spans.push(Span {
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
        packets.next().is_none().then_some((order.signal(), spans))
    }
}

fn pieces(bytes: Range<usize>, room: usize) -> impl Iterator<Item = Range<usize>> {
    let end = bytes.end;
    bytes.step_by(room).map(move |start| start..end.min(start + room))
}

//! Assembles codestreams from packets, in their order of arrival.

use std::collections::VecDeque;

use super::conceal::{Damaged, Ending, PrecinctRuns};
use crate::codec::plan::MAX_SIDE;
use crate::codec::syntax::markers::find_signature;
use crate::codec::syntax::{Headers, Image, SyntaxError};
use crate::plugin::rtp::caps::CLOCK_RATE;
use crate::plugin::rtp::header::{ColourCodes, Header, Kind, MainFields, SEQUENCE_MASK, Scan};
use crate::plugin::rtp::packet_order::OrderCache;

/// A packet of one of this many latest codestreams is taken to be late, and not a restart of the sender.
const RECENT_CODESTREAMS: usize = 64;
/// Reused headers are read again for each codestream, however short that is.
const MAX_REUSED_BYTES: usize = 1 << 16;
/// With a gap in the sequence, a timestamp that is further on than this, or earlier, is that of a restarted sender.
const MAX_TIMESTAMP_STEP: u32 = 60 * CLOCK_RATE;
const MAX_PIXELS: usize = MAX_SIDE as usize * MAX_SIDE as usize;

pub struct Packet<'a> {
    pub ssrc: u32,
    /// RTP's own 16 bits.
    pub sequence: u16,
    pub timestamp: u32,
    pub marker: bool,
    pub buffer: &'a gst::BufferRef,
    pub header: Header,
    pub payload: &'a [u8],
}

/// The times of a codestream's first packet.
pub struct Times {
    pub pts: Option<gst::ClockTime>,
    /// On the sender's clock, where the jitter buffer tells it.
    pub reference: Option<(gst::Caps, gst::ClockTime)>,
}

impl Times {
    fn of(packet: &gst::BufferRef) -> Times {
        let reference =
            packet.meta::<gst::ReferenceTimestampMeta>().map(|meta| (meta.reference().to_owned(), meta.timestamp()));
        Times { pts: packet.pts(), reference }
    }
}

pub struct Picture {
    pub codestream: Vec<u8>,
    pub image: Image,
    pub has_colour_transform: bool,
    pub scan: Scan,
    pub colour: Option<ColourCodes>,
    pub times: Times,
    pub concealed: bool,
}

/// Why a codestream was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Dropped {
    #[error("its header was lost")]
    HeaderLost,
    #[error("packets were lost, and it has no resync points that would make up for that")]
    BodyLost,
    #[error("it is longer than max-frame-size={0}")]
    TooLong(usize),
    #[error("it claims more than {MAX_PIXELS} pixels")]
    TooManyPixels,
    #[error("the sender uses code-block caching, which is not supported")]
    Caching,
    #[error("{0}")]
    Syntax(#[from] SyntaxError),
}

pub type Outcome = Result<Picture, Dropped>;

/// What tells one sender's codestreams apart.
type Identity = (u32, Scan);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Header,
    Body,
    HeaderLost,
    TooLong(usize),
}

/// A codestream that is arriving.
struct Frame {
    identity: Identity,
    times: Times,
    stage: Stage,
    main: MainFields,
    bytes: Vec<u8>,
    runs: PrecinctRuns,
    has_gap: bool,
}

impl Frame {
    fn add(&mut self, kind: Kind, payload: &[u8], after_gap: bool, limit: usize) {
        if after_gap {
            self.has_gap = true;
            self.runs.end(self.bytes.len(), Ending::Gap);
        }
        self.stage = match (self.stage, kind) {
            (Stage::TooLong(_), _) => return,
            _ if self.bytes.len() + payload.len() > limit => {
                (self.stage, self.bytes) = (Stage::TooLong(limit), Vec::new());
                return;
            }
            (Stage::Header, Kind::Main { main, last, .. }) if !after_gap => {
                self.main = main;
                if last { Stage::Body } else { Stage::Header }
            }
            (Stage::Body, Kind::Body(_)) => Stage::Body,
            _ => Stage::HeaderLost,
        };
        let start = self.bytes.len();
        if payload.len() > self.bytes.capacity() - start {
            self.bytes.reserve_exact(start.max(payload.len()).min(limit - start));
        }
        self.bytes.extend_from_slice(payload);
        if let Kind::Body(body) = kind
            && let Some(resync) = body.resync.filter(|resync| usize::from(resync.position) < payload.len())
        {
            self.runs.start(resync.precinct, start, &payload[..resync.position.into()]);
        }
    }
}

struct Sender {
    ssrc: u32,
    next_sequence: u32,
    /// The last codestreams begun, the latest at the back.
    recent: VecDeque<Identity>,
    /// The last headers, if the sender promises that they serve its other codestreams too.
    reusable: Option<(MainFields, Vec<u8>)>,
}

#[derive(Default)]
pub struct Assembler {
    sender: Option<Sender>,
    frame: Option<Frame>,
    order: OrderCache,
    /// The length of the last codestream, as a guess at the next.
    last_length: usize,
    /// The times that a sender has started anew, or another has taken its place.
    pub restarts: u64,
}

impl Assembler {
    /// Adds to `outcomes` the codestreams that this packet ends. Returns the count of packets lost before it.
    pub fn push(&mut self, packet: &Packet, limit: usize, outcomes: &mut Vec<Outcome>) -> u32 {
        let Header { scan, sequence_high, kind } = packet.header;
        let identity = (packet.timestamp, scan);
        let sequence = u32::from(sequence_high) << 16 | u32::from(packet.sequence);
        // The rest of a long header is not searched, since a comment in it can hold any bytes.
        let continues_header = self.frame.as_ref().zip(self.sender.as_ref()).is_some_and(|(frame, sender)| {
            (frame.stage, frame.identity, sender.next_sequence & SEQUENCE_MASK) == (Stage::Header, identity, sequence)
        });
        let codestream_start = codestream_start(packet).filter(|_| !continues_header);
        let has_jumped = |sender: &Sender| {
            let step = |&(last, _): &Identity| packet.timestamp.wrapping_sub(last);
            !sender.recent.contains(&identity) && sender.recent.back().map(step) > Some(MAX_TIMESTAMP_STEP)
        };
        let same_sender = self.sender.as_ref().filter(|sender| sender.ssrc == packet.ssrc);
        let lost = match same_sender.map(|sender| (sender, sequence.wrapping_sub(sender.next_sequence) & SEQUENCE_MASK))
        {
            Some((sender, ahead)) if ahead == 0 || (ahead <= SEQUENCE_MASK / 2 && !has_jumped(sender)) => ahead,
            Some((sender, _)) if codestream_start.is_none() || sender.recent.contains(&identity) => return 0,
            _ => {
                outcomes.extend(self.finish(Ending::Gap));
                self.restarts += u64::from(self.sender.take().is_some());
                0
            }
        };

        let ends_the_last = |frame: &Frame| {
            frame.identity != identity || (codestream_start.is_some() && (frame.stage != Stage::Header || lost > 0))
        };
        if self.frame.as_ref().is_some_and(ends_the_last) {
            outcomes.extend(self.finish(Ending::Gap));
        }
        let new_sender = || Sender { ssrc: packet.ssrc, next_sequence: 0, recent: VecDeque::new(), reusable: None };
        let sender = self.sender.get_or_insert_with(new_sender);
        sender.next_sequence = sequence + 1;

        if let Some(frame) = &mut self.frame {
            frame.add(kind, packet.payload, lost > 0, limit);
        } else if codestream_start.is_some() || sender.recent.back().is_some_and(|&last| last != identity) {
            // Other packets are padding behind a codestream, or belong to one that began before we joined.
            sender.recent.drain(..sender.recent.len().saturating_sub(RECENT_CODESTREAMS - 1));
            sender.recent.push_back(identity);
            let frame = self.frame.insert(Frame {
                identity,
                times: Times::of(packet.buffer),
                stage: Stage::Header,
                main: MainFields::default(),
                bytes: Vec::with_capacity((self.last_length + self.last_length / 8).min(limit)),
                runs: PrecinctRuns::default(),
                has_gap: false,
            });
            frame.add(kind, codestream_start.unwrap_or(packet.payload), codestream_start.is_none(), limit);
        }
        if packet.marker {
            outcomes.extend(self.finish(Ending::MarkerBit));
        }
        lost
    }

    /// Ends the codestream that is arriving, if there is one.
    pub fn finish(&mut self, ending: Ending) -> Option<Outcome> {
        let mut frame = self.frame.take()?;
        self.last_length = frame.bytes.len();
        frame.runs.end(frame.bytes.len(), ending);
        Some(restore(frame, ending, &mut self.sender.as_mut()?.reusable, &mut self.order))
    }
}

/// The payload from SOC on, if a codestream starts in this packet. Padding before it can have any value.
fn codestream_start<'a>(packet: &Packet<'a>) -> Option<&'a [u8]> {
    let Kind::Main { .. } = packet.header.kind else { return None };
    find_signature(packet.payload).map(|padding| &packet.payload[padding..])
}

fn restore(
    mut frame: Frame,
    ending: Ending,
    reusable: &mut Option<(MainFields, Vec<u8>)>,
    order: &mut OrderCache,
) -> Outcome {
    let has_own_headers = frame.stage == Stage::Body;
    let (main, headers) = match (frame.stage, &*reusable) {
        (Stage::TooLong(limit), _) => return Err(Dropped::TooLong(limit)),
        (Stage::Body, _) => (frame.main, Headers::parse(&frame.bytes)?),
        (_, Some((main, bytes))) => (*main, Headers::parse(bytes)?),
        (_, None) => return Err(Dropped::HeaderLost),
    };
    if main.caching {
        return Err(Dropped::Caching);
    }
    if headers.image.area.size().area() > MAX_PIXELS {
        return Err(Dropped::TooManyPixels);
    }

    let is_unbroken = has_own_headers && !frame.has_gap;
    let has_gap = !is_unbroken || ending == Ending::Gap;
    let length = match is_unbroken.then(|| headers.codestream_length(&frame.bytes)) {
        Some(Ok(length)) => Ok(length),
        Some(Err(fault)) if !has_gap => Err(fault.into()),
        _ => Err(Dropped::BodyLost),
    };
    let conceal = || {
        let (received, runs) = (&frame.bytes[..], &frame.runs);
        let order = order.get(&headers, received.len()).filter(|order| order.signal() == main.order)?;
        Damaged { headers: &headers, has_own_headers, received, runs, has_gap }.conceal(order)
    };
    let concealed = length.is_err().then(conceal).flatten();
    let (header_length, has_colour_transform) = (headers.length(), headers.has_colour_transform());
    let image = headers.image;
    if has_own_headers {
        let keep = main.reusable && header_length <= MAX_REUSED_BYTES;
        *reusable = keep.then(|| (main, frame.bytes[..header_length].to_vec()));
    }
    let codestream = match concealed {
        Some(codestream) => codestream,
        None => {
            frame.bytes.truncate(length?);
            frame.bytes
        }
    };
    Ok(Picture {
        codestream,
        image,
        has_colour_transform,
        scan: frame.identity.1,
        colour: main.colour,
        times: frame.times,
        concealed: length.is_err(),
    })
}

//! The parser's state: how its input is read, and what it has told downstream.

use gst::prelude::*;
use gst::{ClockTime, FlowError, FlowSuccess};

use super::caps;
use super::outlet::Outlet;
use crate::codec::boxes::{NotFound, Prefix, find_codestream, is_high_throughput};
use crate::codec::framer::{Framer, Piece, find_start};
use crate::codec::syntax::{Headers, SyntaxError};
use crate::plugin::common::codestream_caps::{BARE, BOXED, HIGH_THROUGHPUT, JPH_FILE};
use crate::plugin::common::raw_caps::frame_duration;

/// How much of a file is held while the boxes before its codestream come.
const MAX_HELD_BYTES: usize = 16 << 20;

/// It holds from the first codestream until the next caps.
enum Mode {
    /// With the bytes so far. Events wait on the sink pad.
    Undecided(Vec<u8>),
    /// Not HT.
    Passthrough,
    /// Each buffer is a sample of a container.
    Samples,
    Bytes(Framer),
}

pub struct Stream {
    mode: Mode,
    /// The fields of the input caps.
    labels: gst::Structure,
    /// The fields of the caps last sent.
    sent: Option<gst::Structure>,
    media_type: &'static str,
    has_had_input: bool,
    /// For a stream of bytes: the time that its frames count from, and their count.
    clock: (Option<ClockTime>, u64),
}

pub struct Pads<'a> {
    pub element: &'a gst::Bin,
    pub sink: &'a gst::Pad,
    pub src: &'a gst::Pad,
    pub outlet: &'a Outlet,
}

impl Default for Stream {
    fn default() -> Stream {
        Stream::new(gst::Structure::new_empty(BARE))
    }
}

impl Stream {
    pub fn new(labels: gst::Structure) -> Stream {
        let mode = Mode::Undecided(Vec::new());
        Stream { mode, labels, sent: None, media_type: BARE, has_had_input: false, clock: (None, 0) }
    }

    pub fn has_labels(&self, labels: &gst::StructureRef) -> bool {
        *self.labels == *labels
    }

    /// Whether serialised events can go downstream, which they must not before the caps.
    pub fn passes_events(&self) -> bool {
        self.sent.is_some()
    }

    pub fn has_had_input(&self) -> bool {
        self.has_had_input
    }

    pub fn flush(&mut self) {
        match &mut self.mode {
            Mode::Undecided(held) => held.clear(),
            Mode::Bytes(framer) => *framer = Framer::default(),
            _ => {}
        }
        self.clock = (None, 0);
    }

    /// Frames that were cut from bytes have times, and need a segment of times.
    pub fn translate(&self, event: gst::Event) -> gst::Event {
        match (event.view(), &self.mode) {
            (gst::EventView::Segment(old), Mode::Bytes(_) | Mode::Samples)
                if old.segment().format() != gst::Format::Time =>
            {
                gst::event::Segment::builder(&gst::FormattedSegment::<ClockTime>::new()).seqnum(old.seqnum()).build()
            }
            _ => event,
        }
    }

    pub fn chain(&mut self, pads: &Pads, buffer: gst::Buffer) -> Result<FlowSuccess, FlowError> {
        self.has_had_input = true;
        match &mut self.mode {
            Mode::Undecided(_) => self.decide(pads, buffer),
            Mode::Passthrough => pads.src.push(buffer),
            Mode::Samples => self.push_sample(pads, &buffer),
            Mode::Bytes(framer) => {
                framer.push(&buffer.map_readable().or(Err(FlowError::Error))?);
                let has_rate = self.duration().is_some();
                self.clock.0 = if has_rate { self.clock.0.or(buffer.pts()) } else { buffer.pts() };
                self.push_pieces(pads, false)
            }
        }
    }

    /// Pushes what is left of a stream of bytes.
    pub fn push_rest(&mut self, pads: &Pads) -> Result<FlowSuccess, FlowError> {
        self.push_pieces(pads, true)
    }

    fn decide(&mut self, pads: &Pads, buffer: gst::Buffer) -> Result<FlowSuccess, FlowError> {
        let Mode::Undecided(held) = &mut self.mode else { return Err(FlowError::Error) };
        held.extend_from_slice(&buffer.map_readable().or(Err(FlowError::Error))?);
        let codestream = find_codestream(held).map(|prefix| &held[prefix.length..]);
        let is_whole =
            codestream.is_ok_and(|bytes| Headers::parse(bytes).is_ok_and(|it| it.codestream_length(bytes).is_ok()));
        let segment = pads.sink.sticky_event::<gst::event::Segment>(0);
        let is_timed = segment.is_some_and(|event| event.segment().format() == gst::Format::Time);
        let is_sample =
            self.labels.get("alignment") == Ok("frame") || (is_timed && (is_whole || buffer.duration().is_some()));
        let is_ht = match codestream {
            Ok(codestream) => is_high_throughput(codestream),
            Err(_) if self.labels.has_name(HIGH_THROUGHPUT) || self.labels.has_name(JPH_FILE) => true,
            Err(NotFound::CutShort) if !is_sample && held.len() < MAX_HELD_BYTES => return Ok(FlowSuccess::Ok),
            // `openjpegenc` misspells its box, and `jpeg2000parse` searches past it.
            Err(_) => match find_start(held, 0) {
                Some(start) => is_high_throughput(&held[start..]),
                // A damaged first frame must not decide for the stream.
                None => {
                    warn_of_skipped(pads, std::mem::take(held).len());
                    return Ok(FlowSuccess::Ok);
                }
            },
        };
        let buffer =
            if held.len() == buffer.size() { buffer } else { gst::Buffer::from_mut_slice(std::mem::take(held)) };
        if let Err(error) = pads.outlet.route(pads.element, is_ht) {
            gst::element_error!(pads.element, gst::CoreError::Pad, ("Cannot plug in jpeg2000parse: {error}"));
            return Err(FlowError::Error);
        }
        match (is_ht, is_sample) {
            (false, _) => self.pass_through(pads),
            (true, true) => self.mode = Mode::Samples,
            (true, false) => self.mode = Mode::Bytes(Framer::default()),
        }
        self.chain(pads, buffer)
    }

    pub fn pass_through(&mut self, pads: &Pads) {
        self.mode = Mode::Passthrough;
        self.send_caps(pads, self.labels.clone());
    }

    fn send_caps(&mut self, pads: &Pads, fields: gst::Structure) {
        // A refusal comes back from the next push.
        pads.src.push_event(gst::event::Caps::new(&gst::Caps::from(fields.clone())));
        if self.sent.replace(fields).is_none() {
            let mut held = Vec::new();
            pads.sink.sticky_events_foreach(|event| {
                held.extend((event.type_() > gst::EventType::Caps).then(|| event.clone()));
                std::ops::ControlFlow::Continue(gst::EventForeachAction::Keep)
            });
            held.into_iter().for_each(|event| _ = pads.src.push_event(self.translate(event)));
        }
    }

    /// Takes the boxes off a sample's codestream, or off both if it has one for each field.
    fn push_sample(&mut self, pads: &Pads, sample: &gst::Buffer) -> Result<FlowSuccess, FlowError> {
        let bytes = sample.map_readable().or(Err(FlowError::Error))?;
        let (first, mut codestreams, mut end) = (find_codestream(&bytes).unwrap_or_default(), Vec::new(), 0);
        while let Ok(prefix) = find_codestream(&bytes[end..]) {
            let (start, rest) = (end + prefix.length, &bytes[end + prefix.length..]);
            end =
                start + Headers::parse(rest).and_then(|headers| headers.codestream_length(rest)).unwrap_or(rest.len());
            codestreams.push(sample.copy_region(gst::BufferCopyFlags::MEMORY, start..end).or(Err(FlowError::Error))?);
        }
        if codestreams.is_empty() {
            // The decoder counts and reports it.
            codestreams.push(sample.clone());
        }
        let mut empty = gst::Buffer::new();
        sample.copy_into(empty.make_mut(), gst::BUFFER_COPY_METADATA, ..).or(Err(FlowError::Error))?;
        let is_labelled = self.label(pads, &bytes[first.length..], first)?;
        drop(bytes);
        if is_labelled { self.push(pads, empty, codestreams) } else { Ok(FlowSuccess::Ok) }
    }

    fn push_pieces(&mut self, pads: &Pads, at_end: bool) -> Result<FlowSuccess, FlowError> {
        while let Mode::Bytes(framer) = &mut self.mode
            && let Some(piece) = framer.next(at_end)
        {
            match piece {
                Piece::Skipped(count) => warn_of_skipped(pads, count),
                Piece::Codestream { bytes, prefix, is_whole } => {
                    let mut empty = self.next_timed_buffer();
                    if !is_whole {
                        empty.make_mut().set_flags(gst::BufferFlags::CORRUPTED);
                    }
                    if self.label(pads, &bytes, prefix)? {
                        self.push(pads, empty, vec![gst::Buffer::from_slice(bytes)])?;
                    }
                }
            }
        }
        Ok(FlowSuccess::Ok)
    }

    fn duration(&self) -> Option<ClockTime> {
        frame_duration(self.rate()?)
    }

    /// Of codestreams.
    fn rate(&self) -> Option<gst::Fraction> {
        let rate = self.labels.get::<gst::Fraction>("framerate").ok().filter(|rate| rate.numer() > 0)?;
        let each_frame = if self.labels.get("interlace-mode") == Ok("alternate") { 2 } else { 1 };
        Some(gst::Fraction::new(rate.numer().checked_mul(each_frame)?, rate.denom()))
    }

    fn next_timed_buffer(&mut self) -> gst::Buffer {
        let ((origin, index), mut buffer) = (self.clock, gst::Buffer::new());
        self.clock.1 += 1;
        let time = |index: u64| {
            let rate = self.rate()?;
            let since = (ClockTime::SECOND * rate.denom() as u64).mul_div_floor(index, rate.numer() as u64)?;
            origin.unwrap_or_default().checked_add(since)
        };
        let fields = buffer.make_mut();
        fields.set_pts(time(index).or(origin));
        fields.set_dts(fields.pts());
        fields.set_duration(time(index + 1).opt_sub(time(index)));
        buffer
    }

    /// Sends new caps if the codestream needs them. Says whether there are any, which a damaged first one cannot give.
    fn label(&mut self, pads: &Pads, codestream: &[u8], prefix: Prefix) -> Result<bool, FlowError> {
        if let Some(feature) = prefix.unsupported {
            let cause = SyntaxError::Unsupported(feature);
            gst::element_error!(pads.element, gst::StreamError::Format, ("Cannot read a frame: {cause}"));
            return Err(FlowError::Error);
        }
        match Headers::parse(codestream) {
            Ok(headers) => {
                if pads.src.check_reconfigure() || self.sent.is_none() {
                    self.media_type = caps::media_type(&pads.src.peer_query_caps(None));
                }
                let mut fields = caps::describe(&self.labels, &headers, prefix.colour);
                fields.set_name(self.media_type);
                if self.sent.as_ref() != Some(&fields) {
                    self.send_caps(pads, fields);
                }
            }
            Err(_) if self.sent.is_some() => {}
            Err(cause) => {
                gst::element_warning!(pads.element, gst::StreamError::Decode, ("A frame is dropped: {cause}"))
            }
        }
        Ok(self.sent.is_some())
    }

    /// `buffer` has the frame's times, flags and metas.
    fn push(
        &self,
        pads: &Pads,
        mut buffer: gst::Buffer,
        codestreams: Vec<gst::Buffer>,
    ) -> Result<FlowSuccess, FlowError> {
        for codestream in codestreams {
            if self.media_type == BOXED {
                let header = [(codestream.size() as u32).saturating_add(8).to_be_bytes(), *b"jp2c"].concat();
                buffer.append(gst::Buffer::from_mut_slice(header));
            }
            buffer.append(codestream);
        }
        pads.src.push(buffer)
    }
}

fn warn_of_skipped(pads: &Pads, count: usize) {
    gst::element_warning!(pads.element, gst::StreamError::Decode, ("Skipped {count} bytes that are no codestream"));
}

//! The payloader's behaviour.

use std::sync::{LazyLock, Mutex};

use gst::glib;
use gst::subclass::prelude::*;
use gst_rtp::prelude::*;
use gst_rtp::subclass::prelude::*;

use super::fragments::{Fragment, Fragmenter, MIN_PAYLOAD_BYTES};
use super::timing::{Pacer, PictureTiming, Timeline};
use crate::codec::syntax::{Headers, SyntaxError};
use crate::plugin::common::factory;
use crate::plugin::rtp::caps::{self, CLOCK_RATE, ENCODING_NAME, InputCaps};
use crate::plugin::rtp::header::{HEADER_BYTES, Header};
use crate::plugin::rtp::logging::CAT;

const BOTH_HEADERS_BYTES: usize = rtp_types::RtpPacket::MIN_RTP_PACKET_LEN + HEADER_BYTES;
/// The packets in a buffer list. A default socket buffer holds about three such bursts.
const BURST: usize = 32;
const DEFAULT_PACING: f64 = 0.8;

#[derive(Default)]
struct State {
    source: InputCaps,
    segment: gst::FormattedSegment<gst::ClockTime>,
    timeline: Timeline,
    fragmenter: Fragmenter,
    parameters: Option<gst::Structure>,
    /// The extended sequence number of the last packet.
    last_sequence: Option<u32>,
}

#[derive(glib::Properties)]
#[properties(wrapper_type = super::Payloader)]
pub struct Payloader {
    #[property(get, set, nick = "Pacing", blurb = "Share of a frame's duration over which the sink sends its packets",
        minimum = 0.0, maximum = 1.0, default = DEFAULT_PACING, mutable_playing)]
    pacing: Mutex<f64>,
    /// The pipeline's, which sinks add to each buffer's time.
    latency: Mutex<gst::ClockTime>,
    state: Mutex<State>,
}

#[glib::object_subclass]
impl ObjectSubclass for Payloader {
    const NAME: &'static str = "GstRtpJ2kSclPay";
    type Type = super::Payloader;
    type ParentType = gst_rtp::RTPBasePayload;

    fn new() -> Payloader {
        Payloader { pacing: DEFAULT_PACING.into(), latency: Mutex::default(), state: Mutex::default() }
    }
}

#[glib::derived_properties]
impl ObjectImpl for Payloader {
    fn constructed(&self) {
        self.parent_constructed();
        self.obj().set_options("video", true, ENCODING_NAME, CLOCK_RATE);
    }
}

impl GstObjectImpl for Payloader {}

impl ElementImpl for Payloader {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "RTP JPEG 2000 payloader (RFC 9828)",
                "Codec/Payloader/Network/RTP",
                "Puts JPEG 2000 codestreams into RTP packets with resync points",
                factory::AUTHOR,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> = LazyLock::new(|| {
            factory::pad_templates(
                caps::codestreams_template(),
                caps::packets_template(Some(gst::IntRange::new(96, 127))),
            )
        });
        &*TEMPLATES
    }

    fn change_state(&self, transition: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        if transition == gst::StateChange::ReadyToPaused {
            *self.state.lock().unwrap() = State::default();
        }
        self.parent_change_state(transition)
    }
}

impl RTPBasePayloadImpl for Payloader {
    fn set_caps(&self, caps: &gst::Caps) -> Result<(), gst::LoggableError> {
        self.state.lock().unwrap().source = caps.structure(0).map(InputCaps::new).unwrap_or_default();
        // The parameters follow with the first codestream, since only that tells the depth.
        if !self.obj().src_pad().has_current_caps() {
            self.obj().set_outcaps(None)?;
        }
        Ok(())
    }

    fn handle_buffer(&self, buffer: gst::Buffer) -> Result<gst::FlowSuccess, gst::FlowError> {
        let bytes = buffer.map_readable().map_err(|_| gst::FlowError::Error)?;
        let (fragments, picture, parameters) = self.cut(&buffer, &bytes).map_err(|fault| {
            gst::element_imp_error!(
                self,
                gst::StreamError::Format,
                ("The buffer is not one JPEG 2000 codestream: {fault}")
            );
            gst::FlowError::Error
        })?;
        self.set_parameters(parameters)?;

        let (segment, share) = (self.state.lock().unwrap().segment.clone(), *self.pacing.lock().unwrap());
        let pacer = Pacer::new(&segment, picture, share, self.due_now());
        let bursts = fragments.len().div_ceil(BURST);
        for (index, burst) in fragments.chunks(BURST).enumerate() {
            let dts = pacer.as_ref().and_then(|pacer| pacer.dts(index, bursts));
            let mut list = gst::BufferList::new_sized(burst.len());
            let packets = list.make_mut();
            for (fragment, sequence) in burst.iter().zip(self.take_sequence(burst.len())) {
                let header = Header { scan: picture.scan, sequence_high: (sequence >> 16) as u8, kind: fragment.kind };
                packets.add(packet(&buffer, fragment, header, (picture.pts, dts)).ok_or(gst::FlowError::Error)?);
            }
            self.obj().push_list(list)?;
        }
        Ok(gst::FlowSuccess::Ok)
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        let gst::EventView::Segment(new) = event.view() else { return self.parent_sink_event(event) };
        // File sources count in bytes, which the base class cannot turn into timestamps.
        let in_time = new.segment().downcast_ref().cloned();
        let segment = in_time.clone().unwrap_or_default();
        let replacement =
            in_time.is_none().then(|| gst::event::Segment::builder(&segment).seqnum(event.seqnum()).build());
        let mut state = self.state.lock().unwrap();
        state.segment = segment;
        drop(state);
        self.parent_sink_event(replacement.unwrap_or(event))
    }

    fn src_event(&self, event: gst::Event) -> bool {
        if let gst::EventView::Latency(latency) = event.view() {
            *self.latency.lock().unwrap() = latency.latency();
        }
        self.parent_src_event(event)
    }
}

impl Payloader {
    fn cut(
        &self,
        buffer: &gst::BufferRef,
        bytes: &[u8],
    ) -> Result<(Vec<Fragment>, PictureTiming, gst::Structure), SyntaxError> {
        let max_payload = (self.obj().mtu() as usize).saturating_sub(BOTH_HEADERS_BYTES).max(MIN_PAYLOAD_BYTES);
        let headers = Headers::parse(bytes)?;
        let State { source, segment, timeline, fragmenter, .. } = &mut *self.state.lock().unwrap();
        let fragments = fragmenter.cut(bytes, &headers, source.colour(&headers), max_payload)?;
        let mut picture = timeline.place(buffer, source);
        timeline.align(&mut picture, source, segment);
        Ok((fragments, picture, source.parameters(&headers, picture.scan)))
    }

    fn set_parameters(&self, parameters: gst::Structure) -> Result<(), gst::FlowError> {
        if self.state.lock().unwrap().parameters.as_ref() == Some(&parameters) {
            return Ok(());
        }
        if self.obj().set_outcaps(Some(&parameters)).is_err() {
            gst::warning!(CAT, imp = self, "Downstream does not take {parameters}");
            let is_flushing = self.obj().src_pad().pad_flags().contains(gst::PadFlags::FLUSHING);
            return Err(if is_flushing { gst::FlowError::Flushing } else { gst::FlowError::NotNegotiated });
        }
        self.state.lock().unwrap().parameters = Some(parameters);
        Ok(())
    }

    /// The running time of a buffer that the sink would send at this moment.
    fn due_now(&self) -> Option<gst::ClockTime> {
        // In other states the element can have a clock, but not yet the base time that goes with it.
        let is_playing = self.obj().current_state() == gst::State::Playing;
        is_playing.then(|| self.obj().current_running_time())??.checked_sub(*self.latency.lock().unwrap())
    }

    /// The extended sequence numbers of the next `count` packets. The base class writes their low 16 bits.
    fn take_sequence(&self, count: usize) -> impl Iterator<Item = u32> {
        // This is the last number sent, but the next one after a start or a new `seqnum-offset`.
        let base = self.obj().seqnum();
        let last_sequence = &mut self.state.lock().unwrap().last_sequence;
        let first = last_sequence.filter(|&last| last as u16 == base as u16).map_or(base, |last| last.wrapping_add(1));
        *last_sequence = Some(first.wrapping_add(count as u32 - 1));
        (0..count as u32).map(move |index| first.wrapping_add(index))
    }
}

/// Both headers, and then a share of the codestream's memory. The base class fills in most of RTP's header.
fn packet(
    codestream: &gst::Buffer,
    fragment: &Fragment,
    header: Header,
    (pts, dts): (Option<gst::ClockTime>, Option<gst::ClockTime>),
) -> Option<gst::Buffer> {
    let (mut headers, payload_header) = ([0; BOTH_HEADERS_BYTES], header.to_bytes());
    let rtp = rtp_types::RtpPacketBuilder::new().payload_type(0).marker_bit(fragment.holds_end);
    rtp.payload(&payload_header[..]).write_into(&mut headers).ok()?;
    let mut buffer = gst::Buffer::new();
    let packet = buffer.get_mut()?;
    packet.append_memory(gst::Memory::from_mut_slice(headers));
    codestream.copy_into(packet, gst::BufferCopyFlags::MEMORY, fragment.bytes.clone()).ok()?;
    packet.set_pts(pts);
    packet.set_dts(dts);
    if fragment.bytes.start == 0 {
        packet.set_flags(codestream.flags() & gst::BufferFlags::DISCONT);
    }
    if fragment.holds_end {
        packet.set_flags(gst::BufferFlags::MARKER);
    }
    Some(buffer)
}

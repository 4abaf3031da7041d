//! The depayloader's behaviour.

use std::collections::HashSet;
use std::mem::{self, Discriminant};
use std::sync::{LazyLock, Mutex};

use gst::glib;
use gst::subclass::prelude::*;
use gst_rtp::prelude::*;
use gst_rtp::rtp_buffer::{RTPBuffer, Readable};
use gst_rtp::subclass::prelude::*;
use gst_video::VideoBufferFlags;
use gst_video::prelude::VideoBufferExt;

use super::assembler::{Assembler, Dropped, Outcome, Packet, Picture, Times};
use super::conceal::Ending;
use crate::plugin::common::codestream_caps::{BARE, knows_fields};
use crate::plugin::common::factory;
use crate::plugin::rtp::caps::{self, SessionCaps, picture_duration};
use crate::plugin::rtp::header::{Header, Scan};
use crate::plugin::rtp::logging::CAT;

const DEFAULT_MAX_FRAME_SIZE: u32 = 128 << 20;

#[derive(Clone, Copy, Default)]
struct Counts {
    packets_received: u64,
    packets_lost: u64,
    packets_invalid: u64,
    frames_whole: u64,
    frames_concealed: u64,
    frames_dropped: u64,
    frames_missing: u64,
    sender_restarts: u64,
}

impl Counts {
    fn named(self) -> [(&'static str, u64); 8] {
        [
            ("packets-received", self.packets_received),
            ("packets-lost", self.packets_lost),
            ("packets-invalid", self.packets_invalid),
            ("frames-whole", self.frames_whole),
            ("frames-concealed", self.frames_concealed),
            ("frames-dropped", self.frames_dropped),
            ("frames-missing", self.frames_missing),
            ("sender-restarts", self.sender_restarts),
        ]
    }
}

struct State {
    max_frame_size: u32,
    session: SessionCaps,
    assembler: Assembler,
    counts: Counts,
    /// The last picture's time, and the count of dropped frames by then.
    last_output: Option<(gst::ClockTime, u64)>,
    /// Each reason is posted once.
    reported: HashSet<Discriminant<Dropped>>,
}

impl State {
    fn new(max_frame_size: u32) -> State {
        let (session, assembler, counts, last_output, reported) = Default::default();
        State { max_frame_size, session, assembler, counts, last_output, reported }
    }

    /// Counts the pictures of which nothing has arrived, by the gap since the last.
    fn count_missing(&mut self, pts: gst::ClockTime, duration: gst::ClockTime) {
        if let Some((last, dropped)) = self.last_output.replace((pts, self.counts.frames_dropped)) {
            let steps = (pts.saturating_sub(last) + duration / 2).nseconds().checked_div(duration.nseconds());
            self.counts.frames_missing += steps.unwrap_or(0).saturating_sub(1 + self.counts.frames_dropped - dropped);
        }
    }
}

pub struct Depayloader {
    state: Mutex<State>,
}

#[glib::object_subclass]
impl ObjectSubclass for Depayloader {
    const NAME: &'static str = "GstRtpJ2kSclDepay";
    type Type = super::Depayloader;
    type ParentType = gst_rtp::RTPBaseDepayload;

    fn new() -> Depayloader {
        Depayloader { state: State::new(DEFAULT_MAX_FRAME_SIZE).into() }
    }
}

impl ObjectImpl for Depayloader {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<[glib::ParamSpec; 2]> = LazyLock::new(|| {
            let size = glib::ParamSpecUInt::builder("max-frame-size").minimum(1).default_value(DEFAULT_MAX_FRAME_SIZE);
            let stats = glib::ParamSpecBoxed::builder::<gst::Structure>("stats").read_only();
            [
                size.nick("Largest frame").blurb("Bytes past which a codestream is dropped").mutable_playing().build(),
                stats.nick("Statistics").blurb("Counts of packets and of whole, concealed and dropped frames").build(),
            ]
        });
        &*PROPERTIES
    }

    fn set_property(&self, _id: usize, value: &glib::Value, _max_frame_size: &glib::ParamSpec) {
        self.state.lock().unwrap().max_frame_size = value.get().expect("GObject checks the type");
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        match pspec.name() {
            "stats" => self.stats().into(),
            _ => self.state.lock().unwrap().max_frame_size.into(),
        }
    }
}

impl GstObjectImpl for Depayloader {}

impl ElementImpl for Depayloader {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "RTP JPEG 2000 depayloader (RFC 9828)",
                "Codec/Depayloader/Network/RTP",
                "Restores JPEG 2000 codestreams from RTP packets, and conceals lost packets",
                factory::AUTHOR,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> =
            LazyLock::new(|| factory::pad_templates(caps::packets_template(None), caps::codestreams_template()));
        &*TEMPLATES
    }

    fn change_state(&self, transition: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        if transition == gst::StateChange::ReadyToPaused {
            let mut state = self.state.lock().unwrap();
            *state = State::new(state.max_frame_size);
        }
        let success = self.parent_change_state(transition)?;
        if transition == gst::StateChange::PausedToReady {
            self.state.lock().unwrap().assembler = Assembler::default();
        }
        Ok(success)
    }
}

impl RTPBaseDepayloadImpl for Depayloader {
    fn set_caps(&self, caps: &gst::Caps) -> Result<(), gst::LoggableError> {
        self.state.lock().unwrap().session = caps.structure(0).map(SessionCaps::new).unwrap_or_default();
        Ok(())
    }

    fn process_rtp_packet(&self, rtp: &RTPBuffer<Readable>) -> Option<gst::Buffer> {
        let mut outcomes = Vec::new();
        {
            // The bindings pass a copy of the base class's mapping. Reading the payload through it can map more
            // memory, which nobody would unmap, so the packet is mapped again here.
            let rtp = RTPBuffer::from_buffer_readable(rtp.buffer()).ok()?;
            let State { max_frame_size, assembler, counts, .. } = &mut *self.state.lock().unwrap();
            counts.packets_received += 1;
            let Some((header, payload)) = rtp.payload().ok().and_then(Header::split) else {
                counts.packets_invalid += 1;
                return None;
            };
            let (ssrc, sequence, timestamp, marker) = (rtp.ssrc(), rtp.seq(), rtp.timestamp(), rtp.is_marker());
            let packet = Packet { ssrc, sequence, timestamp, marker, buffer: rtp.buffer(), header, payload };
            counts.packets_lost += u64::from(assembler.push(&packet, *max_frame_size as usize, &mut outcomes));
            counts.sender_restarts += mem::take(&mut assembler.restarts);
        }
        outcomes.into_iter().for_each(|outcome| self.handle_outcome(outcome));
        None
    }

    fn handle_event(&self, event: gst::Event) -> bool {
        match event.type_() {
            gst::EventType::FlushStop => {
                let state = &mut *self.state.lock().unwrap();
                (state.assembler, state.last_output) = Default::default();
            }
            gst::EventType::Eos => {
                let last = self.state.lock().unwrap().assembler.finish(Ending::Gap);
                last.into_iter().for_each(|outcome| self.handle_outcome(outcome));
                self.summarise();
            }
            _ => {}
        }
        self.parent_handle_event(event)
    }

    /// The base class would announce a gap in the video for each packet, though the frame most often comes out.
    fn packet_lost(&self, _event: &gst::EventRef) -> bool {
        true
    }
}

impl Depayloader {
    fn handle_outcome(&self, outcome: Outcome) {
        match outcome {
            Ok(picture) => self.push(picture),
            Err(reason) => self.report(reason),
        }
    }

    fn push(&self, picture: Picture) {
        let Picture {
            codestream,
            image,
            has_colour_transform,
            scan,
            colour,
            times: Times { pts, reference },
            concealed,
        } = picture;
        let session = {
            let state = &mut *self.state.lock().unwrap();
            if let Some((pts, duration)) = pts.zip(picture_duration(state.session.framerate, scan)) {
                state.count_missing(pts, duration);
            }
            let State { session, counts, .. } = state;
            *(if concealed { &mut counts.frames_concealed } else { &mut counts.frames_whole }) += 1;
            *session
        };
        let (element, mut caps) = (self.obj(), session.caps(&image, has_colour_transform, scan, colour));
        let mut buffer = gst::Buffer::from_mut_slice(codestream);
        let frame = buffer.make_mut();
        frame.set_pts(pts);
        frame.set_dts(pts);
        frame.set_duration(picture_duration(session.framerate, scan));
        if let Some((clock, time)) = reference {
            gst::ReferenceTimestampMeta::add(frame, &clock, time, None);
        }
        if concealed {
            frame.set_flags(gst::BufferFlags::CORRUPTED);
        }
        if scan != Scan::Progressive {
            let field = if scan.is_top() { VideoBufferFlags::TOP_FIELD } else { VideoBufferFlags::BOTTOM_FIELD };
            frame.set_video_flags(field | VideoBufferFlags::INTERLACED);
            if !knows_fields(&element.src_pad().peer_query_caps(None), BARE) {
                session.label_fields_as_pictures(caps.make_mut(), &image);
            }
        }

        if element.src_pad().current_caps().as_ref() != Some(&caps) {
            element.src_pad().push_event(gst::event::Caps::new(&caps));
        }
        // The base class hands a failure, also that of the caps, upstream.
        let _ = element.push(buffer);
    }

    fn report(&self, reason: Dropped) {
        gst::info!(CAT, imp = self, "Dropped a frame: {reason}");
        let is_first = {
            let State { counts, reported, .. } = &mut *self.state.lock().unwrap();
            counts.frames_dropped += 1;
            reported.insert(mem::discriminant(&reason))
        };
        if is_first {
            gst::element_imp_warning!(self, gst::StreamError::Decode, ("Dropped a frame: {reason}"));
        }
    }

    /// `gst-launch-1.0` prints this, and has no way to read `stats`.
    fn summarise(&self) {
        let counts = self.state.lock().unwrap().counts.named().map(|(name, count)| format!("{name}={count}")).join(" ");
        gst::element_imp_info!(self, gst::StreamError::Decode, ("The stream has ended"), ["{counts}"]);
    }

    fn stats(&self) -> gst::Structure {
        let mut stats = self.base_stats();
        self.state.lock().unwrap().counts.named().into_iter().for_each(|(name, count)| stats.set(name, count));
        stats
    }

    /// Our `stats` hides the base class's, whose fields applications also read.
    #[allow(unsafe_code)]
    fn base_stats(&self) -> gst::Structure {
        use glib::translate::ToGlibPtrMut;
        let mut value = glib::Value::for_value_type::<gst::Structure>();
        let (object, name) = (self.obj().as_ptr().cast(), c"GstRTPBaseDepayload::stats");
        // SAFETY: the object is alive, and the value has the property's type. The bindings drop a name's prefix.
        unsafe { glib::gobject_ffi::g_object_get_property(object, name.as_ptr(), value.to_glib_none_mut().0) };
        value.get().expect("the base class always has statistics")
    }
}

//! The engine threads' side: from outcomes to buffers downstream, and to messages.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use gst::prelude::*;
use gst::{ClockTime, FlowError, glib};
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoCodecFrameFlags};

use super::Htj2kEnc;
use super::bus::Bus;
use super::description::Description;
use super::meter::Meter;
use super::outbox::Outbox;
use super::refusal::Refusal;
use super::report::Sent;
use crate::codec::{Codestream, Plan, SettingError};
use crate::engine::{EncodeError, Finished, Halted, Notice, Outcome, Output};
use crate::task::encode::{Encode, Encoded};

/// Why a frame was not taken.
pub enum Failure {
    Setting(SettingError),
    Encode(EncodeError),
    /// Nothing that this element has to report.
    Flow(FlowError),
}

impl From<SettingError> for Failure {
    fn from(error: SettingError) -> Failure {
        Failure::Setting(error)
    }
}

impl From<EncodeError> for Failure {
    fn from(error: EncodeError) -> Failure {
        Failure::Encode(error)
    }
}

impl From<Halted> for Failure {
    fn from(_: Halted) -> Failure {
        Failure::Flow(FlowError::Flushing)
    }
}

impl Failure {
    pub fn post(&self, element: &Htj2kEnc) {
        match self {
            Failure::Setting(error) => gst::element_error!(element, gst::LibraryError::Settings, ("{error}")),
            Failure::Encode(EncodeError::Input(cause)) => {
                gst::element_error!(element, gst::StreamError::Format, ("A frame cannot be read: {cause}"));
            }
            Failure::Encode(EncodeError::Device { cause, .. }) => {
                gst::element_error!(element, gst::ResourceError::Failed, ("The GPU has failed: {cause}"));
            }
            Failure::Encode(error) => {
                gst::element_error!(element, gst::LibraryError::Encode, ("Cannot encode: {error}"))
            }
            Failure::Flow(_) => {}
        }
    }
}

/// What goes with a picture through the engine.
#[derive(Clone)]
pub struct Label {
    /// The base class's frame. A frame's second field has none.
    pub frame_number: Option<u32>,
    pub plan: Arc<Plan>,
    pub pts: Option<ClockTime>,
    pub duration: Option<ClockTime>,
    /// Stands in for a missing duration in the bit rate.
    pub since_last: Option<ClockTime>,
    pub running_time: Option<ClockTime>,
    pub queued: Instant,
    pub timecode: Option<String>,
    pub input_bytes: usize,
    /// The cap on the output buffer, or 0.
    pub target_bytes: u64,
    pub flags: VideoBufferFlags,
    pub post_message: bool,
}

impl Label {
    /// The labels of a frame's two fields, which start at these lines.
    pub fn into_fields(self, lines: [usize; 2]) -> [Label; 2] {
        let [first_flags, second_flags] =
            lines.map(|line| [VideoBufferFlags::TOP_FIELD, VideoBufferFlags::BOTTOM_FIELD][line]);
        let half = self.duration.map(|whole| whole / 2);
        let second = Label {
            frame_number: None,
            since_last: None,
            pts: self.pts.opt_saturating_add(half),
            duration: self.duration.opt_sub(half),
            running_time: self.running_time.opt_saturating_add(half),
            input_bytes: self.input_bytes / 2,
            flags: second_flags,
            ..self.clone()
        };
        [Label { duration: half, input_bytes: self.input_bytes.div_ceil(2), flags: first_flags, ..self }, second]
    }
}

pub struct Downstream {
    element: glib::WeakRef<Htj2kEnc>,
    pub bus: Bus,
    pub outbox: Outbox,
    meter: Mutex<Meter>,
    description: Mutex<Option<Arc<Description>>>,
    boxed: AtomicBool,
    pub refusal: Refusal,
    failed: AtomicBool,
    is_losing_frames: AtomicBool,
}

impl Downstream {
    pub fn new(element: &Htj2kEnc, unread: Arc<()>) -> Downstream {
        Downstream {
            element: element.downgrade(),
            bus: Bus::new(unread),
            outbox: Outbox::default(),
            meter: Mutex::new(Meter::new()),
            description: Mutex::default(),
            boxed: false.into(),
            refusal: Refusal::default(),
            failed: false.into(),
            is_losing_frames: false.into(),
        }
    }

    pub fn meter(&self) -> MutexGuard<'_, Meter> {
        self.meter.lock().unwrap()
    }

    pub fn describe(&self, element: &Htj2kEnc, description: Description) {
        *self.description.lock().unwrap() = Some(Arc::new(description));
        self.negotiate(element);
    }

    fn negotiate(&self, element: &Htj2kEnc) {
        let description = self.description.lock().unwrap().clone();
        if let Some(Ok(boxed)) = description.map(|description| description.negotiate(element)) {
            self.boxed.store(boxed, SeqCst);
        }
    }

    /// Posts the stream's first error, and no other.
    pub fn fail(&self, element: &Htj2kEnc, failure: &Failure) {
        if !self.failed.swap(true, SeqCst) {
            self.outbox.post_all(element);
            failure.post(element);
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(SeqCst)
    }

    pub fn after_flush(&self) {
        self.refusal.clear();
        self.failed.store(false, SeqCst);
    }

    pub fn warn_of_fallback(&self, cause: &str, will_retry: bool) {
        let Some(element) = self.element.upgrade() else { return };
        let outlook = if will_retry { "until the GPU works again" } else { "from here on" };
        gst::element_warning!(element, gst::ResourceError::Failed, ("Encoding on the CPU {outlook}: {cause}"));
    }

    fn push(
        &self,
        element: &Htj2kEnc,
        label: &Label,
        codestream: Codestream,
    ) -> (usize, Result<gst::FlowSuccess, FlowError>) {
        if element.src_pad().needs_reconfigure() {
            self.negotiate(element);
        }
        let mut buffer =
            gst::Buffer::from_mut_slice(if self.boxed.load(SeqCst) { codestream.boxed() } else { codestream });
        let (size, fields) = (buffer.size(), buffer.make_mut());
        fields.set_video_flags(label.flags);
        let Some(number) = label.frame_number else {
            fields.set_pts(label.pts);
            fields.set_dts(label.pts);
            fields.set_duration(label.duration);
            fields.set_flags(gst::BufferFlags::MARKER);
            return (size, element.src_pad().push(buffer));
        };
        let Some(mut frame) = element.frame(number as i32) else { return (size, Err(FlowError::Flushing)) };
        frame.set_output_buffer(buffer);
        frame.set_duration(label.duration);
        frame.set_flags(VideoCodecFrameFlags::SYNC_POINT);
        (size, element.finish_frame(frame))
    }

    fn send(&self, element: &Htj2kEnc, label: Label, finished: Finished<Encode>) {
        let Finished { output: Encoded { codestream, base_step }, complete, cost, last_batch } = finished;
        let began = Instant::now();
        self.meter().pushing.start(began);
        let (bytes, flow) = self.push(element, &label, codestream);
        let ended = Instant::now();
        self.refusal.record(flow);

        let mut meter = self.meter();
        meter.pushing.stop(ended);
        if flow == Err(FlowError::Flushing) {
            return;
        }
        let (push_time, since_last_push) = (ended - began, ended - meter.last_output);
        let sent = Sent { label, cost, last_batch, base_step, complete, bytes, push_time, since_last_push };
        let index = meter.note_output(&sent, ended);
        drop(meter);
        let admission = sent.label.post_message.then(|| self.bus.admit()).flatten();
        self.outbox.add(element, sent, index, admission);
    }

    /// The base class posts a QoS message for each such frame.
    fn drop_lost(&self, element: &Htj2kEnc, label: &Label, cause: &EncodeError) {
        if !self.is_losing_frames.swap(true, SeqCst) {
            gst::element_warning!(
                element,
                gst::StreamError::Encode,
                ("Frames are lost from {}: {cause}", label.pts.display())
            );
        }
        drop_frame(element, label.frame_number);
    }
}

pub fn drop_frame(element: &Htj2kEnc, number: Option<u32>) {
    if let Some(frame) = number.and_then(|number| element.frame(number as i32)) {
        // Nothing is pushed, so the result is not downstream's answer.
        element.finish_frame(frame).ok();
    }
}

impl Output<Encode> for Downstream {
    type Tag = Label;

    fn deliver(&self, label: Label, outcome: Outcome<Encode>) -> ControlFlow<()> {
        let Some(element) = self.element.upgrade() else { return ControlFlow::Break(()) };
        match outcome {
            Outcome::Finished(_) if self.refusal.stops_output() => drop_frame(&element, label.frame_number),
            Outcome::Finished(finished) => {
                self.is_losing_frames.store(false, SeqCst);
                self.send(&element, label, finished);
            }
            Outcome::Lost(cause) => self.drop_lost(&element, &label, &cause),
            Outcome::Failed(error) => {
                self.fail(&element, &error.into());
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    fn notify(&self, notice: Notice) {
        let Some(element) = self.element.upgrade() else { return };
        match notice {
            Notice::FellBack { cause, will_retry } => self.warn_of_fallback(&cause, will_retry),
            Notice::Returned => gst::element_info!(element, gst::ResourceError::Failed, ("Encoding on the GPU again")),
            Notice::Panicked(error) => self.fail(&element, &error.into()),
        }
    }
}

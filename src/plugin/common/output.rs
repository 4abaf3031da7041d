//! The engine threads' side of a stream: pushes finished pictures, measures them, and posts errors and notices.

use std::borrow::BorrowMut;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use gst::prelude::*;
use gst::{FlowError, glib};

use super::base_class::BaseClass;
use super::codec::{Codec, PictureInfo};
use super::failure::Failure;
use super::refusal::Refusal;
use super::reporter::Reporter;
use super::reports::frame_report;
use crate::engine::{self, Finished, Notice, Outcome};
use crate::metrics::meter::Meter;
use crate::metrics::{FrameReport, micros};

pub struct Output<C: Codec> {
    pub(super) element: glib::WeakRef<C::Element>,
    pub codec: C,
    pub reporter: Reporter,
    pub refusal: Refusal,
    meter: Mutex<Meter>,
    failed: AtomicBool,
    is_losing_frames: AtomicBool,
}

impl<C: Codec> Output<C> {
    pub fn new(element: &C::Element, reporter: Reporter) -> Self {
        Output {
            element: element.downgrade(),
            codec: C::default(),
            reporter,
            refusal: Refusal::default(),
            meter: Mutex::new(Meter::new(Instant::now())),
            failed: false.into(),
            is_losing_frames: false.into(),
        }
    }

    pub fn meter(&self) -> MutexGuard<'_, Meter> {
        self.meter.lock().unwrap()
    }

    /// Posts the stream's first error, after the reports of the frames before it.
    pub fn fail(&self, element: &C::Element, failure: &Failure) {
        if !self.failed.swap(true, SeqCst) {
            self.reporter.flush();
            failure.post(element);
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(SeqCst)
    }

    pub fn reset_after_flush(&self) {
        self.refusal.clear();
        self.failed.store(false, SeqCst);
    }

    fn push(&self, element: &C::Element, info: &PictureInfo, tag: C::Tag, finished: Finished<C::Task>) {
        let mut report = C::FrameReport::from(frame_report(info, &finished));
        self.meter().begin_push(Instant::now());
        let flow = self.codec.push(element, info, tag, finished.output, &mut report);
        self.refusal.record(flow);

        let (mut meter, common): (_, &mut FrameReport) = (self.meter(), report.borrow_mut());
        let now = Instant::now();
        common.push_us = micros(meter.end_push(now));
        if flow == Err(FlowError::Flushing) {
            return;
        }
        let media_time = info.duration.map(Duration::from).or(info.since_last).unwrap_or_default();
        common.frame_index = meter.count_output(now, common, media_time);
        let has_new_state = meter.state(now, false) != meter.posted_state;
        drop(meter);
        gst::log!(C::log().category, obj = element, "{report:?}");
        if info.post_message {
            self.reporter.post(move || C::frame_structure(&report));
        }
        if has_new_state {
            self.reporter.check_state();
        }
    }
}

impl<C: Codec> engine::Output<C::Task> for Output<C> {
    type Tag = (PictureInfo, C::Tag);

    fn deliver(&self, (info, tag): Self::Tag, outcome: Outcome<C::Task>) -> ControlFlow<()> {
        let Some(element) = self.element.upgrade() else { return ControlFlow::Break(()) };
        let drop_frame = || info.frame_number.into_iter().for_each(|number| element.drop_pending_frame(number));
        let was_losing_frames = self.is_losing_frames.swap(matches!(outcome, Outcome::Lost(_)), SeqCst);
        match outcome {
            Outcome::Finished(_) if self.refusal.stops_output() => drop_frame(),
            Outcome::Finished(finished) => self.push(&element, &info, tag, finished),
            Outcome::Lost(_) if was_losing_frames => drop_frame(),
            Outcome::Lost(cause) => {
                let pts = info.pts.display();
                gst::element_warning!(element, gst::StreamError::Failed, ("Frames are lost from {pts}: {cause}"));
                drop_frame();
            }
            Outcome::Failed(error) => {
                self.fail(&element, &error.into());
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    fn notify(&self, notice: Notice) {
        let (Some(element), activity) = (self.element.upgrade(), C::ACTIVITY) else { return };
        match notice {
            Notice::FellBack { cause, will_retry } => {
                let outlook = if will_retry { "until the GPU works again" } else { "from here on" };
                gst::element_warning!(
                    element,
                    gst::ResourceError::Failed,
                    ("{activity} on the CPU {outlook}: {cause}")
                );
            }
            Notice::Returned => {
                gst::element_info!(element, gst::ResourceError::Failed, ("{activity} on the GPU again"))
            }
            Notice::Panicked(error) => self.fail(&element, &error.into()),
        }
    }
}

//! Back-pressure, draining and flushing: the order in which frames and events pass a stream.
//!
//! An engine thread pushes, so a sink's callback can block on a lock that upstream's thread holds, as it does when it
//! sends the pipeline EOS. If upstream is then waiting here for that same push, neither can go on. So the waits for
//! room and for EOS give way to a push that has stalled.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gst::prelude::*;
use gst::{FlowError, FlowSuccess};

use super::base_class::BaseClass;
use super::codec::{Codec, PictureInfo};
use super::failure::Failure;
use super::stream::Stream;
use crate::engine::{Halted, Task};

/// A push that lasts this long counts as stalled. The time doubles with each picture taken past the queue's limit.
const STALL_TIME: Duration = Duration::from_secs(1);
const STALL_CHECK_PERIOD: Duration = Duration::from_millis(250);
const MAX_OVERFLOW: u32 = 6;

/// What upstream gets once this element has posted its error. As with `FlowError::Error` it stops and sends EOS, so that
/// files close whole, but it posts no second error that names no cause.
const AFTER_FAILURE: FlowError = FlowError::Eos;

pub struct Flow<C: Codec> {
    pub stream: Arc<Stream<C>>,
    /// The pictures taken past the queue's limit since it last had room.
    overflow: AtomicU32,
    /// An EOS that waits for a stalled push, after upstream's thread has returned.
    deferred_eos: Mutex<Option<gst::Event>>,
}

impl<C: Codec> Flow<C> {
    pub(super) fn new(stream: Arc<Stream<C>>) -> Self {
        Flow { stream, overflow: 0.into(), deferred_eos: Mutex::default() }
    }

    /// Runs `submit` for a frame unless the stream has ended, and gives the result for upstream.
    pub(super) fn handle_frame(
        &self,
        element: &C::Element,
        number: u32,
        submit: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<FlowSuccess, FlowError> {
        let output = self.stream.output();
        if output.has_failed() {
            return Err(AFTER_FAILURE);
        }
        if output.refusal.stops_output() {
            self.drain();
            element.drop_pending_frame(number);
            return output.refusal.take(true);
        }
        match submit() {
            Ok(()) => output.refusal.take(false),
            Err(Failure::Flow(flow)) if !output.has_failed() => Err(flow),
            Err(failure) => {
                self.fail(element, &failure);
                Err(AFTER_FAILURE)
            }
        }
    }

    /// Hands a picture to the engine. Blocks while the queue is full.
    pub fn submit(
        &self,
        element: &C::Element,
        input: <C::Task as Task>::Input,
        info: PictureInfo,
        tag: C::Tag,
    ) -> Result<(), Halted> {
        let (engine, overflow) = (&self.stream.engine, self.overflow.swap(0, Relaxed));
        while !engine.wait_for_room(STALL_CHECK_PERIOD) {
            // A paused sink stalls for any length of time, and must not use up the allowance.
            let allowance = if element.current_state() == gst::State::Playing { MAX_OVERFLOW } else { 1 };
            if overflow < allowance && self.push_has_lasted(STALL_TIME * (1 << overflow)) {
                self.overflow.store(overflow + 1, Relaxed);
                break;
            }
        }
        engine.submit_now(input, (info, tag))
    }

    /// Posts the stream's error, after the frames that were accepted before it.
    pub fn fail(&self, element: &C::Element, failure: &Failure) {
        self.drain();
        self.stream.output().fail(element, failure);
    }

    /// Returns when every frame has been pushed and its message posted, or at once in a flush.
    pub fn drain(&self) {
        self.stream.engine.drain().ok();
        self.stream.output().reporter.flush();
    }

    /// Waits for the frames in flight, unless their push stalls.
    pub fn wait_until_idle(&self) {
        self.stream.engine.wait_until_drained(STALL_TIME);
    }

    pub(super) fn start_segment(&self) {
        self.drain();
        self.stream.output().refusal.start_segment();
        self.stream.output().meter().start_segment();
    }

    /// Waits for the frames before an EOS. If a push stalls, it keeps the event for [`Flow::take_deferred_eos`].
    pub(super) fn drain_or_defer(&self, eos: gst::Event) -> Option<gst::Event> {
        while !self.stream.engine.wait_until_drained(STALL_CHECK_PERIOD) {
            if self.push_has_lasted(STALL_TIME) {
                *self.deferred_eos.lock().unwrap() = Some(eos);
                return None;
            }
        }
        Some(eos)
    }

    pub(super) fn take_deferred_eos(&self) -> Option<gst::Event> {
        self.deferred_eos.lock().unwrap().take()
    }

    /// Does all that must come before EOS goes downstream.
    pub(super) fn finish(&self, element: &C::Element, post_stats: bool) {
        self.drain();
        if let Some(flow) = self.stream.output().refusal.take_unreported() {
            gst::element_error!(element, gst::StreamError::Failed, ("Downstream has refused the last frames: {flow}"));
        }
        self.stream.end(post_stats);
        self.stream.output().reporter.flush();
    }

    /// Discards the frames in flight, and ends upstream's wait.
    pub(super) fn start_flush(&self) {
        self.take_deferred_eos();
        self.stream.engine.halt();
    }

    pub(super) fn stop_flush(&self) {
        self.start_flush();
        self.stream.engine.resume();
        self.stream.output().reset_after_flush();
    }

    pub(super) fn close(&self) {
        self.stream.engine.close();
        self.stream.output().reporter.stop();
        self.stream.end(false);
    }

    fn push_has_lasted(&self, time: Duration) -> bool {
        self.stream.output().meter().current_push(Instant::now()) >= time
    }
}

//! What exists from PAUSED up: the engine, and the order in which frames and events pass it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst::{FlowError, FlowSuccess};
use gst_video::prelude::*;

use super::backends::Choice;
use super::caps::CUDA_MEMORY;
use super::feed::{Feed, Frame, Target};
use super::meter::Meter;
use super::output::{Downstream, Failure, drop_frame};
use super::properties::{BackendKind, Live, Properties};
use super::timer::Timer;
use super::{Htj2kEnc, logging, pool};
use crate::clock::Clock;
use crate::cpu::CpuBackend;
use crate::engine::{Backends, EncodeError, Engine, Status};
use crate::metrics::StatsReport;
use crate::task::encode::Encode;

/// What upstream is told once this element has posted its error. It stops, and sends EOS so that files close
/// whole, as it does for `FlowError::Error`; but for that it would post a second error, which names no cause.
const AFTER_FAILURE: FlowError = FlowError::Eos;

pub struct Stream {
    engine: Engine<Encode, Downstream>,
    /// Only the streaming thread takes it.
    feed: Mutex<Feed>,
    timer: Timer,
    /// As they were at the start. Only `live` and the stats interval can change afterwards.
    pub properties: Properties,
}

/// Intervals end also with no messages, so that the `stats` property stays recent.
fn timer_period(stats_interval_ms: u32) -> Duration {
    let default = Properties::default().stats_interval_ms;
    Duration::from_millis(if stats_interval_ms == 0 { default } else { stats_interval_ms }.into())
}

impl Stream {
    pub fn start(element: &Htj2kEnc, properties: &Properties, unread: Arc<()>) -> Result<Stream, Failure> {
        properties.check()?;
        let until_chosen = Backends::only(Arc::new(CpuBackend::new(1)));
        let engine = logging::with_tracing(|| {
            Engine::new(until_chosen, Downstream::new(element, unread), Clock::global().clone())
        })?;
        let mut feed = Feed::new(properties.live.quality);
        // A missing GPU fails the state change. But CUDA memory shows that there is one, and brings its own context.
        if properties.backend == BackendKind::Cuda && !offers_cuda_memory(element.sink_pad()) {
            let choice = Choice::new(properties).sharing_with_pipeline(element);
            logging::with_tracing(|| feed.choose_backends(Target { element, engine: &engine }, choice))?;
        }
        let on_stream = |work: fn(&Stream, &Htj2kEnc)| {
            let element = element.downgrade();
            move || {
                if let Some(element) = element.upgrade()
                    && let Some(stream) = element.imp().stream()
                {
                    work(&stream, &element);
                }
            }
        };
        let tick = on_stream(|stream, element| stream.post_stats(element, stream.measure(Meter::close_interval)));
        let timer = Timer::start(timer_period(properties.stats_interval_ms), tick, on_stream(Stream::post_reports))
            .map_err(|error| EncodeError::Resources(format!("cannot start a thread: {error}")))?;
        Ok(Stream { engine, feed: Mutex::new(feed), timer, properties: properties.clone() })
    }

    pub fn stop(&self, element: &Htj2kEnc) {
        self.timer.stop();
        self.engine.close();
        self.post_reports(element);
    }

    pub fn set_caps(&self, element: &Htj2kEnc, caps: &gst::CapsRef) {
        // In a flush nothing is left to drain, and the caps still count.
        self.drain(element);
        let target = Target { element, engine: &self.engine };
        let result = logging::with_tracing(|| self.feed.lock().unwrap().set_caps(target, caps, &self.properties));
        if let Err(error) = result {
            self.engine.output().fail(element, &error.into());
        }
    }

    pub fn propose_allocation(&self, query: &mut gst::query::Allocation) -> Result<(), gst::glib::BoolError> {
        pool::propose(query, self.feed.lock().unwrap().gpu())
    }

    /// The stream lock must not be held.
    pub fn encode(&self, element: &Htj2kEnc, frame: Frame, live: Live) -> Result<FlowSuccess, FlowError> {
        let output = self.engine.output();
        if output.has_failed() {
            return Err(AFTER_FAILURE);
        }
        if output.refusal.stops_output() {
            self.drain(element);
            drop_frame(element, Some(frame.number));
            return output.refusal.take();
        }
        // Read first: the answer to this very frame is told with the next.
        let flow = output.refusal.take();
        let submitted = self.feed.lock().unwrap().submit(Target { element, engine: &self.engine }, frame, live);
        match submitted {
            Ok(()) => flow,
            Err(Failure::Flow(flow)) if !output.has_failed() => Err(flow),
            Err(failure) => {
                // The frames before a bad one are not lost.
                self.drain(element);
                output.fail(element, &failure);
                Err(AFTER_FAILURE)
            }
        }
    }

    /// Afterwards every frame is out, and its message too.
    pub fn drain(&self, element: &Htj2kEnc) {
        self.engine.drain().ok();
        self.post_reports(element);
    }

    pub fn finish(&self, element: &Htj2kEnc) {
        self.drain(element);
        // No further frame can take these upstream, whose part it is to report them.
        if let Some(flow) = self.engine.output().refusal.take_unreported() {
            gst::element_error!(element, gst::StreamError::Failed, ("Downstream has refused the last frames: {flow}"));
        }
        self.post_stats(element, self.stats());
    }

    pub fn halt(&self) {
        self.engine.halt();
    }

    pub fn end_flush(&self) {
        self.engine.halt();
        self.engine.resume();
        self.engine.output().after_flush();
    }

    pub fn note_segment(&self, element: &Htj2kEnc) {
        self.drain(element);
        self.engine.output().refusal.start_segment();
        self.engine.output().meter().note_segment();
    }

    pub fn set_stats_interval(&self, ms: u32) {
        self.timer.set_period(timer_period(ms));
    }

    pub fn stats(&self) -> StatsReport {
        self.measure(|meter, status| meter.report_now(status))
    }

    fn measure(&self, read: impl FnOnce(&mut Meter, &Status) -> StatsReport) -> StatsReport {
        let (output, mut meter) = (self.engine.output(), self.engine.output().meter());
        // Taken under the meter's lock, so that one reading is never older than the one before it.
        let status = self.engine.status();
        StatsReport { messages_dropped: output.bus.dropped(), ..read(&mut meter, &status) }
    }

    fn post_stats(&self, element: &Htj2kEnc, report: StatsReport) {
        self.post_reports(element);
        if element.imp().properties().stats_interval_ms > 0
            && let Some(admission) = self.engine.output().bus.admit()
        {
            element.post_message(admission.message(element, report.to_structure())).ok();
        }
    }

    pub fn post_reports_soon(&self) {
        self.timer.run_errand_soon();
    }

    fn post_reports(&self, element: &Htj2kEnc) {
        self.engine.output().outbox.post_all(element);
    }
}

fn offers_cuda_memory(sink: &gst::Pad) -> bool {
    let offered = sink.peer_query_caps(None);
    offered.iter_with_features().any(|(_, features)| !features.is_any() && features.contains(CUDA_MEMORY))
}

/// Sends on the stream-start and segment that the base class holds for the next frame, which can be far off.
pub fn release_held_events(element: &Htj2kEnc) {
    use gst::event::{Segment, StreamStart};
    let (sink, src) = (element.sink_pad(), element.src_pad());
    let start = sink.sticky_event::<StreamStart>(0);
    let is_sent = |start: &StreamStart<gst::Event>| {
        src.sticky_event::<StreamStart>(0).is_some_and(|sent| sent.stream_id() == start.stream_id())
    };
    if let Some(start) = start.filter(|start| !is_sent(start)) {
        src.push_event(start.event().to_owned());
    }
    let segment = sink.sticky_event::<Segment>(0);
    let is_sent = |segment: &Segment<gst::Event>| {
        src.sticky_event::<Segment>(0).is_some_and(|sent| sent.segment() == segment.segment())
    };
    if let Some(segment) = segment.filter(|segment| !is_sent(segment)) {
        src.push_event(segment.event().to_owned());
    }
}

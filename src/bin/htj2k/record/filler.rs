//! Reports a live source that gives nothing, and fills in for it, since the muxer would hold the other source back.
//!
//! It pushes a buffer now and then from the element behind the source. `videorate` or `audiorate` fills up to that.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use gst::prelude::*;
use gst::{ClockTime, EventView, PadProbeReturn, PadProbeType};

/// Less than the queues hold, so that filling starts before the other source is held up.
const SILENT_AFTER: Duration = Duration::from_secs(1);
/// More than the gap that `audiorate` takes for jitter.
const STEP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Video,
    Audio,
}

#[derive(Clone)]
pub struct Filler(Arc<Shared>);

struct Shared {
    kind: Kind,
    rate: gst::Fraction,
    element: gst::Element,
    /// When the source last delivered, and what.
    latest: Arc<Mutex<(Instant, Option<gst::Buffer>)>>,
    has_ended: AtomicBool,
}

impl Filler {
    /// `element` passes the source's buffers on.
    pub fn new(kind: Kind, element: &gst::Element, rate: gst::Fraction) -> Filler {
        let latest = Arc::new(Mutex::new((Instant::now(), None)));
        let noted = latest.clone();
        element.sink_pads()[0].add_probe(PadProbeType::BUFFER, move |_, probe| {
            *noted.lock().unwrap() = (Instant::now(), probe.buffer().cloned());
            PadProbeReturn::Ok
        });
        Filler(Arc::new(Shared { kind, rate, element: element.clone(), latest, has_ended: AtomicBool::new(false) }))
    }

    /// Call once the pipeline plays.
    pub fn start(&self) {
        self.0.latest.lock().unwrap().0 = Instant::now();
        let shared = self.0.clone();
        thread::spawn(move || shared.run());
    }

    /// Stops filling, and ends the stream if the source is silent and so may not.
    pub fn end(&self) {
        self.0.has_ended.store(true, SeqCst);
    }
}

impl Shared {
    fn run(&self) {
        let (src, name) = (&self.element.src_pads()[0], self.element.name());
        let (mut is_silent, mut stand_in) = (false, None);
        while !self.has_ended.load(SeqCst) {
            let (arrival, last) = self.latest.lock().unwrap().clone();
            let overdue = arrival.elapsed().checked_sub(SILENT_AFTER);
            if is_silent != overdue.is_some() {
                is_silent = !is_silent;
                let news = if is_silent {
                    format!("no {name} for {} s", SILENT_AFTER.as_secs())
                } else {
                    format!("{name} is arriving")
                };
                gst::element_warning!(self.element, gst::ResourceError::Read, ("{news}"));
            }
            if let Some(overdue) = overdue {
                if last.is_none() && stand_in.is_none() {
                    stand_in = self.begin_without_source(src);
                }
                if let Some(buffer) = last.as_ref().or(stand_in.as_ref()).and_then(|last| self.filler(last, overdue)) {
                    src.push(buffer).ok();
                }
            }
            thread::sleep(STEP);
        }
        if is_silent {
            src.push_event(gst::event::Eos::new());
        }
    }

    /// It lies on a frame's start, so that a segment can end there if the source comes in another format.
    fn filler(&self, last: &gst::Buffer, overdue: Duration) -> Option<gst::Buffer> {
        let (frames, period) = (self.rate.numer() as u64, ClockTime::SECOND.nseconds() * self.rate.denom() as u64);
        let time = last.pts()? + ClockTime::try_from(overdue).ok()?;
        let time = time.mul_div_ceil(frames, period)?.mul_div_floor(period, frames)?;
        let mut buffer = if self.kind == Kind::Video { last.copy() } else { gst::Buffer::new() };
        buffer.make_mut().set_pts(time);
        Some(buffer)
    }

    /// Starts the stream of a source that has never delivered, and returns a black or silent first buffer.
    fn begin_without_source(&self, src: &gst::Pad) -> Option<gst::Buffer> {
        let sample = self.stand_in(src)?;
        if src.sticky_event::<gst::event::StreamStart>(0).is_none() {
            src.push_event(gst::event::StreamStart::new(&self.element.path_string()));
        }
        src.push_event(gst::event::Caps::new(&sample.caps_owned()?));
        if src.sticky_event::<gst::event::Segment>(0).is_none() {
            src.push_event(gst::event::Segment::new(&gst::FormattedSegment::<ClockTime>::new()));
            // The source's own start would make `videorate` or `audiorate` fill again from zero.
            src.add_probe(PadProbeType::EVENT_DOWNSTREAM, |_, probe| match probe.event().map(|event| event.view()) {
                Some(EventView::StreamStart(_)) => PadProbeReturn::Handled,
                Some(EventView::Segment(event)) if is_plain(event.segment()) => PadProbeReturn::Handled,
                _ => PadProbeReturn::Ok,
            });
        }
        sample.buffer_owned()
    }

    /// A test source's first buffer, in a format that the real source could give.
    fn stand_in(&self, src: &gst::Pad) -> Option<gst::Sample> {
        let (source, usual) = match self.kind {
            Kind::Video => ("videotestsrc pattern=black", format!("video/x-raw,framerate={}", self.rate)),
            Kind::Audio => ("audiotestsrc wave=silence", "audio/x-raw,rate=48000".into()),
        };
        let sink = &self.element.sink_pads()[0];
        let possible = sink.current_caps().unwrap_or_else(|| sink.peer_query_caps(Some(&src.peer_query_caps(None))));
        let usual: gst::Caps = usual.parse().ok()?;
        [possible.intersect(&usual), possible, usual].into_iter().filter(|caps| !caps.is_empty()).find_map(|caps| {
            let line = gst::parse::launch(&format!("{source} ! capsfilter name=format ! fakesink name=sink")).ok()?;
            let line = line.downcast::<gst::Pipeline>().ok()?;
            line.by_name("format")?.set_property("caps", caps);
            line.set_state(gst::State::Paused).ok();
            line.bus()?.timed_pop_filtered(ClockTime::NONE, &[gst::MessageType::AsyncDone, gst::MessageType::Error]);
            let sample = line.by_name("sink")?.property("last-sample");
            line.set_state(gst::State::Null).ok();
            sample
        })
    }
}

/// Whether timestamps are running times.
fn is_plain(segment: &gst::Segment) -> bool {
    segment.start().value() == 0 && segment.base().value() == 0
}

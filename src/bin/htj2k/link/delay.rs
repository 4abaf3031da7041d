//! Measures the time from a frame's capture to its display, and posts it once a second.
//!
//! The sender's RTCP reports tie timestamps to its wall clock, so the figure is as good as the two clocks agree.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use gst::prelude::*;
use gst::{ClockTime, PadProbeReturn, PadProbeType};

use crate::runner::DELAY_MESSAGE;

const INTERVAL: ClockTime = ClockTime::SECOND;
/// From 1900, where NTP counts from, to 1970.
const NTP_EPOCH: Duration = Duration::from_secs(2_208_988_800);

#[derive(Default)]
struct Meter {
    /// The pipeline's, which a sink adds to each frame's time.
    latency: ClockTime,
    /// The running time at which the interval began.
    since: ClockTime,
    delays_us: Vec<f64>,
}

/// `frames` is the pad before the sink. The messages come from `depayloader`, beside whose counts they are shown.
pub fn measure(frames: &gst::Pad, depayloader: &gst::Element) {
    let (meter, depayloader) = (Mutex::new(Meter::default()), depayloader.downgrade());
    frames.add_probe(PadProbeType::BUFFER | PadProbeType::EVENT_UPSTREAM, move |pad, info| {
        let mut meter = meter.lock().expect("no probe panics");
        if let Some(gst::EventView::Latency(event)) = info.event().map(|event| event.view()) {
            meter.latency = event.latency();
        }
        if let Some((frame, element)) = info.buffer().zip(depayloader.upgrade())
            && let Some(report) = meter.add(pad, frame, &element)
        {
            element.post_message(gst::message::Element::builder(report).src(&element).build()).ok();
        }
        PadProbeReturn::Ok
    });
}

impl Meter {
    /// Gives the interval's report once that is due.
    fn add(&mut self, pad: &gst::Pad, frame: &gst::BufferRef, element: &gst::Element) -> Option<gst::Structure> {
        let captured = Duration::from(frame.meta::<gst::ReferenceTimestampMeta>()?.timestamp());
        let segment = pad.sticky_event::<gst::event::Segment>(0)?;
        let due = segment.segment().downcast_ref::<ClockTime>()?.to_running_time(frame.pts()?)? + self.latency;
        let (now, wall) = (element.current_running_time()?, SystemTime::UNIX_EPOCH.elapsed().ok()?);
        let shown = NTP_EPOCH + wall + due.saturating_sub(now).into();
        self.delays_us.push((shown.as_nanos() as i128 - captured.as_nanos() as i128) as f64 / 1e3);
        if now.saturating_sub(self.since) < INTERVAL {
            return None;
        }
        self.since = now;
        let mut delays = std::mem::take(&mut self.delays_us);
        delays.sort_by(f64::total_cmp);
        Some(
            gst::Structure::builder(DELAY_MESSAGE)
                .field("delay-us", delays[delays.len() / 2])
                .field("delay-max-us", delays.last()?)
                .build(),
        )
    }
}

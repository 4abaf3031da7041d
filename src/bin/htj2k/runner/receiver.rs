//! What an RTP receiver has counted. `rtpj2kscldepay` posts no reports, so its `stats` property is read once a second.

use std::time::{Duration, Instant};

use gst::prelude::*;
use serde::Serialize;

use crate::text;

/// The structure that `htj2k receive` posts from its depayloader, with `delay-us`, the median, and `delay-max-us`.
pub const DELAY_MESSAGE: &str = "htj2k-delay";
const INTERVAL: Duration = Duration::from_secs(1);

/// Counts run from the stream's start.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(tag = "message", rename = "htj2k-rtp-stats", rename_all = "kebab-case")]
pub struct ReceiverStats {
    pub packets_received: u64,
    pub packets_lost: u64,
    pub packets_invalid: u64,
    pub frames_whole: u64,
    pub frames_concealed: u64,
    pub frames_dropped: u64,
    pub frames_missing: u64,
    pub sender_restarts: u64,
    /// This and the following cover the last interval.
    pub fps: f64,
    pub state: &'static str,
    /// From capture to display, where that was measured.
    pub delay_us: Option<f64>,
    pub delay_max_us: Option<f64>,
}

impl ReceiverStats {
    pub const STATES: [&str; 4] = ["starting", "ok", "loss", "no-input"];

    pub fn frames(&self) -> u64 {
        self.frames_whole + self.frames_concealed
    }
}

pub struct Receiver {
    pub element: gst::Element,
    pub name: String,
    pub stats: ReceiverStats,
    /// The last median that was measured, and the longest delay of all.
    pub delays_us: Option<(f64, f64)>,
    /// The median and the longest since the last reading.
    new_delays_us: Option<(f64, f64)>,
    read_at: Instant,
}

impl Receiver {
    pub fn new(element: gst::Element) -> Receiver {
        let (name, stats) =
            (text::name_of(element.upcast_ref()), ReceiverStats { state: "starting", ..Default::default() });
        Receiver { element, name, stats, delays_us: None, new_delays_us: None, read_at: Instant::now() }
    }

    pub fn add_delay(&mut self, report: &gst::StructureRef) {
        let Some((median, longest)) = report.get::<f64>("delay-us").ok().zip(report.get::<f64>("delay-max-us").ok())
        else {
            return;
        };
        for known in [&mut self.delays_us, &mut self.new_delays_us] {
            *known = Some((median, known.map_or(longest, |(_, before)| longest.max(before))));
        }
    }

    pub fn is_due(&self) -> bool {
        self.read_at.elapsed() >= INTERVAL
    }

    /// Closes an interval.
    pub fn read(&mut self) {
        let (before, counts) = (self.stats, self.element.property::<gst::Structure>("stats"));
        let count = |name: &str| counts.get::<u64>(name).unwrap_or_default();
        let (delay_us, delay_max_us) = self.new_delays_us.take().unzip();
        let now = &mut self.stats;
        *now = ReceiverStats {
            packets_received: count("packets-received"),
            packets_lost: count("packets-lost"),
            packets_invalid: count("packets-invalid"),
            frames_whole: count("frames-whole"),
            frames_concealed: count("frames-concealed"),
            frames_dropped: count("frames-dropped"),
            frames_missing: count("frames-missing"),
            sender_restarts: count("sender-restarts"),
            delay_us,
            delay_max_us,
            ..before
        };
        let elapsed = std::mem::replace(&mut self.read_at, Instant::now()).elapsed();
        now.fps = now.frames().saturating_sub(before.frames()) as f64 / elapsed.as_secs_f64();
        now.state = match now.packets_received {
            0 => "starting",
            packets if packets == before.packets_received => "no-input",
            _ if now.packets_lost + now.frames_dropped > before.packets_lost + before.frames_dropped => "loss",
            _ => "ok",
        };
    }
}

//! What one encoder's reports add up to.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use gsthtj2k::metrics::{Bottleneck, FrameReport, Report, Stage, StageTimes, StatsReport};
use hdrhistogram::Histogram;

/// Sums over some frames.
#[derive(Clone, Default)]
pub struct Frames {
    pub count: u64,
    pub push_us: f64,
    stages: StageTimes,
}

impl Frames {
    pub fn add(&mut self, frame: &FrameReport) {
        self.count += 1;
        self.push_us += frame.push_us;
        frame.stages().for_each(|(stage, time)| self.stages[stage] += time);
    }

    /// The stages that took time, in a frame's order.
    pub fn stages(&self) -> impl Iterator<Item = (Stage, Duration)> {
        Stage::ALL.into_iter().map(|stage| (stage, self.stages[stage])).filter(|(_, time)| !time.is_zero())
    }

    /// Each stage's mean milliseconds in a frame, longest first.
    pub fn longest_stages(&self) -> Vec<(Stage, f64)> {
        let mut stages: Vec<_> = self.stages().collect();
        stages.sort_by_key(|&(_, time)| Reverse(time));
        stages.into_iter().map(|(stage, time)| (stage, time.as_secs_f64() * 1e3 / self.count as f64)).collect()
    }

    /// As in `ht-encode 70%, dwt 28%`.
    pub fn stage_shares(&self) -> String {
        let stages = self.longest_stages();
        let total: f64 = stages.iter().map(|(_, time)| time).sum();
        let shares = stages.iter().map(|(stage, time)| format!("{} {:.0}%", stage.name(), 100.0 * time / total));
        shares.collect::<Vec<_>>().join(", ")
    }
}

pub struct Totals {
    pub frames: Frames,
    /// The frames of the interval that `stats` closed.
    pub recent: Frames,
    open: Frames,
    pub last_frame: FrameReport,
    pub stats: StatsReport,
    /// When the first frame was queued.
    began: Option<SystemTime>,
    /// In microseconds.
    latencies: Histogram<u64>,
    limited_for: HashMap<Bottleneck, Duration>,
    counted_until: SystemTime,
}

impl Totals {
    pub fn new() -> Totals {
        let (frames, recent, open, last_frame, stats, began, limited_for) = Default::default();
        let latencies = Histogram::new(2).expect("two digits are a legal precision");
        Totals {
            frames,
            recent,
            open,
            last_frame,
            stats,
            began,
            latencies,
            limited_for,
            counted_until: SystemTime::now(),
        }
    }

    pub fn add(&mut self, report: Report) {
        match report {
            Report::Frame(frame) => {
                self.frames.add(&frame);
                self.open.add(&frame);
                self.began.get_or_insert_with(|| frame.timestamps().queued);
                // The histogram grows to hold any value.
                self.latencies.record(frame.total_us as u64).ok();
                self.last_frame = frame;
            }
            Report::Stats(stats) => {
                let since = std::mem::replace(&mut self.counted_until, stats.time());
                *self.limited_for.entry(stats.bottleneck).or_default() +=
                    stats.time().duration_since(since).unwrap_or_default();
                (self.recent, self.stats) = (std::mem::take(&mut self.open), stats);
            }
            _ => {}
        }
    }

    /// The bottleneck that was reported for the longest time.
    pub fn bottleneck(&self) -> Bottleneck {
        self.limited_for.iter().max_by_key(|&(_, time)| time).map_or(self.stats.bottleneck, |(&part, _)| part)
    }

    /// From the first frame's arrival to the last one's completion. `None` without frame messages.
    pub fn elapsed(&self) -> Option<Duration> {
        self.last_frame.timestamps().complete.duration_since(self.began?).ok()
    }

    pub fn latency_ms(&self, quantile: f64) -> f64 {
        self.latencies.value_at_quantile(quantile) as f64 / 1e3
    }
}

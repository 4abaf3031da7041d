//! What the reports of one encoder or decoder add up to.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use gst::prelude::*;
use gsthtj2k::metrics::{Bottleneck, DecStatsReport, FrameReport, Report, Stage, StageTimes, StatsReport};
use hdrhistogram::Histogram;

/// Sums over some frames.
#[derive(Clone, Default)]
pub struct Frames {
    pub count: u64,
    pub push_us: f64,
    pub are_decoded: bool,
    stages: StageTimes,
    psnr_sum: f64,
    min_psnr: Option<f64>,
}

impl Frames {
    pub fn add(&mut self, frame: &FrameReport, is_decoded: bool) {
        self.are_decoded = is_decoded;
        self.count += 1;
        self.push_us += frame.push_us;
        self.psnr_sum += frame.estimated_psnr;
        self.min_psnr = Some(self.min_psnr.map_or(frame.estimated_psnr, |least| least.min(frame.estimated_psnr)));
        frame.stages().for_each(|(stage, time)| self.stages[stage] += time);
    }

    /// The mean and the least, of an encoder's frames.
    pub fn psnr(&self) -> Option<(f64, f64)> {
        Some((self.psnr_sum / self.count as f64, self.min_psnr.filter(|_| !self.are_decoded)?))
    }

    /// The stages that took time, in a frame's order.
    pub fn stages(&self) -> impl Iterator<Item = (Stage, Duration)> {
        let order = if self.are_decoded { Stage::DECODING } else { Stage::ALL };
        order.into_iter().map(|stage| (stage, self.stages[stage])).filter(|(_, time)| !time.is_zero())
    }

    pub fn name_of(&self, stage: Stage) -> &'static str {
        if self.are_decoded { stage.inverse_name() } else { stage.name() }
    }

    /// Each stage's name and mean milliseconds in a frame, longest first.
    pub fn longest_stages(&self) -> Vec<(&'static str, f64)> {
        let mut stages: Vec<_> = self.stages().collect();
        stages.sort_by_key(|&(_, time)| Reverse(time));
        stages
            .into_iter()
            .map(|(stage, time)| (self.name_of(stage), time.as_secs_f64() * 1e3 / self.count as f64))
            .collect()
    }

    /// As in `ht-encode 70%, dwt 28%`.
    pub fn stage_shares(&self) -> String {
        let stages = self.longest_stages();
        let total: f64 = stages.iter().map(|(_, time)| time).sum();
        let shares = stages.iter().map(|(stage, time)| format!("{stage} {:.0}%", 100.0 * time / total));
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
    /// All of a decoder's `stats`. `None` for an encoder.
    pub decoder: Option<DecStatsReport>,
    /// A decoder's `frames_damaged` before the interval that `stats` closed.
    pub damaged_before: u64,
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
            decoder: None,
            damaged_before: 0,
            began,
            latencies,
            limited_for,
            counted_until: SystemTime::now(),
        }
    }

    pub fn add(&mut self, report: &Report) {
        if let Some(frame) = report.frame() {
            self.frames.add(frame, report.is_from_decoder());
            self.open.add(frame, report.is_from_decoder());
            self.began.get_or_insert_with(|| frame.timestamps().queued);
            // The histogram grows to hold any value.
            self.latencies.record(frame.total_us as u64).ok();
            self.last_frame.clone_from(frame);
        }
        if let Some(stats) = report.stats() {
            let since = std::mem::replace(&mut self.counted_until, stats.time());
            *self.limited_for.entry(stats.bottleneck).or_default() +=
                stats.time().duration_since(since).unwrap_or_default();
            self.recent = std::mem::take(&mut self.open);
            self.set_stats(report);
        }
    }

    /// Takes the element's `stats` property, which is there even where the messages are off.
    pub fn read_stats(&mut self, element: &impl IsA<gst::glib::Object>) {
        Report::from_stats(&element.property::<gst::Structure>("stats")).inspect(|report| self.set_stats(report));
    }

    fn set_stats(&mut self, report: &Report) {
        self.stats = report.stats().cloned().unwrap_or_default();
        if let Report::DecStats(stats) = report {
            self.damaged_before = self.decoder.replace(stats.clone()).map_or(0, |before| before.frames_damaged);
        }
    }

    pub fn has_frames(&self) -> bool {
        self.frames.count + self.stats.frame_count > 0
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

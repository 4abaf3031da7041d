//! The counters behind `htj2k-stats`, and the verdict on what limits a stream.

use std::time::{Duration, Instant};

use gst::ClockTime;
use hdrhistogram::Histogram;

use super::report::{Sent, utc_ns};
use crate::engine::{Status, Stopwatch, Totals};
use crate::metrics::{Bottleneck, StatsReport, micros};

#[derive(Clone, Copy, Default)]
struct Counts {
    frames: u64,
    tiles: u64,
    blocks: u64,
    bytes: u64,
    cache_hits: u64,
    late: u64,
    missing: u64,
    media_time: Duration,
}

/// The running totals at one time. An interval's figures are the difference of two.
#[derive(Clone, Copy)]
struct Mark {
    at: Instant,
    counts: Counts,
    /// When the last frame left, and the media time up to its end.
    pace: Option<(Instant, Duration)>,
    busy: Duration,
    blocked: Duration,
    pushing: Duration,
    parts: [Duration; 4],
}

struct Interval {
    start: Mark,
    /// In nanoseconds.
    latencies: Histogram<u32>,
}

impl Interval {
    fn new(start: Mark) -> Interval {
        Interval { start, latencies: Histogram::new(2).expect("two digits are a legal precision") }
    }
}

pub struct Meter {
    counts: Counts,
    planning: Duration,
    pub pushing: Stopwatch,
    /// What the element reports.
    pub latency: Duration,
    last_input: Instant,
    pub last_output: Instant,
    first_pace: Option<(Instant, Duration)>,
    /// The last input's timestamp and duration.
    last_pts: Option<(ClockTime, Option<ClockTime>)>,
    open: Interval,
    closed: Option<Interval>,
}

impl Meter {
    pub fn new() -> Meter {
        let (at, counts, zero) = (Instant::now(), Counts::default(), Duration::ZERO);
        Meter {
            counts,
            planning: zero,
            pushing: Stopwatch::default(),
            latency: zero,
            last_input: at,
            last_output: at,
            first_pace: None,
            last_pts: None,
            open: Interval::new(Mark {
                at,
                counts,
                pace: None,
                busy: zero,
                blocked: zero,
                pushing: zero,
                parts: [zero; 4],
            }),
            closed: None,
        }
    }

    pub fn note_planning(&mut self, time: Duration) {
        self.planning += time;
    }

    /// Gives the time since the frame before, by their timestamps.
    pub fn note_input(
        &mut self,
        at: Instant,
        pts: Option<ClockTime>,
        duration: Option<ClockTime>,
        nominal: Option<ClockTime>,
    ) -> Option<ClockTime> {
        self.last_input = at;
        let (last_pts, last_duration) = std::mem::replace(&mut self.last_pts, pts.map(|pts| (pts, duration)))?;
        let step = pts?.checked_sub(last_pts)?;
        if let Some(frame) = nominal.or(last_duration.max(duration)).filter(|frame| !frame.is_zero()) {
            // A short buffer still stands for a whole frame.
            let gap = step.saturating_sub(last_duration.map_or(frame, |last| last.max(frame)));
            let missing = gap.saturating_add(frame / 2) / frame;
            self.counts.missing = self.counts.missing.saturating_add(missing);
        }
        Some(step)
    }

    /// A jump in the timestamps that follows is no loss.
    pub fn note_segment(&mut self) {
        self.last_pts = None;
    }

    /// Gives the frame's index.
    pub fn note_output(&mut self, sent: &Sent, at: Instant) -> u64 {
        let counts = &mut self.counts;
        counts.frames += 1;
        counts.tiles += sent.label.plan.tiles.len() as u64;
        counts.blocks += sent.label.plan.blocks.len() as u64;
        counts.bytes += sent.bytes as u64;
        counts.cache_hits += u64::from(sent.cost.cache_hit);
        counts.late += u64::from(sent.total_time() > self.latency);
        counts.media_time += sent.label.duration.or(sent.label.since_last).map_or(Duration::ZERO, Duration::from);
        // The histogram grows to hold any value.
        self.open.latencies.record(sent.total_time().as_nanos() as u64).ok();
        self.last_output = at;
        self.first_pace.get_or_insert((at, counts.media_time));
        counts.frames - 1
    }

    /// The report of the open interval, which this closes.
    pub fn close_interval(&mut self, status: &Status) -> StatsReport {
        let now = self.mark(&status.totals);
        let report = self.report(status, &self.open.start, &now, &self.open.latencies);
        self.closed = Some(std::mem::replace(&mut self.open, Interval::new(now)));
        report
    }

    /// The open interval can be too short to tell anything, so this covers the one before it too.
    pub fn report_now(&self, status: &Status) -> StatsReport {
        let (oldest, mut latencies) = (self.closed.as_ref().unwrap_or(&self.open), self.open.latencies.clone());
        if let Some(closed) = &self.closed {
            latencies += &closed.latencies;
        }
        self.report(status, &oldest.start, &self.mark(&status.totals), &latencies)
    }

    fn mark(&self, totals: &Totals) -> Mark {
        let at = Instant::now();
        let [busy, blocked, pushing] = [totals.busy, totals.blocked, self.pushing].map(|watch| watch.read(at));
        let pace = (self.counts.frames > 0).then_some((self.last_output, self.counts.media_time));
        Mark { at, counts: self.counts, pace, busy, blocked, pushing, parts: totals.part_times() }
    }

    fn report(&self, status: &Status, from: &Mark, now: &Mark, latencies: &Histogram<u32>) -> StatsReport {
        let (Status { backend, scheduling, limits, totals, .. }, counts) = (status, &self.counts);
        let (elapsed, media_time) = (now.at - from.at, counts.media_time - from.counts.media_time);
        let latency = |quantile| latencies.value_at_quantile(quantile) as f64 / 1e3;
        StatsReport {
            utc_ns: utc_ns(now.at),
            backend: backend.as_ref().map_or("", |backend| backend.name()).into(),
            device: backend.as_ref().map(|backend| backend.device()).unwrap_or_default().into(),
            fallback_reason: status.fallback_reason.clone().unwrap_or_default().into(),
            configured_inflight_tiles: scheduling.inflight_tiles.into(),
            effective_inflight_tiles: limits.inflight_tiles() as u64,
            max_observed_inflight_tiles: totals.most_inflight_tiles as u64,
            configured_memory_mib: scheduling.memory_mib.into(),
            effective_memory_mib: limits.memory_mib,
            pipeline_depth: limits.slots as u64,
            row_batch_rows_max: limits.batch_rows as u64,
            row_batch_target_tiles: limits.batch_tiles as u64,
            wall_us: micros(now.busy),
            hardware_us: micros(totals.hardware),
            effective_parallelism: over(totals.hardware.as_secs_f64(), now.busy),
            dispatch_overhead_us: micros(totals.dispatch_overhead),
            plan_us: micros(self.planning),
            prepare_submit_us: micros(totals.host.staging),
            ht_table_build_us: micros(totals.host.table_building),
            ht_buffer_allocation_us: micros(totals.host.allocation),
            ht_command_encode_us: micros(totals.host.launching),
            codestream_wait_us: micros(totals.host.waiting),
            frame_count: counts.frames,
            chunk_count: totals.batches,
            tile_count: counts.tiles,
            code_block_count: counts.blocks,
            codestream_bytes: counts.bytes,
            plan_cache_hits: counts.cache_hits,
            plan_cache_misses: counts.frames - counts.cache_hits,
            gpu_faults: totals.gpu_faults,
            late_frames: counts.late,
            messages_dropped: 0,
            last_input_age_us: micros(now.at - self.last_input),
            last_output_age_us: micros(now.at - self.last_output),
            upstream_blocked_us: micros(now.blocked),
            frames_missing: counts.missing,
            fps: over((counts.frames - from.counts.frames) as f64, elapsed),
            bitrate: over((counts.bytes - from.counts.bytes) as f64 * 8.0 / 1000.0, media_time),
            load: over(now.busy.saturating_sub(from.busy).as_secs_f64(), elapsed).min(1.0),
            latency_p50_us: latency(0.5),
            latency_p99_us: latency(0.99),
            latency_max_us: latency(1.0),
            bottleneck: self.bottleneck(from, now),
        }
    }

    fn bottleneck(&self, from: &Mark, now: &Mark) -> Bottleneck {
        let [busy, blocked, pushing] =
            [(now.busy, from.busy), (now.blocked, from.blocked), (now.pushing, from.pushing)]
                .map(|(to, from)| to.saturating_sub(from));
        let elapsed = now.at - from.at;
        let holds_upstream_back = blocked > elapsed / 10;
        let fills_the_interval = |time: Duration| time > elapsed * 9 / 10;
        let is_saturated = holds_upstream_back && busy >= pushing && fills_the_interval(busy);
        if self.keeps_real_time(from, now) && !is_saturated {
            Bottleneck::None
        } else if pushing > busy && (holds_upstream_back || fills_the_interval(pushing)) {
            Bottleneck::Downstream
        } else if holds_upstream_back {
            Bottleneck::longest(std::array::from_fn(|part| now.parts[part] - from.parts[part]))
        } else {
            Bottleneck::Upstream
        }
    }

    /// Whether frames still leave, and media time has gone by as the clock has, to within a frame.
    fn keeps_real_time(&self, from: &Mark, now: &Mark) -> bool {
        from.pace.or(self.first_pace).zip(now.pace).is_some_and(|((began, media_before), (ended, media))| {
            let span = ended - began;
            now.at - ended < 3 * self.latency && (media - media_before).abs_diff(span) <= self.latency + span / 100
        })
    }
}

fn over(amount: f64, time: Duration) -> f64 {
    if time.is_zero() { 0.0 } else { amount / time.as_secs_f64() }
}

//! Counts a stream's frames, measures its intervals, and judges what limits it. The caller supplies every time.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use super::bottleneck::Bottleneck;
use super::fields::micros;
use super::frame::FrameReport;
use super::state::{FAULT_TIME, PictureWatch, State};
use super::stats::StatsReport;

/// How long a stream may wait for its first frame before that counts as no input.
const START_TIME: Duration = Duration::from_secs(5);

/// The engine's running times at one instant.
#[derive(Clone, Copy)]
pub struct Reading {
    pub at: Instant,
    /// With a batch in flight.
    pub busy: Duration,
    pub is_busy: bool,
    /// With upstream held back.
    pub blocked: Duration,
    /// In upload, compute, download and host work.
    pub parts: [Duration; 4],
}

#[derive(Clone, Copy, Default)]
struct Counts {
    frames: u64,
    tiles: u64,
    blocks: u64,
    bytes: u64,
    cache_hits: u64,
    late: u64,
    missing: u64,
    capped: u64,
    media_time: Duration,
}

/// All running totals at one instant. An interval's figures are the difference of two.
#[derive(Clone, Copy)]
struct Snapshot {
    engine: Reading,
    counts: Counts,
    pushing: Duration,
    /// When the last frame left, and the media time up to its end.
    progress: Option<(Instant, Duration)>,
}

#[derive(Clone)]
struct Interval {
    start: Snapshot,
    latencies_ns: Histogram<u32>,
    psnr_sum: f64,
    min_psnr: f64,
}

impl Interval {
    fn new(start: Snapshot) -> Interval {
        let latencies_ns = Histogram::new(2).expect("two digits are a legal precision");
        Interval { start, latencies_ns, psnr_sum: 0.0, min_psnr: f64::INFINITY }
    }

    /// This interval together with the one that follows it.
    fn joined(mut self, next: &Interval) -> Interval {
        self.latencies_ns += &next.latencies_ns;
        Interval { psnr_sum: self.psnr_sum + next.psnr_sum, min_psnr: self.min_psnr.min(next.min_psnr), ..self }
    }
}

pub struct Meter {
    /// The latency that the element reports. A frame that takes longer is late.
    latency: Duration,
    /// That or a frame's duration, whichever is longer: the time that a healthy stream can leave between frames.
    period: Duration,
    pub planning: Duration,
    /// The raw format's name, the width and the height.
    pub format: (&'static str, u32, u32),
    /// From EOS until another frame comes.
    pub has_ended: bool,
    /// The state in the last `htj2k-stats`.
    pub posted_state: State,
    pictures: PictureWatch,
    timecode: Option<String>,
    counts: Counts,
    /// The time in pushes that have ended, and the start of the current one.
    pushing: Duration,
    push_start: Option<Instant>,
    last_input: Instant,
    last_output: Instant,
    first_progress: Option<(Instant, Duration)>,
    /// The last input's timestamp and duration.
    last_pts: Option<(Duration, Option<Duration>)>,
    current: Interval,
    previous: Option<Interval>,
}

impl Meter {
    pub fn new(at: Instant) -> Meter {
        let (counts, zero) = (Counts::default(), Duration::ZERO);
        let engine = Reading { at, busy: zero, is_busy: false, blocked: zero, parts: [zero; 4] };
        Meter {
            latency: zero,
            period: zero,
            planning: zero,
            format: Default::default(),
            has_ended: false,
            posted_state: State::Starting,
            pictures: PictureWatch::default(),
            timecode: None,
            counts,
            pushing: zero,
            push_start: None,
            last_input: at,
            last_output: at,
            first_progress: None,
            last_pts: None,
            current: Interval::new(Snapshot { engine, counts, pushing: zero, progress: None }),
            previous: None,
        }
    }

    pub fn set_latency(&mut self, declared: Duration, frame: Duration) {
        (self.latency, self.period) = (declared, declared.max(frame));
    }

    /// `nominal` is a buffer's duration by the caps. Gives the time since the previous timestamp.
    pub fn count_input(
        &mut self,
        at: Instant,
        pts: Option<Duration>,
        duration: Option<Duration>,
        nominal: Option<Duration>,
    ) -> Option<Duration> {
        (self.last_input, self.has_ended) = (at, false);
        let (last_pts, last_duration) = std::mem::replace(&mut self.last_pts, pts.map(|pts| (pts, duration)))?;
        let step = pts?.checked_sub(last_pts)?;
        if let Some(frame) = nominal.or(last_duration.max(duration)).filter(|frame| !frame.is_zero()) {
            // A short buffer still stands for a whole frame.
            let gap = step.saturating_sub(last_duration.map_or(frame, |last| last.max(frame)));
            self.counts.missing = self.counts.missing.saturating_add(gap.div_duration_f64(frame).round() as u64);
        }
        Some(step)
    }

    /// A jump in the timestamps between segments is no loss.
    pub fn start_segment(&mut self) {
        self.last_pts = None;
    }

    pub fn begin_push(&mut self, at: Instant) {
        self.push_start = Some(at);
    }

    /// How long the current push has lasted, or zero between pushes.
    pub fn current_push(&self, at: Instant) -> Duration {
        self.push_start.map_or(Duration::ZERO, |start| at - start)
    }

    /// Gives the push's length.
    pub fn end_push(&mut self, at: Instant) -> Duration {
        let time = self.current_push(at);
        (self.pushing, self.push_start) = (self.pushing + time, None);
        time
    }

    /// Gives the frame's index.
    pub fn count_output(&mut self, at: Instant, frame: &FrameReport, media_time: Duration) -> u64 {
        let counts = &mut self.counts;
        counts.frames += 1;
        counts.tiles += frame.tile_count;
        counts.blocks += frame.block_count;
        counts.bytes += frame.codestream_bytes;
        counts.cache_hits += u64::from(frame.plan_cache_hit);
        counts.late += u64::from(frame.frame_time() > self.latency);
        counts.capped += u64::from(frame.capped);
        counts.media_time += media_time;
        self.current.psnr_sum += frame.estimated_psnr;
        self.current.min_psnr = self.current.min_psnr.min(frame.estimated_psnr);
        // Only the encoder measures its pictures.
        if frame.estimated_psnr > 0.0 {
            self.pictures.count(frame, media_time);
        }
        if frame.timecode.is_some() {
            self.timecode.clone_from(&frame.timecode);
        }
        // The histogram grows to hold any value.
        self.current.latencies_ns.record(frame.frame_time().as_nanos() as u64).ok();
        self.last_output = at;
        self.first_progress.get_or_insert((at, counts.media_time));
        counts.frames - 1
    }

    /// The state at `at`. `is_busy` tells whether a batch is in flight.
    pub fn state(&self, at: Instant, is_busy: bool) -> State {
        let is_starting = self.counts.frames == 0;
        let patience = if is_starting { START_TIME } else { FAULT_TIME }.max(3 * self.period);
        if self.has_ended {
            State::Ended
        } else if self.current_push(at) > FAULT_TIME.max(3 * self.period) {
            State::Blocked
        } else if !is_busy && self.push_start.is_none() && at - self.last_input.max(self.last_output) > patience {
            State::NoInput
        } else if is_starting {
            State::Starting
        } else {
            self.pictures.state()
        }
    }

    /// Reports the current interval, and starts the next. The engine's own fields stay at their defaults.
    pub fn end_interval(&mut self, now: Reading) -> StatsReport {
        let now = self.snapshot(now);
        let report = self.report_until(&self.current, &now);
        self.previous = Some(std::mem::replace(&mut self.current, Interval::new(now)));
        report
    }

    /// Covers the previous interval too, since the current one can be too short to tell anything.
    pub fn report(&self, now: Reading) -> StatsReport {
        let joined = self.previous.clone().map(|previous| previous.joined(&self.current));
        self.report_until(joined.as_ref().unwrap_or(&self.current), &self.snapshot(now))
    }

    fn snapshot(&self, engine: Reading) -> Snapshot {
        let progress = (self.counts.frames > 0).then_some((self.last_output, self.counts.media_time));
        Snapshot { engine, counts: self.counts, pushing: self.pushing + self.current_push(engine.at), progress }
    }

    fn report_until(&self, interval: &Interval, to: &Snapshot) -> StatsReport {
        let Interval { start: from, latencies_ns, psnr_sum, min_psnr } = interval;
        let (counts, now) = (&to.counts, to.engine.at);
        let (elapsed, media_time) = (now - from.engine.at, counts.media_time - from.counts.media_time);
        let per_second = |amount: f64, time: Duration| if time.is_zero() { 0.0 } else { amount / time.as_secs_f64() };
        let latency = |quantile| latencies_ns.value_at_quantile(quantile) as f64 / 1e3;
        let frames = (counts.frames - from.counts.frames) as f64;
        let (mean_psnr, min_psnr) = if frames > 0.0 { (psnr_sum / frames, *min_psnr) } else { (0.0, 0.0) };
        StatsReport {
            state: self.state(now, to.engine.is_busy),
            format: self.format.0.into(),
            width: self.format.1.into(),
            height: self.format.2.into(),
            timecode: self.timecode.clone(),
            capped_frames: counts.capped,
            mean_psnr,
            min_psnr,
            plan_us: micros(self.planning),
            frame_count: counts.frames,
            tile_count: counts.tiles,
            code_block_count: counts.blocks,
            codestream_bytes: counts.bytes,
            plan_cache_hits: counts.cache_hits,
            plan_cache_misses: counts.frames - counts.cache_hits,
            late_frames: counts.late,
            last_input_age_us: micros(now - self.last_input),
            last_output_age_us: micros(now - self.last_output),
            frames_missing: counts.missing,
            fps: per_second(frames, elapsed),
            bitrate: per_second((counts.bytes - from.counts.bytes) as f64 * 8.0 / 1000.0, media_time),
            load: per_second(to.engine.busy.saturating_sub(from.engine.busy).as_secs_f64(), elapsed).min(1.0),
            latency_p50_us: latency(0.5),
            latency_p99_us: latency(0.99),
            latency_max_us: latency(1.0),
            bottleneck: self.bottleneck(from, to),
            ..StatsReport::default()
        }
    }

    fn bottleneck(&self, from: &Snapshot, to: &Snapshot) -> Bottleneck {
        let during = |total: fn(&Snapshot) -> Duration| total(to).saturating_sub(total(from));
        let (busy, pushing) = (during(|at| at.engine.busy), during(|at| at.pushing));
        let elapsed = to.engine.at - from.engine.at;
        let holds_upstream_back = during(|at| at.engine.blocked) > elapsed / 10;
        let fills_the_interval = |time: Duration| time > elapsed * 9 / 10;
        let is_saturated = holds_upstream_back && busy >= pushing && fills_the_interval(busy);
        if self.keeps_real_time(from, to) && !is_saturated {
            Bottleneck::None
        } else if pushing > busy && (holds_upstream_back || fills_the_interval(pushing)) {
            Bottleneck::Downstream
        } else if holds_upstream_back {
            Bottleneck::longest(std::array::from_fn(|part| to.engine.parts[part] - from.engine.parts[part]))
        } else {
            Bottleneck::Upstream
        }
    }

    /// Whether frames still leave, and media time has gone by as the clock has, to within a frame.
    fn keeps_real_time(&self, from: &Snapshot, to: &Snapshot) -> bool {
        from.progress.or(self.first_progress).zip(to.progress).is_some_and(|((began, media_before), (ended, media))| {
            let span = ended - began;
            to.engine.at - ended < 3 * self.period && (media - media_before).abs_diff(span) <= self.period + span / 100
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second interval of a stream of 40 ms frames. Each frame takes `period`, of which the others are parts, in ms.
    fn steady_interval(period: u64, busy: u64, blocked: u64, pushing: u64) -> StatsReport {
        let (origin, ms) = (Instant::now(), Duration::from_millis);
        let mut meter = Meter::new(origin);
        meter.set_latency(ms(40), ms(40));
        let mut interval = |frames: std::ops::RangeInclusive<u64>| {
            let count = *frames.end();
            for end in frames.map(|frame| origin + ms(frame * period)) {
                meter.begin_push(end - ms(pushing));
                meter.end_push(end);
                meter.count_output(end, &FrameReport::default(), ms(40));
            }
            let (busy, blocked) = (ms(count * busy), ms(count * blocked));
            let parts = [busy / 4, busy / 2, busy / 8, busy / 8];
            meter.end_interval(Reading { at: origin + ms(count * period), busy, is_busy: false, blocked, parts })
        };
        interval(1..=25);
        interval(26..=50)
    }

    #[test]
    fn the_bottleneck_names_a_slow_source_a_slow_sink_the_busiest_part_or_nothing() {
        let cases = [
            ([40, 5, 0, 1], Bottleneck::None),
            // A sink that keeps to the clock holds a file's stream back, and is no fault.
            ([40, 5, 38, 39], Bottleneck::None),
            ([200, 5, 0, 1], Bottleneck::Upstream),
            ([200, 5, 190, 199], Bottleneck::Downstream),
            ([200, 199, 190, 1], Bottleneck::Compute),
            ([40, 39, 30, 1], Bottleneck::Compute),
            ([10, 2, 0, 1], Bottleneck::Upstream),
        ];
        for ([period, busy, blocked, pushing], expected) in cases {
            let report = steady_interval(period, busy, blocked, pushing);
            assert_eq!(
                (report.bottleneck, report.fps),
                (expected, 1000.0 / period as f64),
                "{period} {busy} {blocked}"
            );
            assert!((report.load - busy as f64 / period as f64).abs() < 1e-9);
        }
    }
}

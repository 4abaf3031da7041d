//! `--prometheus`: the reports as an OpenMetrics endpoint.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, anyhow};
use gsthtj2k::metrics::{Bottleneck, Report, State, StatsReport};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tiny_http::{Header, Response, Server};

use super::receiver::ReceiverStats;

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter<f64, AtomicU64>>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
/// A metric's name, its help, and its value.
type Reading = (&'static str, &'static str, fn(&StatsReport) -> f64);

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const COUNTERS: &[Reading] = &[
    ("frames", "Codestreams written or decoded", |stats| stats.frame_count as f64),
    ("batches", "Batches run", |stats| stats.chunk_count as f64),
    ("codestream_bytes", "Bytes of those codestreams", |stats| stats.codestream_bytes as f64),
    ("late_frames", "Frames that took longer than the reported latency", |stats| stats.late_frames as f64),
    ("missing_frames", "Frames missing from the input, by its timestamps", |stats| stats.frames_missing as f64),
    ("capped_frames", "Frames that bitrate held below the quality asked for", |stats| stats.capped_frames as f64),
    ("gpu_faults", "Failures of the GPU", |stats| stats.gpu_faults as f64),
    ("dropped_messages", "Reports not posted because too many were unread", |stats| stats.messages_dropped as f64),
    ("busy_seconds", "Time with a batch in flight", |stats| stats.wall_us / 1e6),
    ("hardware_seconds", "The batches' summed time on the hardware", |stats| stats.hardware_us / 1e6),
    ("upstream_blocked_seconds", "Time that upstream was held back", |stats| stats.upstream_blocked_us / 1e6),
];

const GAUGES: &[Reading] = &[
    ("last_input_age_seconds", "Time since a frame came in", |stats| stats.last_input_age_us / 1e6),
    ("last_output_age_seconds", "Time since a frame went out", |stats| stats.last_output_age_us / 1e6),
    ("fallback", "1 while backend=auto has to use the CPU", |stats| (!stats.fallback_reason.is_empty()).into()),
];

const BOTTLENECKS: [Bottleneck; 7] = {
    use Bottleneck::*;
    [None, Upload, Compute, Download, Host, Upstream, Downstream]
};

pub struct Metrics {
    counters: Vec<Counters>,
    gauges: Vec<Gauges>,
    bottleneck: Gauges,
    state: Gauges,
    format: Gauges,
    /// The mean and the least.
    psnr: [Gauges; 2],
    /// Damaged and skipped.
    decoder_frames: [Counters; 2],
    rtp_packets: Counters,
    rtp_frames: Counters,
    rtp_restarts: Counters,
    /// The median and the longest.
    rtp_delay: [Gauges; 2],
    /// The `format` that each element was last seen with.
    formats: Mutex<HashMap<String, Labels>>,
    stages: Counters,
    latency: Family<Labels, Histogram>,
}

/// Binds at once, and answers from a thread of its own.
pub fn serve(address: &str) -> Result<Metrics> {
    let address = address.parse::<u16>().map_or(address.into(), |port| format!("127.0.0.1:{port}"));
    let server = Server::http(&address).map_err(|error| anyhow!("cannot listen on {address}: {error}"))?;
    let mut registry = Registry::with_prefix("htj2k");
    let metrics = Metrics::register(&mut registry);
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let mut page = String::new();
            prometheus_client::encoding::text::encode(&mut page, &registry).expect("a string takes any text");
            let content_type = Header::from_bytes("Content-Type", CONTENT_TYPE).expect("a legal header");
            let response = Response::from_string(page).with_header(content_type);
            // Responding waits for the client to send its body and to read, so each request gets a thread.
            std::thread::Builder::new().spawn(move || request.respond(response)).ok();
        }
    });
    Ok(metrics)
}

fn registered<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    fn register(registry: &mut Registry) -> Metrics {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(125e-6, 2.0, 15));
        let latency = Family::new_with_constructor(histogram);
        Metrics {
            counters: COUNTERS
                .iter()
                .map(|(name, help, _)| registered(registry, name, help, Family::default()))
                .collect(),
            gauges: GAUGES.iter().map(|(name, help, _)| registered(registry, name, help, Family::default())).collect(),
            bottleneck: registered(registry, "bottleneck", "1 for the part that limits the rate", Family::default()),
            state: registered(registry, "state", "1 for the stream's state", Family::default()),
            format: registered(registry, "format", "1, with the raw video's format in its labels", Family::default()),
            psnr: [("mean_psnr_decibels", "The last interval's mean PSNR"), ("min_psnr_decibels", "Its least PSNR")]
                .map(|(name, help)| registered(registry, name, help, Family::default())),
            decoder_frames: [
                ("damaged_frames", "Codestreams with damage"),
                ("skipped_frames", "Codestreams too late to decode"),
            ]
            .map(|(name, help)| registered(registry, name, help, Family::default())),
            rtp_packets: registered(registry, "rtp_packets", "RTP packets, by what came of them", Family::default()),
            rtp_frames: registered(registry, "rtp_frames", "Frames over RTP, by what came of them", Family::default()),
            rtp_restarts: registered(
                registry,
                "rtp_sender_restarts",
                "Changes and restarts of the sender",
                Family::default(),
            ),
            rtp_delay: [
                ("rtp_delay_seconds", "The last interval's median from capture to display"),
                ("rtp_max_delay_seconds", "Its longest"),
            ]
            .map(|(name, help)| registered(registry, name, help, Family::default())),
            formats: Mutex::default(),
            stages: registered(registry, "stage_seconds", "Time spent in each stage", Family::default()),
            latency: registered(registry, "latency_seconds", "A frame's time from queued to complete", latency),
        }
    }

    pub fn update(&self, element: &str, report: &Report) {
        let labels = vec![("element", element.to_owned())];
        let with = |key, value: &str| labelled(element, key, value);
        if let Some(frame) = report.frame() {
            self.latency.get_or_create(&labels).observe(frame.frame_time().as_secs_f64());
            for (stage, time) in frame.longest_stages() {
                let name = if report.is_from_decoder() { stage.inverse_name() } else { stage.name() };
                self.stages.get_or_create(&with("stage", name)).inc_by(time.as_secs_f64());
            }
        }
        if let Some(stats) = report.stats() {
            // The element does the counting, so a dropped message loses nothing.
            for (counter, (.., read)) in self.counters.iter().zip(COUNTERS) {
                store(counter, &labels, read(stats));
            }
            for (gauge, (.., read)) in self.gauges.iter().zip(GAUGES) {
                gauge.get_or_create(&labels).set(read(stats));
            }
            for part in BOTTLENECKS {
                self.bottleneck.get_or_create(&with("part", part.name())).set((part == stats.bottleneck).into());
            }
            self.set_state(element, State::ALL.map(State::name), stats.state.name());
            self.set_format(element, stats);
            let has_psnr = !report.is_from_decoder() && stats.min_psnr > 0.0;
            for (gauge, psnr) in self.psnr.iter().zip([stats.mean_psnr, stats.min_psnr]) {
                set_or_remove(gauge, &labels, has_psnr.then_some(psnr));
            }
        }
        if let Report::DecStats(own) = report {
            for (counter, count) in self.decoder_frames.iter().zip([own.frames_damaged, own.frames_skipped]) {
                store(counter, &labels, count as f64);
            }
        }
    }

    pub fn update_receiver(&self, element: &str, stats: &ReceiverStats) {
        let counts = [
            (&self.rtp_packets, "received", stats.packets_received),
            (&self.rtp_packets, "lost", stats.packets_lost),
            (&self.rtp_packets, "invalid", stats.packets_invalid),
            (&self.rtp_frames, "whole", stats.frames_whole),
            (&self.rtp_frames, "concealed", stats.frames_concealed),
            (&self.rtp_frames, "dropped", stats.frames_dropped),
            (&self.rtp_frames, "missing", stats.frames_missing),
        ];
        for (counter, outcome, count) in counts {
            store(counter, &labelled(element, "outcome", outcome), count as f64);
        }
        let labels = vec![("element", element.to_owned())];
        store(&self.rtp_restarts, &labels, stats.sender_restarts as f64);
        for (gauge, delay_us) in self.rtp_delay.iter().zip([stats.delay_us, stats.delay_max_us]) {
            set_or_remove(gauge, &labels, delay_us.map(|delay| delay / 1e6));
        }
        self.set_state(element, ReceiverStats::STATES, stats.state);
    }

    fn set_state(&self, element: &str, states: impl IntoIterator<Item = &'static str>, current: &str) {
        for state in states {
            self.state.get_or_create(&labelled(element, "state", state)).set((state == current).into());
        }
    }

    fn set_format(&self, element: &str, stats: &StatsReport) {
        let mut labels = labelled(element, "format", &stats.format);
        labels.extend([("width", stats.width.to_string()), ("height", stats.height.to_string())]);
        set_or_remove(&self.format, &labels, (!stats.format.is_empty()).then_some(1.0));
        let before = self.formats.lock().expect("no holder panics").insert(element.into(), labels.clone());
        before.filter(|before| *before != labels).inspect(|before| _ = self.format.remove(before));
    }
}

fn labelled(element: &str, key: &'static str, value: &str) -> Labels {
    vec![("element", element.to_owned()), (key, value.to_owned())]
}

fn store(counter: &Counters, labels: &Labels, total: f64) {
    counter.get_or_create(labels).inner().store(total.to_bits(), Relaxed);
}

/// A figure that is not known has no sample, since 0 would set off an alert.
fn set_or_remove(gauge: &Gauges, labels: &Labels, value: Option<f64>) {
    match value {
        Some(value) => _ = gauge.get_or_create(labels).set(value),
        None => _ = gauge.remove(labels),
    }
}

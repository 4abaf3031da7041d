//! `--prometheus`: the reports as an OpenMetrics endpoint.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, anyhow};
use gsthtj2k::metrics::{Bottleneck, Report, StatsReport};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tiny_http::{Header, Response, Server};

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter<f64, AtomicU64>>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
/// A metric's name, its help, and its value.
type Reading = (&'static str, &'static str, fn(&StatsReport) -> f64);

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const COUNTERS: &[Reading] = &[
    ("frames", "Codestreams sent downstream", |stats| stats.frame_count as f64),
    ("batches", "Batches encoded", |stats| stats.chunk_count as f64),
    ("codestream_bytes", "Bytes sent downstream", |stats| stats.codestream_bytes as f64),
    ("late_frames", "Frames that took longer than the reported latency", |stats| stats.late_frames as f64),
    ("missing_frames", "Frames missing from the input, by its timestamps", |stats| stats.frames_missing as f64),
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
            stages: registered(registry, "stage_seconds", "Time spent in each stage", Family::default()),
            latency: registered(registry, "latency_seconds", "A frame's time from queued to complete", latency),
        }
    }

    pub fn update(&self, element: &str, report: &Report) {
        let labels = vec![("element", element.to_owned())];
        let with = |key, value: &str| [&labels[..], &[(key, value.to_owned())]].concat();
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
                counter.get_or_create(&labels).inner().store(read(stats).to_bits(), Relaxed);
            }
            for (gauge, (.., read)) in self.gauges.iter().zip(GAUGES) {
                gauge.get_or_create(&labels).set(read(stats));
            }
            for part in BOTTLENECKS {
                self.bottleneck.get_or_create(&with("part", part.name())).set((part == stats.bottleneck).into());
            }
        }
    }
}

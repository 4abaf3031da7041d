//! `--json`, `--trace` and `--prometheus`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use gsthtj2k::metrics::Report;
use rustix::process::Signal;
use serde_json::Value;

use crate::process::*;
use crate::rig::eventually;

const NAME: &str = "a \"b\" \\n c\nd \x1b[2J {e}=,";
const TINY: &str = "videotestsrc pattern=black ! video/x-raw,format=GRAY8,width=16,height=16";

fn named_encoder() -> String {
    format!("htj2kenc name=\"{}\"", NAME.replace('\\', "\\\\").replace('"', "\\\""))
}

/// The samples that Prometheus's own parsers find, each as its name, labels and value.
fn scrape(port: u16) -> Option<Vec<Value>> {
    const PARSE: &str = "
import json, sys, urllib.request
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse
page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1], timeout=50).read().decode()
print(json.dumps([sample[:3] for family in parse(page) for sample in family.samples]))";
    TcpStream::connect(("127.0.0.1", port)).ok()?;
    let url = format!("http://127.0.0.1:{port}/metrics");
    serde_json::from_str(&outcome(Command::new("/usr/bin/python3").args(["-c", PARSE, &url])).success()).unwrap()
}

fn value(samples: &[Value], name: &str) -> Option<f64> {
    samples.iter().find(|sample| sample[0] == name)?[2].as_f64()
}

#[test]
fn the_json_has_each_report_with_the_elements_name_and_the_files_sizes() {
    let folder = tempfile::tempdir().unwrap();
    let sink = format!("multifilesink location={}/%d", folder.path().display());
    let line = format!("videotestsrc num-buffers=7 pattern=ball ! {} ! {sink}", named_encoder());
    let outcome = outcome(&mut htj2k(&["run", "--json", "-", &line]));
    assert!(
        !outcome.errors.contains('\x1b') && outcome.errors.contains("c\\nd \\u{1b}[2J {e}=,: 7 frames"),
        "{outcome:?}"
    );

    let mut lines = json_lines(&outcome.success());
    assert!(lines.iter().all(|line| line["element"] == NAME));
    lines.retain(|line| line["message"] != "info");
    let reports: Vec<Report> = lines.into_iter().map(|line| serde_json::from_value(line).unwrap()).collect();
    let sizes =
        reports.iter().filter_map(|r| if let Report::Frame(frame) = r { Some(frame.codestream_bytes) } else { None });
    assert!(sizes.eq(files_in(folder.path(), "").iter().map(|file| file.metadata().unwrap().len())));
    assert!(matches!(reports.last(), Some(Report::Stats(stats)) if stats.frame_count == 7));
}

#[test]
fn the_trace_has_each_frame_and_batch_and_a_slots_batches_do_not_cross() {
    for properties in ["", "tile-height=32 row-batch-rows-max=3"] {
        let folder = tempfile::tempdir().unwrap();
        let json = folder.path().join("json");
        let line = format!("videotestsrc num-buffers=60 ! {} {properties} ! fakesink", named_encoder());
        let trace = outcome(htj2k(&["run", "--trace", "-", "--json"]).arg(&json).arg(line)).success();
        let events: Vec<Value> = serde_json::from_str(&trace).unwrap();
        let those = |key: &'static str, value: &'static str| events.iter().filter(move |event| event[key] == value);

        assert!(those("name", "process_name").any(|event| event["args"]["name"] == NAME));
        assert_eq!([those("ph", "b").count(), those("ph", "e").count()], [60, 60]);
        let mut reports = json_lines(&fs::read_to_string(json).unwrap());
        reports.retain(|report| report["message"] == "htj2k-frame");
        reports.dedup_by_key(|report| report["batch-index"].clone());
        assert_eq!(those("cat", "batch").count(), reports.len());
        let mut free_since = [0.0; 64];
        for (batch, report) in those("cat", "batch").zip(reports) {
            let [begin, length, slot] = ["ts", "dur", "tid"].map(|key| batch[key].as_f64().unwrap());
            assert!(slot == report["slot"].as_f64().unwrap() + 1.0 && begin >= free_since[slot as usize] - 0.01);
            assert!((begin + length - report["complete-ns"].as_f64().unwrap() / 1e3).abs() < 0.01);
            free_since[slot as usize] = begin + length;
        }
    }
}

#[test]
fn the_trace_reaches_the_disk_while_the_pipeline_runs() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    let process =
        Process::start(htj2k(&["run", "--trace"]).arg(trace.path()).arg(format!("{TINY} ! htj2kenc ! fakesink")));
    eventually("a megabyte", || (trace.path().metadata().unwrap().len() > 1 << 20).then_some(()));
    process.end_with(Signal::TERM).success();
    serde_json::from_slice::<serde::de::IgnoredAny>(&fs::read(trace).unwrap()).unwrap();
}

#[test]
fn prometheus_parses_the_endpoint_and_finds_every_documented_metric() {
    // The second source keeps the pipeline running after the first has ended.
    let (port, encoder) = (free_port(), named_encoder());
    let line = format!(
        "videotestsrc num-buffers=9 ! {encoder} stats-interval=50 ! rtpj2ksclpay ! rtpj2kscldepay name=link ! \
         htj2kdec name=decoder stats-interval=50 ! fakesink videotestsrc is-live=true ! {SMALL} ! htj2kenc name=live ! fakesink"
    );
    let process = Process::start(&mut htj2k(&["run", "--prometheus", &port.to_string(), &line]));
    let of = |page: &[Value], element: &str| {
        Vec::from_iter(page.iter().filter(|sample| sample[1]["element"] == element).cloned())
    };
    let page = eventually("nine frames, and a report of each element", || {
        let has_all = |page: &Vec<Value>| {
            [NAME, "decoder"].iter().all(|name| value(&of(page, name), "htj2k_frames_total") == Some(9.0))
        };
        scrape(port)
            .filter(has_all)
            .filter(|page| !of(page, "link").is_empty() && value(page, "htj2k_min_psnr_decibels").is_some())
    });
    assert_eq!([NAME, "link", "decoder", "live"].map(|name| of(&page, name).len()).iter().sum::<usize>(), page.len());
    let samples = of(&page, NAME);
    assert_eq!(value(&samples, "htj2k_latency_seconds_count"), Some(9.0));
    assert_eq!(samples.iter().filter(|sample| sample[0] == "htj2k_bottleneck" && sample[2] == 1.0).count(), 1);

    let rules = ["docs/metrics.md", "pipelines/alerts.yml"].map(|path| fs::read_to_string(path).unwrap()).concat();
    let names = rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("htj2k_"));
    // Only `htj2k receive` measures a delay, and its own test looks for that.
    for name in names.filter(|name| !name.ends_with("delay_seconds")) {
        assert!(page.iter().any(|sample| sample[0].as_str().unwrap().starts_with(name)), "the docs name {name}");
    }
    process.end_with(Signal::INT).success();
}

#[test]
fn readers_that_read_nothing_stall_neither_the_video_nor_the_endpoint() {
    let (port, (mut unread, output)) = (free_port(), std::io::pipe().unwrap());
    let line = format!("{TINY} ! htj2kenc stats-interval=100 ! fakesink");
    let arguments = ["run", "--stop-timeout", "60", "--json", "-", "--prometheus", &port.to_string(), &line];
    let process = Process::writing_to(&mut htj2k(&arguments), Some(output.into()));
    let connect = || eventually("the endpoint", || TcpStream::connect(("127.0.0.1", port)).ok());
    let mut scrapers = [connect(), connect(), connect()];
    scrapers[0].write_all(b"GET /metrics HT").unwrap();
    scrapers[1].write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    scrapers[2].write_all(b"POST /metrics HTTP/1.1\r\nContent-Length: 5000\r\n\r\n").unwrap();

    // More than the pipe and the command's queue hold.
    let reported = || value(&scrape(port)?, "htj2k_latency_seconds_count");
    eventually("20,000 frames", || reported().filter(|&frames| frames > 20_000.0));
    let reader = std::thread::spawn(move || {
        let mut text = String::new();
        unread.read_to_string(&mut text).unwrap();
        json_lines(&text).len()
    });
    let outcome = process.end_with(Signal::INT);
    assert!(outcome.status.success() && outcome.errors.contains("records are missing"), "{outcome:?}");
    assert!(reader.join().unwrap() > 16_000);
}

#[test]
fn unread_status_lines_freeze_neither_the_metrics_nor_the_exit() {
    let (port, (_unread, output)) = (free_port(), std::io::pipe().unwrap());
    let line = format!("{TINY} ! htj2kenc stats-interval=10 ! fakesink");
    let arguments = ["run", "-m", "--stop-timeout", "50", "--prometheus", &port.to_string(), &line];
    let process = Process::writing_to(&mut htj2k(&arguments), Some(output.into()));
    // The pipe holds the lines of fewer than 100 frames.
    eventually("2,000 frames", || value(&scrape(port)?, "htj2k_frames_total").filter(|&frames| frames > 2000.0));
    process.end_with(Signal::TERM).success();
}

//! Other people's readers.

use std::path::Path;

use gst::ClockTime;
use serde_json::Value;

use crate::common::decode::peer;
use crate::feed::{bytes, collect};
use crate::rig::Line;

/// The video's samples, and then those of each audio track.
pub fn demux(path: &Path, audio_tracks: usize) -> Vec<Vec<gst::Sample>> {
    let pads = ["video_0".into()].into_iter().chain((0..audio_tracks).map(|index| format!("audio_{index}")));
    let sinks = pads.enumerate().map(|(index, pad)| format!("demux.{pad} ! fakesink async=false name=out{index} "));
    collect(&Line::new(&format!(
        "filesrc location={} ! qtdemux name=demux {}",
        path.display(),
        String::from_iter(sinks)
    )))
}

/// Without their boxes.
pub fn codestreams(frames: &[gst::Sample]) -> Vec<Vec<u8>> {
    let codestream = |mut bytes: Vec<u8>| {
        bytes.split_off(bytes.windows(4).position(|start| start == [0xFF, 0x4F, 0xFF, 0x51]).unwrap())
    };
    frames.iter().map(bytes).map(codestream).collect()
}

pub fn running_time(sample: &gst::Sample) -> ClockTime {
    let segment = sample.segment().unwrap().downcast_ref::<ClockTime>().unwrap();
    segment.to_running_time(sample.buffer().unwrap().pts()).unwrap()
}

/// The types of the boxes at the top of a file.
pub fn layout(path: &Path) -> Vec<String> {
    use std::os::unix::fs::FileExt;
    let (file, mut offset, mut kinds, mut header) = (std::fs::File::open(path).unwrap(), 0, Vec::new(), [0; 16]);
    while file.read_at(&mut header, offset).unwrap() >= 8 {
        kinds.push(String::from_utf8_lossy(&header[4..8]).into());
        offset += match u32::from_be_bytes(header[..4].try_into().unwrap()) {
            1 => u64::from_be_bytes(header[8..].try_into().unwrap()),
            size => size.into(),
        };
    }
    kinds
}

fn output(program: &str, before: &str, path: &Path, after: &str) -> Vec<u8> {
    let output =
        peer(program).args(before.split_whitespace()).arg(path).args(after.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn ffmpeg(path: &Path, options: &str) -> Vec<u8> {
    output("ffmpeg", "-v error -noautorotate -i", path, &format!("{options} -"))
}

/// `what` is `streams` or `packets`.
pub fn ffprobe(path: &Path, what: &str, streams: &str) -> Vec<Value> {
    let json = output("ffprobe", &format!("-v error -of json -show_{what} -select_streams {streams}"), path, "");
    serde_json::from_slice::<Value>(&json).unwrap()[what].as_array().unwrap().clone()
}

/// `kind` is `Video`, `Audio` or `Other`.
pub fn mediainfo(path: &Path, kind: &str) -> Value {
    let report: Value = serde_json::from_slice(&output("mediainfo", "--Output=JSON", path, "")).unwrap();
    report["media"]["track"].as_array().unwrap().iter().find(|track| track["@type"] == kind).unwrap().clone()
}

/// `expected` is `key=value` pairs between `|`.
#[track_caller]
pub fn assert_has(report: &Value, expected: &str) {
    for (key, value) in expected.split('|').map(|pair| pair.split_once('=').unwrap()) {
        let found = report[key].as_str().map_or(report[key].to_string(), String::from);
        assert_eq!(found, value, "{key} in {report:#}");
    }
}

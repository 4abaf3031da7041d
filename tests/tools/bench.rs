//! `htj2k bench`. Its figures are checked against each other and against sizes, never against a clock.

use serde_json::Value;

use crate::media::{MOVING, write};
use crate::process::*;

fn entries(arguments: &str) -> Vec<Value> {
    let mut command = htj2k(&["bench", "--json", "-", "--seconds", "0.02", "--iterations", "2"]);
    serde_json::from_str(&outcome(command.args(arguments.split(' '))).success()).unwrap()
}

fn number(entry: &Value, name: &str) -> f64 {
    entry[name].as_f64().unwrap_or_else(|| panic!("no {name} in {entry}"))
}

#[test]
fn every_combination_has_an_entry_whose_figures_agree() {
    let entries = entries("--size 192x128 --format v210,NV12 --memory pinned,pageable --encoders 1,3 --backend cpu");
    let ids: std::collections::HashSet<_> = entries.iter().map(|entry| &entry["scenario-id"]).collect();
    assert_eq!(ids.len(), 16);
    for entry in &entries {
        let [frames, encoders, total, each, fps] =
            ["frame-count", "encoders", "total-ms", "ms-per-frame", "fps"].map(|name| number(entry, name));
        assert!(frames >= 2.0 * 6.0 * encoders && frames % 6.0 == 0.0 && total >= 2.0 * 20.0 * 0.5, "{entry}");
        assert!((each * frames / total - 1.0).abs() < 1e-9 && (fps * each - 1e3).abs() < 1e-6, "{entry}");
        let stages: Vec<_> = entry["stages"].as_array().unwrap().iter().map(|stage| number(stage, "ms")).collect();
        assert!(
            stages.len() >= 2 && stages.is_sorted_by(|a, b| a >= b) && entry["actual-gpu-timing"] == false,
            "{entry}"
        );
        // Five levels store 1.332 coefficients for each sample.
        let samples = if entry["format"] == "v210" { 2.0 } else { 1.5 };
        assert!((number(entry, "estimated-writes-per-pixel") / samples - 1.332).abs() < 1e-3, "{entry}");
    }
    let bits = |index: usize| number(&entries[index], "bits-per-pixel");
    assert!(bits(0) > 2.0 * bits(4) && bits(4) > 0.1, "lossless is much larger than lossy");
}

#[test]
fn a_users_file_is_what_gets_encoded() {
    let folder = tempfile::tempdir().unwrap();
    let [video, coded] = ["in.mov", "out.j2c"].map(|name| folder.path().join(name));
    let source = format!("{MOVING} num-buffers=3 ! {}", SMALL.replace("I420", "UYVY"));
    write(&video, "qtmux", &format!("{source} ! muxer. audiotestsrc num-buffers=3 ! muxer."));
    write(&coded, "htj2kenc", &format!("{source} ! muxer."));
    let entries = entries(&format!("--size 64x48 --format UYVY --mode lossless --input {}", video.display()));
    let bytes = number(&entries[0], "bits-per-pixel") * 64.0 * 48.0 / 8.0 * 3.0;
    assert!((bytes - coded.metadata().unwrap().len() as f64).abs() < 0.01);
}

#[test]
fn a_sweep_applies_each_setting_and_recommends_one_near_the_best() {
    let entries = entries("--size 64x64 --mode lossless --sweep");
    for entry in &entries {
        assert!(entry["label"].as_str().unwrap().contains(&format!("pipeline-depth={} ", entry["pipeline-depth"])));
    }
    let best = entries.iter().map(|entry| number(entry, "fps")).fold(0.0, f64::max);
    let recommended: Vec<_> = entries.iter().filter(|entry| entry["recommended"] == true).collect();
    assert!(entries.len() == 20 && recommended.len() == 1 && number(recommended[0], "fps") >= 0.97 * best);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_is_timed_from_each_kind_of_memory() {
    let entries =
        entries("--size 1280x720 --mode lossless --backend cuda --memory device,pinned,pageable --encoders 1,2");
    assert_eq!(entries.len(), 6);
    for entry in &entries {
        let uploads = entry["stages"].as_array().unwrap().iter().any(|stage| stage["name"] == "upload");
        assert!(entry["actual-gpu-timing"] == true && (uploads || entry["memory"] == "device"), "{entry}");
        assert_eq!(entry["bits-per-pixel"], entries[0]["bits-per-pixel"]);
    }
}

#[test]
fn live_channels_are_counted_by_their_late_and_missing_frames() {
    for element in ["htj2kenc", "htj2kdec"] {
        let options = format!(
            "--live --backend cpu --mode qfactor=80 --frames 2{}",
            if element == "htj2kdec" { " --decode" } else { "" }
        );
        let entry = entries(&format!("{options} --size 64x32 --channels 1,3 --rate 100")).remove(0);
        let trials = entry["trials"].as_array().unwrap();
        let held = trials.iter().filter(|trial| number(trial, "late-frames") + number(trial, "frames-missing") == 0.0);
        assert_eq!(number(&entry, "channels"), held.map(|trial| number(trial, "channels")).fold(0.0, f64::max));
        assert_eq!(Vec::from_iter(trials.iter().map(|trial| number(trial, "frames"))), [4.0, 12.0]);
        assert!(
            trials.iter().all(|trial| (number(trial, "longest-ms") > 10.0) == (number(trial, "late-frames") > 0.0))
        );
        assert!(entry["element"] == element && entry["backend"] == "cpu" && number(&entry, "bits-per-pixel") > 0.1);
    }
}

#[test]
fn the_decoder_is_timed_on_the_encoders_codestreams() {
    let options = "--size 64x32 --format v210 --backend cpu --mode qfactor=80 --encoders 2";
    let [encoder, decoder] = [options, &format!("{options} --decode")].map(|options| entries(options).remove(0));
    assert!(decoder["element"] == "htj2kdec" && number(&decoder, "frame-count") >= 24.0, "{decoder}");
    assert!((number(&decoder, "bits-per-pixel") / number(&encoder, "bits-per-pixel") - 1.0).abs() < 0.01, "{decoder}");
}

//! Each failure of the command is one line and a status.

use std::net::TcpListener;
use std::process::Command;

use crate::media::{MOVING, pictures_in, pictures_of};
use crate::process::*;

const ENDLESS: &str = "videotestsrc is-live=true ! htj2kenc stats-interval=50 ! fakesink";
const QUICK_BENCH: [&str; 5] = ["bench", "--size", "32x32", "--seconds", "0"];

#[test]
fn a_wrong_pipeline() {
    let cases = [
        ("videotestsrc ! nonesuch ! fakesink", "no element \"nonesuch\""),
        ("videotestsrc ! htj2kenc colour=red ! fakesink", "no property \"colour\""),
        ("videotestsrc ! ! fakesink", "wrong pipeline"),
        ("htj2kenc", "only one element"),
        ("audiotestsrc ! htj2kenc ! fakesink", "could not link"),
        ("videotestsrc ! htj2kenc block-width=48 ! fakesink", "block-width=48 is not allowed"),
        ("videotestsrc ! htj2kenc tile-width=1 tile-height=1 ! fakesink", "at most 65535 tiles"),
        ("videotestsrc ! htj2kenc backend=cuda cuda-device-id=99 ! fakesink", "backend=cuda"),
        ("filesrc location=\"/no/such\nfile\" ! decodebin ! htj2kenc ! fakesink", "/no/such\\nfile"),
        ("videotestsrc ! htj2kenc ! filesink location=/dev/full", "No space left"),
    ];
    for (line, cause) in cases {
        outcome(&mut htj2k(&["run", line])).failure(cause);
    }
}

#[test]
fn a_wrong_scenario() {
    let cases = [
        (&["block-width=48"][..], "block-width=48 is not allowed"),
        (&["--size", "320x240", "tile-width=1", "tile-height=1"], "tile-width=1"),
        (&["--input", "/no/such/file"], "/no/such/file"),
        (&["--source", "videotestsrc num-buffers=0"], "no frames"),
    ];
    for (arguments, cause) in cases {
        outcome(htj2k(&QUICK_BENCH).args(arguments)).failure(cause);
    }
    assert!(outcome(htj2k(&QUICK_BENCH).args(["--mode", "qfactor=101"])).errors.contains("from 1 to 100"));
}

#[test]
fn a_property_value_out_of_range() {
    let cases = [
        (
            "videotestsrc ! htj2kenc cuda-device-id=-2 ! fakesink",
            "cuda-device-id=-2 is out of range: it runs from -1 to",
        ),
        ("audiotestsrc volume=1.5 ! fakesink", "volume=1.5 is out of range: it runs from 0 to 1"),
        ("videotestsrc ! htj2kenc qfactor=101 ! fakesink", "qfactor=101"),
        ("videotestsrc ! htj2kenc bitrate=-1 ! fakesink", "bitrate=-1 is out of range"),
        ("videotestsrc ! htj2kenc bitrate=4294967297 ! fakesink", "bitrate=4294967297 is out of range"),
        ("videotestsrc ! htj2kenc levels=33 ! fakesink", "levels=33"),
        ("videotestsrc ! htj2kenc pipeline-depth=33 ! fakesink", "pipeline-depth=33"),
    ];
    for (line, cause) in cases {
        outcome(&mut htj2k(&["run", line])).failure(cause);
    }
    outcome(htj2k(&QUICK_BENCH).arg("cuda-device-id=-2")).failure("out of range");
}

#[test]
fn a_file_that_cannot_be_made_or_written() {
    for (file, cause) in [("/no/such/folder", "cannot write to /no/such/folder"), ("/dev/full", "No space left")] {
        for option in ["--json", "--trace"] {
            let outcome =
                outcome(&mut htj2k(&["run", option, file, "videotestsrc num-buffers=3 ! htj2kenc ! fakesink"]));
            outcome.without_warnings().failure(cause);
        }
        outcome(htj2k(&QUICK_BENCH).args(["--json", file])).failure(cause);
    }
}

#[test]
fn an_export_replaces_a_file_only_when_asked_and_never_one_of_the_pipeline() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| outcome(htj2k(arguments).current_dir(&folder));
    let (file, short) = (folder.path().join("old"), "videotestsrc num-buffers=1 ! htj2kenc ! fakesink");
    let by_uri = format!("uridecodebin uri=file://{} ! fakesink", file.display());
    for option in ["--json", "--trace"] {
        std::fs::write(&file, "kept").unwrap();
        run(&["run", option, "old", short]).failure("add --overwrite");
        run(&["bench", "--json", "old"]).failure("add --overwrite");
        run(&["bench", "--overwrite", "--json", "old", "--input", "./old"]).failure("uses it");
        for line in ["filesrc location=./old ! fakesink", &by_uri] {
            run(&["run", "--overwrite", option, "old", line]).failure("uses it");
        }
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "kept");
        run(&["run", "--overwrite", option, "old", short]).success();
        assert!(std::fs::read_to_string(&file).unwrap().starts_with(['{', '[']));
    }
    run(&["run", "--json", "video", "videotestsrc num-buffers=1 ! filesink location=video"]).failure("uses it");
    run(&["run", "--json", "both", "--trace", "both", short]).failure("uses it");
}

#[test]
fn a_port_in_use() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    outcome(&mut htj2k(&["run", "--prometheus", &port, ENDLESS]))
        .failure(&format!("cannot listen on 127.0.0.1:{port}"));
}

#[test]
fn a_closed_pipe_on_standard_output_does_not_end_a_recording() {
    let closed = |command: &mut Command| {
        let (_, output) = std::io::pipe().unwrap();
        Process::writing_to(command, Some(output.into())).wait()
    };
    let folder = tempfile::tempdir().unwrap();
    let (file, source) = (folder.path().join("out.mj2"), format!("{MOVING} num-buffers=12 ! {SMALL}"));
    let encoder = "identity sync=true ! htj2kenc stats-interval=10";
    let line = format!("{source} ! {encoder} ! mj2mux ! filesink location={}", file.display());
    closed(&mut htj2k(&["run", &line])).success();
    assert!(pictures_in(&file, "I420") == pictures_of(&source));
    closed(&mut htj2k(&["run", "-q", "--json", "-", &line])).without_warnings().failure("Broken pipe");
    assert!(pictures_in(&file, "I420") == pictures_of(&source));
    closed(&mut htj2k(&QUICK_BENCH)).failure("Broken pipe");
}

#[test]
fn an_error_in_mid_stream_keeps_the_frames_before_it_and_is_in_the_json() {
    let folder = tempfile::tempdir().unwrap();
    let [file, json] = ["out.mj2", "out.json"].map(|name| folder.path().join(name));
    let source = format!("{MOVING} is-live=true ! {SMALL} ! identity name=fault error-after=11");
    let line = format!("{source} ! htj2kenc ! mj2mux ! filesink location={}", file.display());
    outcome(htj2k(&["run", "--json"]).arg(&json).arg(line)).failure("fault: Failed after iterations");
    assert!(pictures_in(&file, "I420") == pictures_of(&format!("{MOVING} num-buffers=10 ! {SMALL}")));
    let lines = json_lines(&std::fs::read_to_string(json).unwrap());
    assert!(lines.iter().any(|line| line["message"] == "error" && line["element"] == "fault"));
}

//! Each failure of the command is one line and a status.

use std::net::TcpListener;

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
fn a_file_that_cannot_be_made_or_written() {
    for (file, cause) in [("/no/such/folder", "cannot write to /no/such/folder"), ("/dev/full", "No space left")] {
        outcome(&mut htj2k(&["run", "--json", file, ENDLESS])).failure(cause);
        outcome(&mut htj2k(&["run", "--trace", file, ENDLESS])).failure(cause);
        outcome(htj2k(&QUICK_BENCH).args(["--json", file])).failure(cause);
    }
}

#[test]
fn a_port_in_use() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    outcome(&mut htj2k(&["run", "--prometheus", &port, ENDLESS]))
        .failure(&format!("cannot listen on 127.0.0.1:{port}"));
}

#[test]
fn a_closed_pipe_on_standard_output() {
    for arguments in
        [&["run", ENDLESS][..], &QUICK_BENCH, &["run", "--json", "-", "videotestsrc ! htj2kenc ! fakesink"]]
    {
        let (_, closed) = std::io::pipe().unwrap();
        let mut outcome = Process::writing_to(&mut htj2k(arguments), Some(closed.into())).wait();
        if arguments.contains(&"-") {
            // The summary then goes to standard error too.
            outcome.errors = outcome.errors.lines().last().unwrap().into();
        }
        outcome.failure("Broken pipe");
    }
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

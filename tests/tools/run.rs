//! What `htj2k run` shows, and how it ends.

use std::io::Read;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::media::{MOVING, pictures_in, pictures_of};
use crate::process::*;
use crate::rig::eventually;

/// The words of a paragraph, however it is wrapped.
fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_summary_counts_frames_and_blames_a_slow_neighbour() {
    let slow = "identity sleep-time=100000";
    for (before, after, verdict) in [(slow, "identity", "Upstream"), ("identity", slow, "Downstream")] {
        let encoder = "htj2kenc name=enc pipeline-depth=1 row-batch-target-tiles=1";
        let line = format!(
            "videotestsrc num-buffers=15 ! {SMALL},framerate=100/1 ! {before} ! {encoder} ! {after} ! fakesink"
        );
        let output = unwrapped(&outcome(&mut htj2k(&["run", &line])).success());
        assert!(output.contains("enc: state ") && output.contains("enc: 15 frames"), "{output}");
        assert!(output.contains(&format!("advice {verdict} sets the pace")), "{output}");
    }
}

#[test]
fn the_advice_names_nothing_that_the_pipeline_does() {
    for (before, advised) in [("identity", true), ("queue ! videoconvert", false)] {
        let line = format!(
            "videotestsrc num-buffers=12 ! {SMALL},framerate=100/1 ! identity sleep-time=100000 ! {before} ! htj2kenc ! fakesink"
        );
        let output = unwrapped(&outcome(&mut htj2k(&["run", &line])).success());
        assert!(output.contains("Upstream sets the pace") && output.contains("Put a queue") == advised, "{output}");
        assert!(!output.contains("videoconvert") && !output.contains("decode on"), "{output}");
    }
}

#[test]
fn black_frozen_and_crushed_channels_do_not_look_healthy() {
    let channels =
        [("ball", "", "ok"), ("black", "", "black"), ("smpte75", "", "frozen"), ("snow", "bitrate=60", "poor")];
    let branch = |(pattern, properties, state)| {
        format!(
            "videotestsrc is-live=true pattern={pattern} ! {SMALL},framerate=25/1 ! htj2kenc name={state} {properties} ! fakesink "
        )
    };
    let process = Process::start(&mut htj2k(&["run", &channels.map(branch).concat()]));
    for (.., state) in channels {
        eventually(state, || process.output().contains(&format!("{state}: state {state};")).then_some(()));
    }
}

#[test]
fn a_stream_that_keeps_real_time_gets_no_advice() {
    let line = format!("videotestsrc is-live=true num-buffers=12 ! {SMALL},framerate=5/1 ! htj2kenc ! fakesink");
    let output = unwrapped(&outcome(&mut htj2k(&["run", &line])).success());
    assert!(output.contains("0 missing") && output.ends_with("limit none"), "{output}");
}

#[test]
fn an_encoder_with_its_messages_off_is_in_the_summary() {
    let line = "videotestsrc num-buffers=4 ! htj2kenc name=mute post-messages=false stats-interval=0 ! fakesink";
    let words: Vec<_> = ["run"].into_iter().chain(line.split(' ')).collect();
    assert!(outcome(&mut htj2k(&words)).success().contains("mute: 4 frames"));
}

#[test]
fn a_terminal_of_80_columns_gets_a_table_of_eight_encoders_whose_names_stay_text() {
    let branch = |index| {
        format!(
            "videotestsrc num-buffers=10 ! {SMALL},framerate=5/1 ! identity sync=true ! htj2kenc stats-interval=200 name=\"\x1b]0;{index}\n\" ! fakesink async=false "
        )
    };
    let mut terminal = Command::new("script");
    terminal.args(["--quiet", "--return", "--command", r#"stty cols 80 rows 24; "$HTJ2K" run "$LINE""#, "/dev/null"]);
    terminal.envs([("HTJ2K", env!("CARGO_BIN_EXE_htj2k")), ("TERM", "xterm"), ("SHELL", "/bin/sh")]);
    let output = outcome(terminal.env("LINE", (0..8).map(branch).collect::<String>()).env_remove("NO_COLOR")).success();

    assert!(!output.contains("\x1b]"), "{output:?}");
    let text = console::strip_ansi_codes(&output);
    // The table's lines are padded to the terminal's width, and wrap with no newline.
    let lines: Vec<Vec<char>> = text.split(['\r', '\n']).map(|line| line.chars().collect()).collect();
    let lines: Vec<String> = lines.iter().flat_map(|line| line.chunks(80).map(String::from_iter)).collect();
    assert!(lines.iter().any(|line| line.contains("% 0:00:01 of 0:00:02")), "{text}");
    for index in 0..8 {
        let rows = lines.iter().filter(|line| line.starts_with(&format!("\\u{{1b}}]0;{index}\\n ")));
        let rows: Vec<_> = rows.filter(|row| row.contains(" cpu ") || row.contains(" cuda ")).collect();
        assert!(rows.iter().any(|row| row.contains(" ok ") && row.contains(" exact ")), "{lines:#?}");
    }
}

#[test]
fn a_signal_closes_the_file_with_every_frame() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("out.mj2");
        let line =
            format!("{MOVING} is-live=true ! {SMALL} ! htj2kenc ! mj2mux ! filesink location={}", file.display());
        let process = Process::start(&mut htj2k(&["run", "--json", "-", &line]));
        eventually("five frames", || (process.output().matches("htj2k-frame").count() >= 5).then_some(()));
        let frames = process.end_with(signal).success().matches("htj2k-frame").count();
        assert!(pictures_in(&file, "I420") == pictures_of(&format!("{MOVING} num-buffers={frames} ! {SMALL}")));
    }
}

#[test]
fn a_pipeline_that_is_stuck_ends_at_the_deadline() {
    let line = "videotestsrc ! htj2kenc stats-interval=50 ! identity sleep-time=4000000000 ! fakesink";
    let process = Process::start(&mut htj2k(&["run", "--stop-timeout", "1", line]));
    eventually("a report", || process.output().contains("limit downstream").then_some(()));
    process.end_with(Signal::TERM).failure("not done 1 s after the signal");
}

#[test]
fn it_runs_when_gstreamer_has_loaded_an_installed_plugin_to_scan_it() {
    let (_keep, folder) = scratch();
    let mut command = htj2k(&["run", &format!("videotestsrc num-buffers=2 ! {SMALL} ! htj2kenc name=enc ! fakesink")]);
    command.env("GST_PLUGIN_PATH", plugin_folder()).env("GST_REGISTRY", folder.join("registry"));
    let output = unwrapped(&outcome(command.env("GST_REGISTRY_FORK", "no")).success());
    assert!(output.contains("enc: 2 frames"), "{output}");
}

#[test]
fn under_nohup_a_hang_up_stays_ignored() {
    let line = format!("videotestsrc is-live=true ! {SMALL} ! htj2kenc ! fakesink");
    let mut nohup = Command::new("nohup");
    let process = Process::start(nohup.arg(htj2k(&[]).get_program()).args(["run", "--json", "-", &line]));
    let frames = || process.output().matches("htj2k-frame").count();
    eventually("a frame", || (frames() > 0).then_some(()));
    kill_process(Pid::from_child(&process.child), Signal::HUP).unwrap();
    let before = frames();
    eventually("twenty more frames", || (frames() > before + 20).then_some(()));
    process.end_with(Signal::TERM).success();
}

#[test]
fn video_on_standard_output_has_no_text_in_it() {
    let (folder, source) = (tempfile::tempdir().unwrap(), format!("videotestsrc num-buffers=3 ! {SMALL} ! htj2kenc"));
    let file = folder.path().join("frames");
    outcome(&mut htj2k(&["run", &format!("{source} ! filesink location={}", file.display())])).success();
    for sink in ["fdsink", "filesink location=/dev/stdout", "( queue ! fdsink )"] {
        let (mut pipe, output) = std::io::pipe().unwrap();
        let line = format!("{source} ! {sink}");
        let process = Process::writing_to(&mut htj2k(&["run", "-mv", &line]), Some(output.into()));
        let mut video = Vec::new();
        pipe.read_to_end(&mut video).unwrap();
        assert!(video == std::fs::read(&file).unwrap() && process.wait().errors.contains(": 3 frames"), "{sink}");
        outcome(&mut htj2k(&["run", "--json", "-", &line])).failure("cannot write to standard output");
    }
}

#[test]
fn the_options_of_gst_launch_work_before_and_after_the_line() {
    let run = |before: &[&str], after: &[&str]| {
        let line = "videotestsrc num-buffers=2 ! htj2kenc name=enc ! fakesink".split(' ');
        outcome(htj2k(&["run"]).args(before).args(line).args(after)).success()
    };
    assert_eq!(run(&["-e", "-q"], &[]) + &run(&[], &["--quiet", "--eos-on-shutdown"]), "");
    let [message, caps] = ["from element \"enc\" (element): htj2k-frame, ", "enc.GstPad:src: caps = image/x-jpc, "];
    let counts = |output: String| [message, caps, "enc: 2 frames"].map(|text| output.matches(text).count());
    assert_eq!(counts(run(&["-m"], &[])), [2, 0, 1]);
    assert_eq!(counts(run(&[], &["-ev"])), [0, 1, 1]);
}

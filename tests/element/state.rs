//! What the bus says of the picture and of the stream's health.

use gst::prelude::*;
use gsthtj2k::metrics::{FrameReport, State, StatsReport};

use crate::common::decode::Decoder;
use crate::common::picture::Picture;
use crate::rig::*;

/// A little over the second that a fault must last.
const FRAMES: u64 = 28;
const MODES: [&str; 3] = ["", "qfactor=50", "bitrate=5000"];

/// A limited-range picture at `gain` times its brightness, with noise of up to `noise` in its luma.
fn shot(picture: &Picture, gain: f32, noise: i16, seed: u64) -> Picture {
    let (mut shot, mut rng) = (picture.clone(), fastrand::Rng::with_seed(seed));
    let (black, peak) = (f32::from(16u16 << (picture.format.depth - 8)), (1 << picture.format.depth) - 1);
    for sample in &mut shot.planes[0] {
        let exposed = (black + gain * (f32::from(*sample) - black)).round() as i16;
        *sample = (exposed + rng.i16(-noise..=noise)).clamp(0, peak) as u16;
    }
    shot
}

/// The state once these frames have left.
fn state_after(rig: &Rig, frames: impl Iterator<Item = Picture>) -> State {
    let first = rig.stats().frame_count;
    frames.zip(first..).for_each(|(picture, index)| rig.push(buffer_of(&picture, index)));
    rig.src.peer_query(&mut gst::query::Drain::new());
    // A loaded machine may pause for long enough to count as no input.
    let state = rig.stats().state;
    if state == State::NoInput { last_picture_state(rig) } else { state }
}

fn last_picture_state(rig: &Rig) -> State {
    let states = rig.bus.iter().filter_map(|message| Some(StatsReport::from_message(&message)?.state));
    states.filter(|&state| state != State::NoInput).last().unwrap()
}

fn check_black_and_frozen(picture: &Picture, properties: &str) {
    let rig = Rig::new(properties, &caps_of(picture, ""));
    let scenes = [
        ("a still scene with noise", 1.0, 1, State::Ok),
        ("a repeated frame", 1.0, 0, State::Frozen),
        ("a covered lens", 0.0, 3, State::Black),
        ("a dark scene", 0.08, 1, State::Ok),
        ("digital black", 0.0, 0, State::Black),
    ];
    for (scene, gain, noise, expected) in scenes {
        let frames = (0..FRAMES).map(|seed| shot(picture, gain, noise, seed));
        assert_eq!(state_after(&rig, frames), expected, "{scene} in {} with {properties}", picture.format.name);
    }
}

#[test]
fn black_and_frozen_are_told_from_dark_and_still() {
    for (format, properties) in ["I420", "I422_10LE", "Y444_12LE"].into_iter().zip(MODES) {
        check_black_and_frozen(&picture(format, 320, 180, 1), properties);
    }
    check_black_and_frozen(&picture("I420", 320, 180, 1), "levels=0 tile-width=100 tile-height=100 inflight-tiles=2");
}

#[test]
#[ignore = "needs photographs and clips in $HTJ2K_FOOTAGE"]
fn real_footage_is_black_or_frozen_only_when_made_so() {
    let folder = std::fs::read_dir(std::env::var_os("HTJ2K_FOOTAGE").expect("HTJ2K_FOOTAGE names a folder")).unwrap();
    let files = folder.map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|kind| kind == "jpg" || kind == "mp4")).collect();
    assert!(!files.is_empty());
    for (path, properties) in files.iter().zip(MODES.into_iter().cycle()) {
        let line = Line::new(
            "filesrc name=file ! decodebin ! video/x-raw ! videoconvert ! videoscale \
             ! video/x-raw,format=I420,width=1280,height=720,colorimetry=bt709 ! htj2kenc name=encoder qfactor=80 ! fakesink",
        );
        line.named("file").set_property("location", path.to_str());
        let frames = line.tap("encoder");
        let stats: Vec<_> = line.play().iter().filter_map(|message| StatsReport::from_message(message)).collect();
        assert!(stats.iter().all(|stats| !matches!(stats.state, State::Black | State::Frozen)), "{path:?}");

        let (mut still, bytes) = (picture("I420", 1280, 720, 0), frames.recv().unwrap().0);
        still.planes.iter_mut().flatten().zip(bytes).for_each(|(sample, byte)| *sample = byte.into());
        check_black_and_frozen(&still, properties);
    }
}

#[test]
fn a_still_interlaced_picture_is_frozen_though_its_fields_differ() {
    let picture = picture("I422_10LE", 128, 128, 2);
    let rig = Rig::new("preset=low-latency qfactor=90", &caps_of(&picture, "interlace-mode=interleaved"));
    assert_eq!(state_after(&rig, (0..FRAMES).map(|_| picture.clone())), State::Frozen);
}

#[test]
fn levels_run_from_black_to_white_in_the_range_of_the_caps() {
    for (format, caps, black, white) in
        [("I422_10LE", "", 64, 940), ("I420", "colorimetry=1:4:0:0", 0, 255), ("GBR_12LE", "", 0, 4095)]
    {
        for properties in ["", "qfactor=95"] {
            let mut picture = picture(format, 256, 256, 3);
            let rig = Rig::new(properties, &caps_of(&picture, caps));
            // The edge between two halves falls on a row of the lowest band, which has only eight.
            // The white rows: none, all, all again, and the upper half.
            for (white_rows, index) in [0, 256, 256, 128].into_iter().zip(0..) {
                for plane in &mut picture.planes {
                    let split = plane.len() * white_rows / 256;
                    plane
                        .iter_mut()
                        .enumerate()
                        .for_each(|(at, sample)| *sample = if at < split { white } else { black });
                }
                rig.push(buffer_of(&picture, index));
            }
            rig.finish();
            let reports = rig.frame_reports();
            let expected = [[0.0, 0.0, 1.0], [1.0, 1.0, 1.0], [1.0, 1.0, 0.0], [0.5, 1.0, 0.5]];
            assert_eq!(reports.len(), expected.len());
            for ((report, expected), tolerance) in reports.iter().zip(expected).zip([1e-3, 1e-3, 1e-3, 0.08]) {
                let found = [report.mean_level, report.peak_level, report.picture_change];
                let is_close = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < tolerance);
                assert!(is_close, "{found:?} for {expected:?} in {format} {properties}");
            }
        }
    }
}

#[test]
fn each_change_of_state_is_posted_without_waiting_for_the_interval() {
    let picture = picture("I420", 64, 64, 4);
    let rig = Rig::new("stats-interval=3600000", &caps_of(&picture, ""));
    let wait_for = |state: State| {
        let is_wanted =
            |message: gst::Message| StatsReport::from_message(&message).filter(|stats| stats.state == state);
        eventually(state.name(), || rig.bus.iter().find_map(is_wanted))
    };
    assert!(matches!(rig.stats().state, State::Starting | State::NoInput));
    rig.push(buffer_of(&picture, 0));
    let stats = wait_for(State::Ok);
    assert_eq!((&*stats.format, stats.width, stats.height, stats.mean_psnr), ("I420", 64, 64, 100.0));
    (1..FRAMES).for_each(|index| rig.push(buffer_of(&picture, index)));
    wait_for(State::Frozen);
    assert!(wait_for(State::NoInput).last_input_age_us >= 1e6);

    rig.steer(|manner| manner.blocks = true);
    rig.push(buffer_of(&shot(&picture, 0.5, 0, 0), FRAMES));
    wait_for(State::Blocked);
    rig.steer(|manner| manner.blocks = false);
    wait_for(State::Ok);
    rig.finish();
    wait_for(State::Ended);

    rig.flush();
    rig.push(buffer_of(&picture, 0));
    wait_for(State::Ok);
    rig.stop();
    assert_eq!(rig.stats().state, State::Ended);
}

#[test]
fn the_stats_sum_up_the_frames_quality_and_keep_the_last_timecode() {
    let line = "videotestsrc num-buffers=6 pattern=zone-plate kt2=40 kx2=2 ky2=2 ! timecodestamper \
                ! htj2kenc qfactor=80 bitrate=1000 stats-interval=3600000 ! fakesink";
    let messages = Line::new(line).play();
    let frames: Vec<_> = messages.iter().filter_map(|message| FrameReport::from_message(message)).collect();
    let stats = messages.iter().rev().find_map(|message| StatsReport::from_message(message)).unwrap();
    let psnrs = frames.iter().map(|frame| frame.estimated_psnr);
    assert_eq!((stats.mean_psnr, stats.min_psnr), (psnrs.clone().sum::<f64>() / 6.0, psnrs.fold(100.0, f64::min)));
    assert!(stats.min_psnr < stats.mean_psnr);
    assert_eq!(stats.capped_frames, frames.iter().filter(|frame| frame.capped).count() as u64);
    assert_eq!((stats.timecode.as_deref(), stats.state), (Some("00:00:00:05"), State::Ended));
}

#[test]
fn target_psnr_changes_while_playing_and_yields_to_the_bitrate() {
    let picture = picture("I422_10LE", 320, 240, 5);
    let rig = Rig::new("target-psnr=40 qfactor=99 tile-width=128", &caps_of(&picture, ""));
    let changes = [(40.0, 0), (50.0, 0), (65.0, 0), (40.0, 20_000), (55.0, 500), (0.0, 0u32)];
    let mut decoded = Vec::new();
    for ((target, bitrate), index) in changes.into_iter().zip(0..) {
        rig.element.set_property("target-psnr", target);
        rig.element.set_property("bitrate", bitrate);
        let coded = rig.encode(buffer_of(&picture, index));
        decoded.push(Decoder::OpenJpeg.decode(&coded, picture.format, picture.size).psnr(&picture));
    }
    rig.finish();
    let reports = rig.frame_reports();
    assert_eq!(
        reports.iter().map(|report| report.capped).collect::<Vec<_>>(),
        [false, false, false, false, true, false]
    );
    assert!(reports[4].codestream_bytes <= 2500 && rig.stats().capped_frames == 1);
    for ((report, real), (target, _)) in reports.iter().zip(decoded).zip(changes) {
        assert!((report.estimated_psnr - real).abs() < 0.5, "{real} dB: {report:?}");
        assert!(report.capped || target == 0.0 || (real - target).abs() < 0.5, "{real} dB for {target}");
    }
}

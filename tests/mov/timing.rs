//! Each frame keeps its time, and the audio its place against the picture.

use gst::ClockTime;
use gst::prelude::MulDiv;

use crate::feed::*;
use crate::read::*;
use crate::rig::FRAME;

const MS: ClockTime = ClockTime::MSECOND;

fn times(frames: &[gst::Sample]) -> Vec<ClockTime> {
    frames.iter().map(running_time).collect()
}

#[track_caller]
fn assert_near(found: &[ClockTime], expected: &[ClockTime]) {
    let is_near = |(found, expected): (&ClockTime, &ClockTime)| found.absdiff(*expected) < 3 * ClockTime::USECOND;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{found:?} for {expected:?}");
}

/// Frames at random times, with audio that starts before or after them.
fn random_streams(seed: u64) -> (Vec<gst::Sample>, Vec<gst::Sample>, Vec<ClockTime>, ClockTime) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (base, offset) = (MS * random.u64(..1 << 30), ClockTime::from_useconds(125 * random.u64(1..4000)));
    let (mut time, audio_start) =
        if seed.is_multiple_of(2) { (offset, ClockTime::ZERO) } else { (ClockTime::ZERO, offset) };
    let mut caps = None;
    let (mut frames, mut times) = (Vec::new(), Vec::new());
    for frame in encoded(30, SMALL) {
        let caps = caps.get_or_insert_with(|| frame.caps_owned().unwrap());
        caps.make_mut().set("framerate", gst::Fraction::new(0, 1));
        frames.push(sample(caps, bytes(&frame), Some(base + time)));
        times.push(time);
        time += ClockTime::from_useconds(random.u64(1_000..150_000));
    }
    (frames, noise(50, base + audio_start), times, audio_start)
}

#[test]
fn a_varying_rate_and_an_offset_come_back_from_a_file_and_from_a_stream() {
    for seed in 0..8 {
        let (frames, sound, frame_times, audio_start) = random_streams(seed);
        for file in [mux(&[&frames, &sound]), streamed(&[&frames, &sound])] {
            let found = demux(&file.path, 1);
            assert!(codestreams(&found[0]) == codestreams(&frames) && joined(&found[1]) == joined(&sound), "{seed}");
            assert_near(&times(&found[0]), &frame_times);
            let lengths = found[1]
                .iter()
                .map(|buffer| ClockTime::SECOND.mul_div_floor(bytes(buffer).len() as u64, 4 * 48_000).unwrap());
            let starts = lengths.scan(audio_start, |time, length| Some(std::mem::replace(time, *time + length)));
            assert_near(&times(&found[1]), &Vec::from_iter(starts));
        }
    }
}

#[test]
#[ignore = "needs current ffmpeg"]
fn peers_find_a_varying_rate_and_an_offset() {
    for seed in 0..2 {
        let (frames, sound, frame_times, audio_start) = random_streams(seed);
        for file in [mux(&[&frames, &sound]), streamed(&[&frames, &sound])] {
            let times = |streams| {
                let seconds = |packet: &serde_json::Value| packet["pts_time"].as_str().unwrap().parse().unwrap();
                Vec::from_iter(
                    ffprobe(&file.path, "packets", streams).iter().map(seconds).map(ClockTime::from_seconds_f64),
                )
            };
            assert_near(&times("v"), &frame_times);
            assert_near(&times("a")[..1], &[audio_start]);
            assert!(ffmpeg(&file.path, "-f s16le") == joined(&sound));
        }
    }
}

#[test]
fn rounded_and_missing_timestamps_give_the_same_file_as_exact_ones() {
    let frames = encoded(40, &SMALL.replace("25/1", "30000/1001"));
    let exact = std::fs::read(&mux(&[&frames]).path).unwrap();
    let rounded = frames.iter().map(|frame| at(frame, MS * (running_time(frame) + MS / 2).mseconds()));
    for frames in [rounded.collect(), Vec::from_iter(frames.iter().map(|frame| at(frame, None)))] {
        let file = mux(&[&frames]);
        assert!(std::fs::read(&file.path).unwrap() == exact);
    }
}

#[test]
fn a_dropped_frame_leaves_the_others_in_their_places() {
    let mut frames = encoded(30, SMALL);
    frames.drain(9..12);
    let file = mux(&[&frames]);
    assert_eq!(times(&demux(&file.path, 0)[0]), times(&frames));
}

#[test]
fn jitter_in_audio_is_ignored_and_a_gap_or_an_overlap_is_mended_with_a_warning() {
    let (frames, sound) = (encoded(20, SMALL), noise(20, ClockTime::ZERO));
    let mut random = fastrand::Rng::with_seed(1);
    let jitter = |(buffer, index): (_, u64)| at(buffer, FRAME * index + MS * random.u64(..20 * index.min(1) + 1));
    let file = mux(&[&frames, &Vec::from_iter(sound.iter().zip(0..).map(jitter))]);
    assert!(joined(&demux(&file.path, 1)[1]) == joined(&sound));

    let with_gap = [joined(&sound[..5]), vec![0; 5 * 4 * 1920], joined(&sound[10..])].concat();
    for (resumes_at, expected, word) in [(10, with_gap, "silence"), (2, joined(&sound), "overlap")] {
        let said = try_mux(&file.path, &[&frames, &[&sound[..5], &sound[resumes_at..]].concat()]);
        assert!(said.error.is_none() && said.warnings[0].contains(word), "{said:?}");
        assert!(joined(&demux(&file.path, 1)[1]) == expected, "{word}");
    }
}

#[test]
fn audio_in_one_buffer_or_cut_inside_samples_comes_back_whole() {
    let (frames, sound) = (encoded(50, SMALL), joined(&noise(50, ClockTime::ZERO)));
    for size in [sound.len(), 4001] {
        let caps = STEREO.parse().unwrap();
        let pieces: Vec<_> = sound.chunks(size).map(|piece| sample(&caps, piece.into(), None)).collect();
        let file = mux(&[&frames, &pieces]);
        assert!(joined(&demux(&file.path, 1)[1]) == sound);
    }
}

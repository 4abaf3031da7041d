//! `pipelines/record.py`

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use crate::common::decode::peer;
use crate::media::*;
use crate::process::*;
use crate::rig::eventually;

const SAMPLE_BYTES: usize = 8 * 3;

/// Pictures and sound.
type Contents = (Vec<Vec<u8>>, Vec<u8>);

/// `{channel}` makes each channel's pictures and sound its own.
fn sources(video: &str, audio: &str, rate: &str) -> [String; 2] {
    [
        format!("videotestsrc horizontal-speed=1{{channel}} {video} ! {SMALL},framerate={rate}"),
        format!("audiotestsrc freq=44{{channel}}.1 {audio} ! audio/x-raw,format=S24LE,rate=48000,channels=8"),
    ]
}

fn recorder(folder: &Path, [video, audio]: &[String; 2], rate: &str) -> Command {
    let video = format!("{video} ! timecodestamper set-internal-timecode=10:00:00:00");
    let mut command = python("pipelines/record.py");
    command.arg(folder).args([
        "--seconds",
        "1",
        "--properties",
        "",
        "--rate",
        rate,
        "--video",
        &video,
        "--audio",
        audio,
    ]);
    command
}

fn of_channel(sources: &[String; 2], channel: usize) -> Contents {
    let [video, audio] = sources.clone().map(|source| source.replace("{channel}", &channel.to_string()));
    (pictures_of(&video), sound_of(&audio))
}

fn by_gstreamer(segment: &Path) -> Contents {
    (pictures_in(segment, "I420"), sound_in(segment, "S24LE"))
}

fn by_ffmpeg(segment: &Path) -> Contents {
    let [pictures, sound] = ["rawvideo", "s24le"]
        .map(|kind| peer("ffmpeg").arg("-i").arg(segment).args(["-f", kind, "-"]).output().unwrap().stdout);
    (pictures.chunks(64 * 48 * 3 / 2).map(Vec::from).collect(), sound)
}

/// What a channel's segments hold, after a check of each one's name and sync.
fn recorded(folder: &Path, channel: usize, samples_a_frame: f64, read: fn(&Path) -> Contents) -> Contents {
    let ((mut pictures, mut sound), rate) = (Contents::default(), (48_000.0 / samples_a_frame).round() as usize);
    for segment in files_in(folder, &format!("channel-{}_", channel + 1)) {
        let timecode = format!("_10.00.{:02}.{:02}.mxf", pictures.len() / rate, pictures.len() % rate);
        assert!(segment.to_str().unwrap().replace(',', ".").ends_with(&timecode), "{segment:?} is not at {timecode}");
        let lead = (sound.len() / SAMPLE_BYTES) as f64 - pictures.len() as f64 * samples_a_frame;
        assert!(lead.abs() <= 1.0, "the audio of {segment:?} is {lead} samples off");
        let contents = read(&segment);
        pictures.extend(contents.0);
        sound.extend(contents.1);
    }
    (pictures, sound)
}

fn check_cuts(rate: &str, samples_a_frame: f64, read: fn(&Path) -> Contents) {
    let (_parent, folder) = scratch();
    // Both sources end together, in buffers that fit no frame.
    let audio = format!("num-buffers=160 samplesperbuffer={:.0}", samples_a_frame * 100.0 / 160.0);
    let sources = sources("num-buffers=100", &audio, rate);
    outcome(&mut recorder(&folder, &sources, rate)).success();
    assert_eq!(files_in(&folder, "").len(), 4 * 4);
    for channel in 0..4 {
        let (found, expected) = (recorded(&folder, channel, samples_a_frame, read), of_channel(&sources, channel));
        assert_eq!((found.0.len(), found.1.len()), (expected.0.len(), expected.1.len()), "{rate}");
        assert!(found == expected, "channel {channel} at {rate}");
    }
}

#[test]
fn four_channels_lose_no_frame_and_no_sample_at_a_cut() {
    check_cuts("25/1", 1920.0, by_gstreamer);
}

/// GStreamer 1.22's `mxfdemux` aborts on the few samples that its muxer has left over at such a rate.
#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn peers_find_every_frame_and_sample_at_a_rate_that_splits_samples() {
    check_cuts("30000/1001", 1601.6, by_ffmpeg);
}

#[test]
fn the_last_segment_is_readable_after_a_kill_and_whole_after_sigterm() {
    for signal in [Signal::KILL, Signal::TERM] {
        let (_parent, folder) = scratch();
        let paced = sources("! identity sync=true", "! identity sync=true", "25/1");
        let process = Process::start(recorder(&folder, &paced, "25/1").args(["--channels", "1", "--seconds", "2"]));
        let second_has_grown =
            || files_in(&folder, "").get(1).filter(|file| file.metadata().is_ok_and(|f| f.len() > 200_000)).cloned();
        eventually("a second segment", second_has_grown);
        assert_eq!(process.end_with(signal).status.success(), signal == Signal::TERM);

        let (pictures, sound) = recorded(&folder, 0, 1920.0, by_gstreamer);
        let count = format!("num-buffers={}", pictures.len());
        let expected = of_channel(&sources(&count, &format!("{count} samplesperbuffer=3840"), "25/1"), 0);
        assert!(pictures.len() > 52 && pictures == expected.0, "{} frames", pictures.len());
        assert!(sound.len() > 52 * 1920 * SAMPLE_BYTES && expected.1.starts_with(&sound));
    }
}

#[test]
fn a_channel_that_fails_starts_again_and_the_other_goes_on() {
    let (_parent, folder) = scratch();
    // The first channel fails at frame 32 (040 in octal), and the second never gets far enough.
    let failing = sources("is-live=true ! identity error-after={channel}000040", "is-live=true", "25/1");
    let process = Process::start(recorder(&folder, &failing, "25/1").args(["--channels", "2"]));
    let starts =
        |channel| files_in(&folder, channel).iter().filter(|file| file.to_str().unwrap().contains("_000000_")).count();
    eventually("a second start", || (starts("channel-1") == 2).then_some(()));
    assert!(process.errors().starts_with("channel-1: ") && starts("channel-2") == 1, "{}", process.errors());
    assert_eq!(process.end_with(Signal::TERM).status.code(), Some(1));
    assert!(pictures_in(&files_in(&folder, "channel-1")[0], "I420").len() >= 25);
}

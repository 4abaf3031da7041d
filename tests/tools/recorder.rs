//! `htj2k record`.

use std::path::{Path, PathBuf};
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
    let mut command = htj2k(&["record"]);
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
    check_cuts("30000/1001", 1601.6, by_gstreamer);
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn peers_find_every_frame_and_sample_at_a_rate_that_splits_samples() {
    check_cuts("30000/1001", 1601.6, by_ffmpeg);
}

#[test]
fn the_last_segment_is_readable_after_a_kill_and_whole_after_another_signal() {
    for signal in [Signal::KILL, Signal::TERM, Signal::HUP] {
        let (_parent, folder) = scratch();
        let paced = sources("! identity sync=true", "! identity sync=true", "25/1");
        let process = Process::start(recorder(&folder, &paced, "25/1").args(["--channels", "1", "--seconds", "2"]));
        let second_has_grown =
            || files_in(&folder, "").get(1).filter(|file| file.metadata().is_ok_and(|f| f.len() > 200_000)).cloned();
        eventually("a second segment", second_has_grown);
        assert_eq!(process.end_with(signal).status.success(), signal != Signal::KILL);

        let (pictures, mut sound) = recorded(&folder, 0, 1920.0, by_gstreamer);
        // Where the audio stops first, the muxer fills the last frames with silence.
        sound.truncate(sound.iter().rposition(|&byte| byte != 0).unwrap() + 1);
        let count = format!("num-buffers={}", pictures.len());
        let expected = of_channel(&sources(&count, &format!("{count} samplesperbuffer=3840"), "25/1"), 0);
        assert!(pictures.len() > 52 && pictures == expected.0, "{} frames", pictures.len());
        assert!(sound.len() > 52 * 1920 * SAMPLE_BYTES && expected.1.starts_with(&sound));
    }
}

/// The first segment of each of a channel's starts.
fn starts(folder: &Path, channel: &str) -> Vec<PathBuf> {
    files_in(folder, channel).into_iter().filter(|file| file.to_str().unwrap().contains("_000000_")).collect()
}

#[test]
fn a_channel_that_fails_keeps_what_it_had_and_starts_again_while_the_other_goes_on() {
    let (_parent, folder) = scratch();
    // The first channel fails at frame 32 (040 in octal), and the second never gets far enough.
    let failing = sources("! identity sync=true error-after={channel}000040", "! identity sync=true", "25/1");
    let process = Process::start(recorder(&folder, &failing, "25/1").args(["--channels", "2", "--seconds", "600"]));
    eventually("a second start", || (starts(&folder, "channel-1").len() >= 2).then_some(()));
    assert!(process.errors().starts_with("warning: channel-1/"), "{}", process.errors());
    assert_eq!(starts(&folder, "channel-2").len(), 1);
    assert_eq!(process.end_with(Signal::TERM).status.code(), Some(1));
    let (pictures, sound) = by_gstreamer(&starts(&folder, "channel-1")[0]);
    let expected = of_channel(&sources("num-buffers=31", "num-buffers=30 samplesperbuffer=1920", "25/1"), 0);
    assert!(pictures == expected.0 && sound.starts_with(&expected.1), "{} frames", pictures.len());
}

#[test]
fn a_write_that_fails_keeps_the_segment_up_to_there() {
    const LIMIT: u64 = 400_000;
    let (_parent, folder) = scratch();
    let paced = sources("! identity sync=true", "! identity sync=true", "25/1");
    let recorder = recorder(&folder, &paced, "25/1");
    // A limit on each file's size stands in for a full disk.
    let mut limited = Command::new("env");
    limited.args(["--ignore-signal=XFSZ", "prlimit", &format!("--fsize={LIMIT}")]);
    limited.arg(recorder.get_program()).args(recorder.get_args()).args(["--channels", "1", "--seconds", "600"]);
    let process = Process::start(&mut limited);
    eventually("a second start", || (starts(&folder, "channel-1").len() >= 2).then_some(()));
    assert!(process.errors().contains("channel-1 starts again"), "{}", process.errors());
    assert_eq!(process.end_with(Signal::TERM).status.code(), Some(1));
    let first = &starts(&folder, "channel-1")[0];
    assert_eq!(first.metadata().unwrap().len(), LIMIT);
    let pictures = pictures_in(first, "I420");
    let expected = of_channel(&sources("num-buffers=10", "num-buffers=1", "25/1"), 0).0;
    assert!(pictures.len() >= 7 && expected.starts_with(&pictures), "{} frames", pictures.len());
}

#[test]
fn a_source_that_goes_silent_is_reported_and_the_other_is_still_recorded() {
    for (silent, kind) in ["video", "audio"].into_iter().enumerate() {
        let (_parent, folder) = scratch();
        let mut live = sources("is-live=true", "is-live=true", "25/1");
        // Ten buffers, and then a source that neither delivers nor ends.
        let brief = live[silent].replace("is-live=true", "is-live=true num-buffers=10");
        live[silent] = format!("concat name=both {brief} ! both. appsrc is-live=true format=time ! both. both.");
        let process = Process::start(recorder(&folder, &live, "25/1").args(["--channels", "1"]));
        eventually("three seconds on disk", || (files_in(&folder, "").len() >= 4).then_some(()));
        assert!(process.errors().contains(&format!("warning: channel-1/{kind}: no {kind}")), "{}", process.errors());
        drop(process);
        let (mut pictures, sound) = by_gstreamer(&files_in(&folder, "")[2]);
        assert_eq!((pictures.len(), sound.len()), (25, 48_000 * SAMPLE_BYTES));
        pictures.dedup();
        let is_filled = if kind == "video" { pictures.len() == 1 } else { sound.iter().all(|&byte| byte == 0) };
        let goes_on = if kind == "video" { sound.iter().any(|&byte| byte != 0) } else { pictures.len() > 1 };
        assert!(is_filled && goes_on, "without {kind}");
    }
}

#[test]
fn a_source_that_comes_late_holds_up_nothing_and_is_then_recorded_in_its_own_format() {
    for (late, kind) in ["video", "audio"].into_iter().enumerate() {
        let (_parent, folder) = scratch();
        let mut live = sources("is-live=true", "is-live=true", "25/1");
        // A decoder gives no caps before its first buffer, which comes after 3 s.
        let source = live[late].replace("is-live=true", "timestamp-offset=3000000000");
        let stereo = source.replace("S24LE", "S16LE").replace("channels=8", "channels=2");
        live[late] = [
            format!("{source} ! identity sync=true ! jpegenc ! jpegdec"),
            format!("{stereo} ! identity sync=true ! mulawenc ! mulawdec"),
        ][late]
            .clone();
        let process = Process::start(recorder(&folder, &live, "25/1").args(["--channels", "1"]));
        eventually("six seconds on disk", || (files_in(&folder, "").len() > 6).then_some(()));
        let errors = process.errors();
        assert!(errors.contains(&format!("no {kind}")) && errors.contains(&format!("{kind} is arriving")), "{errors}");
        assert!(errors.lines().all(|line| line.starts_with("warning: ")), "{errors}");
        process.end_with(Signal::TERM).success();

        let segments = files_in(&folder, "");
        for (segment, has_come) in [(&segments[0], false), (&segments[5], true)] {
            let (mut pictures, sound) = by_gstreamer(segment);
            pictures.dedup();
            let is_real = [pictures.len() > 1, sound.iter().any(|&byte| byte != 0)];
            assert!(is_real[late] == has_come && is_real[1 - late], "{segment:?} without {kind}");
            assert!(!has_come || (pictures.len(), sound.len()) == (25, 48_000 * 3 * [8, 2][late]), "{segment:?}");
        }
    }
}

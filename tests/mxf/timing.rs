//! Streams that are not as regular as a file's edit units, and the muxer among its neighbours.

use gst::ClockTime;

use crate::feed::{SMALL, Scratch, at, collect, encoded, feeding, joined, noise, play};
use crate::files::{assert_refused, assert_silent, contents, demux, mux, saved, timecode, try_mux, try_read};
use crate::rig::{FRAME, Line};

const ZERO: ClockTime = ClockTime::ZERO;
/// Of the sound that goes with a frame.
const UNIT_BYTES: usize = 4 * 1920;

fn timed(frames: &[gst::Sample], milliseconds: &[u64]) -> Vec<gst::Sample> {
    frames.iter().zip(milliseconds).map(|(frame, &time)| at(frame, ClockTime::from_mseconds(time))).collect()
}

#[test]
fn a_stretch_with_no_picture_repeats_a_frame_and_keeps_all_sound() {
    let frames = encoded(3, SMALL);
    for (times, sound_units, expected) in [
        ([0, 40, 160], 5, &[0, 1, 1, 1, 2][..]),
        ([80, 120, 160], 5, &[0, 0, 0, 1, 2]),
        ([0, 40, 80], 16, &[0, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2]),
    ] {
        let sound = noise(sound_units, ZERO);
        let (file, said) = try_mux("", &[&timed(&frames, &times), &sound]);
        assert!(said.error.is_none() && matches!(&said.warnings[..], [one] if one.contains("repeated")), "{said:?}");
        let read = demux(&file.path);
        assert_eq!(contents(&read[0]), Vec::from_iter(expected.iter().map(|&index| contents(&frames).remove(index))));
        assert!(joined(&read[1]) == joined(&sound));
    }
}

#[test]
fn the_first_frame_keeps_its_timecode_behind_early_sound() {
    let line = format!(
        "videotestsrc num-buffers=1 timestamp-offset=80000000 ! video/x-raw,{SMALL} ! timecodestamper set-internal-timecode=00:00:00:01 ! htj2kenc ! fakesink name=out0"
    );
    let (file, _) = try_mux("", &[&collect(&Line::new(&line))[0], &noise(3, ZERO)]);
    assert_eq!(
        Vec::from_iter(demux(&file.path)[0].iter().map(timecode)),
        ["23:59:59:24", "00:00:00:00", "00:00:00:01"]
    );
}

#[test]
fn jitter_and_missing_timestamps_change_nothing() {
    let frames = encoded(4, SMALL);
    for given in [timed(&frames, &[0, 58, 63, 139]), frames.iter().map(|frame| at(frame, None)).collect()] {
        assert_eq!(contents(&demux(&mux(&[&given]).path)[0]), contents(&frames));
    }
}

#[test]
fn sound_is_padded_with_silence_and_never_cut() {
    let frames = encoded(5, SMALL);
    let (late, long) = (noise(2, ClockTime::from_mseconds(50)), noise(8, ZERO));
    let read = demux(&mux(&[&frames, &late, &long]).path);
    assert_eq!(contents(&read[0]), contents(&frames));
    assert!(joined(&read[1]) == [vec![0; 4 * 2400], joined(&late), vec![0; 3 * UNIT_BYTES - 4 * 2400]].concat());
    assert!(joined(&read[2]) == joined(&long));
}

#[test]
fn what_has_no_constant_rate_is_refused_and_leaves_a_whole_file() {
    let frames = encoded(4, SMALL);
    for (times, kept, words) in [([0, 10, 20, 30], 3, "faster than 25/1"), ([0, 40, 20_000, 20_040], 2, "no picture")] {
        let (file, said) = try_mux("", &[&timed(&frames, &times)]);
        assert_refused(&said, words);
        assert_eq!(contents(&demux(&file.path)[0]), contents(&frames[..kept]));
    }
    assert_refused(&try_mux("", &[&frames, &noise(1, ClockTime::from_seconds(3600))]).1, "no picture");
    assert_refused(
        &try_mux("", &[&encoded(1, "format=I420,width=64,height=48,framerate=0/1")]).1,
        "constant frame rate",
    );
}

#[test]
fn a_file_from_a_pipe_is_whole() {
    let (frames, sound) = (encoded(3, SMALL), noise(3, ZERO));
    let file = saved(&joined(
        &collect(&feeding("htj2kmxfmux name=mux ! identity ! fakesink name=out0", &[&frames, &sound]))[0],
    ));
    for reader in ["htj2kmxfdemux", "queue ! htj2kmxfdemux", "mxfdemux"] {
        let (read, said) = try_read(&file.path, reader);
        assert_silent(&said);
        assert!(contents(&read[0]) == contents(&frames) && joined(&read[1]) == joined(&sound), "{reader}");
    }
}

#[test]
fn splitmuxsink_and_splitmuxsrc_lose_nothing() {
    let (frames, sound, scratch) = (encoded(10, SMALL), noise(10, ZERO), Scratch::new("%d.mxf"));
    let sink = format!(
        "splitmuxsink name=mux muxer=htj2kmxfmux max-size-time={} location={}",
        *(FRAME * 4),
        scratch.path.display()
    );
    assert_silent(&play(feeding(&sink, &[&frames, &sound])));
    let parts = [0, 1, 2].map(|number| demux(&scratch.folder.path().join(format!("{number}.mxf"))));
    assert_eq!(Vec::from_iter(parts.iter().flat_map(|part| contents(&part[0]))), contents(&frames));
    assert!(Vec::from_iter(parts.iter().flat_map(|part| joined(&part[1]))) == joined(&sound));

    let source = format!("splitmuxsrc name=parts location={}/*.mxf", scratch.folder.path().display());
    let read = collect(&Line::new(&format!(
        "{source} parts.video ! queue ! fakesink name=out0 parts.audio_0 ! queue ! fakesink"
    )));
    assert_eq!(contents(&read[0]), contents(&frames));
}

#[test]
fn encodebin_picks_the_muxer() {
    let file = Scratch::new("out.mxf");
    assert_silent(&play(Line::new(&format!(
        "videotestsrc num-buffers=2 ! video/x-raw,{SMALL},colorimetry=bt709 ! encodebin name=bin profile=\"application/mxf:image/x-jpc\" ! filesink location={}",
        file.path.display()
    ))));
    assert_eq!(demux(&file.path)[0][1].caps().unwrap().structure(0).unwrap().get("colorimetry"), Ok("bt709"));
}

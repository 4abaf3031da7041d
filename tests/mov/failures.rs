//! What a file holds after bad input, a kill or a full disk.

use std::io::{Cursor, Write};
use std::mem;

use gst::ClockTime;
use gst::prelude::*;

use crate::feed::*;
use crate::read::*;
use crate::rig::{FRAME, Line, eventually};

const AUDIO_BYTES_PER_FRAME: usize = 4 * 1920;

#[test]
fn what_a_file_cannot_hold_is_an_error_that_leaves_a_whole_file() {
    let (frames, sound) = (encoded(12, SMALL), noise(20, ClockTime::ZERO));
    let other = |from: &str, to: &str| at(&encoded(1, &SMALL.replace(from, to))[0], FRAME * 12);
    let damaged = |bytes: &[u8]| sample(&frames[0].caps_owned().unwrap(), bytes.into(), Some(FRAME * 12));
    let codestream = bytes(&frames[0]);
    for (bad, cause) in [
        (other("64", "80"), "At frame 12 the size goes from 64×48 to 80×48"),
        (other("I420", "I420_10LE"), "the depth or the sampling changes"),
        (other("I420", "I420,colorimetry=bt2100-hlg"), "the colorimetry changes"),
        (other("I420", "I420,interlace-mode=interleaved"), "the scan changes"),
        (damaged(&codestream[..codestream.len() / 2]), "Frame 12 is not one whole codestream"),
        (damaged(&codestream.repeat(2)), "follows its EOC"),
        (damaged(&[]), "Frame 12 is not one whole codestream"),
        (at(&frames[0], FRAME * 10), "the time goes back"),
        (at(&frames[0], ClockTime::from_seconds(100_000)), "after the one before it"),
    ] {
        let file = Scratch::new("out.mov");
        let said = try_mux(&file.path, &[&[&frames[..], &[bad], &frames[..1]].concat(), &sound]);
        assert!(said.error.as_ref().is_some_and(|error| error.contains(cause)), "{cause}: {said:?}");
        assert_eq!(layout(&file.path), ["ftyp", "mdat", "moov"]);
        let found = demux(&file.path, 1);
        assert!(codestreams(&found[0]) == codestreams(&frames), "{cause}");
        assert!(joined(&found[1]).starts_with(&joined(&sound[..11])), "{cause}");
    }
}

#[test]
fn a_change_of_audio_format_leaves_a_whole_file() {
    let (frames, mut sound) = (encoded(12, SMALL), noise(5, ClockTime::ZERO));
    sound.push(sample(&STEREO.replace("48000", "44100").parse().unwrap(), vec![0; 400], Some(FRAME * 5)));
    let file = Scratch::new("out.mov");
    assert!(try_mux(&file.path, &[&frames, &sound]).error.unwrap().contains("the format of audio_0 changes"));
    let found = demux(&file.path, 1);
    assert!(codestreams(&found[0]) == codestreams(&frames[..5]) && joined(&found[1]) == joined(&sound[..5]));
}

#[test]
fn fields_coded_apart_and_a_stream_with_no_frames_are_refused() {
    let error = |source: &str| play(Line::new(&format!("{source} ! htj2kmovmux ! fakesink"))).error.unwrap();
    let interlaced = "video/x-raw,format=I422_10LE,width=64,height=48,interlace-mode=interleaved,colorimetry=bt709";
    let fields = error(&format!("videotestsrc num-buffers=2 ! {interlaced} ! htj2kenc preset=imf"));
    assert!(fields.contains("fields that are coded apart"), "{fields}");
    assert!(error("audiotestsrc num-buffers=2").contains("No frame"));
    assert!(error("videotestsrc num-buffers=0 ! htj2kenc").contains("No frame"));
}

/// What `filesink` makes of these buffers on a disk with room for `room` bytes.
fn on_small_disk(writes: &[gst::Sample], room: usize) -> Vec<u8> {
    let (mut file, mut segment_start) = (Cursor::new(vec![0; room].into_boxed_slice()), 0);
    for write in writes {
        let start = write.segment().unwrap().start().value() as u64;
        if mem::replace(&mut segment_start, start) != start {
            file.set_position(start);
        }
        if file.write_all(&bytes(write)).is_err() {
            break;
        }
    }
    file.into_inner().into()
}

/// Fills the disk inside fragments' headers and at seeded places. Checks that `read` loses under a second.
fn check_cuts(count: usize, read: impl Fn(&Scratch, &[gst::Sample]) -> (usize, Vec<u8>)) {
    let (frames, sound, file) = (encoded(100, SMALL), noise(100, ClockTime::ZERO), Scratch::new("out.mov"));
    let tail = format!("htj2kmovmux name=mux ! identity ! filesink name=out0 location={}", file.path.display());
    let writes = collect(&feeding(&tail, &[&frames, &sound])).remove(0);
    let (whole, mut random) = (std::fs::read(&file.path).unwrap(), fastrand::Rng::with_seed(3));
    let boxes = whole.windows(4).enumerate().filter(|(_, kind)| kind == b"moof").map(|(at, _)| at);
    let inside_headers = boxes.skip(3).zip([0, 2, 40, 200]).map(|(at, into)| at + into).chain([whole.len() - 500]);
    for length in inside_headers.chain((0..count).map(|_| random.usize(whole.len() / 4..whole.len()))) {
        std::fs::write(&file.path, on_small_disk(&writes, length)).unwrap();
        let (found, audio) = read(&file, &frames);
        let least = (100 * length / whole.len()).saturating_sub(14);
        assert!(found >= least && audio.len() >= least * AUDIO_BYTES_PER_FRAME, "{found} frames in {length} bytes");
        assert!(joined(&sound).starts_with(&audio));
    }
}

#[test]
fn a_cut_file_gives_all_but_its_last_moments_to_qtdemux() {
    check_cuts(20, |file, frames| {
        let found = demux(&file.path, 1);
        assert!(codestreams(frames).starts_with(&codestreams(&found[0])));
        (found[0].len(), joined(&found[1]))
    });
}

#[test]
#[ignore = "needs current ffmpeg"]
fn peers_read_a_cut_file() {
    let source = format!("videotestsrc horizontal-speed=1 num-buffers=100 ! video/x-raw,{SMALL} ! fakesink name=out0");
    let raw = collect(&Line::new(&source)).remove(0);
    check_cuts(3, |file, _| {
        let pictures = ffmpeg(&file.path, "-f rawvideo");
        let exact = pictures.chunks(64 * 48 * 3 / 2).zip(&raw).take_while(|(found, raw)| *found == bytes(raw));
        (exact.count(), ffmpeg(&file.path, "-f s16le"))
    });
}

#[test]
fn all_but_the_last_second_is_on_disk_while_the_muxer_waits_for_more() {
    // The frames are so small that all of them fit in filesink's buffer.
    let (frames, file) = (encoded(75, "format=GRAY8,width=16,height=16,framerate=25/1"), Scratch::new("out.mov"));
    let line =
        Line::new(&format!("appsrc name=in format=time ! htj2kmovmux ! filesink location={}", file.path.display()));
    let source = line.named("in").downcast::<gst_app::AppSrc>().unwrap();
    line.0.set_state(gst::State::Playing).unwrap();
    source.set_caps(frames[0].caps_owned().as_ref());
    for frame in &frames {
        source.push_buffer(frame.buffer_owned().unwrap()).unwrap();
    }
    let stored = || std::fs::read(&file.path).unwrap().windows(4).filter(|kind| kind == b"jp2c").count();
    eventually("two seconds on disk", || (stored() > 50).then_some(()));
    let found = codestreams(&demux(&file.path, 0)[0]);
    assert!(found.len() > 50 && codestreams(&frames).starts_with(&found));
}

#[test]
fn a_full_disk_is_an_error() {
    let said = play(feeding("htj2kmovmux name=mux ! filesink location=/dev/full", &[&encoded(3, SMALL)]));
    assert!(said.error.is_some());
}

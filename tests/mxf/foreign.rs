//! Other people's files: which demuxer gets them, and what ours makes of those that it gets.

use std::path::{Path, PathBuf};

use gst::ClockTime;
use gst::prelude::*;

use crate::feed::{SMALL, Scratch, collect, encoded, joined, noise, play};
use crate::files::{assert_refused, assert_silent, contents, demux, mux, record, saved, timecode, try_read};
use crate::rig::Line;

/// `tail` has an `mxfmux` named `old`.
pub fn feeding_mxfmux(tail: &str, frames: &[gst::Sample], sound: &[gst::Sample]) -> Line {
    let line = Line::new(&format!(
        "{tail} appsrc name=in0 format=time ! old.jpeg2000_video_sink_%u appsrc name=in1 format=time ! old.bwf_audio_sink_%u"
    ));
    for (name, samples) in [("in0", frames), ("in1", sound)] {
        let source = line.named(name).downcast::<gst_app::AppSrc>().unwrap();
        samples.iter().for_each(|sample| assert!(source.push_sample(sample).is_ok()));
        source.end_of_stream().unwrap();
    }
    line
}

/// The demuxer that `decodebin` picks. `source` follows the `filesrc`.
pub fn demuxer_of(path: &Path, source: &str) -> String {
    let coded = "caps=\"image/x-jpc;image/x-j2c;audio/x-raw;video/x-raw\"";
    let line =
        Line::new(&format!("filesrc location={} {source} ! decodebin name=bin {coded} ! fakesink", path.display()));
    line.0.set_state(gst::State::Paused).unwrap();
    line.0.state(None).0.unwrap();
    let elements = line.named("bin").downcast::<gst::Bin>().unwrap().children();
    let names = elements.iter().filter_map(|element| element.factory()).map(|factory| factory.name().to_string());
    names.into_iter().find(|name| name.ends_with("demux")).unwrap()
}

#[test]
fn decodebin_gives_it_only_htj2k() {
    let ours = mux(&[&encoded(2, SMALL), &noise(2, ClockTime::ZERO)]);
    assert_eq!([demuxer_of(&ours.path, ""), demuxer_of(&ours.path, "! queue")], ["htj2kmxfdemux"; 2]);
    let by_name =
        format!("filesrc location={} ! typefind ! mxfdemux ! image/x-jpc ! fakesink name=out0", ours.path.display());
    assert_eq!(collect(&Line::new(&by_name))[0].len(), 2);

    let video = "videotestsrc num-buffers=2 ! video/x-raw,format=RGB,width=64,height=48,framerate=25/1";
    for (streams, expected) in [
        (format!("{video} ! htj2kenc !"), "htj2kmxfdemux"),
        (format!("{video} ! videoconvert ! openjpegenc ! image/x-jpc !"), "mxfdemux"),
        (format!("{video} !"), "mxfdemux"),
        ("audiotestsrc num-buffers=4 ! audio/x-raw,format=S16LE,rate=48000,channels=2 !".into(), "mxfdemux"),
    ] {
        assert_eq!(demuxer_of(&record(&format!("{streams} mxfmux name=mux")).path, ""), expected, "{streams}");
    }
    assert_refused(
        &try_read(&record(&format!("{video} ! mxfmux name=mux")).path, "htj2kmxfdemux").1,
        "other than one of JPEG 2000",
    );
}

#[test]
fn old_segments_from_mxfmux_open_whole() {
    // At this rate `mxfmux` leaves the last samples in a packet of their own, which aborts `mxfdemux`.
    for (format, rate, sampling) in
        [("I422_10LE", "30000/1001", "YCbCr-4:2:2"), ("Y444", "25/1", "YCbCr-4:4:4"), ("RGB", "25/1", "RGB")]
    {
        let frames = encoded(7, &format!("format={format},width=64,height=48,framerate={rate},pixel-aspect-ratio=4/3"));
        let (sound, file) = (noise(7, ClockTime::ZERO), Scratch::new("old.mxf"));
        assert_silent(&play(feeding_mxfmux(
            &format!("mxfmux name=old ! filesink location={}", file.path.display()),
            &frames,
            &sound,
        )));
        let read = demux(&file.path);
        assert!(contents(&read[0]) == contents(&frames) && joined(&read[1]) == joined(&sound), "{format}");
        let expected =
            format!("image/x-jpc,width=64,height=48,framerate={rate},pixel-aspect-ratio=4/3,sampling={sampling}");
        let caps = read[0][0].caps().unwrap();
        assert!(
            caps.is_subset(&expected.parse::<gst::Caps>().unwrap()) && !caps.to_string().contains("colorimetry"),
            "{caps}"
        );

        let streamed = joined(&collect(&feeding_mxfmux("mxfmux name=old ! fakesink name=out0", &frames, &sound))[0]);
        let last = memchr::memmem::rfind(&streamed, &contents(&frames)[6]).unwrap();
        let (read, said) = try_read(&saved(&streamed[..last + 10]).path, "htj2kmxfdemux");
        assert!(contents(&read[0]) == contents(&frames[..6]) && said.warnings.len() == 1, "{said:?}");
    }
}

#[test]
fn part_1_codestreams_are_wrapped_too() {
    let line =
        format!("videotestsrc num-buffers=2 ! video/x-raw,{SMALL} ! openjpegenc ! image/x-jpc ! fakesink name=out0");
    let frames = collect(&Line::new(&line)).remove(0);
    assert_eq!(contents(&try_read(&mux(&[&frames]).path, "mxfdemux").0[0]), contents(&frames));
}

#[test]
#[ignore = "needs Photon's test package HT/IMP, by DaVinci Resolve, in the folder $HTJ2K_RESOLVE_IMP"]
fn resolves_track_files_are_read() {
    let folder = PathBuf::from(std::env::var_os("HTJ2K_RESOLVE_IMP").unwrap());
    let video = folder.join("VIDEO_6ed567b7-c030-46d6-9c1c-0f09bab4b962.mxf");
    let audio = folder.join("AUDIO_b285d8f3-0294-4207-8ea8-4f0b72314213.mxf");
    assert_eq!([demuxer_of(&video, ""), demuxer_of(&audio, "")], ["htj2kmxfdemux"; 2]);

    let frames = demux(&video).remove(0);
    let caps: gst::Caps =
        "image/x-jpc,width=1920,height=1080,framerate=60000/1001,sampling=RGB,colorimetry=1:1:5:1".parse().unwrap();
    assert!(frames[0].caps().unwrap().is_subset(&caps));
    assert_eq!((frames.len(), timecode(&frames[79])), (80, "00:00:01:19".into()));
    assert!(joined(&frames) == crate::read::ffmpeg(&video, "-c copy -f rawvideo"));
    assert!(joined(&demux(&audio)[0]) == crate::read::ffmpeg(&audio, "-c copy -f s24le"));

    let player = crate::seeking::Player::new(&video, &["video"]);
    player.seek(gst::SeekFlags::ACCURATE, crate::files::pts(&frames[61]));
    assert!(crate::feed::bytes(&player.first("video")) == contents(&frames)[61]);
}

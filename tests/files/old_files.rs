//! Folders and files as release 0.1.0's scripts wrote them, with GStreamer's muxers.

use std::fs;

use crate::clips::*;

const FRAMES: &str = "filesrc location=raw ! rawvideoparse format=i422-10le width=96 height=64 framerate=25/1";
const SOUND: &str = "filesrc location=pcm ! rawaudioparse pcm-format=s16le sample-rate=48000 num-channels=2 ! queue";
/// As `gst-launch-1.0 --verbose` printed them.
const CAPS: &str = "video/x-raw, format=(string)I422_10LE, width=(int)96, height=(int)64, interlace-mode=(string)progressive, \
    multiview-mode=(string)mono, multiview-flags=(GstVideoMultiviewFlagsSet)0:ffffffff:/right-view-first/left-flipped/\
    left-flopped/right-flipped/right-flopped/half-aspect/mixed-mono, pixel-aspect-ratio=(fraction)4/3, \
    chroma-site=(string)mpeg2, colorimetry=(string)bt2100-hlg, framerate=(fraction)25/1\n";

fn written_by(pipeline: &str) -> Folder {
    let folder = Folder::with_clip(&format!(
        "{PATTERN} {} -pix_fmt yuv422p10le -f rawvideo raw -f s16le pcm -vn -c:a pcm_f32le audio.mka",
        noise(48_000, 2, 0.24)
    ));
    fs::create_dir(folder.path.join("old")).unwrap();
    folder.htj2k(&format!("run {pipeline}")).success();
    folder
}

#[track_caller]
fn assert_whole(folder: &Folder, input: &str) -> serde_json::Value {
    folder.encode(&format!("{input} -o new.mov --overwrite"));
    assert!(folder.pictures("new.mov", "yuv422p10le") == folder.read("raw"), "{input}");
    folder.streams("new.mov").remove(0)
}

#[test]
fn a_folder_of_frames_or_fields_opens_with_its_labels() {
    let woven = CAPS.replace("progressive", "interleaved, field-order=(string)top-field-first");
    for (coding, caps, order) in [
        ("! htj2kenc", CAPS, "progressive"),
        ("interlaced=true top-field-first=true ! htj2kenc preset=imf", &woven, "tb"),
    ] {
        let folder = written_by(&format!("{FRAMES} {coding} ! multifilesink location=old/%06d.j2c"));
        fs::write(folder.path.join("old/source.caps"), caps).unwrap();
        let video = assert_whole(&folder, "old");
        let labels = ["color_transfer", "sample_aspect_ratio", "r_frame_rate", "field_order"].map(|name| &video[name]);
        assert_eq!(labels, ["arib-std-b67", "4:3", "25/1", order]);
    }
}

#[test]
fn an_archive_opens_with_its_colours_and_its_audio() {
    let folder = written_by(&format!("{FRAMES} ! htj2kenc ! mj2mux ! filesink location=old/master.mj2"));
    fs::write(folder.path.join("old/source.caps"), CAPS).unwrap();
    fs::copy(folder.path.join("audio.mka"), folder.path.join("old/audio.mka")).unwrap();
    assert_eq!(assert_whole(&folder, "old")["color_transfer"], "arib-std-b67");
    assert!(folder.samples("new.mov", 0, "f32le") == folder.samples("audio.mka", 0, "f32le"));
}

#[test]
fn files_of_gstreamers_muxers_open_with_their_audio() {
    for (muxer, name) in [("mj2mux", "old.mj2"), ("mxfmux", "old.mxf")] {
        let folder = written_by(&format!(
            "{FRAMES} ! htj2kenc ! queue ! {muxer} name=muxer ! filesink location={name} {SOUND} ! muxer."
        ));
        assert_whole(&folder, name);
        assert!(folder.samples("new.mov", 0, "s16le") == folder.read("pcm"), "{name}");
    }
    let joined =
        "tee name=both ! queue ! filesink location=old.j2c both. ! queue ! mpegtsmux ! filesink location=old.ts";
    let folder = written_by(&format!("{FRAMES} ! htj2kenc ! {joined}"));
    assert_whole(&folder, "old.ts");
    assert_whole(&folder, "old.j2c");
}

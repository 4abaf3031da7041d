//! The scripts that start from a file.

use std::path::{Path, PathBuf};

use crate::media::*;
use crate::process::*;

const FRAMES: usize = 12;
const TEN_BITS: &str = "video/x-raw,format=I422_10LE,width=96,height=64,framerate=25/1,colorimetry=bt2100-hlg";
/// As long as the video.
const SAW: &str = "audiotestsrc wave=saw samplesperbuffer=1920 num-buffers=12 ! audio/x-raw,rate=48000";

fn video(caps: &str) -> String {
    format!("{MOVING} num-buffers={FRAMES} ! {caps}")
}

/// A lossless file of another codec.
fn matroska(folder: &Path, video: &str, audio: Option<&str>) -> PathBuf {
    let (path, audio) = (folder.join("in.mkv"), audio.map(|audio| format!("{audio} ! muxer.")).unwrap_or_default());
    write(&path, "matroskamux", &format!("{video} ! avenc_ffv1 ! muxer. {audio}"));
    path
}

fn transcoded(input: &Path) -> PathBuf {
    let output = input.with_file_name("out.mj2");
    outcome(script("pipelines/transcode.sh").args([input, &output]).arg("qfactor=0")).success();
    output
}

#[test]
fn the_demo_encodes_an_odd_sized_video_with_its_audio_and_names_a_player() {
    let (_parent, folder) = scratch();
    let source = video("video/x-raw,format=Y444,width=131,height=75,framerate=25/1,colorimetry=bt709");
    let sound = format!("{SAW},format=S16LE,channels=2");
    let input = matroska(&folder, &source, Some(&sound));
    let output = outcome(script("pipelines/demo.sh").arg(input).current_dir(&folder)).success();
    assert!(
        ["encoder: 12 frames", "latency", "Wrote htj2k-demo.mj2 (", "gst-play-1.0 /"]
            .iter()
            .all(|s| output.contains(s))
    );

    let file = folder.join("htj2k-demo.mj2");
    let expected = pictures_of(&format!("{source} ! videoconvert ! video/x-raw,format=RGB"));
    assert!(psnr(&pictures_in(&file, "RGB"), &expected) > 24.0);
    assert!(sound_in(&file, "S16LE") == sound_of(&sound));
}

#[test]
fn the_demo_without_a_video_encodes_a_pattern_and_names_no_player_that_decodes_wrongly() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = script("pipelines/demo.sh");
    demo.current_dir(&folder).env("GST_PLUGIN_FEATURE_RANK", "openjpegdec:0,avdec_jpeg2000:0");
    let output = outcome(&mut demo).success();
    assert!(output.contains("encoder: 150 frames") && !output.contains("gst-play-1.0"), "{output}");
    assert_eq!(sound_in(&folder.path().join("htj2k-demo.mj2"), "S16LE").len(), 5 * 48_000 * 2);
}

#[test]
fn a_turned_video_without_audio_comes_out_upright() {
    let source = video("video/x-raw,format=RGB,width=96,height=64");
    const ONE: i32 = 1 << 16;
    for (direction, cos, sin) in [("90r", 0, ONE), ("180", -ONE, 0), ("90l", 0, -ONE)] {
        let (_parent, folder) = scratch();
        let input = folder.join("in.mov");
        write(&input, "qtmux", &format!("{source} ! pngenc ! muxer."));
        // The matrix of the track header, as a phone writes it.
        let mut file = std::fs::read(&input).unwrap();
        let matrix = file.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
        file[matrix..][..20].copy_from_slice([cos, sin, 0, -sin, cos].map(i32::to_be_bytes).as_flattened());
        std::fs::write(&input, file).unwrap();
        let upright = pictures_of(&format!("{source} ! videoflip video-direction={direction}"));
        assert!(pictures_in(&transcoded(&input), "RGB") == upright, "{direction}");
    }
}

#[test]
fn colours_come_out_in_srgb_whatever_the_matrix_and_the_primaries() {
    // sRGB's (200, 80, 40), worked out from the matrices and primaries of BT.709 and BT.2020, with no change of gamma.
    for (colorimetry, [y, cb, cr]) in [("bt709", [104, 98, 182]), ("bt2020", [104, 102, 158])] {
        let (parent, folder) = scratch();
        let raw = parent.path().join("raw");
        std::fs::write(&raw, [[y; 1024], [cb; 1024], [cr; 1024]].concat()).unwrap();
        let parse = format!("rawvideoparse format=y444 width=32 height=32 colorimetry={colorimetry}");
        let input = matroska(&folder, &format!("filesrc location={} ! {parse}", raw.display()), None);
        let pixel = pictures_in(&transcoded(&input), "RGB").remove(0);
        assert!(pixel.iter().zip([200, 80, 40]).all(|(a, b)| a.abs_diff(b) <= 6), "{colorimetry}: {:?}", &pixel[..3]);
    }
}

#[test]
fn audio_that_starts_late_and_has_six_channels_ends_with_the_video() {
    let (_parent, folder) = scratch();
    let late = "audiotestsrc timestamp-offset=120000000 samplesperbuffer=1920 num-buffers=9 \
                ! audio/x-raw,rate=48000,format=S16LE,channels=6,channel-mask=(bitmask)0x3f";
    let output = transcoded(&matroska(&folder, &video(TEN_BITS), Some(late)));
    let sound = sound_in(&output, "S16LE");
    assert_eq!((pictures_in(&output, "RGB").len(), sound.len()), (FRAMES, FRAMES * 1920 * 4));
    assert_eq!(sound.iter().position(|&byte| byte != 0).unwrap() / (1920 * 4), 3);
}

#[test]
fn a_video_comes_back_exactly_from_its_image_sequence() {
    let (_parent, folder) = scratch();
    let (input, frames, back) =
        (matroska(&folder, &video(TEN_BITS), None), folder.join("frames"), folder.join("back.mxf"));
    outcome(script("pipelines/to-sequence.sh").args([&input, &frames])).success();
    let expected = pictures_of(&video(TEN_BITS));
    assert!(files_in(&frames, "0").iter().flat_map(|file| pictures_in(file, "I422_10LE")).eq(expected.clone()));
    outcome(script("pipelines/from-sequence.sh").args([&frames, &back])).success();
    assert!(pictures_through(&back, "decodebin ! video/x-raw,framerate=25/1") == expected);
    outcome(script("pipelines/to-sequence.sh").args([&input, &frames])).failure("is not empty");
}

#[test]
fn an_archive_has_the_exact_video_and_audio_and_a_proxy_that_looks_the_same() {
    let (_parent, folder) = scratch();
    let source = video(&TEN_BITS.replace("bt2100-hlg", "bt709"));
    let sound = format!("{SAW},format=S24LE,channels=6,channel-mask=(bitmask)0x3f");
    let (input, archive) = (matroska(&folder, &source, Some(&sound)), folder.join("archive"));
    outcome(script("pipelines/archive.sh").args([&input, &archive])).success();

    assert!(pictures_in(&archive.join("master.mj2"), "I422_10LE") == pictures_of(&source));
    assert!(sound_in(&archive.join("audio.mka"), "S24LE") == sound_of(&sound));
    let caps = std::fs::read_to_string(archive.join("source.caps")).unwrap();
    assert!(caps.contains("colorimetry=(string)bt709"), "{caps}");
    let small = "videoconvert ! video/x-raw,format=RGB ! videoscale method=lanczos ! video/x-raw,width=540,height=360";
    assert!(psnr(&pictures_in(&archive.join("proxy.mj2"), "RGB"), &pictures_of(&format!("{source} ! {small}"))) > 30.0);
    assert_eq!(sound_in(&archive.join("proxy.mj2"), "S16LE").len(), FRAMES * 1920 * 4);
}

#[test]
fn a_file_without_video_and_an_output_that_is_the_input_are_refused() {
    let (_parent, folder) = scratch();
    let [sound, output, absent] = ["sound.mka", "out.mj2", "absent"].map(|name| folder.join(name));
    write(&sound, "matroskamux", &format!("{SAW} ! muxer."));
    let cases = [(&sound, &output, "has no video"), (&absent, &output, "cannot read"), (&sound, &sound, "overwrite")];
    for (input, output, cause) in cases {
        outcome(script("pipelines/transcode.sh").args([input, output])).failure(cause);
    }
    assert!(!output.exists());
}

//! The commands and profiles of docs/encodebin.md.

use std::path::Path;
use std::process::Command;

use crate::media::*;
use crate::process::*;

const RAW: &str = "video/x-raw,format=UYVY,width=64,height=48,framerate=25/1";
/// The CAP marker segment, which only a codestream with HT blocks has.
const CAP: [u8; 4] = [0xff, 0x50, 0, 8];

/// Runs a shell line on `in.mov`, and gives the pictures in `out.mxf` and how many of them are HT.
fn encode(folder: &Path, line: &str) -> (Vec<Vec<u8>>, usize) {
    let output = folder.join("out.mxf");
    outcome(Command::new("sh").args(["-c", line]).current_dir(folder).env("GST_PLUGIN_PATH", plugin_folder()))
        .success();
    let ht_frames = std::fs::read(&output).unwrap().windows(4).filter(|bytes| *bytes == CAP).count();
    let pictures = pictures_in(&output, "Y42B");
    std::fs::remove_file(output).unwrap();
    (pictures, ht_frames)
}

#[test]
fn each_documented_command_writes_ht_frames() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, input) = (folder.path(), folder.path().join("in.mov"));
    let audio = "audiotestsrc num-buffers=5 samplesperbuffer=1920 ! audio/x-raw,format=S16LE,rate=48000,channels=2";
    write(&input, "qtmux", &format!("{MOVING} num-buffers=5 ! {RAW} ! muxer. {audio} ! muxer."));
    let source = pictures_in(&input, "Y42B");

    let page = std::fs::read_to_string("docs/encodebin.md").unwrap();
    let lines: Vec<_> = page.lines().filter(|line| line.contains("in.mov")).collect();
    let [encodebin, transcoder, ges] = lines[..] else { panic!("{lines:?}") };
    assert!(encode(folder, encodebin) == (source.clone(), 5));

    let (lossy, ht_frames) = encode(folder, transcoder);
    assert!(ht_frames == 5 && (25.0..80.0).contains(&psnr(&lossy, &source)), "{}", psnr(&lossy, &source));

    // GES can add a frame at the timeline's end.
    let (edited, ht_frames) = encode(folder, &format!("{ges} --video-caps={}", RAW.replace("UYVY", "Y42B")));
    assert!(ht_frames == edited.len() && (25.0..80.0).contains(&psnr(&edited[..5], &source)));

    let by_caps = encodebin.replace("htj2kenc", "image/x-jpc");
    assert_eq!(encode(folder, &by_caps).1, 0);
    assert!(encode(folder, &format!("GST_PLUGIN_FEATURE_RANK=htj2kenc:MAX {by_caps}")) == (source, 5));
}

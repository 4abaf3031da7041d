//! A source that is damaged, or a job that is stopped, leaves no output and no status 0.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::clips::*;
use crate::rig::eventually;

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let folder = Folder::with_clip(
        "-f lavfi -i testsrc2=256x128:r=25:d=1 -c:v libx264 -g 2 -movflags faststart indexed.mp4 -c:v libx264 unindexed.mp4 \
         -c:v ffv1 in.mkv -c:v dnxhd -profile:v dnxhr_lb -pix_fmt yuv422p in.mxf",
    );
    folder.encode("in.mkv -o ours.mxf qfactor=50");
    folder.encode("ours.mxf -o ours.mov --copy");
    for name in ["indexed.mp4", "unindexed.mp4", "in.mkv", "in.mxf", "ours.mxf", "ours.mov"] {
        folder.edit(name, |file| file.truncate(file.len() / 2));
        folder.refuse(&format!("{name} -o out.mov"), name);
    }
    folder.encode("in.mkv -o out.mov --allow-damage");
    folder.assert_pictures("out.mov", "in.mkv", "yuv420p");
}

#[test]
fn a_file_that_ends_between_frames_is_refused() {
    let dnxhr = "-s 256x128 -c:v dnxhd -profile:v dnxhr_lb -pix_fmt yuv422p";
    let outputs = format!("{dnxhr} in.mxf {dnxhr} -movflags faststart in.mov -c:v ffv1 in.avi");
    let folder = Folder::with_clip(&format!("{PATTERN} {outputs}"));
    for (name, header_bytes) in [("in.mxf", 0), ("in.mov", 0), ("in.avi", 8)] {
        let end = folder.times(name, "v", "packet=pos")[3] as usize - header_bytes;
        folder.edit(name, |file| file.truncate(end));
        folder.refuse(&format!("{name} -o out.mov"), "cut short");
    }
}

#[test]
fn damaged_prores_frames_are_refused() {
    let folder = Folder::with_clip(&format!("{PATTERN} -c:v prores_ks in.mov"));
    let positions = folder.times("in.mov", "v", "packet=pos");
    folder.edit("in.mov", |file| positions[2..5].iter().for_each(|&at| file[at as usize + 300..][..600].fill(0xFF)));
    folder.refuse("in.mov -o out.mov", "damaged");
}

#[test]
fn a_sequence_with_a_frame_missing_or_cut_short_is_refused() {
    let folder = Folder::new();
    fs::create_dir(folder.path.join("tiff")).unwrap();
    folder.ffmpeg(&format!("{PATTERN} -start_number 998 tiff/shot_%d.tif"));
    folder.encode("tiff -o frames --rate 23.976");
    assert!(
        folder.pictures("frames", "yuv420p") == folder.ffmpeg("-start_number 998 -i tiff/shot_%d.tif -f rawvideo -")
    );
    assert!(String::from_utf8(folder.read("frames/source.caps")).unwrap().contains("24000/1001"));

    for (sequence, middle, last) in [("tiff", "shot_1000.tif", "shot_1003.tif"), ("frames", "000002.j2c", "000005.j2c")]
    {
        folder.edit(&format!("{sequence}/{last}"), |file| file.truncate(file.len() / 2));
        folder.refuse(&format!("{sequence} -o out.mov"), "cut short");
        fs::remove_file(folder.path.join(sequence).join(last)).unwrap();
        if sequence == "frames" {
            folder.refuse("frames -o out.mov", "only 5 of its 6 frames");
        }
        fs::remove_file(folder.path.join(sequence).join(middle)).unwrap();
        folder.refuse(&format!("{sequence} -o out.mov"), &format!("the frame {middle} is missing"));
    }
}

#[test]
fn a_signal_leaves_nothing_and_a_kill_leaves_no_final_name() {
    let folder = Folder::with_clip("-f lavfi -i testsrc2=320x240:r=25:d=2 in.y4m");
    let clip = folder.read("in.y4m");
    let frames = &clip[clip.iter().position(|&byte| byte == b'\n').unwrap() + 1..];
    for signal in [Signal::TERM, Signal::KILL] {
        let mut command = folder.command("encode - -o out.mov -q");
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        input.write_all(&clip).unwrap();
        eventually("the work begins", || {
            input.write_all(frames).ok().filter(|()| folder.path.join(".out.mov.partial").exists())
        });
        kill_process(Pid::from_child(&child), signal).unwrap();
        // The source ends whole, after the signal.
        drop(input);
        assert!(!child.wait().unwrap().success() && !folder.path.join("out.mov").exists());
        assert_eq!(folder.names().len() == 1, signal == Signal::TERM, "{:?}", folder.names());
    }
    folder.encode("in.y4m -o out.mov --duration 0.1");
    assert!(!folder.path.join(".out.mov.partial").exists());
}

#[test]
fn a_full_disk_leaves_nothing() {
    let folder = Folder::with_clip(&format!("{PATTERN} -c:v ffv1 in.mkv"));
    let mut shell = folder.within(std::process::Command::new("bash"), "-c");
    shell.args([r#"trap '' XFSZ; ulimit -f 8; exec "$0" encode -q in.mkv -o out.mov"#, env!("CARGO_BIN_EXE_htj2k")]);
    crate::process::outcome(&mut shell).without_warnings().failure("writing");
    assert_eq!(folder.names().len(), 1);
}

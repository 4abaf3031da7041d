//! The demo, and the scripts in `pipelines/` that start from a file.

use crate::clips::*;
use crate::pictures::turn;
use crate::process::*;

fn run(folder: &Folder, name: &str, arguments: &str) -> Outcome {
    outcome(&mut folder.within(script(&format!("pipelines/{name}")), arguments)).without_warnings()
}

fn with_audio() -> Folder {
    Folder::with_clip(&format!("{PATTERN} {} -s 132x76 -c:v libx264 -c:a pcm_s24le in.mov", noise(48_000, 6, 0.24)))
}

#[test]
fn the_demo_encodes_a_video_or_a_pattern_and_names_a_player() {
    let folder = with_audio();
    let output = run(&folder, "demo.sh", "in.mov").success();
    assert!(
        ["encoder: 6 frames", "latency", "PSNR of", "gst-play-1.0 /"].iter().all(|text| output.contains(text)),
        "{output}"
    );
    assert!(psnr(&folder.pictures("htj2k-demo.mj2", "yuv420p"), &folder.decoded("in.mov", "yuv420p")) > 30.0);
    assert!(run(&folder, "demo.sh", "").success().contains("htj2k-demo.mj2: 75 frames"));
}

#[test]
fn transcode_is_upright_and_lossy_and_overwrites_no_clip() {
    let folder = with_audio();
    turn(&folder, "in.mov", [0, 1, -1, 0]);
    assert!(run(&folder, "transcode.sh", "in.mov out.mj2 threads=1").success().contains("6 frames, lossy"));
    assert!(psnr(&folder.pictures("out.mj2", "yuv420p"), &folder.ffmpeg("-i in.mov -f rawvideo -")) > 30.0);

    let before = folder.read("in.mov");
    run(&folder, "transcode.sh", "out.mj2 in.mov").failure("exists");
    assert!(folder.read("in.mov") == before);
}

#[test]
fn a_video_comes_back_from_its_sequence_with_no_new_encode() {
    let folder = with_audio();
    run(&folder, "to-sequence.sh", "in.mov frames qfactor=70").success();
    assert!(run(&folder, "from-sequence.sh", "frames back.mxf 30000/1001").success().contains("6 frames, copied"));
    assert!(folder.pictures("back.mxf", "yuv420p") == folder.pictures("frames", "yuv420p"));
    assert_eq!(folder.streams("back.mxf")[0]["time_base"], "1001/30000");
}

#[test]
fn an_archive_has_an_exact_master_and_a_proxy_that_looks_the_same() {
    let folder = with_audio();
    run(&folder, "archive.sh", "in.mov archive").success();
    folder.assert_pictures("archive/master.mj2", "in.mov", "yuv420p");
    assert!(folder.samples("archive/master.mj2", 0, "s24le") == folder.samples("in.mov", 0, "s24le"));
    assert!(
        psnr(&folder.pictures("archive/proxy.mj2", "yuv420p"), &folder.decoded("in.mov -s 540x360", "yuv420p")) > 30.0
    );
}

//! `htj2k verify`.

use crate::clips::*;

fn source() -> Folder {
    Folder::with_clip(&format!("{PATTERN} {} -c:v ffv1 -c:a pcm_s16le in.mkv", noise(48_000, 2, 0.24)))
}

#[test]
fn checksums_find_the_first_bad_frame_and_bad_audio() {
    let folder = source();
    folder.encode("in.mkv -o out.mov");
    assert!(folder.htj2k("verify out.mov").success().contains("6 frames and 1 audio tracks"));
    let (frames, sound) = (folder.times("out.mov", "v", "packet=pos"), folder.times("out.mov", "a", "packet=pos"));
    let flip = |at: f64| folder.edit("out.mov", |file| file[at as usize + 900] ^= 4);
    flip(sound[0]);
    folder.htj2k("verify out.mov").failure("audio track 1 differs");

    let list = folder.read("out.mov.framemd5");
    std::fs::write(folder.path.join("out.mov.framemd5"), folder.ffmpeg("-i in.mkv -f framemd5 -")).unwrap();
    folder.htj2k("verify out.mov").success();
    let longer = [list, b"0, 6, 6, 1, 9216, 00\n".into()].concat();
    std::fs::write(folder.path.join("out.mov.framemd5"), longer).unwrap();
    folder.htj2k("verify out.mov").failure("frame 6 and all after it are missing");

    flip(frames[3]);
    flip(frames[5]);
    folder.htj2k("verify out.mov").failure("frame 3 ");
    folder.htj2k("verify out.mov --against in.mkv").failure("frame 3 ");
}

#[test]
fn a_source_gives_exactness_or_psnr() {
    let folder = source();
    folder.encode("in.mkv -o part.mxf --duration 0.12");
    assert!(
        folder
            .htj2k("verify part.mxf --against in.mkv --duration 0.12")
            .success()
            .contains("3 frames and 1 audio tracks are exact")
    );
    folder.htj2k("verify part.mxf --against in.mkv").failure("frame 3 is bad: it is missing");

    folder.encode("in.mkv -o lossy.mov qfactor=80");
    let expected = psnr(&folder.pictures("lossy.mov", "yuv420p"), &folder.decoded("in.mkv", "yuv420p"));
    let report = folder.htj2k("verify lossy.mov --against in.mkv").success();
    let found: f64 = report.split_once("PSNR of ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!((found - expected).abs() < 0.05, "{report} for {expected}");
    folder.htj2k("verify lossy.mov --against in.mkv --min-psnr 60").failure("frame 0 at 0.000 s differs");
    folder.htj2k("verify lossy.mov").failure("add --against");
}

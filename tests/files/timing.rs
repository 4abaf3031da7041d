//! Which frames there are, and when.

use std::iter::zip;

use crate::clips::*;

const THREE_SECONDS: &str = "-f lavfi -i testsrc2=64x48:r=25:d=3";

#[track_caller]
fn assert_times(found: &[f64], expected: &[f64]) {
    let is_near = |(this, that): (&f64, &f64)| (this - found[0] - (that - expected[0])).abs() < 1e-4;
    assert!(found.len() == expected.len() && zip(found, expected).all(is_near), "{found:?} for {expected:?}");
}

#[test]
fn an_mp4_that_was_cut_within_a_group_of_pictures_gives_the_frames_that_play() {
    let folder = Folder::with_clip(&format!("{THREE_SECONDS} -c:v libx264 whole.mp4"));
    folder.ffmpeg("-ss 1.2 -t 1 -i whole.mp4 -c copy in.mp4");
    folder.encode("in.mp4 -o out.mov");
    folder.assert_pictures("out.mov", "in.mp4", "yuv420p");
    assert_times(&folder.times("out.mov", "v", "packet=pts_time"), &folder.times("in.mp4", "v", "frame=pts_time"));
}

#[test]
fn a_varying_rate_is_kept_or_made_steady_or_refused() {
    let uneven = "-vf settb=1/600,setpts=N*24+mod(N*N\\,5)*4 -fps_mode passthrough -enc_time_base 1/600";
    let folder = Folder::with_clip(&format!("{PATTERN} {uneven} -c:v libx264 -bf 0 in.mp4"));
    folder.encode("in.mp4 -o out.mov");
    assert_times(&folder.times("out.mov", "v", "packet=pts_time"), &folder.times("in.mp4", "v", "frame=pts_time"));
    folder.htj2k("verify out.mov").success();

    folder.refuse("in.mp4 -o out.mxf", "which MXF cannot hold; write a .mov, or add --rate");
    folder.encode("in.mp4 -o once.mxf --drop frame-times --rate 25");
    folder.assert_pictures("once.mxf", "in.mp4", "yuv420p");
    folder.encode("once.mxf -o twice --rate 50");
    let frames = folder.decoded("in.mp4", "yuv420p");
    assert!(
        folder.pictures("twice", "yuv420p").into_iter().eq(frames.chunks(96 * 96).flat_map(|frame| frame.repeat(2)))
    );
}

#[test]
fn a_stretch_has_its_frames_its_samples_and_its_timecode() {
    let source = format!("{THREE_SECONDS} {} -c:v libx264 -g 10 -c:a pcm_s16le", noise(48_000, 1, 3.0));
    let folder = Folder::with_clip(&format!("{source} -timecode 10:00:00:00 in.mov"));
    folder.encode("in.mov -o part.mov --start 0:01.59 --duration 1.2");
    folder.encode("part.mov -o out.mxf --start 1.04 --duration 0.12");
    folder.assert_pictures("out.mxf", "in.mov -vf trim=start_frame=66:end_frame=69", "yuv420p");
    assert!(folder.samples("out.mxf", 0, "s16le") == folder.samples("in.mov", 0, "s16le")[66 * 3840..69 * 3840]);
    assert_eq!(folder.probe("-nofind_stream_info -show_format out.mxf")["format"]["tags"]["timecode"], "10:00:02:16");
    folder.refuse("in.mov -o none.mov --start 5", "no frame after --start");
}

#[test]
fn y4m_on_standard_input_must_end_with_a_whole_frame() {
    let folder = Folder::with_clip(&format!("{PATTERN} -pix_fmt yuv422p10le -strict -1 in.y4m"));
    let encode = |output: &str| {
        let input = std::fs::File::open(folder.path.join("in.y4m")).unwrap();
        folder.command(&format!("encode - -o {output}")).stdin(input).output().unwrap()
    };
    assert!(encode("out.mxf").status.success());
    folder.assert_pictures("out.mxf", "in.y4m", "yuv422p10le");

    folder.edit("in.y4m", |file| file.truncate(file.len() - 100));
    let cut = encode("cut.mxf");
    assert!(!cut.status.success() && String::from_utf8_lossy(&cut.stderr).contains("cut short"), "{cut:?}");
    folder.refuse("in.y4m -o cut.mxf", "cut short");
}

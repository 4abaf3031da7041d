//! Every track, every channel, and their sync.

use crate::clips::*;

#[test]
fn each_track_keeps_its_channels_rate_and_depth() {
    let tracks = [(48_000, 6), (48_000, 1), (48_000, 1), (48_000, 1), (48_000, 1), (96_000, 2)];
    let inputs = tracks.map(|(rate, channels)| noise(rate, channels, 0.24)).join(" ");
    let maps = (0..=tracks.len()).map(|index| format!("-map {index} ")).collect::<String>();
    let volumes =
        (0..tracks.len()).map(|index| format!("-filter:a:{index} volume=0.{} ", index + 3)).collect::<String>();
    let folder = Folder::with_clip(&format!(
        "{PATTERN} {inputs} {maps} {volumes} -c:v prores_ks -c:a pcm_s24le -metadata:s:a:1 language=fra in.mov"
    ));
    folder.encode("in.mov -o first.mxf");
    folder.encode("first.mxf -o out.mov --copy");
    let streams = folder.streams("out.mov");
    for (index, (rate, channels)) in tracks.into_iter().enumerate() {
        let stream = &streams[index + 1];
        assert_eq!(
            (stream["sample_rate"].as_str(), stream["channels"].as_u64()),
            (Some(&*rate.to_string()), Some(channels.into()))
        );
        assert!(folder.samples("out.mov", index, "s24le") == folder.samples("in.mov", index, "s24le"), "track {index}");
    }
    assert_eq!([&streams[1]["channel_layout"], &streams[2]["tags"]["language"]], ["5.1(side)", "fra"]);
    folder.refuse("in.mov -o frames", "cannot hold its audio; write a .mov, or add --drop audio");
}

#[test]
fn audio_that_starts_late_and_has_a_gap_stays_in_sync() {
    let gap = "-af asetnsamples=480,aselect=not(between(t\\,0.195\\,0.295))";
    let source = format!("-f lavfi -i testsrc2=64x48:r=25:d=0.6 -itsoffset 0.12 {} {gap}", noise(48_000, 1, 0.48));
    let folder = Folder::with_clip(&format!("{source} -c:v ffv1 -c:a pcm_s16le in.mkv"));
    folder.encode("in.mkv -o out.mxf");
    let samples = folder.samples("in.mkv", 0, "s16le");
    let (before, after) = samples.split_at(8 * 960);
    assert!(folder.samples("out.mxf", 0, "s16le") == [&[0; 12 * 960], before, &[0; 10 * 960], after].concat());
}

#[test]
fn a_transport_stream_keeps_its_early_audio_in_mov_and_needs_a_cut_for_mxf() {
    let folder = Folder::with_clip(&format!("{PATTERN} {} -c:v libx264 -c:a aac in.ts", noise(48_000, 2, 0.24)));
    folder.encode("in.ts -o out.mov");
    assert!(folder.samples("out.mov", 0, "f32le") == folder.samples("in.ts", 0, "f32le"));
    let lead = |name| folder.times(name, "v", "stream=start_time")[0] - folder.times(name, "a", "stream=start_time")[0];
    assert!(
        lead("in.ts") > 0.01 && (lead("out.mov") - lead("in.ts")).abs() < 1e-3,
        "{} for {}",
        lead("out.mov"),
        lead("in.ts")
    );

    folder.refuse("in.ts -o out.mxf", "before the picture; write a .mov, or add --start 0");
    folder.encode("in.ts -o out.mxf --start 0");
    folder.assert_pictures("out.mxf", "in.ts", "yuv420p");
}

#[test]
fn mxf_refuses_float_samples_until_they_may_be_rounded() {
    let folder = Folder::with_clip(&format!("{PATTERN} {} -c:v ffv1 -c:a pcm_f32le in.mkv", noise(44_100, 2, 0.24)));
    folder.refuse("in.mkv -o out.mxf", "add --audio-bits 24");
    folder.encode("in.mkv -o out.mxf --audio-bits 24 --audio-rate 48000");
    assert!(folder.samples("out.mxf", 0, "s24le") == folder.samples("in.mkv -ar 48000", 0, "s24le"));
}

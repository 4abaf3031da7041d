//! The muxer among other elements.

use gst::ClockTime;

use crate::feed::*;
use crate::read::*;
use crate::rig::{FRAME, Line};

fn segment(file: &Scratch, index: usize) -> std::path::PathBuf {
    file.folder.path().join(format!("{index}.mov"))
}

#[test]
fn splitmuxsink_loses_nothing_at_a_cut() {
    let (frames, sound) = (encoded(60, SMALL), noise(60, ClockTime::ZERO));
    for how in
        ["muxer=htj2kmovmux", "muxer=htj2kmovmux reset-muxer=false", "muxer-factory=htj2kmovmux async-finalize=true"]
    {
        let file = Scratch::new("%d.mov");
        let sink = format!("splitmuxsink name=mux {how} max-size-time=1000000000 location={}", file.path.display());
        feeding(&sink, &[&frames, &sound]).play();
        let found: Vec<_> = (0..3).map(|index| demux(&segment(&file, index), 1)).collect();
        let all = |stream: usize| found.iter().flat_map(|streams| streams[stream].clone()).collect::<Vec<_>>();
        assert!(codestreams(&all(0)) == codestreams(&frames) && joined(&all(1)) == joined(&sound), "{how}");
    }
}

#[test]
fn a_change_of_size_in_splitmuxsink_leaves_a_whole_file() {
    let (frames, other) = (encoded(5, SMALL), at(&encoded(1, &SMALL.replace("64", "80"))[0], FRAME * 5));
    let (file, sound) = (Scratch::new("%d.mov"), noise(10, ClockTime::ZERO));
    let sink = format!("splitmuxsink name=mux muxer=htj2kmovmux location={}", file.path.display());
    assert!(play(feeding(&sink, &[&[&frames[..], &[other]].concat(), &sound])).error.unwrap().contains("the size"));
    assert!(codestreams(&demux(&segment(&file, 0), 1)[0]) == codestreams(&frames));
}

#[test]
fn encodebin_picks_it_for_htj2k_and_not_for_audio_alone() {
    let audio = format!("audiotestsrc num-buffers=5 samplesperbuffer=1920 ! {STEREO} ! bin.audio_0");
    for container in ["video/quicktime", "video/quicktime,variant=iso", "htj2kmovmux"] {
        let file = Scratch::new("out");
        let bin = format!("encodebin name=bin profile={container}:htj2kenc:audio/x-raw");
        let video = format!("videotestsrc horizontal-speed=1 num-buffers=5 ! video/x-raw,{SMALL} ! bin.video_0");
        Line::new(&format!("{bin} ! filesink location={} {video} {audio}", file.path.display())).play();
        let found = demux(&file.path, 1);
        assert!(codestreams(&found[0]) == codestreams(&encoded(5, SMALL)) && joined(&found[1]).len() == 5 * 4 * 1920);
    }
    let file = Scratch::new("out");
    let bin = "encodebin name=bin profile=video/quicktime:audio/x-raw";
    Line::new(&format!("{bin} ! filesink location={} {audio}", file.path.display())).play();
}

#[test]
fn a_file_passes_through_qtdemux_and_the_muxer_unchanged() {
    for format in ["I420", "Y444", "RGB"] {
        let (file, copy) = (mux(&[&encoded(30, &SMALL.replace("I420", format))]), Scratch::new("copy.mov"));
        let (from, to) = (file.path.display(), copy.path.display());
        Line::new(&format!("filesrc location={from} ! qtdemux ! htj2kmovmux ! filesink location={to}")).play();
        let [before, after] = [&file, &copy].map(|file| demux(&file.path, 0).remove(0));
        assert!(joined(&before) == joined(&after) && before[0].caps() == after[0].caps(), "{format}");
    }
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn peers_read_another_encoders_frames_from_a_folder() {
    let file = Scratch::new("out.mov");
    let (folder, mut random) = (file.folder.path(), fastrand::Rng::with_seed(5));
    let pictures: Vec<u8> = (0..3 * 64 * 48).map(|_| random.u8(100..140)).collect();
    for (index, picture) in pictures.chunks(64 * 48).enumerate() {
        std::fs::write(folder.join("in.pgm"), [b"P5 64 48 255\n", picture].concat()).unwrap();
        let options = ["-i", "in.pgm", "-reversible", "true", "-o", &format!("{index}.j2c")];
        crate::common::decode::run(crate::common::decode::peer("ojph_compress").args(options).current_dir(folder));
    }
    let source = format!("multifilesrc location={}/%d.j2c caps=image/x-jpc,framerate=25/1", folder.display());
    Line::new(&format!("{source} ! htj2kmovmux ! filesink location={}", file.path.display())).play();
    assert!(ffmpeg(&file.path, "-f rawvideo") == pictures);
}

//! `htj2k decode`, and the decoder under `htj2k run`.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use crate::common::picture::Picture;
use crate::process::*;
use crate::rig::{Line, Rig, buffer_of, bytes_of, caps_of, eventually, picture};

fn codestreams(pictures: &[Picture]) -> Vec<Vec<u8>> {
    let encode = |picture| Rig::new("backend=cpu", &caps_of(picture, "")).encode(buffer_of(picture, 0));
    pictures.iter().map(encode).collect()
}

fn samples(picture: &Picture) -> Vec<u8> {
    let bytes = |sample: &u16| sample.to_le_bytes().into_iter().take(picture.format.word_bytes());
    picture.planes.iter().flatten().flat_map(bytes).collect()
}

fn file_of(folder: &Path, bytes: &[u8]) -> PathBuf {
    let path = folder.join("in.j2c");
    fs::write(&path, bytes).unwrap();
    path
}

fn decode(input: &Path, output: &Path, more: &[&str]) -> Outcome {
    outcome(htj2k(&["decode", "--quiet"]).arg(input).arg("-o").arg(output).args(more))
}

#[test]
fn raw_output_has_the_components_in_the_codestreams_order() {
    let (_parent, folder) = scratch();
    // GStreamer 1.22 has no planar format for most of these.
    let formats = ["v210", "BGRx", "GRAY8", "P016_LE", "v216", "AYUV", "Y412_LE", "AYUV64", "RGBA64_LE"];
    let pictures = formats.map(|format| picture(format, 37, 21, 1));
    let (input, output) = (file_of(&folder, &codestreams(&pictures).concat()), folder.join("out.raw"));
    decode(&input, &output, &[]).success();
    assert!(fs::read(&output).unwrap() == pictures.iter().flat_map(samples).collect::<Vec<_>>());
    decode(&input, &output, &[]).failure("--overwrite");
}

#[test]
fn y4m_carries_a_containers_labels_and_reduce_halves_it() {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("in.mov");
    let line = Line::new(&format!(
        "videotestsrc num-buffers=2 pattern=snow ! video/x-raw,format=I422_10LE,width=64,height=48,framerate=30000/1001,\
         pixel-aspect-ratio=4/3,interlace-mode=interleaved,field-order=bottom-field-first \
         ! htj2kenc name=encoder ! htj2kmovmux ! filesink location={}",
        input.display()
    ));
    let sent = line.tap("encoder");
    line.play();
    let mut expected = b"YUV4MPEG2 W64 H48 F30000:1001 Ib A4:3 C422p10 XCOLORRANGE=LIMITED\n".to_vec();
    sent.try_iter().for_each(|(frame, _)| expected.extend([&b"FRAME\n"[..], &frame].concat()));
    let output = folder.path().join("out.y4m");
    decode(&input, &output, &[]).success();
    assert!(fs::read(&output).unwrap() == expected);
    let piped = outcome(htj2k(&["decode", "--reduce", "1", "-o", "-"]).arg(&input));
    assert!(piped.errors.contains("decoder: 2 frames") && piped.errors.contains("ht-decode"), "{piped:?}");
    assert!(piped.success().starts_with("YUV4MPEG2 W32 H24 F30000:1001 Ip "));
}

#[test]
fn the_status_is_0_only_if_the_output_holds_the_whole_input() {
    let folder = tempfile::tempdir().unwrap();
    let pictures = [picture("I420", 64, 48, 1), picture("I420", 32, 48, 2), picture("RGB", 32, 48, 2)];
    let [first, other_size, rgb] = &codestreams(&pictures)[..] else { panic!() };
    let output = folder.path().join("out.y4m");
    let run = |bytes: &[u8], more: &[&str]| {
        fs::remove_file(&output).ok();
        decode(&file_of(folder.path(), bytes), &output, more).without_warnings()
    };
    run(&[first, &first[..900]].concat(), &[]).failure("damaged frames: 1");
    assert!(fs::metadata(&output).unwrap().len() > 2 * 64 * 48 * 3 / 2);
    run(&[first, &b"\x01\x02 other bytes"[..], first].concat(), &[]).failure("Skipped 14 bytes");
    run(&[&first[..], other_size].concat(), &[]).failure("Y4M cannot change");
    run(rgb, &[]).failure("--format");
    assert!(!output.exists());
    run(rgb, &["--format", "Y444"]).success();
    for (encoder, cause) in [("openjpegenc ! mj2mux", "Part 1"), ("pngenc ! qtmux", "no JPEG 2000")] {
        let input = folder.path().join("other");
        let source = "videotestsrc num-buffers=1 ! video/x-raw,width=64,height=48";
        Line::new(&format!("{source} ! {encoder} ! filesink location={}", input.display())).play();
        run(&fs::read(input).unwrap(), &[]).failure(cause);
    }
}

#[test]
fn a_signal_ends_it_with_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let (fifo, output) = (folder.path().join("fifo"), folder.path().join("out.raw"));
    outcome(std::process::Command::new("mkfifo").arg(&fifo)).success();
    let mut input = fs::File::options().read(true).write(true).open(&fifo).unwrap();
    let mut command = std::process::Command::new("sh");
    command.args(["-c", r#"exec "$0" decode --quiet - -o "$1" <"$2""#]).arg(htj2k(&[]).get_program());
    let process = Process::start(command.arg(&output).arg(&fifo));
    let frame = Rig::new("backend=cpu qfactor=50", &caps_of(&picture("I420", 320, 240, 1), ""));
    frame.push(buffer_of(&picture("I420", 320, 240, 1), 0));
    std::io::Write::write_all(&mut input, &bytes_of(&frame.pull()).repeat(2)).unwrap();
    eventually("a frame is written", || fs::metadata(&output).ok().filter(|file| file.len() > 0));
    process.end_with(Signal::TERM).failure("not complete");
}

#[test]
fn run_exports_the_reports_of_a_decoder_that_decodebin_has_added() {
    let line = format!("videotestsrc num-buffers=3 ! {SMALL} ! htj2kenc ! decodebin ! fakesink");
    let lines = json_lines(&outcome(&mut htj2k(&["run", "--json", "-", &line])).success());
    let count = |name: &str| lines.iter().filter(|line| line["message"] == name).count();
    assert!(count("htj2k-dec-frame") == 3 && count("htj2k-dec-stats") > 0, "{lines:?}");
}

//! IMF track files and packages.

use std::path::{Path, PathBuf};

use gst::ClockTime;

use crate::common::decode::peer;
use crate::descriptor::check_frames;
use crate::feed::{Said, Scratch, bytes, collect, feeding, joined, noise, play};
use crate::files::{assert_refused, assert_silent, contents, demux, klvs, number, pts, timecode, try_mux};
use crate::foreign::demuxer_of;
use crate::labels::HDR;
use crate::read::{assert_has, mediainfo};
use crate::rig::Line;
use crate::seeking::{Player, frame_by_bmx, judge, output};

const SMALL: &str = "width=64,height=48,format=I422_10LE,framerate=25/1,colorimetry=bt709";
const TITLE: &str = "Tom & <Jérôme>";

fn frames(count: usize, raw: &str, encoder: &str) -> Vec<gst::Sample> {
    collect(&Line::new(&format!(
        "videotestsrc num-buffers={count} horizontal-speed=1 ! video/x-raw,{raw} ! timecodestamper drop-frame=true \
         set-internal-timecode=01:11:00:02 ! htj2kenc {encoder} ! fakesink name=out0"
    )))
    .remove(0)
}

fn sound(samples: usize, caps: &str) -> Vec<gst::Sample> {
    let source = format!("audiotestsrc wave=white-noise num-buffers=2 samplesperbuffer={}", samples / 2);
    collect(&Line::new(&format!("{source} ! audio/x-raw,format=S24LE,rate=48000,{caps} ! fakesink name=out0")))
        .remove(0)
}

fn package(folder: &Path, properties: &str, streams: &[&[gst::Sample]]) -> Said {
    play(feeding(&format!("htj2kimfsink name=mux location={} {properties}", folder.display()), streams))
}

fn named(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix)).collect()
}

#[test]
fn a_package_holds_the_streams_and_their_hashes() {
    let frames = frames(
        3,
        &format!("width=64,height=48,format=GBR_12LE,framerate=30000/1001,colorimetry=1:1:14:7,{HDR}"),
        "preset=imf",
    );
    let (sound, imp) = (sound(4000, "channels=2"), Scratch::new("imp"));
    let said = package(&imp.path, &format!("title=\"{TITLE}\" language=pt-BR"), &[&frames, &sound]);
    assert!(
        said.error.is_none() && matches!(&said.warnings[..], [one] if one.contains("repeated 2 times")),
        "{said:?}"
    );

    let [video, audio, playlist, list] =
        ["VIDEO", "AUDIO", "CPL", "PKL"].map(|prefix| named(&imp.path, prefix).remove(0));
    assert_eq!([demuxer_of(&video, ""), demuxer_of(&audio, "")], ["htj2kmxfdemux"; 2]);
    let read = demux(&video).remove(0);
    assert_eq!(contents(&read), [0, 1, 2, 2, 2].map(|index| bytes(&frames[index])));
    assert_eq!(timecode(&read[0]), "01:11:00;02");
    let padded = [joined(&sound), vec![0; 6 * (8008 - 4000)]].concat();
    assert!(joined(&demux(&audio)[0]) == padded);
    let player = Player::new(&audio, &["audio_0"]);
    player.seek(gst::SeekFlags::ACCURATE, ClockTime::from_mseconds(50));
    let first = player.first("audio_0");
    assert!(pts(&first) == ClockTime::from_mseconds(50) && padded[6 * 2400..].starts_with(&bytes(&first)));

    let list = std::fs::read_to_string(list).unwrap();
    for path in [&video, &audio, &playlist] {
        let (file, mut hash) =
            (std::fs::read(path).unwrap(), gst::glib::Checksum::new(gst::glib::ChecksumType::Sha1).unwrap());
        hash.update(&file);
        let entry =
            format!("<Hash>{}</Hash>\n      <Size>{}</Size>", gst::glib::base64_encode(&hash.digest()), file.len());
        assert!(list.contains(&entry), "{entry} in {list}");
    }
    let playlist = std::fs::read_to_string(playlist).unwrap();
    for text in [
        "Tom &amp; &lt;Jérôme&gt;</ContentTitle>",
        ">8008</SourceDuration>",
        ">1000</MaxCLL>",
        ">01:11:00:02<",
        ">pt-BR<",
        "2067-21/2021<",
    ] {
        assert!(playlist.contains(text), "{text} in {playlist}");
    }
    for path in [&video, &audio] {
        let file = std::fs::read(path).unwrap();
        for pack in klvs(&file).iter().filter(|klv| klv.key[5] == 5 && klv.key[13] < 5) {
            let pack_holds = [32..40, 40..48, 60..64].map(|field| number(&file[pack.value.clone()][field]) > 0);
            assert!(pack.key[14] == 4 && pack_holds.iter().filter(|&&holds| holds).count() <= 1);
        }
    }
    check_frames(&std::fs::read(video).unwrap());

    assert_refused(&package(&imp.path, "", &[&frames]), "already holds");
    assert_eq!(named(&imp.path, "").len(), 5);
}

#[test]
fn what_app_2e_does_not_allow_is_refused() {
    let changed = |from: &str, to: &str| frames(1, &SMALL.replace(from, to), "preset=imf");
    for (frames, words) in [
        (frames(1, SMALL, ""), "preset=imf"),
        (frames(1, &SMALL.replace("I422", "I420"), ""), "4:2:2"),
        (changed("bt709", "1:3:5:1"), "narrow range"),
        (changed("I422_10LE,framerate=25/1,colorimetry=bt709", "RGB,framerate=25/1"), "H.273 codes 1, 13 and 0"),
        (changed("I422_10LE,framerate=25/1,colorimetry=bt709", "Y42B,framerate=25/1,colorimetry=bt2100-pq"), "not 8"),
        (changed("25/1", "15/1"), "frames a second"),
        (changed("I422_10LE,framerate=25/1", "Y444,framerate=50/1"), "YCbCr 4:4:4"),
        (changed("bt709", "bt709,interlace-mode=interleaved"), "progressive"),
    ] {
        let imp = Scratch::new("imp");
        assert_refused(&package(&imp.path, "", &[&frames]), words);
        assert!(!imp.path.exists());
    }
    let (good, imp) = (frames(1, SMALL, "preset=imf"), Scratch::new("imp"));
    assert_refused(
        &package(&imp.path, "language=\"<en>\"", &[&good, &sound(1920, "channels=1")]),
        "not a language tag",
    );
    assert_refused(&package(&imp.path, "title=a\u{1}b", &[&good]), "one line");
    std::fs::write(&imp.path, "a file").unwrap();
    assert_refused(&package(&imp.path, "", &[&good]), "Cannot write");
    assert_refused(&try_mux("imf=true", &[&good, &noise(1, ClockTime::ZERO)]).1, "htj2kimfsink");
    assert_refused(&play(feeding("htj2kmxfmux name=mux imf=true ! fakesink", &[&good])), "able to seek");
}

#[test]
#[ignore = "needs current ffmpeg, MediaInfo, bmx, imferno and jpylyzer"]
fn the_peers_accept_a_package() {
    let surround = "channels=6,channel-mask=(bitmask)0x3f";
    for (raw, encoder, layouts, labels) in [
        (
            "format=I422_10LE,colorimetry=bt709",
            "",
            ["channels=2", "channels=1"],
            "ColorSpace=YUV|colour_primaries=BT.709",
        ),
        (
            "format=GBR_12LE,colorimetry=1:1:14:7,HDR",
            "bitrate=50000",
            [surround, "channels=8,channel-mask=(bitmask)0xc3f"],
            "ColorSpace=RGB|colour_range=Full|transfer_characteristics=PQ",
        ),
    ] {
        // imferno takes only the usual sizes.
        let raw = format!("width=1920,height=1080,framerate=25/1,{}", raw.replace("HDR", HDR));
        let (frames, imp) = (frames(2, &raw, &format!("preset=imf {encoder}")), Scratch::new("imp"));
        let sounds = layouts.map(|layout| sound(3840, layout));
        assert_silent(&package(
            &imp.path,
            &format!("title=\"{TITLE}\" language=en"),
            &[&frames, &sounds[0], &sounds[1]],
        ));

        let report = String::from_utf8(output(judge("imferno").arg("validate").arg(&imp.path))).unwrap();
        assert!(report.contains("4/4 asset hashes verified") && !report.contains("  warn"), "{report}");

        let [video, playlist] = ["VIDEO", "CPL"].map(|prefix| named(&imp.path, prefix).remove(0));
        let stream =
            |options: &str| output(peer("ffmpeg").args(["-f", "imf", "-i"]).arg(&playlist).args(options.split(' ')));
        assert!(stream("-map 0:v -c copy -f rawvideo -") == joined(&frames));
        for (index, sound) in sounds.iter().enumerate() {
            assert!(stream(&format!("-map 0:a:{index} -c copy -f s24le -")) == joined(sound));
        }
        assert_has(&mediainfo(&video, "Video"), labels);

        let codestream = imp.folder.path().join("frame.jhc");
        std::fs::write(&codestream, frame_by_bmx(&video, 1)).unwrap();
        assert!(std::fs::read(&codestream).unwrap() == bytes(&frames[1]));
        let syntax = String::from_utf8(output(judge("jpylyzer").args(["--format", "jhc"]).arg(codestream))).unwrap();
        assert!(syntax.contains(">True</isValid>"), "{syntax}");
    }
}

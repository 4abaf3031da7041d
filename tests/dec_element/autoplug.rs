//! Which decoder GStreamer's own bins pick.

use gst::prelude::*;

use crate::rig::{Line, bytes_of, picture};
use crate::streams::{boxed_file, encoded};

const SOURCE: &str =
    "videotestsrc num-buffers=3 pattern=ball ! video/x-raw,format=Y42B,width=64,height=48,framerate=25/1";

/// The frames, and the names of the factories that made the pipeline's elements.
fn play(player: &str, file: &std::path::Path) -> (Vec<(Vec<u8>, gst::Caps)>, Vec<String>) {
    let file = file.display();
    let line = match player {
        "playbin" => {
            Line::new(&format!("playbin uri=file://{file} flags=video+native-video video-sink=\"fakesink name=sink\""))
        }
        _ => Line::new(&format!("filesrc location={file} ! {player} ! video/x-raw ! fakesink name=sink")),
    };
    let sink = line.0.by_name("sink").unwrap_or_else(|| line.0.property("video-sink"));
    let frames = crate::rig::tap(&sink);
    line.play();
    let factories = line.0.iterate_recurse().into_iter().flatten().filter_map(|element| element.factory());
    (frames.try_iter().collect(), factories.map(|factory| factory.name().into()).collect())
}

#[test]
fn ht_goes_to_our_decoder_and_part_1_to_openjpegs_in_every_container() {
    let file = tempfile::NamedTempFile::new().unwrap();
    // `openjpegenc` fails straight before `mpegtsmux`.
    let to_ts = "image/x-jpc ! capssetter caps=image/x-jpc,alignment=frame,colorimetry=bt601 ! mpegtsmux";
    let ht = ["mj2mux", "mxfmux", "mpegtsmux", "htj2kmovmux", "identity"].map(|muxer| ("htj2kenc", muxer, "htj2kdec"));
    let part_1 = ["mj2mux", "mxfmux", to_ts].map(|muxer| ("openjpegenc", muxer, "openjpegdec"));
    for (encoder, muxer, decoder) in ht.into_iter().chain(part_1) {
        let line = Line::new(&format!(
            "{SOURCE} ! {encoder} name=encoder ! {muxer} ! filesink location={}",
            file.path().display()
        ));
        let sent = line.tap("encoder");
        line.play();
        let sent: Vec<_> = sent.try_iter().map(|(bytes, _)| bytes).collect();
        for player in ["decodebin", "decodebin3", "playbin"] {
            let (frames, factories) = play(player, file.path());
            assert!(factories.contains(&decoder.into()), "{encoder} {muxer} {player}: {factories:?}");
            assert!(frames.iter().map(|(bytes, _)| bytes).eq(&sent), "{encoder} {muxer} {player}");
        }
    }
}

#[test]
fn stills_of_both_brands_open_with_the_colours_of_their_boxes() {
    let (file, codestream) =
        (tempfile::NamedTempFile::new().unwrap(), bytes_of(&encoded(&[picture("Y444", 32, 16, 1)], "", "").0[0]));
    for (brand, colour_space, expected) in [(b"jph ", 18, "Y444"), (b"jp2 ", 16, "GBR")] {
        std::fs::write(&file, boxed_file(brand, colour_space, &[], &codestream)).unwrap();
        let [(_, caps)] = &play("decodebin", file.path()).0[..] else { panic!() };
        assert_eq!(caps.structure(0).unwrap().get("format"), Ok(expected));
    }
}

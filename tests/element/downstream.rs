//! The output caps, and the elements that take them.

use gst::prelude::*;
use gsthtj2k::codec::encode::Settings;

use crate::common::encode::on_cpu;
use crate::rig::*;

const SOURCE: &str = "videotestsrc num-buffers=3 pattern=ball ! video/x-raw,width=160,height=96";

/// What enters the element `enc`, and what enters `sink`.
fn raw_and_decoded(line: &Line) -> [Vec<Vec<u8>>; 2] {
    let taps = ["enc", "sink"].map(|name| line.0.by_name(name).map(|_| line.tap(name)));
    line.play();
    taps.map(|tap| tap.iter().flat_map(|tap| tap.try_iter()).map(|(bytes, _)| bytes).collect())
}

#[test]
fn the_caps_describe_the_picture() {
    let hdr = "colorimetry=bt2100-pq,pixel-aspect-ratio=16/11,\
               mastering-display-info=(string)35400:14600:8500:39850:6550:2300:15635:16450:10000000:1,\
               content-light-level=(string)1000:400";
    let cases = [
        ("P010_10LE", hdr, "sampling=YCbCr-4:2:0,colorspace=sYUV,num-components=3"),
        ("v210", "colorimetry=bt709", "sampling=YCbCr-4:2:2,colorspace=sYUV,num-components=3"),
        ("Y444", "colorimetry=(string)1:3:5:1", "sampling=YCbCr-4:4:4,colorspace=sYUV,num-components=3"),
        ("AYUV", "framerate=30000/1001", "sampling=YCbCrA-4:4:4:4,colorspace=sYUV,num-components=4"),
        ("BGRx", "colorimetry=sRGB", "sampling=RGB,colorspace=sRGB,num-components=3"),
        ("BGRA", "interlace-mode=progressive", "sampling=RGBA,colorspace=sRGB,num-components=4"),
        ("GRAY8", "pixel-aspect-ratio=1/1", "sampling=GRAYSCALE,colorspace=GRAY,num-components=1"),
    ];
    for (format, passed_on, own) in cases {
        let rig = Rig::new("", &caps_of(&picture(format, 48, 32, 0), passed_on));
        let expected = format!("image/x-jpc,alignment=frame,width=48,height=32,{own},{passed_on}");
        assert!(rig.output_caps().is_subset(&expected.parse::<gst::Structure>().unwrap()), "{}", rig.output_caps());
    }
}

#[test]
fn a_change_of_only_the_hdr_fields_reaches_the_caps() {
    let picture = picture("P010_10LE", 48, 32, 0);
    let rig = Rig::new("", &caps_of(&picture, "content-light-level=(string)1000:400"));
    let planning = rig.stats().plan_us;
    rig.set_caps(&caps_of(&picture, "content-light-level=(string)600:200"));
    assert_eq!(rig.stats().plan_us, planning, "the plan is kept");
    assert_eq!(rig.output_caps().get("content-light-level"), Ok("600:200"));
    rig.set_caps(&caps_of(&picture, ""));
    assert!(!rig.output_caps().has_field("content-light-level"));
}

#[test]
fn the_codestream_is_boxed_while_downstream_wants_that() {
    let picture = picture("I420", 48, 32, 1);
    let (rig, bare) = (Rig::new("", &caps_of(&picture, "")), on_cpu(&picture, &Settings::default(), 0.0));
    let boxed = [&(bare.len() as u32 + 8).to_be_bytes(), b"jp2c", &bare[..]].concat();
    for (name, expected) in [("image/x-jpc", &bare), ("image/x-j2c", &boxed), ("image/x-jpc", &bare)] {
        rig.steer(|manner| manner.accepts = Some(gst::Caps::new_empty_simple(name)));
        rig.sink.push_event(gst::event::Reconfigure::new());
        assert!(rig.encode(buffer_of(&picture, 0)) == *expected && rig.output_caps().has_name(name), "{name}");
    }
}

#[test]
fn upstream_is_offered_only_what_downstream_takes() {
    let rig = Rig::stopped("");
    rig.steer(|manner| manner.accepts = "image/x-jpc,colorspace=GRAY,width=320".parse().ok());
    let takes = |fields: &str| {
        rig.src.peer_query_caps(None).can_intersect(&format!("video/x-raw,{fields}").parse::<gst::Caps>().unwrap())
    };
    assert!(takes("format=GRAY8,width=320") && !takes("format=I420") && !takes("width=640"));
}

#[test]
fn decoders_parsers_and_payloaders_link_and_return_the_pixels() {
    let tails = [
        "openjpegdec",
        "jpeg2000parse ! openjpegdec",
        "image/x-j2c ! openjpegdec",
        "decodebin",
        "rtpj2kpay ! rtpj2kdepay ! jpeg2000parse ! openjpegdec",
        "rtpj2ksclpay ! rtpj2kscldepay ! openjpegdec",
    ];
    for tail in tails {
        let line = Line::new(&format!("{SOURCE},format=Y42B ! htj2kenc name=enc ! {tail} ! fakesink name=sink"));
        let [raw, decoded] = raw_and_decoded(&line);
        assert!(raw.len() == 3 && raw == decoded, "{tail}");
    }
}

#[test]
fn any_source_finds_a_format_for_each_sink() {
    for tail in ["rtpj2kpay", "mxfmux", "mj2mux", "mpegtsmux", "avimux", "preset=imf"] {
        let separator = if tail.contains('=') { "" } else { "!" };
        let line = Line::new(&format!("{SOURCE} ! htj2kenc name=enc {separator} {tail} ! fakesink"));
        line.play();
        assert_eq!(stats_of(&line.named("enc")).frame_count, 3, "{tail}");
    }
    Line::new(&format!("{SOURCE},format=AYUV ! htj2kenc ! rtpj2kpay ! fakesink")).play();
}

#[test]
fn files_open_in_decodebin_with_the_same_pixels() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        ("mj2mux !", "Y42B"),
        ("mxfmux !", "Y42B"),
        ("mpegtsmux !", "Y42B"),
        ("", "Y42B"),
        ("", "I420"),
        ("", "Y444"),
        ("", "GRAY8"),
    ];
    for (muxer, format) in cases {
        let file = folder.path().join("clip").display().to_string();
        let writer =
            Line::new(&format!("{SOURCE},format={format} ! htj2kenc name=enc ! {muxer} filesink location={file}"));
        let [raw, _] = raw_and_decoded(&writer);
        drop(writer);
        let [_, decoded] =
            raw_and_decoded(&Line::new(&format!("filesrc location={file} ! decodebin ! fakesink name=sink")));
        assert!(raw.len() == 3 && raw == decoded, "{muxer} {format}: {} frames", decoded.len());
    }
}

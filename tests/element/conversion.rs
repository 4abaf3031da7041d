//! `videoconvert` in front of the encoder, with every raw format that this GStreamer has.

use gst::prelude::*;
use gst_video::{VideoFormat, VideoFormatInfo, VideoInfo};
use gsthtj2k::codec::Format;
use gsthtj2k::codec::geometry::Size;

use crate::common::decode::Decoder;
use crate::rig::*;

const SIZE: Size = Size::new(128, 64);

fn raw_formats() -> Vec<VideoFormatInfo> {
    init();
    let template = gst::ElementFactory::make("videoconvert").build().unwrap().pad_template("sink").unwrap();
    let names: gst::List = template.caps().structure(0).unwrap().get("format").unwrap();
    names.iter().map(|name| VideoFormatInfo::from_format(VideoFormat::from_string(name.get().unwrap()))).collect()
}

/// The format that the encoder is given, its codestream, and that codestream's caps.
fn encode_converted(input: &str, encoder_and_tail: &str) -> (VideoFormatInfo, Vec<u8>, gst::Structure) {
    let Size { width, height } = SIZE;
    let line = Line::new(&format!(
        "videotestsrc num-buffers=1 ! video/x-raw,format={input},width={width},height={height} ! videoconvert \
         ! htj2kenc name=enc backend=cpu {encoder_and_tail} ! fakesink name=sink"
    ));
    let (raw, coded) = (line.tap("enc"), line.tap("sink"));
    line.play();
    let (codestream, caps) = coded.try_recv().unwrap();
    let taken = VideoInfo::from_caps(&raw.try_recv().unwrap().1).unwrap().format_info();
    (taken, codestream, caps.structure(0).unwrap().to_owned())
}

fn has_alpha(format: &VideoFormatInfo) -> bool {
    format.has_alpha() || format.n_components() == 4
}

fn chroma_shifts(format: &VideoFormatInfo) -> (u32, u32) {
    if format.is_gray() { (0, 0) } else { (format.w_sub()[1], format.h_sub()[1]) }
}

fn assert_no_loss(input: &VideoFormatInfo, taken: &VideoFormatInfo) {
    let what = format!("{} became {}", input.name(), taken.name());
    // No listed format holds 32-bit floats.
    assert!(taken.depth()[0] >= input.depth()[0].min(16), "{what}");
    let (before, after) = (chroma_shifts(input), chroma_shifts(taken));
    assert!(after.0 <= before.0 && after.1 <= before.1 && (input.is_gray() || !taken.is_gray()), "{what}");
    // `videoconvert` goes by the flag, which GStreamer 1.22 leaves off AV12.
    assert!(has_alpha(taken) || !input.has_alpha(), "{what}");
}

#[test]
fn every_raw_format_keeps_its_depth_sampling_and_alpha() {
    let formats = raw_formats();
    assert!(formats.len() >= 100);
    for input in formats {
        let (taken, codestream, _) = encode_converted(input.name(), "");
        assert_no_loss(&input, &taken);
        let kind = |format| (chroma_shifts(format), has_alpha(format), format.is_rgb(), format.is_gray());
        assert_eq!(kind(&taken), kind(&input), "{} became {}", input.name(), taken.name());
        // This fails unless the codestream has the planes of that format.
        Decoder::OpenJpeg.decode(&codestream, Format::by_name(taken.name()).unwrap(), SIZE);
    }
}

#[test]
fn what_a_preset_or_downstream_refuses_is_converted_with_no_loss() {
    for tail in ["preset=imf", "! image/x-jpc,colorspace={sRGB,sYUV}", "! rtpj2kpay ! rtpj2kdepay"] {
        raw_formats().iter().for_each(|input| assert_no_loss(input, &encode_converted(input.name(), tail).0));
    }
}

#[test]
fn labels_name_the_sampling_and_pass_the_parser() {
    let cases = [
        ("Y41B", "YCbCr-4:1:1", "YCbCr-4:1:1"),
        ("YUV9", "YCbCr-4:1:0", "YCbCr-4:1:0"),
        ("A420", "YCbCrA-4:2:0:4", "YCbCrA-4:4:4:4"),
        ("A422_10LE", "YCbCrA-4:2:2:4", "YCbCrA-4:4:4:4"),
        ("GBRA", "RGBA", "RGBA"),
    ];
    for (format, ours, parsed) in cases {
        assert_eq!(encode_converted(format, "").2.get("sampling"), Ok(ours));
        assert_eq!(encode_converted(format, "! jpeg2000parse").2.get("sampling"), Ok(parsed), "{format}");
    }
}

#[test]
fn openjpegdec_is_given_alpha_only_with_full_chroma() {
    for format in ["A420", "A422_10LE"] {
        let (taken, ..) = encode_converted(format, "! openjpegdec");
        assert!(taken.has_alpha() && chroma_shifts(&taken) == (0, 0), "{format} became {}", taken.name());
    }
}

//! Every label of the caps reaches the file, for our demuxer and for other people's readers.

use gst::prelude::*;
use gst_video::{VideoBufferFlags, VideoCaptionMeta, VideoCaptionType, prelude::*};
use serde_json::Value;

use crate::feed::{SMALL, collect, encoded, joined};
use crate::files::{assert_refused, assert_silent, contents, demux, mux, record, timecode, try_mux, try_read};
use crate::read::{assert_has, ffmpeg, ffprobe, mediainfo};
use crate::rig::Line;

pub const HDR: &str = "mastering-display-info=(string)35400:14600:8500:39850:6550:2300:15635:16450:10000000:50,\
                       content-light-level=(string)1000:400";

/// Raw caps, the size of the picture for the peers, and what ffprobe and MediaInfo must report.
const CASES: [(&str, &str, &str, &str); 9] = [
    (
        "format=Y42B,framerate=30000/1001,colorimetry=bt601,pixel-aspect-ratio=10/11",
        "width=720,height=486",
        "pix_fmt=yuv422p|color_range=tv|color_primaries=smpte170m|color_transfer=bt709|color_space=bt470bg|\
         sample_aspect_ratio=10:11|r_frame_rate=30000/1001|field_order=progressive",
        "BitDepth=8|ChromaSubsampling=4:2:2|colour_primaries=BT.601 NTSC|matrix_coefficients=BT.601|\
         PixelAspectRatio=0.909|FrameRate=29.970|ScanType=Progressive",
    ),
    (
        "format=I420,framerate=25/1,colorimetry=2:4:16:3,pixel-aspect-ratio=64/45",
        "width=720,height=576",
        "pix_fmt=yuv420p|color_primaries=bt470bg|color_space=bt470bg|display_aspect_ratio=16:9|r_frame_rate=25/1",
        "ChromaSubsampling=4:2:0|colour_primaries=BT.601 PAL|DisplayAspectRatio=1.778|FrameRate=25.000",
    ),
    (
        "format=I422_10LE,framerate=60000/1001,colorimetry=bt709",
        "width=1920,height=1080",
        "pix_fmt=yuv422p10le|color_range=tv|color_primaries=bt709|color_transfer=bt709|color_space=bt709|\
         r_frame_rate=60000/1001|width=1920|height=1080",
        "BitDepth=10|ColorSpace=YUV|colour_range=Limited|colour_primaries=BT.709|transfer_characteristics=BT.709|\
         matrix_coefficients=BT.709|FrameRate=59.940|Width=1920|Height=1080",
    ),
    (
        "format=I420_10LE,framerate=25/1,colorimetry=bt2100-hlg",
        "width=3840,height=2160",
        "color_primaries=bt2020|color_transfer=arib-std-b67|color_space=bt2020nc|width=3840|height=2160",
        "colour_primaries=BT.2020|transfer_characteristics=HLG|matrix_coefficients=BT.2020 non-constant|Width=3840",
    ),
    (
        "format=GBR_12LE,framerate=24000/1001,colorimetry=1:1:14:11,HDR",
        "width=64,height=48",
        "color_primaries=smpte432|color_transfer=smpte2084|color_space=gbr",
        "BitDepth=12|ColorSpace=RGB|colour_range=Full|colour_primaries=Display P3|transfer_characteristics=PQ|\
         MasteringDisplay_ColorPrimaries=BT.2020|MasteringDisplay_Luminance=min: 0.0050 cd/m2, max: 1000 cd/m2",
    ),
    (
        "format=I422_12LE,framerate=50/1,colorimetry=bt2100-pq,HDR",
        "width=64,height=48",
        "pix_fmt=yuv422p12le|color_range=tv|color_primaries=bt2020|color_transfer=smpte2084|color_space=bt2020nc",
        "BitDepth=12|transfer_characteristics=PQ|MasteringDisplay_ColorPrimaries=BT.2020",
    ),
    (
        "format=Y42B,framerate=25/1,colorimetry=1:3:5:1",
        "width=64,height=48",
        "color_range=pc|color_space=bt709",
        "colour_range=Full",
    ),
    (
        "format=RGBA,framerate=30/1,colorimetry=sRGB",
        "width=64,height=48",
        "pix_fmt=rgba|color_primaries=bt709",
        "ColorSpace=RGBA|transfer_characteristics=sRGB/sYCC",
    ),
    ("format=GRAY8,framerate=25/1,colorimetry=1:4:0:0", "width=64,height=48", "pix_fmt=gray", "BitDepth=8"),
];

fn assert_same_labels(given: &gst::Sample, read: &gst::Sample) {
    let [given, read] = [given, read].map(|sample| sample.caps().unwrap().structure(0).unwrap());
    for (name, value) in
        given.iter().filter(|(name, _)| !["multiview-mode", "multiview-flags", "chroma-site"].contains(&name.as_str()))
    {
        assert_eq!(
            read.value(name).ok().map(|value| value.serialize().unwrap()),
            value.serialize().ok(),
            "{name} of {given}"
        );
    }
}

#[test]
fn the_demuxer_gives_back_every_label_and_byte() {
    let others = [
        "format=Y444_10LE,framerate=25/1,colorimetry=bt2020-10",
        "format=GBR_10LE,framerate=25/1,colorimetry=2:1:5:1",
        "format=A420,framerate=25/1,colorimetry=bt709",
        "format=UYVY,framerate=25/1,colorimetry=bt709,interlace-mode=interleaved,field-order=top-field-first",
        "format=UYVY,framerate=30000/1001,colorimetry=bt601,interlace-mode=interleaved,field-order=bottom-field-first",
    ];
    for raw in CASES.map(|case| case.0).into_iter().chain(others) {
        let frames = encoded(3, &format!("width=64,height=48,{}", raw.replace("HDR", HDR)));
        let file = mux(&[&frames]);
        let read = demux(&file.path).remove(0);
        assert_eq!(contents(&read), contents(&frames), "{raw}");
        assert_same_labels(&frames[0], &read[0]);
    }
}

#[test]
#[ignore = "needs current ffmpeg and MediaInfo"]
fn the_peers_report_every_label_and_exact_pixels() {
    for (raw, size, by_ffprobe, by_mediainfo) in CASES {
        let raw = format!("{size},{}", raw.replace("HDR", HDR));
        let file = mux(&[&encoded(1, &raw)]);
        let stream = ffprobe(&file.path, "streams", "v").remove(0);
        assert_has(&stream, by_ffprobe);
        assert_has(&mediainfo(&file.path, "Video"), by_mediainfo);
        if raw.contains(HDR) {
            assert_has(
                &stream["side_data_list"][0],
                "red_x=35400/50000|blue_y=2300/50000|max_luminance=10000000/10000",
            );
            assert_has(&stream["side_data_list"][1], "max_content=1000|max_average=400");
        }
        // ffmpeg gives deep RGB in 16 bits, which the codec's own tests allow for.
        if !raw.contains("GBR") {
            let source =
                collect(&Line::new(&format!("videotestsrc num-buffers=1 ! video/x-raw,{raw} ! fakesink name=out0")));
            assert!(ffmpeg(&file.path, "-f rawvideo") == joined(&source[0]), "{raw}");
        }
    }
}

fn fields(size: &str, order: &str) -> crate::feed::Scratch {
    record(&format!(
        "videotestsrc num-buffers=3 horizontal-speed=1 ! video/x-raw,format=UYVY,{size},framerate=25/1,\
         interlace-mode=interleaved,field-order={order}-field-first ! htj2kenc preset=imf ! htj2kmxfmux name=mux"
    ))
}

#[test]
fn fields_come_back_as_fields_or_as_pictures() {
    let (top, bottom) = (VideoBufferFlags::TOP_FIELD, VideoBufferFlags::BOTTOM_FIELD);
    for (order, flags) in [("top", [top, bottom]), ("bottom", [bottom, top])] {
        let file = fields("width=64,height=48", order);
        let read = demux(&file.path).remove(0);
        let found = Vec::from_iter(read.iter().map(|field| field.buffer().unwrap().video_flags() & top));
        assert_eq!(found, flags.repeat(3));
        let caps =
            format!("image/x-jpc,height=48,framerate=25/1,interlace-mode=alternate,field-order={order}-field-first");
        assert!(read[0].caps().unwrap().is_subset(&caps.parse::<gst::Caps>().unwrap()));
        assert_eq!([1, 2].map(|index| timecode(&read[index])), ["00:00:00:00", "00:00:00:01"]);

        let line =
            format!("filesrc location={} ! htj2kmxfdemux ! openjpegdec ! fakesink name=out0", file.path.display());
        let pictures = collect(&Line::new(&line)).remove(0);
        let caps: gst::Caps = "video/x-raw,height=24,framerate=50/1,pixel-aspect-ratio=1/2".parse().unwrap();
        assert!(pictures.len() == 6 && pictures[0].caps().unwrap().is_subset(&caps));
    }
}

#[test]
fn decodebin_weaves_the_fields_again() {
    let file = fields("width=64,height=48", "top");
    let woven = "video/x-raw,format=UYVY,width=64,height=48,framerate=25/1,interlace-mode=interleaved,field-order=top-field-first";
    let [given, decoded] = [
        "videotestsrc num-buffers=3 horizontal-speed=1".into(),
        format!("filesrc location={} ! decodebin ! videoconvert", file.path.display()),
    ]
    .map(|source: String| collect(&Line::new(&format!("{source} ! {woven} ! fakesink name=out0"))).remove(0));
    assert!(contents(&decoded) == contents(&given));
}

#[test]
#[ignore = "needs current ffmpeg and MediaInfo"]
fn the_peers_report_the_order_of_fields() {
    for (size, height, order, code, name) in
        [("width=720,height=576", 576, "top", "tt", "TFF"), ("width=720,height=486", 486, "bottom", "bb", "BFF")]
    {
        let file = fields(size, order);
        assert_has(&ffprobe(&file.path, "streams", "v")[0], &format!("field_order={code}|duration=0.120000"));
        assert_has(
            &mediainfo(&file.path, "Video"),
            &format!("ScanType=Interlaced|ScanOrder={name}|Height={height}|FrameRate=25.000"),
        );
    }
}

const SOUND: [&str; 4] = [
    "format=S24LE,rate=48000,channels=8,channel-mask=(bitmask)0xc3f",
    "format=S16LE,rate=44100,channels=1",
    "format=S24LE,rate=96000,channels=16,channel-mask=(bitmask)0",
    "format=S24LE,rate=48000,channels=6,channel-mask=(bitmask)0x3f",
];

/// Half a second, with a drop-frame timecode that passes a skipped pair.
fn programme() -> (crate::feed::Scratch, Vec<Vec<gst::Sample>>) {
    let video = "videotestsrc num-buffers=15 ! video/x-raw,format=I420,width=64,height=48,framerate=30000/1001 ! \
                 timecodestamper drop-frame=true set-internal-timecode=10:00:59;25 ! htj2kenc ! fakesink name=out0";
    let audio = SOUND.iter().zip(1..).map(|(caps, index)| {
        let samples = [24_024, 22_072, 48_048, 24_024][index - 1];
        format!(" audiotestsrc wave=white-noise num-buffers=4 samplesperbuffer={} ! audio/x-raw,{caps} ! fakesink name=out{index}", samples / 4)
    });
    let streams = collect(&Line::new(&(video.to_owned() + &String::from_iter(audio))));
    (mux(&Vec::from_iter(streams.iter().map(Vec::as_slice))), streams)
}

#[test]
fn sound_and_timecode_come_back_from_both_demuxers() {
    let (file, given) = programme();
    let (theirs, said) = try_read(&file.path, "mxfdemux");
    assert_silent(&said);
    let ours = demux(&file.path);
    for read in [&ours, &theirs] {
        assert!(read.iter().map(|stream| joined(stream)).eq(given.iter().map(|stream| joined(stream))));
        assert_eq!([0, 5].map(|index| timecode(&read[0][index])), ["10:00:59;25", "10:01:00;02"]);
    }
    given.iter().zip(&ours).for_each(|(given, read)| assert_same_labels(&given[0], &read[0]));
    let cadence = Vec::from_iter(contents(&ours[1]).iter().map(|unit| unit.len() / 24));
    assert_eq!(cadence, [1602, 1601, 1602, 1601, 1602].repeat(3));
}

#[test]
#[ignore = "needs current ffmpeg and MediaInfo"]
fn the_peers_give_exact_sound_and_the_timecode() {
    let (file, given) = programme();
    for (index, format) in ["s24le", "s16le", "s24le", "s24le"].iter().enumerate() {
        assert!(ffmpeg(&file.path, &format!("-map 0:a:{index} -c copy -f {format}")) == joined(&given[index + 1]));
    }
    assert_has(&ffprobe(&file.path, "streams", "a")[0], "channel_layout=8 channels (FL+FR+FC+LFE+BL+BR+SSL+SSR)");
    assert_has(&mediainfo(&file.path, "Audio"), "Channels=8|BitDepth=24");
    assert_has(&ffprobe(&file.path, "streams", "a")[3], "channel_layout=5.1(side)");
    assert_has(&mediainfo(&file.path, "Other"), "TimeCode_FirstFrame=10:00:59;25");
    assert!(String::from_utf8(ffmpeg(&file.path, "-f ffmetadata")).unwrap().contains("timecode=10:00:59\\;25"));
}

#[test]
fn a_language_tag_comes_back() {
    let file = record(&format!(
        "videotestsrc num-buffers=1 ! video/x-raw,{SMALL} ! htj2kenc ! htj2kmxfmux name=mux audiotestsrc num-buffers=1 \
         ! audio/x-raw,channels=1 ! taginject tags=language-code=de ! mux."
    ));
    let line = Line::new(&format!("filesrc location={} ! htj2kmxfdemux ! audio/x-raw ! fakesink", file.path.display()));
    let language = |message: &gst::Message| match message.view() {
        gst::MessageView::Tag(tag) => Some(tag.tags().get::<gst::tags::LanguageCode>()?.get().to_owned()),
        _ => None,
    };
    assert_eq!(line.play().iter().find_map(language).as_deref(), Some("de"));
}

/// A caption distribution packet at 25 frames a second, with two letters for service 1 of CEA-608.
fn packet(sequence: u8) -> Vec<u8> {
    let mut packet = vec![0x96, 0x69, 0, 0x3F, 0x43, 0, sequence, 0x72, 0xE0 | 24, 0xFC, 0xC1, 0xC2];
    packet.extend([0xFA, 0, 0].repeat(23));
    packet.extend([0x74, 0, sequence]);
    packet[2] = packet.len() as u8 + 1;
    packet.push(packet.iter().fold(0u8, |sum, &byte| sum.wrapping_sub(byte)));
    packet
}

fn captioned(from: usize) -> Vec<gst::Sample> {
    let with_captions = |(index, frame): (usize, &gst::Sample)| {
        let mut buffer = frame.buffer_owned().unwrap();
        if index >= from {
            VideoCaptionMeta::add(buffer.make_mut(), VideoCaptionType::Cea708Cdp, &packet(index as u8));
        }
        gst::Sample::builder().buffer(&buffer).caps(&frame.caps_owned().unwrap()).build()
    };
    encoded(4, SMALL).iter().enumerate().map(with_captions).collect()
}

fn captions(frames: &[gst::Sample]) -> Vec<Vec<u8>> {
    let of_frame =
        |frame: &gst::Sample| frame.buffer().unwrap().meta::<VideoCaptionMeta>().map(|meta| meta.data().to_vec());
    frames.iter().map(|frame| of_frame(frame).unwrap_or_default()).collect()
}

#[test]
fn captions_stay_with_their_frames() {
    let file = mux(&[&captioned(0)]);
    assert_eq!(captions(&demux(&file.path)[0]), [0, 1, 2, 3].map(packet));
    // Later versions of `mxfdemux` wrap the packets in ST 2038.
    if gst::version() < (1, 26, 0, 0) {
        assert_eq!(contents(&try_read(&file.path, "mxfdemux").0[1]), [0, 1, 2, 3].map(packet));
    }

    let late = captioned(2);
    let (file, said) = try_mux("", &[&late]);
    assert_refused(&said, "captions=always");
    assert_eq!(contents(&demux(&file.path)[0]), contents(&late[..2]));
    assert_eq!(captions(&demux(&try_mux("captions=always", &[&late]).0.path)[0]), captions(&late));
    assert_eq!(captions(&demux(&try_mux("captions=never", &[&late]).0.path)[0]), [[0u8; 0]; 4]);
}

#[test]
fn captions_of_another_type_get_one_warning() {
    let with_captions = |frame: &gst::Sample| {
        let mut buffer = frame.buffer_owned().unwrap();
        VideoCaptionMeta::add(buffer.make_mut(), VideoCaptionType::Cea608Raw, &[0x80, 0x80]);
        gst::Sample::builder().buffer(&buffer).caps(&frame.caps_owned().unwrap()).build()
    };
    let (_, said) = try_mux("", &[&Vec::from_iter(encoded(3, SMALL).iter().map(with_captions))]);
    assert!(said.error.is_none() && matches!(&said.warnings[..], [one] if one.contains("ccconverter")), "{said:?}");
}

#[test]
#[ignore = "needs current ffmpeg"]
fn the_peers_find_the_captions() {
    let file = mux(&[&captioned(0)]);
    assert_eq!(ffprobe(&file.path, "streams", "d")[0]["codec_name"], Value::from("smpte_436m_anc"));
    let data = ffmpeg(&file.path, "-map 0:d -c copy -f data");
    assert!((0..4).map(packet).all(|packet| data.windows(packet.len()).any(|found| found == packet)));
}

#[test]
fn what_has_no_label_is_refused() {
    assert_refused(
        &try_mux("", &[&encoded(1, &format!("{SMALL},colorimetry=2:3:5:6"))]).1,
        "no label for the primaries",
    );
    let rotated = format!(
        "videotestsrc num-buffers=1 ! video/x-raw,{SMALL} ! taginject tags=image-orientation=rotate-90 ! htj2kenc ! htj2kmxfmux ! fakesink"
    );
    assert_refused(&crate::feed::play(Line::new(&rotated)), "rotated");
}

//! Each label, picture and sample comes back as it went in.

use gst::prelude::*;

use crate::feed::*;
use crate::read::*;
use crate::rig::Line;

const DISPLAY: &str = "35400:14600:8500:39850:6550:2300:15635:16450:10000000:50";

struct Case {
    file: &'static str,
    /// With ffmpeg's name for the same layout.
    format: [&'static str; 2],
    size: [u32; 2],
    labels: &'static str,
    timecode: &'static str,
    ffprobe: &'static str,
    mediainfo: &'static str,
}

const CASES: [Case; 6] = [
    Case {
        file: "ntsc.mov",
        format: ["Y42B", "yuv422p"],
        size: [720, 486],
        labels: "framerate=30000/1001,colorimetry=bt601,pixel-aspect-ratio=10/11,\
                 interlace-mode=interleaved,field-order=bottom-field-first",
        timecode: "01:10:00;00",
        ffprobe: "color_range=tv|color_space=smpte170m|color_transfer=smpte170m|color_primaries=smpte170m\
                  |field_order=bt|sample_aspect_ratio=10:11|r_frame_rate=30000/1001",
        mediainfo: "colour_primaries=BT.601 NTSC|matrix_coefficients=BT.601|ScanType=Interlaced|ScanOrder=BFF\
                    |PixelAspectRatio=0.909|ChromaSubsampling=4:2:2|BitDepth=8|FrameRate=29.970",
    },
    Case {
        file: "1080i.mj2",
        format: ["I422_10LE", "yuv422p10le"],
        size: [1920, 1080],
        labels: "framerate=25/1,colorimetry=bt709,pixel-aspect-ratio=1/1,\
                 interlace-mode=interleaved,field-order=top-field-first",
        timecode: "10:00:00:24",
        ffprobe: "color_range=tv|color_space=bt709|color_transfer=bt709|color_primaries=bt709|field_order=tb\
                  |r_frame_rate=25/1",
        mediainfo: "colour_primaries=BT.709|transfer_characteristics=BT.709|ScanOrder=TFF|BitDepth=10|FrameRate=25.000",
    },
    Case {
        file: "pq.mp4",
        format: ["I422_10LE", "yuv422p10le"],
        size: [3840, 2160],
        labels: "framerate=60000/1001,colorimetry=bt2100-pq,interlace-mode=progressive",
        timecode: "23:59:59;58",
        ffprobe: "color_space=bt2020nc|color_transfer=smpte2084|color_primaries=bt2020|field_order=progressive\
                  |r_frame_rate=60000/1001",
        mediainfo: "colour_primaries=BT.2020|transfer_characteristics=PQ|ScanType=Progressive|FrameRate=59.940",
    },
    Case {
        file: "hlg.mov",
        format: ["Y444_12LE", "yuv444p12le"],
        size: [1280, 720],
        labels: "framerate=25/1,colorimetry=bt2100-hlg",
        timecode: "00:00:00:00",
        ffprobe: "pix_fmt=yuv444p12le|color_space=bt2020nc|color_transfer=arib-std-b67",
        mediainfo: "transfer_characteristics=HLG|ColorSpace=YUV|ChromaSubsampling=4:4:4|BitDepth=12",
    },
    Case {
        file: "rgb.mov",
        format: ["RGB", "rgb24"],
        size: [1920, 1080],
        labels: "framerate=30000/1001",
        timecode: "00:01:00:00",
        ffprobe: "color_range=pc|color_space=gbr|color_transfer=iec61966-2-1|color_primaries=bt709",
        mediainfo: "ColorSpace=RGB|colour_range=Full|transfer_characteristics=sRGB/sYCC",
    },
    Case {
        file: "full.mp4",
        format: ["Y42B", "yuv422p"],
        size: [720, 576],
        labels: "framerate=25/1",
        timecode: "00:00:01:00",
        ffprobe: "color_range=pc|color_space=smpte170m|color_primaries=bt470bg",
        mediainfo: "colour_range=Full|colour_primaries=BT.601 PAL",
    },
];

/// Muxes two frames, and gives their raw samples too.
fn write(name: &str, raw: &str, before_encoder: &str) -> (Scratch, Vec<gst::Sample>) {
    let file = Scratch::new(name);
    let line = Line::new(&format!(
        "videotestsrc num-buffers=2 pattern=smpte75 horizontal-speed=2 ! video/x-raw,{raw} ! tee name=raw ! queue \
         ! {before_encoder} ! htj2kenc ! htj2kmovmux ! filesink location={} raw. ! fakesink name=out0 async=false",
        file.path.display()
    ));
    let frames = collect(&line).remove(0);
    (file, frames)
}

impl Case {
    fn write(&self, [width, height]: [u32; 2]) -> (Scratch, Vec<gst::Sample>) {
        let Case { file, format: [format, _], labels, timecode, .. } = self;
        let range = if file.starts_with("full") { ",colorimetry=1:4:16:3" } else { "" };
        let drops = timecode.contains(';');
        write(
            file,
            &format!("format={format},width={width},height={height},{labels}{range}"),
            &format!("timecodestamper drop-frame={drops} set-internal-timecode=\"{timecode}\""),
        )
    }
}

/// Decoded by OpenJPEG, and converted with the file's labels to those of `like`.
fn decoded(file: &Scratch, like: &gst::Sample) -> Vec<u8> {
    let fields = like.caps().unwrap().structure(0).unwrap();
    let format: &str = fields.get("format").unwrap();
    let colorimetry = fields.get::<&str>("colorimetry").map_or(String::new(), |name| format!(",colorimetry={name}"));
    let line = Line::new(&format!(
        "filesrc location={} ! qtdemux ! jpeg2000parse ! openjpegdec ! videoconvert dither=none \
         ! video/x-raw,format={format}{colorimetry} ! fakesink name=out0",
        file.path.display()
    ));
    joined(&collect(&line)[0])
}

#[test]
fn qtdemux_gives_the_labels_and_pictures_back() {
    // `qtdemux` 1.22 takes the last case's range for narrow.
    for case in &CASES[..5] {
        let (file, raw) = case.write([64, 48]);
        let caps = demux(&file.path, 0)[0][0].caps_owned().unwrap();
        let expected: gst::Caps = format!("image/x-j2c,width=64,height=48,{}", case.labels).parse().unwrap();
        assert!(caps.is_subset(&expected), "{caps}");
        assert!(decoded(&file, &raw[0]) == joined(&raw), "{}", case.file);
    }
}

#[test]
#[ignore = "needs current ffmpeg and MediaInfo"]
fn peers_report_the_labels_and_give_the_pictures_back() {
    for case in &CASES {
        let ((file, raw), [width, height]) = (case.write(case.size), case.size);
        let stream = &ffprobe(&file.path, "streams", "v")[0];
        assert_has(stream, &format!("{}|width={width}|height={height}|nb_frames=2", case.ffprobe));
        assert_eq!(stream["tags"]["timecode"], case.timecode);
        assert_has(&mediainfo(&file.path, "Video"), &format!("{}|Width={width}|Height={height}", case.mediainfo));
        assert_eq!(mediainfo(&file.path, "Other")["TimeCode_FirstFrame"], case.timecode);
        assert_has(stream, &format!("pix_fmt={}", case.format[1]));
        assert!(ffmpeg(&file.path, "-f rawvideo") == joined(&raw), "{}", case.file);
    }
}

const SAMPLINGS: [[&str; 2]; 9] = [
    ["GRAY8", "gray"],
    ["GRAY16_LE", "gray16le"],
    ["RGBA", "rgba"],
    ["I420", "yuv420p"],
    ["Y41B", "yuv411p"],
    ["Y444", "yuv444p"],
    ["A444_10LE", "yuva444p10le"],
    // `openjpegdec` interpolates the chroma of these.
    ["A420", "yuva420p"],
    ["A422_10LE", "yuva422p10le"],
];

#[test]
fn openjpeg_gives_alpha_grey_and_each_sampling_back() {
    for [format, _] in &SAMPLINGS[..7] {
        let (file, raw) = write("out.mov", &format!("format={format},width=64,height=48"), "identity");
        assert!(decoded(&file, &raw[0]) == joined(&raw), "{format}");
    }
}

#[test]
#[ignore = "needs current ffmpeg"]
fn peers_give_alpha_grey_and_each_sampling_back() {
    for [format, name] in SAMPLINGS {
        let (file, raw) = write("out.mov", &format!("format={format},width=64,height=48"), "identity");
        assert_eq!(ffprobe(&file.path, "streams", "v")[0]["pix_fmt"], name);
        assert!(ffmpeg(&file.path, "-f rawvideo") == joined(&raw), "{format}");
    }
}

#[test]
#[ignore = "needs current ffmpeg and MediaInfo"]
fn peers_report_the_mastering_display_and_the_light_level() {
    let hdr = format!("mastering-display-info=(string){DISPLAY},content-light-level=(string)1000:400");
    let (file, _) = write("out.mov", &format!("{SMALL},colorimetry=bt2100-pq,{hdr}"), "identity");
    let data = &ffprobe(&file.path, "streams", "v")[0]["side_data_list"];
    let find = |key: &str| data.as_array().unwrap().iter().find(|item| item.get(key).is_some()).unwrap();
    assert_has(find("max_content"), "max_content=1000|max_average=400");
    assert_has(
        find("red_x"),
        "red_x=35400/50000|red_y=14600/50000|green_x=8500/50000|green_y=39850/50000|blue_x=6550/50000\
         |white_point_y=16450/50000|max_luminance=10000000/10000|min_luminance=50/10000",
    );
    assert_has(&mediainfo(&file.path, "Video"), "MasteringDisplay_ColorPrimaries=BT.2020|MaxCLL=1000|MaxFALL=400");
}

#[test]
fn qtdemux_gives_a_rotation_back() {
    for rotation in ["rotate-90", "rotate-180", "rotate-270"] {
        let (file, _) = write("out.mov", SMALL, &format!("taginject tags=image-orientation={rotation}"));
        let line = Line::new(&format!("filesrc location={} ! qtdemux ! fakesink", file.path.display()));
        let found = line.play().into_iter().find_map(|message| match message.view() {
            gst::MessageView::Tag(tag) => Some(tag.tags().get::<gst::tags::ImageOrientation>()?.get().to_owned()),
            _ => None,
        });
        assert_eq!(found.as_deref(), Some(rotation));
    }
}

#[test]
#[ignore = "needs current ffmpeg"]
fn peers_turn_and_mirror_the_picture_as_tagged() {
    for (flip, mirror) in [("", "null"), ("flip-", "hflip")] {
        for turns in 0..4 {
            let tag = format!("taginject tags=image-orientation={flip}rotate-{}", 90 * turns);
            let (file, _) = write("out.mp4", "format=GRAY8,width=64,height=48", &tag);
            let by_hand = ffmpeg(&file.path, &format!("-vf {mirror}{} -f rawvideo", ",transpose=clock".repeat(turns)));
            let mut player = crate::common::decode::peer("ffmpeg");
            let shown = player.arg("-i").arg(&file.path).args(["-f", "rawvideo", "-"]).output().unwrap().stdout;
            assert!(shown == by_hand, "{tag}");
        }
    }
}

/// Caps, ffmpeg's raw format, and what ffprobe says.
const TRACKS: [[&str; 3]; 5] = [
    ["format=S24LE,rate=96000,channels=6,channel-mask=(bitmask)0xc0f", "s24le", "channel_layout=5.1(side)"],
    ["format=S16LE,rate=44100,channels=2", "s16le", "channel_layout=stereo|sample_rate=44100"],
    ["format=S24LE,rate=48000,channels=16,channel-mask=(bitmask)0", "s24le", "channels=16"],
    ["format=S32LE,rate=192000,channels=1", "s32le", "sample_rate=192000"],
    ["format=F32LE,rate=11025,channels=2", "f32le", "codec_name=pcm_f32le"],
];

fn with_audio(name: &str) -> (Scratch, Vec<Vec<gst::Sample>>) {
    let file = Scratch::new(name);
    let track = |(index, [caps, ..]): (usize, [&str; 3])| {
        // `qtdemux` 1.22 skips a track that lasts under a fifth of the file.
        let samples = if caps.contains("11025") { 333 } else { 2222 };
        format!(
            "audiotestsrc num-buffers=9 samplesperbuffer={samples} wave=white-noise ! audio/x-raw,{caps} ! taginject tags=language-code=de \
             ! tee name=t{index} ! queue ! mux.audio_{index} t{index}. ! fakesink async=false name=out{index} "
        )
    };
    let tracks: String = TRACKS.into_iter().enumerate().map(track).collect();
    let video = format!("videotestsrc num-buffers=5 ! video/x-raw,{SMALL} ! htj2kenc ! htj2kmovmux name=mux");
    let sound = collect(&Line::new(&format!("{video} ! filesink location={} {tracks}", file.path.display())));
    (file, sound)
}

#[test]
fn qtdemux_gives_every_audio_track_back() {
    for name in ["out.mov", "out.mp4", "out.mj2"] {
        let (file, sound) = with_audio(name);
        for (found, sent) in demux(&file.path, TRACKS.len())[1..].iter().zip(sound) {
            let field = |sample: &gst::Sample, name| {
                sample.caps().unwrap().structure(0).unwrap().value(name).unwrap().serialize().unwrap()
            };
            for name in ["format", "rate", "channels"] {
                assert_eq!(field(&found[0], name), field(&sent[0], name));
            }
            assert!(joined(found) == joined(&sent), "{name}: {:?}", sent[0].caps());
        }
    }
}

#[test]
#[ignore = "needs current ffmpeg"]
fn peers_give_every_audio_track_back() {
    for name in ["out.mov", "out.mp4", "out.mj2"] {
        let (file, sound) = with_audio(name);
        let streams = ffprobe(&file.path, "streams", "a");
        for (index, [_, format, labels]) in TRACKS.into_iter().enumerate() {
            assert_has(&streams[index], labels);
            assert_eq!(streams[index]["tags"]["language"], "deu");
            assert!(ffmpeg(&file.path, &format!("-map 0:a:{index} -f {format}")) == joined(&sound[index]), "{labels}");
        }
    }
}

#[test]
fn the_variant_follows_the_property_then_the_caps_then_the_name() {
    let frames = encoded(1, SMALL);
    for (muxer, name, brand) in [
        ("", "out", b"qt  "),
        ("", "OUT.MP4", b"isom"),
        ("", "out.mj2", b"mjp2"),
        ("! video/quicktime,variant=iso", "out.mov", b"isom"),
        ("variant=mj2", "out.mp4", b"mjp2"),
    ] {
        let file = Scratch::new(name);
        feeding(&format!("htj2kmovmux name=mux {muxer} ! filesink location={}", file.path.display()), &[&frames])
            .play();
        let start = &std::fs::read(&file.path).unwrap()[..24];
        assert!(start.windows(8).any(|word| word[..4] == *b"ftyp" && word[4..] == *brand), "{muxer} {name}");
    }
}

//! Woven frames, fields in alternate buffers, and frames that a preset splits.

use gst::MessageType;
use gst_video::VideoBufferFlags;
use gst_video::prelude::*;
use gsthtj2k::codec::geometry::Size;

use crate::common::decode::Decoder;
use crate::common::picture::Picture;
use crate::rig::*;

fn field_of(frame: &Picture, first_line: usize) -> Picture {
    let lines = |(component, plane): (usize, &Vec<u16>)| {
        plane
            .chunks(frame.plane_size(component).width as usize)
            .skip(first_line)
            .step_by(2)
            .flatten()
            .copied()
            .collect()
    };
    let size = Size::new(frame.size.width, frame.size.height / 2);
    Picture { format: frame.format, size, planes: frame.planes.iter().enumerate().map(lines).collect() }
}

fn flagged(mut buffer: gst::Buffer, flags: VideoBufferFlags) -> gst::Buffer {
    buffer.make_mut().set_video_flags(flags);
    buffer
}

fn assert_holds(buffer: &gst::Buffer, picture: &Picture, flags: VideoBufferFlags) {
    assert!(Decoder::OpenJpeg.decode(&bytes_of(buffer), picture.format, picture.size) == *picture);
    assert_eq!(buffer.video_flags() - VideoBufferFlags::MARKER, flags);
    assert!(!buffer.flags().contains(gst::BufferFlags::DELTA_UNIT));
}

fn assert_scan(rig: &Rig, height: i32, mode: &str, order: Option<&str>) {
    let caps = rig.output_caps();
    assert_eq!(
        (caps.get("height"), caps.get("interlace-mode"), caps.get("field-order").ok()),
        (Ok(height), Ok(mode), order)
    );
    assert_eq!(caps.get("framerate"), Ok(gst::Fraction::from(25)));
}

#[test]
fn a_woven_frame_is_one_picture_and_keeps_its_field_order() {
    let frame = picture("UYVY", 64, 48, 1);
    let rig = Rig::new("", &caps_of(&frame, "interlace-mode=interleaved,field-order=bottom-field-first"));
    rig.push(buffer_of(&frame, 0));
    assert_holds(&rig.pull(), &frame, VideoBufferFlags::empty());
    assert_scan(&rig, 48, "interleaved", Some("bottom-field-first"));

    let flags = VideoBufferFlags::INTERLACED | VideoBufferFlags::TFF;
    rig.set_caps(&caps_of(&frame, "interlace-mode=mixed"));
    rig.push(flagged(buffer_of(&frame, 1), flags));
    assert_holds(&rig.pull(), &frame, flags);
    assert_scan(&rig, 48, "mixed", None);
}

#[test]
fn an_alternate_buffer_is_a_field() {
    let frame = picture("I422_10LE", 64, 48, 2);
    let mut caps = caps_of(&frame, "interlace-mode=alternate,field-order=top-field-first");
    caps.make_mut().set_features_simple(Some(gst::CapsFeatures::new([gst_video::CAPS_FEATURE_FORMAT_INTERLACED])));
    let rig = Rig::new("", &caps);
    for (line, flags) in [(0, VideoBufferFlags::TOP_FIELD), (1, VideoBufferFlags::BOTTOM_FIELD)] {
        let field = field_of(&frame, line);
        rig.push(flagged(buffer_of(&field, line as u64), flags));
        assert_holds(&rig.pull(), &field, flags);
    }
    assert_scan(&rig, 48, "alternate", Some("top-field-first"));
}

#[test]
fn a_preset_codes_two_fields_in_the_order_of_time() {
    let cases = [
        ("imf", "v210", Some("top-field-first"), VideoBufferFlags::empty(), [0, 1]),
        ("low-latency", "I420", Some("bottom-field-first"), VideoBufferFlags::empty(), [1, 0]),
        ("low-latency", "RGB", None, VideoBufferFlags::TFF, [0, 1]),
    ];
    for (preset, format, order, flags, lines) in cases {
        let frame = picture(format, 96, 64, 3);
        let order_field = order.map(|order| format!(",field-order={order}")).unwrap_or_default();
        let rig = Rig::new(
            &format!("preset={preset}"),
            &caps_of(&frame, &format!("interlace-mode=interleaved{order_field}")),
        );
        (0..3).for_each(|index| rig.push(flagged(buffer_of(&frame, index), flags)));
        let buffers = rig.finish();
        assert_eq!(buffers.len(), 6);
        for ((buffer, line), index) in buffers.iter().zip(lines.into_iter().cycle()).zip(0..) {
            assert_holds(
                buffer,
                &field_of(&frame, line),
                [VideoBufferFlags::TOP_FIELD, VideoBufferFlags::BOTTOM_FIELD][line],
            );
            assert_eq!((buffer.pts(), buffer.duration()), (Some(FRAME / 2 * index), Some(FRAME / 2)));
        }
        assert_scan(&rig, 64, "alternate", order);
        assert_eq!(rig.stats().frames_missing, 0);
    }
}

#[test]
fn interlace_that_a_preset_cannot_take_is_refused_with_the_reason() {
    for (preset, format, height, reason) in [("imf", "RGB", 64, "4:2:2"), ("low-latency", "UYVY", 63, "even height")] {
        let frame = picture(format, 64, height, 4);
        let rig = Rig::new(&format!("preset={preset}"), &caps_of(&frame, "interlace-mode=interleaved"));
        assert!(rig.src.push(buffer_of(&frame, 0)).is_err());
        assert!(matches!(&rig.texts(MessageType::Error)[..], [error] if error.contains(reason)));
    }
}

#[test]
fn fields_reach_a_decoder_a_muxer_and_the_payloader_as_each_understands_them() {
    const SOURCE: &str = "videotestsrc num-buffers=4 ! video/x-raw,format=Y42B,width=96,height=64,framerate=25/1,\
                          interlace-mode=interleaved,field-order=top-field-first ! htj2kenc preset=imf";
    let as_pictures = "video/x-raw,height=32,framerate=50/1,pixel-aspect-ratio=1/2";
    let cases = [
        ("openjpegdec", as_pictures),
        ("rtpj2ksclpay ! rtpj2kscldepay", "image/x-jpc,height=64,interlace-mode=alternate,field-order=top-field-first"),
    ];
    for (tail, expected) in cases {
        let line = Line::new(&format!("{SOURCE} ! {tail} ! fakesink name=sink"));
        let tap = line.tap("sink");
        line.play();
        assert_eq!(tap.len(), 8, "{tail}");
        let caps = tap.recv().unwrap().1;
        assert!(caps.is_subset(&expected.parse::<gst::Caps>().unwrap()), "{caps}");
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    Line::new(&format!("{SOURCE} ! mxfmux ! filesink location={}", file.path().display())).play();
    let reader = Line::new(&format!("filesrc location={} ! decodebin ! fakesink", file.path().display()));
    reader.play();
    assert_eq!(reader.0.query_duration::<gst::ClockTime>(), Some(FRAME * 4));
}

//! What comes out: formats, sizes, labels and metas.

use gst::MessageType;
use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoCaptionMeta, VideoCaptionType, VideoFormat, VideoMeta, VideoTimeCodeMeta};
use gsthtj2k::codec::FORMATS;
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::metrics::{DecFrameReport, Report};

use crate::common::decode::Decoder;
use crate::rig::{Rig, bytes_of, init, picture, stamped};
use crate::streams::{boxed_file, caps, decoder, encoded, frame_of, picture_in, stats};

#[test]
fn every_format_comes_back_exactly_where_downstream_asks_for_it() {
    init();
    for format in FORMATS.iter().filter(|format| VideoFormat::from_string(format.name) != VideoFormat::Unknown) {
        let source = picture(format.name, 52, 19, 1);
        let (coded, labels) = encoded(std::slice::from_ref(&source), "", "");
        let rig = decoder("", &labels);
        rig.steer(|manner| manner.accepts = Some(caps(&format!("video/x-raw,format={}", format.name))));
        assert!(rig.decode(coded[0].clone()) == source, "{}", format.name);
    }
}

#[test]
fn the_streams_own_depth_comes_first_then_downstreams_order_then_planar() {
    let cases = [
        ("v210", "ANY", "I422_10LE"),
        ("NV12", "ANY", "I420"),
        ("BGRx", "ANY", "GBR"),
        ("I422_10LE", "video/x-raw,format=v210; video/x-raw", "v210"),
        ("I422_10LE", "video/x-raw,format=I422_12LE; video/x-raw", "I422_10LE"),
        ("I422_10LE", "video/x-raw(memory:CUDAMemory),format=v210; video/x-raw(ANY)", "I422_10LE"),
        ("I420", "video/x-raw,format={RGB,P010_10LE}", "P010_10LE"),
        ("RGB", "video/x-raw,format=RGBA", "RGBA"),
    ];
    for (own, accepted, expected) in cases {
        let (coded, labels) = encoded(&[picture(own, 48, 16, 1)], "", "");
        let rig = decoder("", &labels);
        rig.steer(|manner| manner.accepts = Some(caps(accepted)));
        assert_eq!(rig.decode(coded[0].clone()).format.name, expected, "{own} to {accepted}");
    }
}

#[test]
fn a_downstream_that_takes_no_fitting_format_gets_an_error_that_lists_them() {
    let (coded, labels) = encoded(&[picture("I422_10LE", 48, 16, 1)], "", "");
    let rig = decoder("", &labels);
    rig.steer(|manner| manner.accepts = Some(caps("video/x-raw,format=I420")));
    assert!(rig.src.push(coded[0].clone()).is_err());
    let errors = rig.texts(MessageType::Error);
    assert!(matches!(&errors[..], [one] if one.contains("v210") && one.contains("videoconvert")), "{errors:?}");
}

#[test]
fn a_lossy_frame_is_within_one_step_of_openjpegs() {
    let source = picture("I422_10LE", 130, 70, 2);
    let (coded, labels) = encoded(std::slice::from_ref(&source), "qfactor=70", "");
    let theirs = Decoder::OpenJpeg.decode(&bytes_of(&coded[0]), source.format, source.size);
    assert!(decoder("", &labels).decode(coded[0].clone()).largest_error(&theirs) <= 1);
}

#[test]
fn a_label_decides_the_colours_and_else_the_colour_transform_does() {
    let codestream = |format| bytes_of(&encoded(&[picture(format, 32, 16, 1)], "", "").0[0]);
    let cases = [
        (codestream("Y444"), "image/x-jpc", "Y444"),
        (codestream("RGB"), "image/x-jpc", "GBR"),
        (codestream("Y444"), "image/x-jpc,colorspace=sRGB", "GBR"),
        (codestream("Y42B"), "image/x-jpc,colorspace=sRGB", "Y42B"),
        (boxed_file(b"jp2 ", 16, &[], &codestream("Y444")), "image/x-j2c", "GBR"),
        (boxed_file(b"jp2 ", 16, &[], &codestream("Y444")), "image/x-j2c,colorspace=sYUV", "Y444"),
    ];
    for (bytes, labels, expected) in cases {
        assert_eq!(decoder("", &caps(labels)).decode(frame_of(bytes, 0)).format.name, expected, "{labels}");
    }
    let mut swapped = picture("Y444", 32, 16, 1).planes;
    swapped.reverse();
    assert!(decoder("", &caps("image/x-jpc,sampling=BGR")).decode(frame_of(codestream("Y444"), 0)).planes == swapped);
}

#[test]
fn colour_hdr_aspect_timecode_and_captions_pass_through() {
    let labels = "colorimetry=bt2100-pq,pixel-aspect-ratio=4/3,chroma-site=mpeg2,content-light-level=(string)1000:400,\
                  mastering-display-info=(string)35400:14600:8500:39850:6550:2300:15635:16450:10000000:1";
    let (mut coded, coded_caps) = encoded(&[picture("I420_10LE", 32, 16, 1)], "", labels);
    let timecode =
        gst_video::ValidVideoTimeCode::new(25.into(), None, gst_video::VideoTimeCodeFlags::empty(), 1, 2, 3, 4, 0);
    VideoTimeCodeMeta::add(coded[0].make_mut(), &timecode.unwrap());
    VideoCaptionMeta::add(coded[0].make_mut(), VideoCaptionType::Cea708Raw, &[0xFC, 1, 2]);
    gst::ReferenceTimestampMeta::add(coded[0].make_mut(), &caps("timestamp/x-ntp"), gst::ClockTime::SECOND, None);
    let rig = decoder("reduce=1", &coded_caps);
    rig.push(coded.remove(0));
    let frame = rig.pull();
    assert!(rig.output_caps().is_subset(caps(&format!("video/x-raw,framerate=25/1,{labels}")).structure(0).unwrap()));
    assert_eq!(frame.meta::<VideoTimeCodeMeta>().unwrap().tc().to_string(), "01:02:03:04");
    assert_eq!(frame.meta::<gst::ReferenceTimestampMeta>().unwrap().timestamp(), gst::ClockTime::SECOND);
    assert_eq!(frame.meta::<VideoCaptionMeta>().unwrap().data(), [0xFC, 1, 2]);
}

#[test]
fn a_reduced_picture_keeps_the_default_colorimetry_of_its_whole_size() {
    let (coded, _) = encoded(&[picture("I420", 16, 720, 1)], "", "");
    let rig = decoder("reduce=2", &caps("image/x-jpc"));
    assert_eq!(rig.decode(coded[0].clone()).size, Size::new(4, 180));
    assert_eq!(rig.output_caps().get("colorimetry"), Ok("bt709"));
}

#[test]
fn reduce_changes_from_the_next_frame_unless_downstream_refuses_the_size() {
    let source = picture("I420", 70, 40, 1);
    let (coded, labels) = encoded(std::slice::from_ref(&source), "levels=3", "");
    let rig = decoder("", &labels);
    for (index, (reduce, width)) in [(0u32, 70), (2, 18), (9, 9), (0, 70)].into_iter().enumerate() {
        rig.element.set_property("reduce", reduce);
        assert_eq!(rig.decode(stamped(coded[0].copy(), index as u64)).size.width, width);
    }
    rig.steer(|manner| manner.accepts = Some(caps("video/x-raw,width=70")));
    rig.element.set_property("reduce", 1u32);
    assert!(rig.decode(stamped(coded[0].copy(), 4)) == source);
    assert_eq!(rig.element.property::<u32>("reduce"), 0);
    assert!(rig.texts(MessageType::Warning)[0].starts_with("reduce=1 is not allowed"));
}

#[test]
fn changes_of_the_stream_and_of_downstream_keep_every_frame_under_its_own_caps() {
    let sources = [picture("I422_10LE", 48, 16, 1), picture("I420", 20, 30, 2), picture("I422_10LE", 96, 8, 3)];
    let coded = sources.each_ref().map(|source| encoded(std::slice::from_ref(source), "", "").0.remove(0));
    let rig = decoder("", &caps("image/x-jpc"));
    let (sender, pictures) = crossbeam_channel::unbounded();
    rig.sink.add_probe(gst::PadProbeType::BUFFER, move |pad, probe| {
        sender.send(picture_in(probe.buffer().unwrap(), &pad.current_caps().unwrap())).unwrap();
        gst::PadProbeReturn::Ok
    });
    for index in 0..30 {
        if index == 27 {
            rig.steer(|manner| manner.accepts = Some(caps("video/x-raw,format=UYVP")));
            rig.sink.push_event(gst::event::Reconfigure::new());
        }
        rig.push(stamped(coded[index / 10].copy(), index as u64));
    }
    rig.finish();
    let pictures: Vec<_> = pictures.try_iter().collect();
    assert!(pictures.iter().map(|picture| &picture.planes).eq((0..30).map(|index| &sources[index / 10].planes)));
    assert_eq!([26, 27].map(|index| pictures[index].format.name), ["I422_10LE", "UYVP"]);
}

#[test]
fn a_small_downstream_pool_with_padded_rows_is_filled() {
    let source = picture("I420", 50, 20, 1);
    let (coded, labels) = encoded(std::slice::from_ref(&source), "", "");
    let rig = decoder("", &labels);
    rig.sink.add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, |_, probe| {
        let gst::QueryViewMut::Allocation(query) = probe.query_mut().unwrap().view_mut() else {
            return gst::PadProbeReturn::Ok;
        };
        let pool = gst_video::VideoBufferPool::new();
        let mut config = pool.config();
        config.set_params(query.get_owned().0.as_ref(), 4096, 0, 2);
        config.add_option(gst_video::BUFFER_POOL_OPTION_VIDEO_META);
        config.add_option(gst_video::BUFFER_POOL_OPTION_VIDEO_ALIGNMENT);
        config.set_video_alignment(&gst_video::VideoAlignment::new(2, 0, 4, 26, &[0; 4]));
        pool.set_config(config).unwrap();
        query.add_allocation_pool(Some(&pool), 4096, 0, 2);
        query.add_allocation_meta::<VideoMeta>(None);
        gst::PadProbeReturn::Handled
    });
    std::thread::scope(|scope| {
        scope.spawn(|| (0..12).for_each(|index| rig.push(stamped(coded[0].copy(), index))));
        for _ in 0..12 {
            let frame = rig.pull();
            assert_eq!(frame.meta::<VideoMeta>().unwrap().stride()[0], 80);
            assert!(picture_in(&frame, &rig.sink.current_caps().unwrap()) == source);
        }
    });
}

#[test]
fn frame_messages_come_only_when_asked_for_and_name_the_decoders_stages() {
    let (coded, labels) = encoded(&[picture("I420", 64, 32, 1)], "", "");
    let run = |properties| {
        let rig: Rig = decoder(properties, &labels);
        rig.push(coded[0].clone());
        rig.finish();
        assert_eq!(stats(&rig.element).common.codestream_bytes, coded[0].size() as u64);
        rig.bus.iter().filter(|message| message.has_name(DecFrameReport::NAME)).collect::<Vec<_>>()
    };
    assert!(run("").is_empty());
    let [message] = &run("post-messages=true reduce=1")[..] else { panic!() };
    let (fields, report) = (message.structure().unwrap(), DecFrameReport::from_message(message).unwrap());
    assert_eq!((report.reduce, report.faults, report.output_bytes), (1, 0, 32 * 16 * 3 / 2));
    assert_eq!(fields.get("ht-decode-us"), Ok(report.common.ht_encode_us));
    assert!(!fields.to_string().contains("encode"), "{fields}");
    let report = Report::DecFrame(report);
    let json = serde_json::to_string(&report).unwrap();
    assert!(json.contains(r#""message":"htj2k-dec-frame""#) && json.contains("depacketize-us"), "{json}");
    let read = serde_json::from_str::<Report>(&json).unwrap();
    assert_eq!(read.frame().map(|frame| frame.utc_ns), report.frame().map(|frame| frame.utc_ns));
}

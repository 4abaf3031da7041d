//! Fields that were coded apart.

use gst::BufferFlags;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoCaptionMeta, VideoCaptionType};

use crate::common::picture::Picture;
use crate::rig::{FRAME, Line, bytes_of, picture};
use crate::streams::{caps, decoder, encoded, frame_of, picture_in, stats};

fn interlaced(format: &str, height: u32, order: &str) -> (Vec<Picture>, Vec<gst::Buffer>, gst::Caps) {
    let sources: Vec<_> = (0..4).map(|seed| picture(format, 48, height, seed)).collect();
    let (fields, labels) =
        encoded(&sources, "preset=low-latency", &format!("interlace-mode=interleaved,field-order={order}"));
    assert_eq!(fields.len(), 8);
    (sources, fields, labels)
}

#[test]
fn two_fields_are_woven_into_their_frame_with_the_metas_of_both() {
    for (format, height, order) in [("v210", 22, "top-field-first"), ("I420", 24, "bottom-field-first")] {
        let (sources, mut fields, labels) = interlaced(format, height, order);
        let rig = decoder("", &labels);
        for (field, index) in fields.iter_mut().zip(0..) {
            VideoCaptionMeta::add(field.make_mut(), VideoCaptionType::Cea608Raw, &[index, 0]);
            rig.push(field.clone());
        }
        let (frames, raw) = (rig.finish(), rig.sink.current_caps().unwrap());
        assert_eq!(frames.len(), 4);
        assert_eq!(
            (rig.output_caps().get("interlace-mode"), rig.output_caps().get("field-order")),
            (Ok("interleaved"), Ok(order))
        );
        for ((frame, source), index) in frames.iter().zip(&sources).zip(0..) {
            assert!(picture_in(frame, &raw).planes == source.planes, "{format}");
            assert_eq!((frame.pts(), frame.duration()), (Some(FRAME * u64::from(index)), Some(FRAME)));
            assert_eq!(frame.video_flags().contains(VideoBufferFlags::TFF), order.starts_with("top"));
            let captions: Vec<_> = frame.iter_meta::<VideoCaptionMeta>().map(|meta| meta.data()[0]).collect();
            assert_eq!(captions, [2 * index, 2 * index + 1]);
        }
    }
}

#[test]
fn a_field_without_its_partner_fills_a_flagged_frame() {
    let (sources, fields, labels) = interlaced("Y42B", 16, "top-field-first");
    let rig = decoder("", &labels);
    [0, 3, 4, 5, 6].into_iter().for_each(|index| rig.push(fields[index].clone()));
    let (frames, raw) = (rig.finish(), rig.sink.current_caps().unwrap());
    let outline: Vec<_> =
        frames.iter().map(|frame| (frame.pts().unwrap(), frame.flags().contains(BufferFlags::CORRUPTED))).collect();
    assert_eq!(outline, [(gst::ClockTime::ZERO, true), (FRAME, true), (FRAME * 2, false), (FRAME * 3, true)]);
    assert_eq!(picture_in(&frames[1], &raw).planes[0][..96], sources[1].planes[0][48..96].repeat(2));
    assert!(picture_in(&frames[2], &raw) == sources[2]);
    assert_eq!(stats(&rig.element).frames_damaged, 3);
}

#[test]
fn a_sample_with_both_fields_is_one_frame() {
    let (sources, fields, _) = interlaced("Y42B", 16, "bottom-field-first");
    let boxed =
        |field: &gst::Buffer| [&(field.size() as u32 + 8).to_be_bytes()[..], b"jp2c", &bytes_of(field)].concat();
    let rig = decoder("", &caps("image/x-j2c,interlace-mode=interleaved,field-order=bottom-field-first"));
    assert!(rig.decode(frame_of([boxed(&fields[0]), boxed(&fields[1])].concat(), 0)) == sources[0]);
}

#[test]
fn the_encoder_sends_the_decoder_fields_as_fields() {
    for between in ["", "queue ! htj2kparse !"] {
        let line = Line::new(&format!(
            "videotestsrc num-buffers=3 pattern=snow ! video/x-raw,format=Y42B,width=48,height=32,interlace-mode=interleaved \
             ! htj2kenc name=encoder preset=imf ! {between} htj2kdec ! fakesink name=sink"
        ));
        let (sent, received) = (line.tap("encoder"), line.tap("sink"));
        line.play();
        assert!(sent.try_iter().map(|(bytes, _)| bytes).eq(received.try_iter().map(|(bytes, _)| bytes)), "{between}");
    }
}

//! Timestamps, metadata, events, queries and flow.

use gst::prelude::*;
use gst::{BufferFlags, ClockTime, EventType, FlowError, MessageType};
use gst_video::{VideoCaptionMeta, VideoCaptionType, VideoTimeCodeMeta};

use crate::common::decode::Decoder;
use crate::rig::*;

fn small_stream(properties: &str) -> (Rig, impl Fn(u64) -> gst::Buffer + Sync) {
    let picture = picture("I420", 64, 48, 1);
    let buffer = buffer_of(&picture, 0);
    (Rig::new(properties, &caps_of(&picture, "")), move |index| stamped(buffer.copy(), index))
}

/// What has reached the sink so far, with `None` for a buffer.
fn kinds(rig: &Rig) -> Vec<Option<EventType>> {
    rig.items.try_iter().map(|item| if let Item::Event(event) = item { Some(event.type_()) } else { None }).collect()
}

#[test]
fn frames_leave_in_order_as_key_frames_with_their_times_and_metadata() {
    let (rig, frame) = small_stream("");
    let timecode = |index| {
        let flags = gst_video::VideoTimeCodeFlags::empty();
        gst_video::ValidVideoTimeCode::new(25.into(), None, flags, 10, 0, 0, index as u32, 0).unwrap()
    };
    for index in 0..20 {
        let mut buffer = frame(index);
        VideoTimeCodeMeta::add(buffer.make_mut(), &timecode(index));
        VideoCaptionMeta::add(buffer.make_mut(), VideoCaptionType::Cea708Raw, &[index as u8; 3]);
        rig.push(buffer);
    }
    let buffers = rig.finish();
    assert_eq!(buffers.len(), 20);
    for (buffer, index) in buffers.iter().zip(0..) {
        assert_eq!(
            (buffer.pts(), buffer.dts(), buffer.duration()),
            (Some(FRAME * index), Some(FRAME * index), Some(FRAME))
        );
        assert!(!buffer.flags().contains(BufferFlags::DELTA_UNIT));
        assert_eq!(buffer.meta::<VideoTimeCodeMeta>().unwrap().tc(), timecode(index));
        assert_eq!(buffer.meta::<VideoCaptionMeta>().unwrap().data(), [index as u8; 3]);
    }
    assert_eq!(rig.frame_reports()[7].timecode.as_deref(), Some("10:00:00:07"));
}

#[test]
fn gaps_and_segment_ends_follow_their_frames_at_once() {
    let ends = || [gst::event::Gap::new(FRAME * 9, FRAME), gst::event::SegmentDone::new(FRAME * 9)];
    init();
    for end in ends() {
        let ((rig, frame), kind) = (small_stream(""), Some(end.type_()));
        rig.src.push_event(end.clone());
        assert_eq!(kinds(&rig), [Some(EventType::StreamStart), Some(EventType::Caps), Some(EventType::Segment), kind]);
        (0..9).for_each(|index| rig.push(frame(index)));
        rig.src.push_event(end);
        assert!(kinds(&rig).ends_with(&[[None; 9].as_slice(), &[kind]].concat()));
    }
}

#[test]
fn a_drain_query_waits_for_every_frame() {
    let (rig, frame) = small_stream("");
    (0..9).for_each(|index| rig.push(frame(index)));
    rig.src.peer_query(&mut gst::query::Drain::new());
    assert!(kinds(&rig).ends_with(&[None; 9]));
}

#[test]
fn new_caps_come_between_the_right_frames() {
    let pictures = [picture("I420", 200, 120, 1), picture("RGBA", 33, 17, 2), picture("v210", 96, 40, 3)];
    let rig = Rig::new("", &caps_of(&pictures[0], ""));
    for (picture, first) in pictures.iter().zip([0, 4, 8]) {
        rig.set_caps(&caps_of(picture, ""));
        (first..first + 4).for_each(|index| rig.push(buffer_of(picture, index)));
    }
    rig.src.push_event(gst::event::Eos::new());
    let (mut expected, mut width) = (pictures.iter().flat_map(|picture| [picture; 4]), 0);
    for item in rig.items.try_iter() {
        match item {
            Item::Event(event) => {
                if let gst::EventView::Caps(caps) = event.view() {
                    width = caps.caps().structure(0).unwrap().get::<i32>("width").unwrap();
                }
            }
            Item::Buffer(buffer) => {
                let picture = expected.next().unwrap();
                assert_eq!(width as u32, picture.size.width);
                assert!(Decoder::OpenJpeg.decode(&bytes_of(&buffer), picture.format, picture.size) == *picture);
            }
        }
    }
    assert!(expected.next().is_none());
}

#[test]
fn a_flush_or_a_stop_frees_an_upstream_that_downstream_has_blocked() {
    for stops in [false, true] {
        let (rig, frame) = small_stream("");
        rig.steer(|manner| manner.blocks = true);
        std::thread::scope(|scope| {
            let feeder = scope.spawn(|| (0..).find_map(|index| rig.src.push(frame(index)).err()));
            eventually("upstream blocks", || {
                (rig.stats().last_input_age_us > 1e5 && rig.stats().upstream_blocked_us > 1e5).then_some(())
            });
            if stops {
                rig.stop()
            } else {
                assert!(rig.src.push_event(gst::event::FlushStart::new()))
            }
            assert_eq!(feeder.join().unwrap(), Some(FlowError::Flushing));
        });
        rig.steer(|manner| manner.blocks = false);
        if stops {
            rig.start(&caps_of(&picture("I420", 64, 48, 1), ""))
        } else {
            rig.flush()
        }
        rig.push(frame(5000));
        assert_eq!(rig.finish().iter().map(|buffer| buffer.pts()).collect::<Vec<_>>(), [Some(FRAME * 5000)]);
    }
}

#[test]
fn a_refusal_downstream_reaches_upstream_and_the_stream_can_go_on() {
    for refusal in [FlowError::NotLinked, FlowError::Eos, FlowError::Error] {
        let (rig, frame) = small_stream("");
        rig.steer(|manner| manner.refuses = Some(refusal));
        assert_eq!((0..10_000).find_map(|index| rig.src.push(frame(index)).err()), Some(refusal));
        rig.steer(|manner| manner.refuses = None);
        rig.src.push(frame(10_000)).ok();
        assert_eq!(rig.finish().last().unwrap().pts(), Some(FRAME * 10_000));
    }
}

#[test]
fn a_refusal_of_the_last_frames_is_an_error_unless_it_is_eos() {
    for refusal in [FlowError::NotLinked, FlowError::NotNegotiated, FlowError::Error, FlowError::Eos] {
        let (rig, frame) = small_stream("");
        rig.steer(|manner| manner.blocks = true);
        (0..2).for_each(|index| rig.push(frame(index)));
        rig.steer(|manner| (manner.blocks, manner.refuses) = (false, Some(refusal)));
        rig.finish();
        assert_eq!(rig.texts(MessageType::Error).len(), usize::from(refusal != FlowError::Eos), "{refusal}");
    }
}

/// `identity` refuses one buffer, and would take the next.
#[test]
fn a_single_refusal_ends_the_stream_as_it_does_with_jpegenc() {
    for refusal in ["eos-after=5", "error-after=5"] {
        let buffers = |encoder: &str| {
            let line = Line::new(&format!(
                "videotestsrc ! video/x-raw,width=32,height=32 ! {encoder} ! identity {refusal} ! fakesink name=sink"
            ));
            let tap = line.tap("sink");
            line.0.set_state(gst::State::Playing).unwrap();
            let sink = line.named("sink").static_pad("sink").unwrap();
            eventually("the stream ends", || sink.sticky_event::<gst::event::Eos>(0));
            tap.try_iter().count()
        };
        assert_eq!(buffers("htj2kenc"), buffers("jpegenc"), "{refusal}");
    }
}

#[test]
fn an_unlinked_branch_of_a_tee_is_no_error() {
    let (rig, frame) = small_stream("");
    rig.steer(|manner| manner.refuses = Some(FlowError::NotLinked));
    assert_eq!((0..10_000).find_map(|index| rig.src.push(frame(index)).err()), Some(FlowError::NotLinked));
    rig.finish();
    assert_eq!(rig.texts(MessageType::Error), [""; 0]);
}

#[test]
fn downstreams_eos_does_not_reach_into_the_next_segment() {
    let (rig, frame) = small_stream("");
    rig.steer(|manner| manner.refuses = Some(FlowError::Eos));
    rig.push(frame(0));
    rig.src.push_event(segment_event());
    rig.steer(|manner| manner.refuses = None);
    rig.push(frame(1));
    assert_eq!(rig.finish().len(), 1);
}

#[test]
fn latency_runs_from_one_frame_to_the_queue_whatever_the_depth() {
    for depth in [1, 8] {
        let line = Line::new(&format!(
            "videotestsrc is-live=true num-buffers=2 ! video/x-raw,width=32,height=32,framerate=25/1 \
             ! htj2kenc name=enc row-batch-target-tiles=3 pipeline-depth={depth} ! fakesink"
        ));
        line.play();
        let latency = |pad: gst::Pad| {
            let mut query = gst::query::Latency::new();
            assert!(pad.query(&mut query));
            (query.result().1, query.result().2)
        };
        let encoder = line.named("enc");
        let (before, after) =
            (latency(encoder.static_pad("sink").unwrap().peer().unwrap()), latency(encoder.static_pad("src").unwrap()));
        assert_eq!(after.0 - before.0, FRAME);
        let own = gst_video::prelude::VideoEncoderExtManual::latency(
            encoder.downcast_ref::<gst_video::VideoEncoder>().unwrap(),
        );
        assert_eq!(own, (FRAME, Some(ClockTime::from_mseconds(120))));
    }
}

/// Sending EOS waits for the source's thread, which is itself waiting for the encoder: for room, or at its own EOS.
#[test]
fn an_eos_sent_from_a_sinks_callback_ends_the_stream_with_every_frame() {
    let run = |frames: i32| {
        let line = Line::new(&format!(
            "videotestsrc num-buffers={frames} ! video/x-raw,width=32,height=32 \
             ! htj2kenc name=enc pipeline-depth=1 row-batch-target-tiles=1 ! appsink name=sink sync=false"
        ));
        let (input, (sender, output)) = (line.tap("enc"), crossbeam_channel::unbounded());
        let (pipeline, encoder) = (line.0.downgrade(), line.named("enc"));
        let new_sample = move |sink: &gst_app::AppSink| {
            let pts = sink.pull_sample().unwrap().buffer().unwrap().pts().unwrap();
            if pts.is_zero() {
                let blocked = || stats_of(&encoder).upstream_blocked_us;
                eventually("upstream waits", || {
                    let before = blocked();
                    (stats_of(&encoder).last_input_age_us > 1e5 && blocked() > before).then_some(())
                });
                pipeline.upgrade().unwrap().send_event(gst::event::Eos::new());
            }
            sender.send(pts).unwrap();
            Ok(gst::FlowSuccess::Ok)
        };
        let sink = line.named("sink").downcast::<gst_app::AppSink>().unwrap();
        sink.set_callbacks(gst_app::AppSinkCallbacks::builder().new_sample(new_sample).build());
        line.play();
        assert_eq!(output.try_iter().count(), input.try_iter().count());
    };
    std::thread::scope(|scope| {
        scope.spawn(|| run(-1));
        run(2);
    });
}

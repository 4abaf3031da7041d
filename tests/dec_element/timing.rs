//! Order, lateness, flushes and reverse playback.

use gst::prelude::*;
use gst::{ClockTime, MessageType, QOSType};

use crate::rig::{FRAME, Rig, picture, stamped};
use crate::streams::{decoder, encoded, stats};

fn started(properties: &str) -> (Rig, impl Fn(u64) -> gst::Buffer + Sync + use<>) {
    let (coded, labels) = encoded(&[picture("I420", 32, 16, 1)], "", "");
    (decoder(properties, &labels), move |index| stamped(coded[0].copy(), index))
}

fn indices(frames: &[gst::Buffer]) -> Vec<u64> {
    frames.iter().map(|frame| frame.pts().unwrap() / FRAME).collect()
}

#[test]
fn a_flood_of_one_memory_leaves_in_order_before_eos() {
    let (rig, frame) = started("pipeline-depth=32");
    (0..2000).for_each(|index| rig.push(frame(index)));
    assert_eq!(indices(&rig.finish()), Vec::from_iter(0..2000));
}

#[test]
fn frames_that_downstream_can_no_longer_use_are_not_decoded() {
    for (properties, expected) in [("qos=true", vec![8, 9]), ("qos=false", Vec::from_iter(1..10))] {
        let (rig, frame) = started(properties);
        rig.push(frame(0));
        rig.pull();
        // The base class then skips to twice the lateness, and a frame.
        rig.sink.push_event(gst::event::Qos::new(QOSType::Underflow, 2.0, 140_000_000, ClockTime::ZERO));
        (1..10).for_each(|index| rig.push(frame(index)));
        assert_eq!(indices(&rig.finish()), expected);
        let (stats, skipped) = (stats(&rig.element), 9 - expected.len() as u64);
        assert_eq!((stats.frames_skipped, stats.common.frame_count), (skipped, 10 - skipped));
        assert_eq!(rig.bus.iter().filter(|message| message.type_() == MessageType::Qos).count() as u64, skipped);
    }
}

#[test]
fn the_declared_latency_is_a_frame_or_the_property() {
    use gst_video::prelude::*;
    for (properties, expected) in [("", FRAME), ("latency=5", ClockTime::from_mseconds(5))] {
        let (rig, frame) = started(properties);
        rig.push(frame(0));
        assert_eq!(rig.element.downcast_ref::<gst_video::VideoDecoder>().unwrap().latency().0, expected);
    }
}

#[test]
fn a_flush_frees_a_blocked_stream_and_discards_its_frames() {
    let (rig, frame) = started("");
    rig.steer(|manner| manner.blocks = true);
    (0..2).for_each(|index| rig.push(frame(index)));
    rig.flush();
    rig.steer(|manner| manner.blocks = false);
    rig.push(frame(50));
    assert_eq!(indices(&rig.finish()), [50]);
}

#[test]
fn reverse_playback_gives_every_frame() {
    let (rig, frame) = started("");
    let mut segment = gst::FormattedSegment::<ClockTime>::new();
    segment.set_rate(-1.0);
    segment.set_stop(FRAME * 6);
    rig.src.push_event(gst::event::Segment::new(&segment));
    for index in [3, 4, 5, 0, 1, 2] {
        let mut buffer = frame(index);
        buffer.make_mut().unset_flags(gst::BufferFlags::DISCONT);
        if index % 3 == 0 {
            buffer.make_mut().set_flags(gst::BufferFlags::DISCONT);
        }
        rig.push(buffer);
    }
    assert_eq!(indices(&rig.finish()), [5, 4, 3, 2, 1, 0]);
}

#[test]
fn a_gap_before_the_first_frame_and_a_restart_change_nothing() {
    let source = picture("Y42B", 32, 16, 1);
    let (coded, labels) = encoded(std::slice::from_ref(&source), "", "");
    let rig = decoder("", &labels);
    for _ in 0..2 {
        rig.src.push_event(gst::event::Gap::new(ClockTime::ZERO, FRAME));
        assert!(rig.decode(stamped(coded[0].copy(), 1)) == source);
        rig.stop();
        rig.start(&labels);
    }
}

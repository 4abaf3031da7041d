//! `bitrate`: the cap that each buffer gets, its changes, and its errors.

use gst::prelude::*;
use gst::{ClockTime, MessageType};
use gsthtj2k::codec::encode::Settings;

use crate::common::decode::Decoder;
use crate::common::encode::on_cpu;
use crate::common::picture::{Content, Picture};
use crate::rig::*;

fn assert_fills(size: usize, cap: usize) {
    assert!(size <= cap && size * 100 >= cap * 97, "{size} bytes under a cap of {cap}");
}

fn lasting(mut buffer: gst::Buffer, duration: Option<ClockTime>) -> gst::Buffer {
    buffer.make_mut().set_duration(duration);
    buffer
}

#[test]
fn a_cut_from_grey_to_noise_stays_under_the_cap() {
    let like = picture("I422_10LE", 640, 360, 1);
    let contents = [Content::Noise, Content::Flat(512), Content::BinaryNoise, Content::Natural];
    let pictures = contents.map(|content| Picture::new(like.format, like.size, content, 1));
    // The first is 0.05 bits a pixel.
    for (properties, cap) in [("bitrate=288", 1440), ("bitrate=9000 tile-width=128 tile-height=128", 45_000)] {
        let rig = Rig::new(properties, &caps_of(&like, ""));
        pictures.iter().zip(0..).for_each(|(picture, index)| rig.push(buffer_of(picture, index)));
        let (buffers, reports) = (rig.finish(), rig.frame_reports());
        assert_eq!((buffers.len(), reports.len()), (4, 4));
        for (buffer, report) in buffers.iter().zip(&reports) {
            assert!(buffer.size() <= cap, "{} bytes with {properties}", buffer.size());
            assert!(report.target_bytes == cap as u64 && report.rate_control_us > 0.0, "{report:?}");
        }
        assert!(buffers[1].size() < cap / 4 && reports[1].base_step < reports[3].base_step);
        assert!(Decoder::OpenJpeg.decode(&bytes_of(&buffers[3]), like.format, like.size).psnr(&like) > 20.0);
    }
}

#[test]
fn the_cap_follows_a_buffers_duration_and_else_the_frame_rate() {
    let picture = picture("I420", 320, 240, 2);
    let rig = Rig::new("bitrate=2000", &caps_of(&picture, ""));
    let cases = [(Some(FRAME / 2), 5000), (Some(FRAME * 2), 20_000), (None, 10_000), (Some(ClockTime::ZERO), 10_000)];
    for ((duration, cap), index) in cases.into_iter().zip(0..) {
        assert_fills(rig.encode(lasting(buffer_of(&picture, 2 * index), duration)).len(), cap);
    }
}

#[test]
fn each_field_gets_half_and_a_box_counts() {
    let picture = picture("I422_10LE", 320, 240, 3);
    let rig = Rig::new("bitrate=4000 preset=low-latency", &caps_of(&picture, "interlace-mode=interleaved"));
    rig.push(buffer_of(&picture, 0));
    [rig.pull(), rig.pull()].iter().for_each(|field| assert_fills(field.size(), 10_000));

    // At 25 frames a second, 1 kbit/s is 5 bytes a frame.
    let bare = on_cpu(&picture, &Settings::default(), 80.0).len();
    for bitrate in [bare.div_ceil(5), (bare + 8).div_ceil(5)] {
        let rig = Rig::stopped(&format!("qfactor=80 bitrate={bitrate}"));
        rig.steer(|manner| manner.accepts = Some(gst::Caps::new_empty_simple("image/x-j2c")));
        rig.start(&caps_of(&picture, ""));
        let boxed = rig.encode(buffer_of(&picture, 0));
        assert!(&boxed[4..8] == b"jp2c" && boxed.len() <= 5 * bitrate);
        assert_eq!(boxed.len() == bare + 8, bare + 8 <= 5 * bitrate);
    }
}

#[test]
fn changes_hold_from_the_next_frame_and_wait_for_no_earlier_one() {
    let picture = picture("I420", 320, 240, 4);
    let rig = Rig::new("tile-height=64", &caps_of(&picture, ""));
    let changes = [(0.0, 0u32), (0.0, 2000), (0.0, 500), (50.0, 0), (50.0, 9000), (0.0, 0), (99.0, 1000)];
    // A drain would never end.
    rig.steer(|manner| manner.blocks = true);
    for ((qfactor, bitrate), index) in changes.into_iter().zip(0..) {
        rig.element.set_properties(&[("qfactor", &qfactor), ("bitrate", &bitrate)]);
        rig.push(buffer_of(&picture, index));
    }
    rig.steer(|manner| manner.blocks = false);
    let coded: Vec<_> = rig.finish().iter().map(|buffer| bytes_of(buffer)).collect();
    let plain = |qfactor| on_cpu(&picture, &Settings { tile_height: 64, ..Settings::default() }, qfactor);
    assert!(coded[0] == plain(0.0) && coded[3] == plain(50.0) && coded[5] == coded[0]);
    // Under a cap, one byte of CAP holds a bound that suits any step.
    assert!(coded[4].len() == coded[3].len() && coded[4].iter().zip(&coded[3]).filter(|(a, b)| a != b).count() <= 1);
    [(1, 10_000), (2, 2500), (6, 5000)].into_iter().for_each(|(index, cap)| assert_fills(coded[index].len(), cap));
    let reports = rig.frame_reports();
    assert!(reports.iter().map(|report| report.target_bytes).eq(changes.map(|(_, bitrate)| 5 * u64::from(bitrate))));
    assert!(reports[0].base_step == 0.0 && reports[3].base_step == reports[4].base_step);
}

#[test]
fn a_capped_frame_is_never_split() {
    let pictures: Vec<_> = (0..9).map(|seed| picture("RGB", 100, 70, seed)).collect();
    let encode = |scheduling: &str| {
        let properties = format!("bitrate=600 tile-width=32 tile-height=32 {scheduling}");
        let rig = Rig::new(&properties, &caps_of(&pictures[0], ""));
        pictures.iter().zip(0..).for_each(|(picture, index)| rig.push(buffer_of(picture, index)));
        let coded: Vec<_> = rig.finish().iter().map(|buffer| bytes_of(buffer)).collect();
        assert!(rig.frame_reports().iter().all(|report| report.batch_rows == 3 * report.batch_frames), "{scheduling}");
        coded
    };
    let expected = encode("pipeline-depth=1 threads=1");
    expected.iter().for_each(|coded| assert_fills(coded.len(), 3000));
    for scheduling in ["row-batch-rows-max=1", "row-batch-target-tiles=29", "inflight-tiles=12", "inflight-tiles=77"] {
        assert!(encode(scheduling) == expected, "{scheduling}");
    }
}

#[test]
fn a_cap_that_cannot_be_kept_is_an_error_that_says_why() {
    let picture = picture("I420", 960, 540, 5);
    let cases = [
        ("bitrate=10", "", ["bitrate=10", "50 bytes", "headers alone take"]),
        ("bitrate=5000", "framerate=0/1", ["bitrate=5000", "frame rate", "duration"]),
        ("bitrate=5000 tile-height=64 inflight-tiles=8", "", ["inflight-tiles=8", "whole", "9 tiles"]),
        ("bitrate=5000 tile-height=64 memory-budget=2 backend=cpu", "", ["memory-budget=2", "960x540 needs", "MiB"]),
    ];
    for (properties, caps, words) in cases {
        let rig = Rig::new(properties, &caps_of(&picture, caps));
        assert!(rig.src.push(lasting(buffer_of(&picture, 0), None)).is_err());
        let errors = rig.texts(MessageType::Error);
        assert!(errors.len() == 1 && words.iter().all(|word| errors[0].contains(word)), "{properties}: {errors:?}");
    }
}

#[test]
fn a_segment_that_clips_a_frame_does_not_change_its_cap() {
    let (picture, ms) = (picture("I420", 320, 240, 6), ClockTime::from_mseconds);
    // Each is a timestamp and a duration: clipped here, clipped by a decoder, and with no duration to clip.
    let streams = [
        [(0, Some(40)), (40, Some(40)), (400, Some(40))],
        [(39, Some(1)), (40, Some(40)), (400, Some(1))],
        [(39, None), (40, None), (400, None)],
    ];
    for stream in streams {
        let (rig, mut segment) =
            (Rig::new("bitrate=2000", &caps_of(&picture, "")), gst::FormattedSegment::<ClockTime>::new());
        segment.set_start(ms(39));
        segment.set_stop(ms(401));
        rig.src.push_event(gst::event::Segment::new(&segment));
        for (pts, duration) in stream {
            let mut buffer = lasting(buffer_of(&picture, 0), duration.map(ms));
            buffer.make_mut().set_pts(ms(pts));
            rig.push(buffer);
            let coded = rig.pull();
            assert_fills(coded.size(), 10_000);
            assert!(coded.duration().unwrap() <= FRAME);
        }
    }
}

#[test]
fn a_buffer_too_short_for_its_headers_gets_a_frames_cap() {
    let picture = picture("I420", 320, 240, 7);
    let rig = Rig::new("bitrate=2000", &caps_of(&picture, ""));
    assert_fills(rig.encode(lasting(buffer_of(&picture, 1), Some(ClockTime::from_useconds(100)))).len(), 10_000);
}

#[test]
fn a_bitrate_set_while_playing_that_cannot_be_kept_is_a_warning_and_changes_nothing() {
    let picture = picture("I420", 320, 240, 8);
    let cases = [
        ("bitrate=2000", "", 10u32, "headers alone take"),
        ("qfactor=50", "framerate=0/1", 2000, "frame rate"),
        ("tile-height=64 inflight-tiles=2", "", 2000, "inflight-tiles=2"),
    ];
    for (properties, caps, bitrate, cause) in cases {
        let rig = Rig::new(properties, &caps_of(&picture, caps));
        let encode = |index| rig.encode(lasting(buffer_of(&picture, index), None));
        let (before, coded) = (rig.element.property::<u32>("bitrate"), encode(0));
        rig.element.set_property("bitrate", bitrate);
        assert!(encode(1) == coded && encode(2) == coded, "{properties}");
        assert_eq!(rig.element.property::<u32>("bitrate"), before);
        assert!(matches!(&rig.texts(MessageType::Warning)[..], [warning] if warning.contains(cause)), "{properties}");
    }
}

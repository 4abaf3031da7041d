//! The figures on the bus, held against what can be seen from outside.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use gst::prelude::*;
use gsthtj2k::metrics::{Bottleneck, FrameReport, Report, Stage, StatsReport};

use crate::leaks::is_alone_in_its_process;
use crate::rig::*;

fn system_clock_ns() -> u64 {
    gst::SystemClock::obtain().time().nseconds()
}

#[test]
fn frame_reports_match_the_buffers_and_add_up_to_the_stats() {
    let picture = picture("GRAY8", 256, 128, 1);
    let rig = Rig::new("levels=1 block-width=32 block-height=32 tile-width=128", &caps_of(&picture, ""));
    let (clock_before, utc_before) = (system_clock_ns(), SystemTime::now());
    (0..12).for_each(|index| rig.push(buffer_of(&picture, index + 10)));
    let buffers = rig.finish();
    let (clock_after, utc_after) = (system_clock_ns(), SystemTime::now());

    let messages: Vec<_> = rig.bus.iter().collect();
    let reports: Vec<_> = messages.iter().filter_map(|message| FrameReport::from_message(message)).collect();
    assert_eq!(reports.len(), 12);
    for ((report, buffer), index) in reports.iter().zip(&buffers).zip(0..) {
        assert_eq!(
            (report.frame_index, report.pts, report.running_time),
            (index, buffer.pts().map(u64::from), report.pts)
        );
        assert_eq!((report.input_bytes, report.codestream_bytes), (256 * 128, buffer.size() as u64));
        // Two tiles of four bands of 64x64.
        assert_eq!((report.tile_count, report.block_count), (2, 2 * 4 * 4));
        let FrameReport { queued_ns, submit_ns, start_ns, end_ns, complete_ns, .. } = *report;
        assert!(
            [clock_before - 2000, queued_ns, submit_ns, start_ns, end_ns, complete_ns, clock_after].is_sorted(),
            "{report:?}"
        );
        assert_eq!(report.frame_time(), Duration::from_nanos(complete_ns - queued_ns));
        assert!(
            report.timestamps().queued >= utc_before - Duration::from_millis(50)
                && report.timestamps().complete <= utc_after
        );
        assert!(report.batch_frames >= 1 && report.batch_rows == report.batch_frames && report.push_us > 0.0);
        assert_eq!(report.gpu_time().is_some(), report.backend == "cuda");
        let (longest, time) = report.longest_stages()[0];
        assert_eq!(report.stage_by_name(longest.name()), Some(time));
    }

    let stats = StatsReport::from_message(messages.last().unwrap()).expect("stats at EOS");
    let sum = |field: fn(&FrameReport) -> u64| reports.iter().map(field).sum::<u64>();
    assert_eq!(
        (stats.frame_count, stats.tile_count, stats.code_block_count),
        (12, 24, sum(|report| report.block_count))
    );
    assert_eq!(stats.codestream_bytes, sum(|report| report.codestream_bytes));
    assert_eq!(stats.plan_cache_hits, sum(|report| report.plan_cache_hit.into()));
    let batches: Vec<_> = reports.chunk_by(|a, b| a.batch_index == b.batch_index).collect();
    assert!(
        batches.len() as u64 == stats.chunk_count
            && batches.iter().all(|batch| batch[0].batch_frames == batch.len() as u64)
    );
    assert_eq!(stats.hardware_time(), batches.iter().map(|batch| batch[0].duration()).sum());
    assert!((stats.bitrate / (stats.codestream_bytes as f64 * 8.0 / 1000.0 / 0.48) - 1.0).abs() < 1e-9);
    let slowest = reports.iter().map(|report| report.total_us).fold(0.0, f64::max);
    assert!((stats.latency_max_us / slowest - 1.0).abs() < 0.01 && stats.latency_p50_us <= stats.latency_p99_us);

    rig.stop();
    assert_eq!(rig.stats().codestream_bytes, stats.codestream_bytes, "the property outlasts the stream");
}

#[test]
fn the_bus_and_the_json_have_the_same_fields() {
    let messages = Line::new("videotestsrc num-buffers=1 ! timecodestamper ! htj2kenc ! fakesink").play();
    let mut names = Vec::new();
    for (message, report) in messages.iter().filter_map(|message| Some((message, Report::from_message(message)?))) {
        let (structure, json) = (message.structure().unwrap(), serde_json::to_value(&report).unwrap());
        assert_eq!(json["message"], structure.name().as_str());
        assert!(json.as_object().unwrap().keys().skip(1).eq(structure.fields().map(|name| name.as_str())));
        for (name, value) in structure.iter() {
            assert!(!name.ends_with("-us") || value.is::<f64>(), "{name}");
            assert!(!(name.ends_with("-ns") || name.ends_with("-count")) || value.is::<u64>(), "{name}");
        }
        assert_eq!(serde_json::from_value::<Report>(json).unwrap(), report);
        names.push(structure.name().to_string());
    }
    assert!(names.iter().any(|name| name == "htj2k-frame") && names.last().unwrap() == "htj2k-stats");
}

#[test]
fn profiling_gives_each_stage_with_work_its_own_time() {
    let picture = picture("RGB", 256, 256, 2);
    let rig = Rig::new("backend=cpu qfactor=80 profile-stages=true", &caps_of(&picture, ""));
    rig.push(buffer_of(&picture, 0));
    rig.finish();
    let report = &rig.frame_reports()[0];
    for (stage, time) in report.stages() {
        assert_eq!(time.is_zero(), matches!(stage, Stage::Upload | Stage::Download), "{stage:?}");
    }
}

#[test]
fn parallelism_is_at_most_one_at_depth_one_and_more_at_three() {
    // Other tests would keep the process's workers busy.
    if !is_alone_in_its_process("metrics::parallelism_is_at_most_one_at_depth_one_and_more_at_three") {
        return;
    }
    let picture = picture("I420", 640, 360, 3);
    let parallelism = |depth| {
        let rig =
            Rig::new(&format!("backend=cpu row-batch-target-tiles=1 pipeline-depth={depth}"), &caps_of(&picture, ""));
        let buffer = buffer_of(&picture, 0);
        (0..40).for_each(|index| rig.push(stamped(buffer.copy(), index)));
        rig.finish();
        assert!(rig.stats().max_observed_inflight_tiles <= depth);
        rig.stats().effective_parallelism
    };
    assert!((f64::MIN_POSITIVE..=1.0).contains(&parallelism(1)));
    assert!(eventually("batches overlap", || Some(parallelism(3)).filter(|&three| three > 1.0)) <= 3.0);
}

#[test]
fn the_bottleneck_is_compute_when_the_encoder_holds_upstream_back() {
    let picture = picture("I420", 640, 360, 4);
    let rig = Rig::new("backend=cpu stats-interval=0", &caps_of(&picture, "framerate=100000/1"));
    let buffer = gst::Buffer::from_slice(bytes_of(&buffer_of(&picture, 0)));
    eventually("a verdict of compute", || {
        (0..20).for_each(|_| rig.push(buffer.clone()));
        Some(rig.stats()).filter(|stats| stats.bottleneck == Bottleneck::Compute && stats.load > 0.5)
    });
}

#[test]
fn a_stall_shows_while_no_frame_flows() {
    let picture = picture("GRAY8", 16, 16, 5);
    let rig = Rig::new("stats-interval=100000", &caps_of(&picture, ""));
    rig.element.set_property("stats-interval", 20u32);
    let next_where = |what, holds: fn(&StatsReport) -> bool| {
        eventually(what, || rig.bus.iter().filter_map(|message| StatsReport::from_message(&message)).find(holds))
    };
    rig.encode(buffer_of(&picture, 0));
    let stats = next_where("a stopped source", |stats| stats.frame_count == 1 && stats.last_output_age_us > 2e5);
    assert_eq!((stats.bottleneck, stats.fps, stats.upstream_blocked_us), (Bottleneck::Upstream, 0.0, 0.0));
    assert!(stats.last_input_age_us >= stats.last_output_age_us);

    rig.steer(|manner| manner.blocks = true);
    std::thread::scope(|scope| {
        scope.spawn(|| (1..).find(|&index| rig.src.push(buffer_of(&picture, index)).is_err()));
        let stats = next_where("a blocked sink", |stats| {
            stats.upstream_blocked_us > 2e5 && stats.last_input_age_us > 2e5 && stats.load == 0.0
        });
        rig.stop();
        assert_eq!((stats.bottleneck, stats.frame_count), (Bottleneck::Downstream, 1));
    });
}

#[test]
fn missing_frames_are_counted_from_timestamps_within_a_segment() {
    let picture = picture("GRAY8", 16, 16, 6);
    let rig = Rig::new("", &caps_of(&picture, ""));
    [0, 1, 4, 5, 7].into_iter().for_each(|index| rig.push(buffer_of(&picture, index)));
    rig.flush();
    rig.push(buffer_of(&picture, 100));
    assert_eq!(rig.stats().frames_missing, 3);
}

#[test]
fn messages_can_be_switched_off() {
    let messages =
        Line::new("videotestsrc num-buffers=3 ! htj2kenc post-messages=false stats-interval=0 ! fakesink").play();
    assert!(messages.iter().all(|message| Report::from_message(message).is_none()));
}

#[test]
fn posting_stops_at_4096_unread_messages_until_some_are_read() {
    let picture = picture("GRAY8", 4, 4, 7);
    let (rig, buffer) = (Rig::new("stats-interval=0", &caps_of(&picture, "")), buffer_of(&picture, 0));
    (0..4200).for_each(|index| rig.push(stamped(buffer.copy(), index)));
    rig.src.peer_query(&mut gst::query::Drain::new());
    assert_eq!(rig.stats().messages_dropped, 104);

    rig.stop();
    rig.start(&caps_of(&picture, ""));
    rig.push(buffer.clone());
    rig.src.peer_query(&mut gst::query::Drain::new());
    assert_eq!((rig.stats().messages_dropped, rig.frame_reports().len()), (1, 4096), "the bound outlasts a restart");
    rig.push(buffer);
    rig.finish();
    assert_eq!(rig.frame_reports().iter().map(|report| report.frame_index).collect::<Vec<_>>(), [1]);
}

/// Frames this small follow each other closely enough for their messages to be put off.
#[test]
fn a_bursts_messages_all_come_in_order_with_no_frame_or_event_after_it() {
    let picture = picture("GRAY8", 4, 4, 7);
    let (rig, buffer) = (Rig::new("stats-interval=3600000", &caps_of(&picture, "")), buffer_of(&picture, 0));
    (0..500).for_each(|index| rig.push(stamped(buffer.copy(), index)));
    let mut indices = Vec::new();
    eventually("the last message", || {
        indices.extend(rig.frame_reports().iter().map(|report| report.frame_index));
        (indices.len() >= 500).then_some(())
    });
    assert!(indices.into_iter().eq(0..500));
}

#[test]
fn frame_reports_reach_the_debug_log_without_a_global_subscriber() {
    let picture = picture("GRAY8", 16, 16, 8);
    let rig = Rig::new("name=logged post-messages=false", &caps_of(&picture, ""));
    rig.encode(buffer_of(&picture, 0));
    rig.src.peer_query(&mut gst::query::Drain::new());

    let lines = Arc::new(Mutex::new(Vec::new()));
    gst::log::remove_default_log_function();
    let function = gst::log::add_log_function({
        let lines = lines.clone();
        move |_, level, _, _, _, object, message| {
            let object = object.map(|object| object.to_string()).unwrap_or_default();
            lines.lock().unwrap().push((level, format!("<{object}> {}", message.get().unwrap())))
        }
    });
    gst::log::set_active(true);
    gst::log::set_threshold_for_name("htj2kenc", gst::DebugLevel::Log);
    rig.push(buffer_of(&picture, 1));
    rig.finish();
    gst::log::unset_threshold_for_name("htj2kenc");
    gst::log::remove_log_function(function);

    let lines = lines.lock().unwrap();
    let has = |level, words: [&str; 2]| {
        lines.iter().any(|line| line.0 == level && words.iter().all(|word| line.1.contains(word)))
    };
    assert!(
        has(gst::DebugLevel::Log, ["<logged>", "frame_index: 1,"])
            && has(gst::DebugLevel::Debug, ["batch{index=1 ", "done"])
    );
    assert!(!tracing::dispatcher::get_default(|dispatch| !dispatch.is::<tracing::subscriber::NoSubscriber>()));
}

#[test]
fn a_frame_is_late_if_it_takes_longer_than_the_reported_latency() {
    let picture = picture("GRAY8", 16, 16, 9);
    // No frame is coded in a nanosecond, and none takes an hour.
    for (framerate, late) in [("1000000000/1", 3), ("1/3600", 0)] {
        let rig = Rig::new("", &caps_of(&picture, &format!("framerate={framerate}")));
        (0..3).for_each(|index| rig.push(buffer_of(&picture, index)));
        rig.finish();
        assert_eq!(rig.stats().late_frames, late);
    }
}

#[test]
fn a_short_or_long_buffer_adds_no_missing_frames() {
    let picture = picture("GRAY8", 16, 16, 10);
    for caps in ["", "framerate=0/1"] {
        let rig = Rig::new("", &caps_of(&picture, caps));
        for (index, duration) in [(0, FRAME), (1, FRAME / 400), (2, FRAME * 3), (5, FRAME), (8, FRAME)] {
            let mut buffer = buffer_of(&picture, index);
            buffer.make_mut().set_duration(duration);
            rig.push(buffer);
        }
        assert_eq!(rig.stats().frames_missing, 2, "{caps}");
    }
}

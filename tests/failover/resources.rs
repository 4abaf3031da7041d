//! What the element takes from CUDA, and gives back.

use gst::prelude::*;

use crate::common::picture::Picture;
use crate::emulator::Emulator;
use crate::rig::*;
use crate::stress::{stress, stress_at_once};
use crate::{Clip, PROPERTIES};

#[test]
fn nothing_starts_cuda_before_a_stream_that_may_use_it() {
    let (emulator, clip) = (Emulator::take(), Clip::new(2));
    let before = emulator.calls();
    let rig = Rig::stopped("backend=cuda");
    rig.element.set_state(gst::State::Ready).unwrap();
    assert!(!rig.src.peer_query_caps(None).is_empty() && rig.stats().frame_count == 0);
    assert!(clip.play(&clip.rig("backend=cpu")) == clip.coded);
    assert_eq!(emulator.calls(), before);
}

#[test]
fn the_proposed_pool_is_pinned_and_read_in_place() {
    let (emulator, clip) = (Emulator::take(), Clip::new(1));
    let (objects, rig, raw) =
        (emulator.live_objects(), clip.rig("backend=cuda"), bytes_of(&buffer_of(&clip.pictures[0], 0)));
    let mut query = gst::query::Allocation::new(Some(&caps_of(&clip.pictures[0], "")), true);
    assert!(rig.src.peer_query(&mut query));
    let (pool, pinned) = (query.allocation_pools().next().unwrap().0.unwrap(), emulator.pinned_bytes());
    pool.set_active(true).unwrap();
    assert!(emulator.pinned_bytes() >= pinned + 2 * raw.len());

    let mut calls_for_allocation = 0;
    for _ in 0..5 {
        let before = emulator.calls();
        let mut buffer = pool.acquire_buffer(None).unwrap();
        calls_for_allocation += emulator.calls() - before;
        buffer.make_mut().copy_from_slice(0, &raw).unwrap();
        assert!(rig.encode(buffer) == clip.coded[0]);
        rig.src.peer_query(&mut gst::query::Drain::new());
    }
    assert_eq!(
        (calls_for_allocation, rig.stats().prepare_submit_us),
        (0, 0.0),
        "buffers come round again, and none is staged"
    );

    drop(rig);
    assert_eq!(pool.acquire_buffer(None).unwrap().size(), raw.len());
    drop((pool, query));
    assert_eq!(emulator.live_objects(), objects);
}

#[test]
fn memory_that_comes_round_again_is_pinned_until_it_is_freed() {
    let (emulator, picture) = (Emulator::take(), picture("GRAY16_LE", 512, 256, 1));
    let (objects, frame) = (emulator.live_objects(), buffer_of(&picture, 0));
    // With no levels and so coarse a step, the emulator has little to do.
    let rig = Rig::new("backend=cuda levels=0 qfactor=1 stats-interval=0", &caps_of(&picture, ""));
    let expected = rig.encode(frame.copy_deep().unwrap());
    let staging_us = |buffer: gst::Buffer| {
        let before = rig.stats().prepare_submit_us;
        assert!(rig.encode(buffer) == expected);
        rig.stats().prepare_submit_us - before
    };
    let unpinned = emulator.pinned_bytes();
    assert!((0..15).all(|_| staging_us(frame.copy()) > 0.0));
    eventually("the memory is read in place", || (staging_us(frame.copy()) == 0.0).then_some(()));
    let pinned = emulator.pinned_bytes();
    assert!(pinned >= unpinned + frame.size());
    drop(frame);
    eventually("it is unpinned", || (emulator.pinned_bytes() < pinned).then_some(()));
    drop(rig);
    eventually("nothing is left", || (emulator.live_objects() == objects).then_some(()));
}

fn live_rig(properties: &str, picture: &Picture) -> Rig {
    let rig = Rig::stopped(properties);
    rig.src.add_probe(gst::PadProbeType::QUERY_UPSTREAM, |_, probe| {
        let Some(gst::QueryViewMut::Latency(query)) = probe.query_mut().map(|query| query.view_mut()) else {
            return gst::PadProbeReturn::Ok;
        };
        query.set(true, FRAME, None::<gst::ClockTime>);
        gst::PadProbeReturn::Handled
    });
    rig.start(&caps_of(picture, ""));
    rig
}

#[test]
fn a_live_stream_runs_on_the_cpu_while_the_kernels_compile_and_then_takes_little_memory() {
    let (emulator, clip) = (Emulator::take(), Clip::new(3));
    let backend_of = |rig: &Rig, index: usize| {
        assert!(rig.encode(buffer_of(&clip.pictures[index], 0)) == clip.coded[index]);
        eventually("a report", || rig.frame_reports().pop()).backend
    };
    emulator.hold_compiler(true);
    let first = live_rig(PROPERTIES, &clip.pictures[0]);
    assert!((0..3).all(|index| backend_of(&first, index) == "cpu"));
    emulator.hold_compiler(false);
    eventually("the GPU takes over", || (backend_of(&first, 0) == "cuda").then_some(()));
    let for_live = emulator.device_bytes();
    assert_eq!(backend_of(&live_rig(PROPERTIES, &clip.pictures[0]), 0), "cuda");
    assert_eq!((first.stats().gpu_faults, first.texts(gst::MessageType::Warning).len()), (0, 0));

    let from_file = clip.rig("");
    assert!(backend_of(&from_file, 0) == "cuda" && emulator.device_bytes() > 4 * for_live);
}

#[test]
fn a_budget_bounds_the_gpus_memory() {
    let emulator = Emulator::take();
    let (picture, before) = (picture("GRAY8", 512, 512, 1), emulator.device_bytes());
    let held = |budget| {
        let rig = Rig::new(
            &format!("backend=cuda levels=1 tile-width=128 tile-height=128 memory-budget={budget}"),
            &caps_of(&picture, ""),
        );
        (0..2).for_each(|index| rig.push(buffer_of(&picture, index)));
        rig.finish();
        emulator.device_bytes() - before
    };
    let (bounded, unbounded) = (held(1), held(0));
    assert!(bounded <= 1 << 20 && unbounded > 1 << 20, "{bounded} and {unbounded}");
}

#[test]
fn a_seeded_mix_of_events_leaves_nothing_behind() {
    let emulator = Emulator::take();
    let before = emulator.live_objects();
    stress("backend=cuda", 0..2, 6);
    stress_at_once("backend=cuda", 2);
    assert_eq!(emulator.live_objects(), before);
}

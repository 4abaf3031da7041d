//! Starting, stopping, and running for long.

use gst::prelude::*;
use gsthtj2k::codec::encode::Settings;

use crate::common::encode::on_cpu;
use crate::leaks::*;
use crate::rig::*;
use crate::stress::{stress, stress_at_once};

#[test]
fn a_seeded_mix_of_events_loses_and_repeats_nothing() {
    stress("", 0..8, 40);
}

#[test]
#[ignore = "takes minutes"]
fn soak_of_seeded_mixes() {
    stress("", 8..200, 100);
}

#[test]
fn many_encoders_start_and_stop_at_once() {
    stress_at_once("", 8);
}

#[test]
fn a_thousand_held_buffers_stall_nothing_and_outlive_the_element() {
    let pictures: Vec<_> = (0..3).map(|seed| picture("I420", 32, 32, seed)).collect();
    let rig = Rig::new("", &caps_of(&pictures[0], ""));
    (0..1000).for_each(|index| rig.push(buffer_of(&pictures[index % 3], index as u64)));
    let (buffers, element) = (rig.finish(), rig.element.downgrade());
    rig.stop();
    rig.bus.set_flushing(true);
    drop(rig);
    assert!(element.upgrade().is_none(), "something still refers to the element");
    let expected = pictures.iter().map(|picture| on_cpu(picture, &Settings::default(), 0.0));
    assert!(buffers.iter().map(|buffer| bytes_of(buffer)).eq(expected.cycle().take(1000)));
}

#[test]
fn a_thousand_starts_and_stops_leave_the_process_flat() {
    if is_alone_in_its_process("life_cycle::a_thousand_starts_and_stops_leave_the_process_flat") {
        start_and_stop_a_thousand_times("backend=cpu");
    }
}

#[test]
#[ignore = "takes minutes"]
fn soak_of_a_million_frames_leaves_the_process_flat() {
    if is_alone_in_its_process("life_cycle::soak_of_a_million_frames_leaves_the_process_flat") {
        encode_a_million_frames("backend=cpu");
    }
}

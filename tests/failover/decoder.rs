//! What a fault does to `htj2kdec`.

use gst::MessageType;

use crate::emulator::{Emulator, LAUNCH_FAILED, OUT_OF_MEMORY};
use crate::rig::picture;
use crate::streams::{decoder, encoded, picture_in, stats};

#[test]
fn in_auto_a_fault_at_any_call_loses_no_frame_and_no_field() {
    let emulator = Emulator::take();
    let sources: Vec<_> = (0..2).map(|seed| picture("GRAY8", 24, 16, seed)).collect();
    let (fields, labels) = encoded(&sources, "levels=1 preset=low-latency", "interlace-mode=interleaved");
    // Gives the back end that the stream ended on, and its warnings.
    let play = |case: &str| {
        let rig = decoder("backend=auto cuda-device-id=0 pipeline-depth=1 row-batch-target-tiles=1", &labels);
        fields.iter().for_each(|field| rig.push(field.clone()));
        let (frames, caps) = (rig.finish(), gst::prelude::PadExt::current_caps(&rig.sink).unwrap());
        assert!(frames.iter().map(|frame| picture_in(frame, &caps)).eq(sources.iter().cloned()), "{case}");
        assert_eq!(stats(&rig.element).frames_damaged, 0, "{case}");
        (stats(&rig.element).common.backend, rig.texts(MessageType::Warning))
    };
    let before = emulator.calls();
    assert_eq!(play("no fault"), ("cuda".into(), vec![]));
    let (calls, mut faults_met) = (emulator.calls() - before, 0);
    for call in 0..calls {
        let (count, status) = if call % 2 == 0 { (1, OUT_OF_MEMORY) } else { (u64::MAX, LAUNCH_FAILED) };
        emulator.fail(call, count, status);
        let (_, warnings) = play(&format!("call {call} with {status}"));
        assert!(warnings.iter().all(|warning| warning.starts_with("Decoding on the CPU")), "{warnings:?}");
        faults_met += warnings.len() as u64;
    }
    emulator.heal();
    assert!(faults_met > calls / 2, "{faults_met} of {calls}");
}

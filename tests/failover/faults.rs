//! What a fault does to the stream and to the bus.

use std::time::Duration;

use gst::MessageType;
use gst::prelude::*;
use gsthtj2k::clock::Clock;
use gsthtj2k::metrics::FrameReport;

use crate::emulator::{Emulator, LAUNCH_FAILED, NO_ANSWER, OUT_OF_MEMORY};
use crate::leaks::is_alone_in_its_process;
use crate::rig::*;
use crate::{Clip, PROPERTIES};

/// The calls of a stream's start, and those of all its frames.
fn count_calls(emulator: &Emulator, clip: &Clip, properties: &str) -> [u64; 2] {
    let before = emulator.calls();
    let rig = clip.rig(properties);
    let started = emulator.calls();
    assert!(clip.play(&rig) == clip.coded && rig.frame_reports().iter().all(|report| report.backend == "cuda"));
    [started - before, emulator.calls() - started]
}

#[test]
fn in_auto_a_fault_at_any_call_loses_no_frame() {
    let (emulator, clip) = (Emulator::take(), Clip::new(3));
    for properties in ["cuda-device-id=0 pipeline-depth=1 row-batch-target-tiles=1", "cuda-device-id=0"] {
        let (calls, mut faults_met) = (count_calls(&emulator, &clip, properties).iter().sum(), 0);
        for (call, (count, status)) in
            (0..calls).flat_map(|call| [(call, (1, OUT_OF_MEMORY)), (call, (u64::MAX, LAUNCH_FAILED))])
        {
            emulator.fail(call, count, status);
            let rig = clip.rig(properties);
            assert!(clip.play(&rig) == clip.coded, "call {call} with {status}");
            let messages: Vec<_> = rig.bus.iter().collect();
            let count_of = |kind| messages.iter().filter(|message| message.type_() == kind).count();
            let used_the_cpu = messages
                .iter()
                .filter_map(|message| FrameReport::from_message(message))
                .any(|report| report.backend == "cpu");
            assert_eq!(
                (count_of(MessageType::Error), count_of(MessageType::Warning)),
                (0, used_the_cpu.into()),
                "call {call} with {status}"
            );
            faults_met += u64::from(used_the_cpu);
        }
        emulator.heal();
        assert!(faults_met > calls, "{faults_met} of twice {calls}");
    }
}

#[test]
fn with_cuda_a_fault_at_any_call_is_one_error_after_the_finished_frames() {
    const STRICT: &str = "backend=cuda pipeline-depth=1 row-batch-target-tiles=1";
    let (emulator, clip) = (Emulator::take(), Clip::new(3));
    let [at_start, in_stream] = count_calls(&emulator, &clip, STRICT);
    let mut lengths = Vec::new();
    for call in 0..in_stream {
        emulator.fail(at_start + call, u64::MAX, LAUNCH_FAILED);
        let rig = clip.rig(STRICT);
        let (coded, errors) = (clip.play(&rig), rig.texts(MessageType::Error));
        assert!(
            clip.coded.starts_with(&coded) && errors.len() == usize::from(coded.len() < 3),
            "call {call}: {errors:?}"
        );
        assert!(errors.iter().all(|error| error.contains("CUDA_ERROR_LAUNCH_FAILED")), "{errors:?}");
        lengths.push(coded.len());
    }
    assert!((0..3).all(|length| lengths.contains(&length)), "{lengths:?}");
}

#[test]
fn several_encoders_fail_over_at_once_and_return() {
    let (emulator, clip) = (Emulator::take(), Clip::new(1));
    let rigs: Vec<_> = (0..4).map(|_| clip.rig("stats-interval=0 post-messages=false")).collect();
    let all_encode_on = |backend: &str| {
        rigs.iter().for_each(|rig| rig.push(buffer_of(&clip.pictures[0], 0)));
        assert!(rigs.iter().all(|rig| bytes_of(&rig.pull()) == clip.coded[0]));
        rigs.iter().all(|rig| rig.stats().backend == backend)
    };
    assert!(all_encode_on("cuda"));
    emulator.fail(0, u64::MAX, OUT_OF_MEMORY);
    assert!(all_encode_on("cpu"));
    assert!(
        rigs.iter()
            .map(Rig::stats)
            .all(|stats| stats.gpu_faults == 1 && stats.fallback_reason.contains("OUT_OF_MEMORY"))
    );
    emulator.heal();
    eventually("all return to the GPU", || all_encode_on("cuda").then_some(()));
    assert!(all_encode_on("cuda"));
    for rig in &rigs {
        rig.finish();
        let told = rig.bus.iter_filtered(&[MessageType::Error, MessageType::Warning, MessageType::Info]);
        let told: Vec<_> = told.map(|message| text_of(&message)).collect();
        assert!(
            told.len() == 2 && told[0].contains("until the GPU works again") && told[1].contains("on the GPU again"),
            "{told:?}"
        );
        assert_eq!(rig.stats().fallback_reason, "");
    }
}

/// What a hung GPU holds is never freed, which would disturb the other tests.
#[test]
fn a_gpu_that_stops_answering_loses_no_frame() {
    if !is_alone_in_its_process("faults::a_gpu_that_stops_answering_loses_no_frame") {
        return;
    }
    let (emulator, clip) = (Emulator::take(), Clip::new(6));
    let rig = clip.rig("");
    rig.encode(buffer_of(&clip.pictures[0], 0));
    emulator.fail(0, u64::MAX, NO_ANSWER);
    rig.push(buffer_of(&clip.pictures[0], 1));
    eventually("the wait times out", || {
        Clock::global().advance(Duration::from_secs(10));
        (rig.stats().backend == "cpu").then_some(())
    });
    assert!(bytes_of(&rig.pull()) == clip.coded[0] && clip.play(&rig) == clip.coded);
    assert!(matches!(&rig.texts(MessageType::Warning)[..], [warning] if warning.contains("from here on")));
}

/// CUDA 12.0 has no 226 or 721, and no version has 12345. By cuda.h, the first four need a new process.
#[test]
fn any_status_code_fails_over() {
    let (emulator, clip) = (Emulator::take(), Clip::new(1));
    let (fatal, passing) = ("from here on", "until the GPU works again");
    for (status, outlook) in [(226, fatal), (721, fatal), (810, fatal), (911, fatal), (12345, passing)] {
        emulator.heal();
        let rig = clip.rig("");
        rig.encode(buffer_of(&clip.pictures[0], 0));
        emulator.fail(0, u64::MAX, status);
        assert!(clip.play(&rig) == clip.coded);
        let warnings = rig.texts(MessageType::Warning);
        assert!(matches!(&warnings[..], [text] if text.contains(outlook) && text.contains(&format!("({status})"))));
    }
}

#[test]
fn running_out_of_pinned_memory_is_no_fault() {
    let (emulator, clip) = (Emulator::take(), Clip::new(4));
    for limit in [0, 1 << 10, 20 << 10, 100 << 10, 200 << 10] {
        emulator.limit_pinned(limit);
        let rig = clip.rig("");
        assert!(clip.play(&rig) == clip.coded && rig.texts(MessageType::Warning).is_empty(), "{limit}");
        assert_eq!((&*rig.stats().backend, rig.stats().gpu_faults), ("cuda", 0), "{limit}");
    }
}

/// A toolkit's stub is a `libcuda.so` with no working function. An empty library stands in for it here.
#[test]
fn a_stub_library_on_the_path_does_not_hide_the_driver() {
    const NAME: &str = "faults::a_stub_library_on_the_path_does_not_hide_the_driver";
    if std::env::var_os("WITH_STUB").is_some() {
        let clip = Clip::new(1);
        return assert!(clip.play(&clip.rig("backend=cuda")) == clip.coded);
    }
    let stubs = tempfile::tempdir().unwrap();
    let mut compiler = std::process::Command::new("g++");
    compiler.args(["-shared", "-x", "c++", "/dev/null", "-o", "libcuda.so"]).current_dir(&stubs);
    assert!(compiler.status().unwrap().success());
    let path = std::env::join_paths([stubs.path(), crate::emulator::folder()]).unwrap();
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", NAME]).env("WITH_STUB", "1").env("LD_LIBRARY_PATH", path).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

#[test]
#[allow(unsafe_code)]
fn an_unusable_gpu_is_named_with_its_cause() {
    if !is_alone_in_its_process("faults::an_unusable_gpu_is_named_with_its_cause") {
        return;
    }
    let (_emulator, clip) = (Emulator::take(), Clip::new(1));
    let cases = [
        ("cuda-device-id=3", ("EMULATED_CAPABILITY", "90"), "cuda-device-id=3 names no GPU"),
        ("", ("EMULATED_CAPABILITY", "61"), "the GPU is too old"),
        ("", ("EMULATED_DRIVER_VERSION", "11080"), "the NVIDIA driver is too old"),
    ];
    for (properties, (name, value), cause) in cases {
        // SAFETY: This test is alone in its process, and no element of it is running.
        unsafe { std::env::set_var(name, value) };
        let strict = Rig::stopped(&format!("{PROPERTIES} backend=cuda {properties}"));
        assert!(strict.element.set_state(gst::State::Paused).is_err());
        assert!(matches!(&strict.texts(MessageType::Error)[..], [error] if error.contains(cause)));

        let rig = clip.rig(properties);
        assert!(clip.play(&rig) == clip.coded && rig.stats().fallback_reason.contains(cause));
        assert!(text_of(&rig.bus.pop_filtered(&[MessageType::Warning, MessageType::Info]).unwrap()).contains(cause));
    }
}

//! Starting, stopping, and running for long, on the GPU.

use crate::leaks::*;
use crate::stress::{stress, stress_at_once};

#[test]
#[ignore = "needs a GPU"]
fn gpu_loses_and_repeats_nothing_in_a_seeded_mix_of_events() {
    stress("backend=cuda", 0..8, 40);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_serves_many_encoders_that_start_and_stop_at_once() {
    stress_at_once("backend=cuda", 16);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_leaves_the_process_flat_after_a_thousand_starts_and_stops() {
    if is_alone_in_its_process("life_cycle::gpu_leaves_the_process_flat_after_a_thousand_starts_and_stops") {
        assert_gpu_memory_flat(|| start_and_stop_a_thousand_times("backend=cuda"));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_soak_of_a_million_frames_leaves_the_process_flat() {
    if is_alone_in_its_process("life_cycle::gpu_soak_of_a_million_frames_leaves_the_process_flat") {
        assert_gpu_memory_flat(|| encode_a_million_frames("backend=cuda"));
    }
}

/// The figure is the whole GPU's, so this needs `--test-threads=1`.
fn assert_gpu_memory_flat(work: impl FnOnce()) {
    // It also keeps the primary context alive, which would otherwise take a leak with it.
    let context = cudarc::driver::CudaContext::new(0).unwrap();
    let free_mib = || context.bind_to_thread().and_then(|()| cudarc::driver::result::mem_get_info()).unwrap().0 >> 20;
    stress("backend=cuda", 0..1, 4);
    let before = free_mib();
    work();
    assert!(free_mib() + 16 >= before, "{before} MiB were free, and {} are", free_mib());
}

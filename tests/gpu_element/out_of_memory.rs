//! Another program takes all of the GPU's memory.
#![allow(unsafe_code)]

use cudarc::driver::{CudaContext, CudaSlice};

use crate::rig::*;

/// Holds all that can be had, in ever smaller pieces.
fn hoard() -> Vec<CudaSlice<u8>> {
    let (stream, mut held) = (CudaContext::new(0).unwrap().default_stream(), Vec::new());
    for bytes in [8 << 30, 256 << 20, 8 << 20, 1 << 20] {
        // SAFETY: the memory is never read.
        held.extend(std::iter::from_fn(|| unsafe { stream.alloc::<u8>(bytes) }.ok()));
    }
    stream.synchronize().unwrap();
    held
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_out_of_memory_in_mid_stream_loses_no_frame_and_passes() {
    let (small, large) = (picture("I420", 64, 64, 1), picture("I422_10LE", 3840, 2160, 1));
    let expected = Rig::new("backend=cpu", &caps_of(&large, "")).encode(buffer_of(&large, 0));
    let rig = Rig::new("", &caps_of(&small, ""));
    rig.encode(buffer_of(&small, 0));
    assert_eq!(rig.stats().backend, "cuda");

    let held = hoard();
    rig.set_caps(&caps_of(&large, ""));
    assert!(rig.encode(buffer_of(&large, 1)) == expected);
    let stats = rig.stats();
    assert!(stats.backend == "cpu" && stats.fallback_reason.contains("out of memory"), "{stats:?}");

    drop(held);
    CudaContext::new(0).unwrap().synchronize().unwrap();
    let is_back = |index| {
        assert!(rig.encode(buffer_of(&large, index)) == expected);
        let stats = rig.stats();
        stats.backend == "cuda" && stats.fallback_reason.is_empty()
    };
    assert!((2..5000).any(is_back));
}

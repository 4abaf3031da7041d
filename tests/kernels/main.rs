//! The CUDA back end writes the CPU back end's bytes: with its kernels emulated on the host, and on a real GPU.

#[path = "../common/mod.rs"]
mod common;
#[path = "../emulator/mod.rs"]
mod emulator;

mod equal_bytes;
mod link;
mod rate_control;
mod sharing;

use gsthtj2k::cuda::{CudaBackend, Gpu};

fn backend() -> CudaBackend {
    CudaBackend::new(Gpu::open(0).unwrap(), 0)
}

/// A sanitizer needs the small cases, or the kernels miss the deadline for a hung GPU.
fn gpu_effort() -> u32 {
    std::env::var("TEST_EFFORT").map_or(4, |effort| effort.parse().unwrap())
}

/// Runs each check on the emulator, and as an ignored test on the GPU. One process can do only one of the two.
macro_rules! on_both {
    ($($module:ident: [$($check:ident),+ $(,)?]),+ $(,)?) => {
        mod emulated {
            $($(#[test]
            fn $check() {
                let _emulator = super::emulator::Emulator::take();
                super::$module::$check(&super::backend(), 1);
            })+)+
        }

        mod gpu {
            $($(#[test]
            #[ignore = "needs a GPU"]
            fn $check() {
                let backend = super::backend();
                assert_ne!(gsthtj2k::engine::Hardware::device(&backend), "Emulated GPU");
                super::$module::$check(&backend, super::gpu_effort());
            })+)+
        }
    };
}

on_both! {
    equal_bytes: [
        every_format, tiny_sizes, hard_inputs, random_cases, aligned_rows, large_packets, batches, profiled_stages,
    ],
    link: [unused_bits_stay_off_the_link, pinned_frames_need_no_staging],
    rate_control: [random_caps, random_targets, sampled_errors, broadcast_caps, capped_and_fixed_in_one_batch],
}

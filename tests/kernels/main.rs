//! The CUDA back end writes the CPU back end's bytes: with its kernels emulated on the host, and on a real GPU.

#[path = "../common/mod.rs"]
mod common;
#[path = "../emulator/mod.rs"]
mod emulator;

mod equal_bytes;
mod link;
mod rate_control;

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
    rate_control: [random_caps, broadcast_caps, capped_and_fixed_in_one_batch],
}

#[test]
fn output_that_is_never_given_back_pins_only_so_much() {
    use common::picture::Content;
    let emulator = emulator::Emulator::take();
    let job = common::cases::Case::new("GRAY8", 4, 4, Content::Noise).with(|s| s.levels = Some(0)).job();
    let (batch, mut slot) = (job.batch(&vec![job.parts(1).remove(0); 32]), job.slot(&backend()));
    // Each takes at least 64 KiB if it is pinned.
    let held: Vec<_> = (0..270).flat_map(|_| slot.run(&batch).unwrap().0).collect();
    assert!((500..=513).contains(&(emulator.pinned_bytes() >> 20)));
    let past_the_limit = slot.run(&batch).unwrap().1;
    assert!(!past_the_limit.cache_hit && !past_the_limit.host.allocation.is_zero());

    drop(slot);
    let expected = job.encode(&gsthtj2k::cpu::CpuBackend::new(1));
    assert!(
        held.into_iter().all(|body| gsthtj2k::codec::Codestream::assemble(&job.plan, vec![body]).as_ref() == expected)
    );
    assert_eq!(emulator.live_objects(), 0);
}

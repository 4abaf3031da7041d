//! A trial that gave other numbers than the CPU's would lead to other steps, and so to other bytes.

use gsthtj2k::codec::encode::Preset;
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::engine::Backend;
use gsthtj2k::task::encode::Encode;

use crate::common::cases::{Case, random_capped};
use crate::common::encode::Job;
use crate::common::picture::Content;
use crate::equal_bytes::{assert_same_output, check_batch};

pub fn random_caps(backend: &dyn Backend<Encode>, effort: u32) {
    let cpu = CpuBackend::new(1);
    for (case, job) in (0..u64::from(60 * effort)).map(|seed| random_capped(seed, 130 * effort)) {
        assert_same_output(&job.output(backend), &job.output(&cpu), (case, job.cap));
    }
}

pub fn random_targets(backend: &dyn Backend<Encode>, effort: u32) {
    for seed in 0..u64::from(20 * effort) {
        let (case, job) = random_capped(1000 + seed, 130 * effort);
        let job =
            Job { target_psnr: Some((20 + 3 * (seed % 20)) as f64), cap: job.cap.filter(|_| seed % 3 == 0), ..job };
        assert_same_output(&job.output(backend), &job.output(&CpuBackend::new(1)), (case, job.target_psnr, job.cap));
    }
}

/// Pictures from which only some rows are sampled, in blocks of every shape.
pub fn sampled_errors(backend: &dyn Backend<Encode>, effort: u32) {
    for (format, width, height) in [("I422_10LE", 64, 64), ("RGB", 1024, 4), ("Y444_12LE", 8, 256)] {
        let case = Case::new(format, 701 * effort, 375 * effort, Content::Screen).at(60.0);
        let case = case.with(|s| (s.block_width, s.block_height) = (Some(width), Some(height)));
        assert!(case.job().plan.error_sampling.period >= 4);
        assert_same_output(&case.job().output(backend), &case.job().output(&CpuBackend::new(1)), case);
    }
    // The emulator would take too long.
    if effort > 1 {
        let job = Case::new("I422_10LE", 3840, 2160, Content::Natural).at(90.0).job();
        assert!(job.plan.error_sampling.block_mask > 0);
        assert_same_output(&job.output(backend), &job.output(&CpuBackend::new(0)), "UHD");
    }
}

pub fn broadcast_caps(backend: &dyn Backend<Encode>, effort: u32) {
    for (format, preset) in [("v210", Preset::LowLatency), ("I422_10LE", Preset::Imf), ("GBR_16LE", Preset::None)] {
        let case = Case::new(format, 480 * effort, 270 * effort, Content::Natural).with(|s| s.preset = preset);
        let job = case.capped_at(2.0);
        assert_same_output(&job.output(backend), &job.output(&CpuBackend::new(1)), case);
    }
}

/// The parts of a batch need different trials, and different counts of them.
pub fn capped_and_fixed_in_one_batch(backend: &dyn Backend<Encode>, effort: u32) {
    let case = |content| Case::new("NV12", 240 * effort, 136 * effort, content).with(|s| s.tile_width = 128);
    let jobs = [
        case(Content::Natural).capped_at(1.0),
        case(Content::Natural).at(90.0).job(),
        case(Content::Noise).capped_at(0.1),
        case(Content::Flat(0)).capped_at(4.0),
        case(Content::Screen).at(40.0).job(),
        case(Content::Screen).at(60.0).capped_at(0.5),
        case(Content::Natural).at_psnr(42.0),
        case(Content::BinaryNoise).capped(0),
    ];
    for backend in [backend, &CpuBackend::new(0)] {
        let measurements = check_batch(backend, &jobs.each_ref());
        assert!(!measurements.rate_control.is_zero());
    }
}

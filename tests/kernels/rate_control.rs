//! A trial that gave other numbers than the CPU's would lead to other steps, and so to other bytes.

use gsthtj2k::codec::encode::Preset;
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::engine::Backend;
use gsthtj2k::task::encode::Encode;

use crate::common::cases::{Case, random_capped};
use crate::common::picture::Content;
use crate::equal_bytes::{assert_same, check_batch};

pub fn random_caps(backend: &dyn Backend<Encode>, effort: u32) {
    let cpu = CpuBackend::new(1);
    for (case, job) in (0..u64::from(60 * effort)).map(|seed| random_capped(seed, 130 * effort)) {
        assert_same(&job.encode(backend), &job.encode(&cpu), (case, job.cap));
    }
}

pub fn broadcast_caps(backend: &dyn Backend<Encode>, effort: u32) {
    for (format, preset) in [("v210", Preset::LowLatency), ("I422_10LE", Preset::Imf), ("GBR_16LE", Preset::None)] {
        let case = Case::new(format, 480 * effort, 270 * effort, Content::Natural).with(|s| s.preset = preset);
        let job = case.capped_at(2.0);
        assert_same(&job.encode(backend), &job.encode(&CpuBackend::new(1)), case);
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
        case(Content::BinaryNoise).capped(0),
    ];
    for backend in [backend, &CpuBackend::new(0)] {
        let measurements = check_batch(backend, &jobs.each_ref());
        assert!(!measurements.rate_control.is_zero());
    }
}

//! Each check takes an `effort`, which scales its sizes and counts: a real GPU gets more.

use gsthtj2k::codec::FORMATS;
use gsthtj2k::codec::encode::Codestream;
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::engine::{Backend, Cost, Demand, Task};
use gsthtj2k::metrics::Stage;
use gsthtj2k::task::encode::{Batch, Encode, Encoded};

use crate::common::cases::{self, Case};
use crate::common::encode::Job;
use crate::common::picture::Content;

pub fn assert_same(ours: &[u8], expected: &[u8], what: impl std::fmt::Debug) {
    let first = ours.iter().zip(expected).position(|(a, b)| a != b);
    assert!(ours == expected, "{} bytes for {}, first unequal at {first:?}: {what:?}", ours.len(), expected.len());
}

/// The bytes, and all that the reports take from a back end.
pub fn assert_same_output(ours: &Encoded, expected: &Encoded, what: impl std::fmt::Debug) {
    assert_same(ours.codestream.as_ref(), expected.codestream.as_ref(), &what);
    assert_eq!((ours.psnr, ours.is_capped), (expected.psnr, expected.is_capped), "{what:?}");
    assert!(ours.thumbnail.0 == expected.thumbnail.0, "the thumbnails differ: {what:?}");
}

/// Encodes the jobs in one batch, and holds each against the CPU's bytes for it alone.
pub fn check_batch(backend: &dyn Backend<Encode>, jobs: &[&Job]) -> Cost {
    let parts: Vec<_> = jobs.iter().flat_map(|job| job.parts(usize::MAX)).collect();
    let demand = Demand { slots: 1, batch_tiles: jobs.len() * jobs[0].plan.tiles.len() };
    let mut slot = backend.prepare(&jobs[0].plan, demand).unwrap().new_slot().unwrap();
    let encoded = slot.run(&jobs[0].batch(&parts)).unwrap();
    assert_eq!(encoded.0.len(), jobs.len());
    for (index, (job, body)) in jobs.iter().zip(encoded.0).enumerate() {
        let (ours, what) = (Encode::join(&job.plan, &job.input(), vec![body]), (job.plan.format.name, index));
        assert_same_output(&ours, &job.output(&CpuBackend::new(1)), what);
    }
    encoded.1
}

/// On a GPU the workspace is kept unless a case outgrows it, so most cases find another's data in their memory.
fn check(backend: &dyn Backend<Encode>, cases: impl IntoIterator<Item = Case>) {
    let cpu = CpuBackend::new(1);
    for case in cases {
        let job = case.job();
        let tiles_per_part = [usize::MAX, 1, 2, 5][case.seed as usize % 4].max(job.plan.tiles.len() / 40);
        assert_same_output(&job.output_in_parts(&mut *job.slot(backend), tiles_per_part), &job.output(&cpu), &case);
    }
}

pub fn every_format(backend: &dyn Backend<Encode>, _effort: u32) {
    check(backend, cases::every_format());
}

pub fn tiny_sizes(backend: &dyn Backend<Encode>, _effort: u32) {
    check(backend, cases::tiny());
}

pub fn hard_inputs(backend: &dyn Backend<Encode>, _effort: u32) {
    check(backend, cases::hard());
}

pub fn random_cases(backend: &dyn Backend<Encode>, effort: u32) {
    check(backend, (0..u64::from(150 * effort)).map(|seed| Case::random(seed, 130 * effort)));
}

/// Widths around the ends of the wavelet's strips, where the wide loads meet the line's end.
pub fn aligned_rows(backend: &dyn Backend<Encode>, _effort: u32) {
    let widths = [232, 240, 244, 248, 249, 255, 256, 257, 264, 480, 488, 496, 497, 512, 992];
    let cases = FORMATS.iter().zip(widths.iter().cycle()).map(|(format, &width)| (format.name, width));
    let cases = cases.chain(widths.map(|width| ("I422_10LE", width)));
    let cases = cases.map(|(format, width)| Case::new(format, width, 21, Content::Natural));
    check(backend, cases.flat_map(|case| [case.at(0.0), case.at(95.0)]));
}

/// Packets of more blocks than a thread block has threads, and of more nodes than shared memory holds.
pub fn large_packets(backend: &dyn Backend<Encode>, effort: u32) {
    let case = |content, levels| {
        let case = Case::new("GRAY8", 520 * effort, 450, content);
        case.with(|settings| {
            (settings.block_width, settings.block_height, settings.levels) = (Some(4), Some(4), Some(levels))
        })
    };
    check(backend, [case(Content::Sparse, 1), case(Content::Screen, 2).at(60.0), case(Content::Noise, 0)]);
}

/// Different frames and step sizes in one set of launches.
pub fn batches(backend: &dyn Backend<Encode>, effort: u32) {
    let frames = [(Content::Natural, 90.0), (Content::Noise, 90.0), (Content::Flat(0), 50.0), (Content::Screen, 99.0)];
    let jobs =
        frames.map(|(content, qfactor)| Case::new("NV12", 240 * effort, 136 * effort, content).at(qfactor).job());
    check_batch(backend, &jobs.each_ref());
}

pub fn profiled_stages(backend: &dyn Backend<Encode>, effort: u32) {
    use Stage::*;
    for (format, qfactor, without_work) in [("RGB", 90.0, &[][..]), ("I420", 0.0, &[Mct, Quantize])] {
        let job = Case::new(format, 128 * effort, 64 * effort, Content::Natural).at(qfactor).job();
        let batch = Batch { profile_stages: true, ..job.batch(&job.parts(usize::MAX)) };
        let encoded = job.slot(backend).run(&batch).unwrap();
        for stage in [Upload, Deinterleave, Mct, Dwt, Quantize, HtEncode, Packetize, Download] {
            assert_eq!(encoded.1.stages[stage].is_zero(), without_work.contains(&stage), "{format} {stage:?}");
        }
        assert_same(Codestream::assemble(&job.plan, encoded.0).as_ref(), &job.encode(&CpuBackend::new(1)), format);
    }
}

/// Working memory here passes 4 GiB, and the output passes what is pinned. The emulator would take hours.
#[test]
#[ignore = "needs a GPU"]
fn gpu_largest_frames() {
    let cases = [
        Case::new("RGBA64_LE", 11_000, 8_000, Content::Noise),
        Case::new("GBR_12LE", 16_384, 16_384, Content::Screen).at(100.0),
    ];
    check(&crate::backend(), cases);
}

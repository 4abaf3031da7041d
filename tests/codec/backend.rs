//! The CPU back end's bytes depend on the picture and the settings alone, and its reports are true.

use std::time::Duration;

use gsthtj2k::codec::encode::Codestream;
use gsthtj2k::cpu::{CpuBackend, InstructionSet};
use gsthtj2k::engine::{Cost, Hardware};
use gsthtj2k::metrics::Stage;
use gsthtj2k::task::encode::Batch;

use crate::common::cases::{self, Case};
use crate::common::frame::Layout;
use crate::common::picture::Content;
use crate::reference;

fn seeded_cases() -> impl Iterator<Item = Case> {
    cases::every_format().into_iter().chain(cases::hard()).chain((0..150).map(|seed| Case::random(seed, 160)))
}

#[test]
fn every_instruction_set_writes_the_segments_of_the_plain_definition() {
    let sets = InstructionSet::available();
    for case in seeded_cases() {
        let job = case.job();
        let codestream = job.encode(&CpuBackend::new(0).with_instruction_set(sets[0]));
        let mut rest = codestream.as_slice();
        for (block, segment) in job.plan.blocks.iter().zip(reference::quantised_blocks(&job).map(reference::segment)) {
            let start = (0..rest.len()).find(|&start| rest[start..].starts_with(&segment));
            rest = &rest[start.unwrap_or_else(|| panic!("{block:?} differs in {case:?}")) + segment.len()..];
        }
        for &set in &sets[1..] {
            assert!(job.encode(&CpuBackend::new(0).with_instruction_set(set)) == codestream, "{set:?} in {case:?}");
        }
    }
}

#[test]
fn the_cap_picks_an_instruction_set() {
    let sets = InstructionSet::available();
    assert_eq!(InstructionSet::capped("").unwrap().name, sets.last().unwrap().name);
    for set in sets {
        assert_eq!(InstructionSet::capped(set.name).unwrap().name, set.name);
    }
    assert!(InstructionSet::capped("mmx").unwrap_err().to_string().starts_with("HTJ2K_SIMD=mmx is not allowed"));
}

#[test]
fn threads_parts_layout_and_earlier_frames_change_no_byte() {
    let backends = [1, 0].map(CpuBackend::new);
    for seed in 0..100 {
        let case = Case::random(seed, if seed % 20 == 0 { 1500 } else { 200 });
        let picture = case.picture();
        let alone = Case { layout: Layout::default(), ..case.clone() }.job_for(&picture).encode(&CpuBackend::new(1));
        for (backend, tiles_a_part) in backends.iter().zip([1, 7]) {
            let job = case.job_for(&picture);
            assert!(job.encode_in_parts(&mut *job.slot(backend), tiles_a_part) == alone, "{case:?}");
        }
    }
}

#[test]
fn slots_work_at_once_on_batches_of_several_frames() {
    let case = |seed: u64| Case { seed, ..Case::new("NV12", 1100, 270, Content::Screen).at(50.0 + seed as f64) };
    let jobs = [1, 2, 3].map(|seed| case(seed).job());
    let wanted = jobs.each_ref().map(|job| job.encode(&CpuBackend::new(1)));
    let batch = jobs[0].batch(&jobs.each_ref().map(|job| job.parts(1).remove(0)));
    let encode_often = |backend: &CpuBackend| {
        let mut slot = jobs[0].slot(backend);
        for _ in 0..4 {
            for ((body, job), wanted) in slot.run(&batch).unwrap().0.into_iter().zip(&jobs).zip(&wanted) {
                assert!(Codestream::assemble(&job.plan, vec![body]).as_ref() == wanted);
            }
        }
    };
    let backends = [1, 0].map(CpuBackend::new);
    std::thread::scope(|scope| {
        for backend in backends.iter().cycle().take(6) {
            scope.spawn(move || encode_often(backend));
        }
    });
}

#[test]
fn one_thread_means_one_batch_at_a_time() {
    let (backend, job) = (CpuBackend::new(1), Case::new("I420", 1100, 540, Content::Noise).job());
    let encode = || job.slot(&backend).run(&job.batch(&job.parts(1))).unwrap().1;
    let mut batches =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(encode)).map(|thread| thread.join().unwrap()));
    batches.sort_by_key(|batch| batch.start);
    // A pool of one worker is its own limit.
    let pool_is_larger = gsthtj2k::workers::pool().unwrap().current_num_threads() > 1;
    assert!(!pool_is_larger || batches.windows(2).all(|pair| pair[0].end <= pair[1].start), "{batches:?}");
    for batch in batches {
        assert!(
            timed_stages(&batch).iter().map(|&stage| batch.stages[stage]).sum::<Duration>() <= batch.end - batch.start
        );
    }
}

fn timed_stages(cost: &Cost) -> Vec<Stage> {
    use Stage::*;
    let all = [Upload, Deinterleave, Mct, Dwt, Quantize, HtEncode, Packetize, Download];
    all.into_iter().filter(|&stage| !cost.stages[stage].is_zero()).collect()
}

#[test]
fn profiling_times_each_stage_that_has_work() {
    use Stage::*;
    let rgb_lossy = [Deinterleave, Mct, Dwt, Quantize, HtEncode, Packetize];
    for (format, qfactor, stages) in
        [("RGB", 90.0, &rgb_lossy[..]), ("I420", 0.0, &[Deinterleave, Dwt, HtEncode, Packetize])]
    {
        let job = Case::new(format, 300, 200, Content::Natural).at(qfactor).job();
        let mut slot = job.slot(&CpuBackend::new(0));
        let [fused, apart] = [false, true]
            .map(|profile_stages| slot.run(&Batch { profile_stages, ..job.batch(&job.parts(1)) }).unwrap());
        assert_eq!(timed_stages(&fused.1), [Dwt, HtEncode, Packetize]);
        assert_eq!(fused.1.fused_stages, "deinterleave+mct+dwt,quantize+ht-encode");
        assert_eq!((timed_stages(&apart.1).as_slice(), apart.1.fused_stages), (stages, ""));
        let [fused, apart] = [fused, apart].map(|encoded| Codestream::assemble(&job.plan, encoded.0));
        assert!(fused.as_ref() == apart.as_ref());
    }
}

#[test]
fn working_memory_is_reused_and_a_slot_returns_its_own() {
    let (backend, job) = (CpuBackend::new(1), Case::new("I422_10LE", 1100, 540, Content::Noise).job());
    let mut slot = job.slot(&backend);
    let held: Vec<_> = (0..4).map(|_| (job.encode_in_parts(&mut *slot, 1).len(), backend.memory_use().host)).collect();
    let (coded, bytes) = held[0];
    assert!(bytes > coded as u64 && held.iter().all(|now| *now == held[0]), "{held:?}");
    drop(slot);
    assert!(backend.memory_use().host <= bytes - coded as u64);
}

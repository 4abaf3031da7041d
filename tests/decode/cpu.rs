//! The CPU back end against the reference, on every instruction set of the machine.

use std::sync::Arc;

use fastrand::Rng;
use gsthtj2k::cpu::{CpuBackend, InstructionSet};
use gsthtj2k::engine::Hardware;
use gsthtj2k::metrics::Stage;

use crate::backend::{Decoder, Placement, assert_equals_reference, expected};
use crate::checks::{self, Backends};
use crate::common::cases::Case;
use crate::common::picture::Content;
use crate::streams::encoded;

fn on_every_instruction_set(check: impl Fn(Backends)) {
    let backends: Vec<_> =
        InstructionSet::available().into_iter().map(|set| CpuBackend::new(0).with_instruction_set(set)).collect();
    check(&backends.iter().map(|backend| backend as _).collect::<Vec<_>>());
}

#[test]
fn every_format() {
    on_every_instruction_set(checks::every_format);
}

#[test]
fn tiny_and_hard_pictures() {
    on_every_instruction_set(checks::tiny_and_hard_pictures);
}

#[test]
fn random_cases_at_every_size() {
    on_every_instruction_set(|backends| checks::random_cases_at_every_size(backends, 5));
}

#[test]
fn deeper_formats_and_opaque_alpha_with_tiles_that_share_bytes() {
    on_every_instruction_set(checks::deeper_formats_and_opaque_alpha_with_tiles_that_share_bytes);
}

#[test]
fn two_fields_of_a_batch_are_woven() {
    on_every_instruction_set(checks::two_fields_of_a_batch_are_woven);
}

#[test]
fn damaged_blocks_are_zeroed_and_counted() {
    on_every_instruction_set(|backends| checks::damaged_blocks_are_zeroed_and_counted(backends, 5));
}

#[test]
fn refinement_passes_in_blocks_of_every_shape() {
    on_every_instruction_set(|backends| checks::refinement_passes_in_blocks_of_every_shape(backends, 3));
}

#[test]
#[ignore = "needs the conformance files"]
fn conformance_files() {
    on_every_instruction_set(checks::conformance_files);
}

/// These formats have one plane, so two cores already cut them into stripes.
#[test]
fn stripes_meet_at_any_row_whatever_the_threads() {
    for seed in 0..24 {
        let (mut rng, format) = (Rng::with_seed(seed), ["GRAY16_LE", "RGBA", "v210"][seed as usize % 3]);
        let case = Case::new(format, 2 * rng.u32(1..20), rng.u32(128..600), Content::Natural).with(|settings| {
            settings.block_height = Some(4 << rng.u32(..6));
            settings.block_width = Some(16);
            settings.tile_height = if rng.bool() { 0 } else { rng.u32(20..300) };
        });
        let (codestream, plan) = encoded(&case.at(if rng.bool() { 0.0 } else { 90.0 }), 0);
        let backends: Backends = &[&CpuBackend::new(0), &CpuBackend::new(1), &CpuBackend::new(3)];
        assert_equals_reference(backends, plan, &[&codestream], Placement::default(), &case);
    }
}

/// The rows are wider than one word of strips, and the blocks of one picture are absent in the next.
#[test]
fn a_slot_keeps_nothing_of_the_picture_before() {
    let case = |content| Case::new("I422_10LE", 4200, 20, content).at(95.0);
    let (backend, plan) = (CpuBackend::new(0), Arc::new(encoded(&case(Content::Noise), 0).1));
    let mut decoder = Decoder::new(&backend, &plan, 1);
    for content in [Content::Noise, Content::Sparse, Content::Flat(7), Content::Screen] {
        let codestream = encoded(&case(content), 0).0;
        let (outcome, rows) = decoder.decode(&[&codestream], Placement::default()).0.remove(0);
        assert!((outcome, Some(rows)) == expected(&plan, &codestream), "{content:?}");
    }
    assert!(backend.memory_use().host > 0);
    drop(decoder);
    assert_eq!(backend.memory_use().host, 0);
}

#[test]
fn profiling_times_the_stages_apart() {
    let (codestream, plan) = encoded(&Case::new("RGB", 200, 200, Content::Natural).at(90.0), 0);
    let mut decoder = Decoder::new(&CpuBackend::new(0), &Arc::new(plan), 1);
    let mut timed_stages = |profile_stages: bool| -> Vec<Stage> {
        decoder.profile_stages = profile_stages;
        let (_, cost) = decoder.decode(&[&codestream], Placement::default());
        Stage::ALL.into_iter().filter(|&stage| !cost.stages[stage].is_zero()).collect()
    };
    assert_eq!(timed_stages(false), [Stage::HtEncode, Stage::Packetize]);
    assert_eq!(timed_stages(true), [Stage::Deinterleave, Stage::Mct, Stage::Dwt, Stage::HtEncode, Stage::Packetize]);
}

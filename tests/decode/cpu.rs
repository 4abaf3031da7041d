//! The CPU back end against the reference, on every instruction set of the machine.

use gsthtj2k::cpu::{CpuBackend, InstructionSet};

use crate::checks::{self, Backends};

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
#[ignore = "needs the conformance files"]
fn conformance_files() {
    on_every_instruction_set(checks::conformance_files);
}

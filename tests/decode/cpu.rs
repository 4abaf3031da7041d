//! The CPU back end against the reference, on every instruction set of the machine.

use std::fmt::Debug;

use gsthtj2k::codec::FORMATS;
use gsthtj2k::codec::decode::{DecodePlan, Parameters};
use gsthtj2k::cpu::{CpuBackend, InstructionSet};
use gsthtj2k::task::decode::Decoded;

use crate::backend::{Placement, assert_equals_reference};
use crate::common::cases::{self, Case};
use crate::common::picture::Content;
use crate::conformance::{self, Sample};
use crate::streams::{damaged, encoded, plan_for};

fn check(plan: DecodePlan, codestreams: &[&[u8]], placement: Placement, name: &dyn Debug) -> Vec<Decoded> {
    let backends: Vec<_> =
        InstructionSet::available().into_iter().map(|set| CpuBackend::new(0).with_instruction_set(set)).collect();
    let backends: Vec<_> = backends.iter().map(|backend| backend as _).collect();
    assert_equals_reference(&backends, plan, codestreams, placement, name)
}

fn check_case(case: &Case, reduce: u32) {
    let (codestream, plan) = encoded(case, reduce);
    let placement = Placement { offset: case.layout.offset, row_padding: case.layout.row_padding, is_woven: false };
    assert_eq!(check(plan, &[&codestream], placement, case), [Decoded::Written { faults: 0 }]);
}

#[test]
fn every_format() {
    cases::every_format().iter().for_each(|case| check_case(case, 0));
}

#[test]
fn tiny_and_hard_pictures() {
    cases::tiny().iter().chain(&cases::hard()).for_each(|case| check_case(case, 0));
}

#[test]
fn random_cases_at_every_size() {
    (0..200).for_each(|seed| check_case(&Case::random(seed, 150), [0, 0, 1, 2][seed as usize % 4]));
}

#[test]
fn deeper_formats_and_opaque_alpha_with_tiles_that_share_bytes() {
    for source in ["I420", "Y42B", "Y444", "RGB", "GRAY8"] {
        let case = Case::new(source, 45, 12, Content::Noise).with(|settings| settings.tile_width = 14);
        let codestream = encoded(&case, 0).0;
        let parameters = Parameters::read(&codestream).unwrap();
        for (format, reduce) in FORMATS.iter().flat_map(|format| [(format, 0), (format, 1)]) {
            if let Ok(plan) = DecodePlan::new(parameters.clone(), format, reduce) {
                check(plan, &[&codestream], Placement::default(), &case);
            }
        }
    }
}

#[test]
fn two_fields_of_a_batch_are_woven() {
    let case = Case::new("v210", 100, 150, Content::Natural).at(90.0);
    let ((first, plan), (second, _)) = (encoded(&case, 0), encoded(&Case { seed: 2, ..case.at(60.0) }, 0));
    check(plan, &[&first, &second], Placement { offset: 3, row_padding: 5, is_woven: true }, &case);
}

#[test]
fn damaged_blocks_are_zeroed_and_counted() {
    let mut flagged = 0;
    for seed in 0..60 {
        let case = Case::random(seed, 140);
        let codestream = encoded(&case, 0).0;
        for bytes in (0..8).map(|round| damaged(&codestream, 8 * seed + round)) {
            let is_small = Parameters::read(&bytes).is_ok_and(|parameters| parameters.size(0).area() < 1 << 16);
            if let Some(Ok(plan)) = is_small.then(|| plan_for(&bytes, 0)) {
                let outcomes = check(plan, &[&bytes], Placement::default(), &case);
                flagged += u32::from(matches!(outcomes[0], Decoded::Written { faults: 1.. }));
            }
        }
    }
    assert!(flagged > 100, "{flagged}");
}

#[test]
#[ignore = "needs the conformance files"]
fn conformance_of_the_cpu() {
    for Sample { name, codestream, reduce, .. } in conformance::samples() {
        if let Ok(plan) = plan_for(&codestream, reduce) {
            check(plan, &[&codestream], Placement::default(), &name);
        }
    }
}

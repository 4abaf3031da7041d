//! What every back end must pass. `effort` scales the count of random cases.

use gsthtj2k::codec::FORMATS;
use gsthtj2k::codec::decode::{CodedPicture, DecodePlan, Parameters};
use gsthtj2k::engine::Backend;
use gsthtj2k::task::decode::{Decode, Decoded};

use crate::backend::{Placement, assert_equals_reference};
use crate::common::cases::{self, Case};
use crate::common::picture::Content;
use crate::conformance::{self, Sample};
use crate::refined::refined;
use crate::streams::{damaged, encoded, plan_for};

pub type Backends<'a> = &'a [&'a dyn Backend<Decode>];

pub fn check_case(backends: Backends, case: &Case, reduce: u32) {
    let (codestream, plan) = encoded(case, reduce);
    let placement = Placement { offset: case.layout.offset, row_padding: case.layout.row_padding, is_woven: false };
    assert_eq!(
        assert_equals_reference(backends, plan, &[&codestream], placement, case),
        [Decoded::Written { faults: 0 }]
    );
}

pub fn every_format(backends: Backends) {
    cases::every_format().iter().for_each(|case| check_case(backends, case, 0));
}

pub fn tiny_and_hard_pictures(backends: Backends) {
    cases::tiny().iter().chain(&cases::hard()).for_each(|case| check_case(backends, case, 0));
}

pub fn random_cases_at_every_size(backends: Backends, effort: u64) {
    (0..40 * effort).for_each(|seed| check_case(backends, &Case::random(seed, 150), [0, 0, 1, 2][seed as usize % 4]));
}

pub fn deeper_formats_and_opaque_alpha_with_tiles_that_share_bytes(backends: Backends) {
    for source in ["I420", "Y42B", "Y444", "RGB", "GRAY8"] {
        let case = Case::new(source, 45, 12, Content::Noise).with(|settings| settings.tile_width = 14);
        let codestream = encoded(&case, 0).0;
        let parameters = Parameters::read(&codestream).unwrap();
        for (format, reduce) in FORMATS.iter().flat_map(|format| [(format, 0), (format, 1)]) {
            if let Ok(plan) = DecodePlan::new(parameters.clone(), format, reduce) {
                assert_equals_reference(backends, plan, &[&codestream], Placement::default(), &case);
            }
        }
    }
}

pub fn two_fields_of_a_batch_are_woven(backends: Backends) {
    let case = Case::new("v210", 100, 150, Content::Natural).at(90.0);
    let ((first, plan), (second, _)) = (encoded(&case, 0), encoded(&Case { seed: 2, ..case.at(60.0) }, 0));
    assert_equals_reference(
        backends,
        plan,
        &[&first, &second],
        Placement { offset: 3, row_padding: 5, is_woven: true },
        &case,
    );
}

pub fn damaged_blocks_are_zeroed_and_counted(backends: Backends, effort: u64) {
    let mut flagged = 0;
    for seed in 0..12 * effort {
        let case = Case::random(seed, 140);
        let codestream = encoded(&case, 0).0;
        for bytes in (0..8).map(|round| damaged(&codestream, 8 * seed + round)) {
            let is_small = Parameters::read(&bytes).is_ok_and(|parameters| parameters.size(0).area() < 1 << 16);
            if let Some(Ok(plan)) = is_small.then(|| plan_for(&bytes, 0)) {
                let outcomes = assert_equals_reference(backends, plan, &[&bytes], Placement::default(), &case);
                flagged += u64::from(matches!(outcomes[0], Decoded::Written { faults: 1.. }));
            }
        }
    }
    assert!(flagged > 10 * effort, "{flagged}");
}

pub fn refinement_passes_in_blocks_of_every_shape(backends: Backends, effort: u64) {
    let shapes = [(32, 32, 75, 70), (64, 64, 133, 71), (4, 4, 21, 19), (1024, 4, 610, 11), (8, 512, 19, 270)];
    let mut refined_blocks = 0;
    for (seed, (across, down, width, height)) in (0..10 * effort).zip(shapes.into_iter().cycle()) {
        let (format, qfactor) = [("GRAY16_LE", 97.0), ("RGB", 90.0), ("GRAY8", 0.0)][seed as usize % 3];
        let case = Case { seed, ..Case::new(format, width, height, Content::Natural).at(qfactor) }.with(|settings| {
            (settings.block_width, settings.block_height, settings.levels) = (Some(across), Some(down), Some(2));
            settings.tile_width = if seed % 4 == 3 { width * 2 / 3 } else { 0 };
        });
        let (codestream, plan) = refined(&case, (across * down / 4) as usize);
        let blocks = CodedPicture::read(&plan, &codestream).unwrap().blocks;
        refined_blocks += blocks.iter().filter(|block| block.passes > 1).count() as u64;
        let batch = [&codestream[..], &damaged(&codestream, 4 * seed + 1)];
        let batch = &batch[..if Parameters::read(batch[1]).as_ref() == Ok(&plan.parameters) { 2 } else { 1 }];
        let outcomes = assert_equals_reference(backends, plan, batch, Placement::default(), &case);
        assert_eq!(outcomes[0], Decoded::Written { faults: 0 }, "{case:?}");
    }
    assert!(refined_blocks > 30 * effort, "{refined_blocks}");
}

pub fn conformance_files(backends: Backends) {
    for Sample { name, codestream, reduce, .. } in conformance::samples() {
        if let Ok(plan) = plan_for(&codestream, reduce) {
            assert_equals_reference(backends, plan, &[&codestream], Placement::default(), &name);
        }
    }
}

//! The estimate of the PSNR and the search for a target, held against someone else's decoder.

use gsthtj2k::codec::encode::{Psnr, Tune};
use gsthtj2k::cpu::{CpuBackend, InstructionSet};
use gsthtj2k::task::encode::Encoded;

use crate::common::cases::Case;
use crate::common::decode::Decoder;
use crate::common::encode::Job;
use crate::common::picture::{Content, Picture};
use crate::reference;

fn encode(job: &Job) -> Encoded {
    job.output(&CpuBackend::new(0))
}

fn decode(output: &Encoded, source: &Picture) -> Picture {
    Decoder::OpenJpeg.decode(output.codestream.as_ref(), source.format, source.size)
}

fn first_plane(picture: &Picture) -> Picture {
    Picture { planes: picture.planes[..1].to_vec(), ..picture.clone() }
}

#[test]
fn each_instruction_set_adds_up_the_errors_of_the_plain_model() {
    let random = (0..120).map(|seed| Case::random(seed, 150)).filter(|case| case.qfactor > 0.0);
    let sampled = Case::new("I420", 701, 499, Content::Natural).at(70.0);
    for case in random.chain([sampled.clone(), sampled.with(|s| (s.block_width, s.block_height) = (Some(8), Some(8)))])
    {
        let job = case.job();
        let expected = reference::error_sums(&job);
        for set in InstructionSet::available() {
            let mut slot = job.slot(&CpuBackend::new(0).with_instruction_set(set));
            let bodies = slot.run(&job.batch(&job.parts(usize::MAX))).unwrap().0;
            assert_eq!(bodies[0].errors, expected, "{} {case:?}", set.name);
        }
    }
}

#[test]
fn the_estimate_is_within_half_a_decibel_of_a_decode() {
    let case = |format, content| Case::new(format, 640, 360, content);
    let cases = [
        case("I422_10LE", Content::Natural),
        case("I420", Content::Natural).with(|s| (s.tile_width, s.tile_height) = (200, 100)),
        Case { tune: Tune::Psnr, ..case("Y444_12LE", Content::Natural) },
        case("RGBA", Content::Natural),
        case("GBR_16LE", Content::Natural).with(|s| s.levels = Some(2)),
        case("I420", Content::Screen),
        case("I422_10LE", Content::Screen),
    ];
    for case in cases {
        let source = case.picture();
        for job in [case.capped_at(0.5), case.capped_at(2.0), case.at(75.0).job(), case.at(99.0).job()] {
            let output = encode(&job);
            let (decoded, what) = (decode(&output, &source), (output.psnr, job.cap, &case));
            assert!((output.psnr.all - decoded.psnr(&source)).abs() < 0.5, "{} dB: {what:?}", decoded.psnr(&source));
            if !job.plan.has_colour_transform() {
                let luma = first_plane(&decoded).psnr(&first_plane(&source));
                assert!((output.psnr.luma - luma).abs() < 0.5, "{luma} dB of luma: {what:?}");
            }
        }
    }
}

#[test]
fn the_estimate_holds_where_only_some_blocks_are_sampled() {
    let case = Case::new("GRAY8", 4000, 2010, Content::Screen).at(80.0);
    let source = case.picture();
    let job = case.job_for(&source);
    assert!(job.plan.error_sampling.block_mask > 0);
    let output = encode(&job);
    let real = decode(&output, &source).psnr(&source);
    assert!((output.psnr.all - real).abs() < 0.3, "{:?} for {real} dB", output.psnr);
}

#[test]
fn only_a_lossless_picture_has_100_decibels() {
    for case in (0..200).map(|seed| Case::random(seed, 60)) {
        let Psnr { all, luma } = encode(&case.job()).psnr;
        let range = if case.qfactor == 0.0 { 100.0..=100.0 } else { 1.0..=99.0 };
        assert!(range.contains(&all) && range.contains(&luma), "{all} and {luma} dB: {case:?}");
    }
}

#[test]
fn a_picture_coded_to_its_headers_alone_has_the_error_of_mid_grey() {
    for format in ["GRAY8", "GRAY16_LE"] {
        let case = Case::new(format, 320, 240, Content::Natural);
        let (output, source) = (encode(&case.capped(0)), case.picture());
        let real = decode(&output, &source).psnr(&source);
        assert!(output.is_capped && (output.psnr.all - real).abs() < 1.0, "{:?} for {real} dB", output.psnr);
    }
}

#[test]
fn a_target_is_met_in_no_more_bytes_than_any_qfactor_needs() {
    for (format, content) in [("I422_10LE", Content::Natural), ("RGB", Content::Natural), ("I420", Content::Screen)] {
        let case = Case::new(format, 480, 270, content);
        let source = case.picture();
        for target in [36.0, 43.0, 52.0] {
            let output = encode(&case.at_psnr(target));
            let real = decode(&output, &source).psnr(&source);
            assert!((real - target).abs() < 0.5 && !output.is_capped, "{real} dB for {target}: {case:?}");
            assert!((target..target + 0.15).contains(&output.psnr.all), "{:?} for {target}: {case:?}", output.psnr);

            let smaller = case.capped(output.codestream.as_ref().len() * 97 / 100);
            assert!(decode(&encode(&smaller), &source).psnr(&source) < real, "at {target}: {case:?}");
        }
    }
}

#[test]
fn a_target_holds_until_the_cap_binds() {
    let case = Case::new("I422_10LE", 700, 400, Content::Natural);
    let plain = encode(&case.at_psnr(48.0)).codestream.as_ref().to_vec();
    let capped = |bytes: usize| encode(&Job { cap: case.capped(bytes).cap, ..case.at_psnr(48.0) });
    for output in [0, plain.len() / 50, plain.len()].map(|spare| capped(plain.len() + spare)) {
        assert!(output.codestream.as_ref() == plain && !output.is_capped);
    }
    let output = capped(plain.len() / 2);
    let fill = output.codestream.as_ref().len() as f64 / (plain.len() / 2) as f64;
    assert!(output.is_capped && output.psnr.all < 47.0 && (0.97..=1.0).contains(&fill), "{fill} {:?}", output.psnr);
}

#[test]
fn any_picture_meets_any_target_that_the_finest_step_can() {
    for seed in 0..300 {
        let (case, target) = (Case::random(seed, 100), (5 + seed % 95) as f64);
        let job = case.at_psnr(target);
        let output = encode(&job);
        let is_finest = output.base_step == job.plan.min_base_step();
        assert!(output.psnr.all >= target || is_finest, "{:?} for {target}: {case:?}", output.psnr);
    }
}

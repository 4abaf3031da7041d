//! Codestreams decode to the pixels that went in.

use gsthtj2k::codec::plan::Block;
use gsthtj2k::codec::syntax::Progression;
use gsthtj2k::cpu::CpuBackend;

use crate::common::cases::{self, Case};
use crate::common::decode::Decoder;
use crate::common::encode::Job;
use crate::common::picture::Content;

fn check(cases: impl IntoIterator<Item = Case>, decoders: &[Decoder]) {
    let backend = CpuBackend::new(0);
    for case in cases {
        let picture = case.picture();
        let job = case.job_for(&picture);
        let codestream = job.encode(&backend);
        for decoder in decoders.iter().filter(|decoder| decoder.reads(picture.format)) {
            let decode = || decoder.decode(&codestream, picture.format, picture.size);
            let decoded = std::panic::catch_unwind(decode).unwrap_or_else(|_| panic!("{decoder:?} fails on {case:?}"));
            let (error, psnr) = (decoded.largest_error(&picture), decoded.psnr(&picture));
            let is_right = match case.qfactor {
                0.0 => error == 0,
                // OpenJPEG's own 9/7 arithmetic is up to 6 off at 16 bits.
                100.0 => error <= if picture.format.depth == 16 { 9 } else { 3 },
                _ => psnr >= lowest_psnr(&job),
            };
            assert!(is_right, "{decoder:?} is off by up to {error}, at {psnr:.1} dB, in {case:?}");
        }
    }
}

/// What it would be if every coefficient were off by a whole step.
fn lowest_psnr(job: &Job) -> f64 {
    let energy = |block: &Block| {
        let step = job.steps.band(block.component.into(), block.band);
        let share_of_range = (1.0 + f64::from(step.mantissa) / 2048.0) / f64::from(1u32 << step.exponent);
        block.area.size().area() as f64 * (share_of_range * f64::from(block.band.level).exp2()).powi(2)
    };
    let plan = &job.plan;
    let colour_gain = if plan.has_colour_transform() { 3.0 } else { 1.0 };
    let mean = plan.blocks.iter().map(energy).sum::<f64>() / plan.samples_of(&(0..plan.tiles.len())) as f64;
    -10.0 * (colour_gain * mean + f64::from(1u32 << plan.format.depth).powi(-2)).log10()
}

/// Pictures of several patches each way, in each progression order.
fn large() -> impl Iterator<Item = Case> {
    let formats = ["v210", "RGB", "P016_LE", "RGBA64_LE", "I420"];
    formats.into_iter().zip(Progression::ALL).zip([0.0, 100.0].into_iter().cycle()).map(|((format, order), qfactor)| {
        Case::new(format, 2101, 279, Content::Natural).at(qfactor).with(|settings| {
            settings.progression = Some(order);
            (settings.precinct_width, settings.precinct_height) = (Some(256), Some(64));
        })
    })
}

#[test]
fn every_format_decodes() {
    check(cases::every_format(), &Decoder::EVERYWHERE);
}

#[test]
fn hard_inputs_decode() {
    check(cases::hard(), &Decoder::EVERYWHERE);
}

#[test]
fn tiny_pictures_decode() {
    check(cases::tiny(), &Decoder::EVERYWHERE);
}

#[test]
fn large_pictures_decode() {
    check(large(), &[Decoder::OpenJpeg]);
}

#[test]
fn random_cases_decode() {
    check((0..150).map(|seed| Case::random(seed, 160)), &Decoder::EVERYWHERE);
    check((150..600).map(|seed| Case::random(seed, 200)), &[Decoder::OpenJpeg]);
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn every_format_decodes_in_peers() {
    check(cases::every_format(), &Decoder::PEERS);
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn hard_inputs_decode_in_peers() {
    check(cases::hard().into_iter().chain(cases::tiny().into_iter().step_by(23)).chain(large()), &Decoder::PEERS);
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn random_cases_decode_in_peers() {
    let cases = (0..200).map(|seed| Case::random(seed, 160));
    // ffmpeg 9 alone misplaces the packets of listed precincts in tiles of arbitrary size, in these orders.
    let misleads_ffmpeg = |Case { settings, .. }: &Case| {
        let by_position = matches!(settings.progression, Some(Progression::Rpcl | Progression::Cprl));
        by_position && settings.precinct_width.is_some() && settings.tile_width > 0
    };
    check(cases.clone(), &[Decoder::OpenJph]);
    check(cases.filter(|case| !misleads_ffmpeg(case)), &[Decoder::Ffmpeg]);
}

#[test]
#[ignore = "takes minutes"]
fn soak_random_cases() {
    check((1000..9000).map(|seed| Case::random(seed, if seed % 50 == 0 { 2500 } else { 250 })), &[Decoder::OpenJpeg]);
}

#[test]
#[ignore = "takes a minute and 4 GiB"]
fn soak_11000_by_8000_rgb_at_16_bits() {
    check([Case::new("GBR_16LE", 11_000, 8_000, Content::Noise)], &[Decoder::OpenJpeg]);
}

#[test]
#[ignore = "takes a minute and 4 GiB"]
fn soak_largest_picture() {
    check([Case::new("GRAY8", 16_384, 16_384, Content::Screen).at(100.0)], &[Decoder::OpenJpeg]);
}

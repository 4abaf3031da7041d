//! Pictures with a cap: never over it, close under it, and right in other people's decoders.

use gsthtj2k::codec::encode::{Cap, Preset, Steps, Tune};
use gsthtj2k::cpu::{CpuBackend, InstructionSet};

use crate::common::cases::{Case, random_capped};
use crate::common::decode::Decoder;
use crate::common::encode::Job;
use crate::common::picture::{Content, Picture};

/// The codestream, and how much of the cap it fills.
fn encode(job: &Job) -> (Vec<u8>, f64) {
    let (coded, cap) = (job.encode(&CpuBackend::new(0)), job.cap.unwrap());
    assert!(coded.len() <= cap.bytes, "{} bytes under {cap:?}: {:?}", coded.len(), job.plan.coding);
    let fill = coded.len() as f64 / cap.bytes as f64;
    (coded, fill)
}

fn decode(decoder: Decoder, coded: &[u8], job: &Job) -> Picture {
    decoder.decode(coded, job.plan.format, job.plan.size)
}

#[test]
fn no_picture_is_over_its_cap() {
    for seed in 0..1500 {
        encode(&random_capped(seed, 160).1);
    }
}

#[test]
fn the_hardest_pictures_fit_the_smallest_caps_and_decode() {
    use Content::*;
    for format in ["I420", "I422_10LE", "GBR_16LE"] {
        for content in [Noise, BinaryNoise, Checkerboard, Flat(0), Screen] {
            let case = Case::new(format, 400, 300, content);
            let min = Cap::min_bytes(&case.capped(0).plan);
            let near_the_headers = [0, 1, 7, 40, 150].map(|more| case.capped(min + more));
            for job in near_the_headers.iter().chain([&case.capped_at(0.05)]) {
                decode(Decoder::OpenJpeg, &encode(job).0, job);
            }
        }
    }
}

#[test]
fn pictures_fill_their_caps_with_any_settings() {
    let case = |format| Case::new(format, 960, 540, Content::Natural);
    let cases = [
        case("I420"),
        case("v210").with(|s| s.preset = Preset::LowLatency),
        case("I422_10LE").with(|s| s.preset = Preset::Imf),
        case("RGB").with(|s| (s.tile_width, s.tile_height) = (256, 256)),
        case("GBR_16LE").with(|s| (s.block_width, s.block_height) = (Some(32), Some(16))),
        Case { content: Content::Screen, tune: Tune::Psnr, ..case("Y444") },
    ];
    let mut fills = Vec::new();
    for case in cases {
        let (picture, mut last_psnr) = (case.picture(), 0.0);
        for bits_a_pixel in [0.5, 1.0, 2.0, 4.0] {
            let job = case.capped_at(bits_a_pixel);
            let (coded, fill) = encode(&job);
            let psnr = decode(Decoder::OpenJpeg, &coded, &job).psnr(&picture);
            assert!(fill >= 0.97 && psnr > last_psnr, "{fill} and {psnr} dB at {bits_a_pixel}: {case:?}");
            fills.push(fill);
            last_psnr = psnr;
        }
    }
    assert!(fills.iter().sum::<f64>() >= 0.99 * fills.len() as f64, "{fills:?}");
}

#[test]
fn a_picture_that_needs_less_is_not_padded() {
    for (content, max_bytes) in [(Content::Flat(77), 400), (Content::Natural, 320 * 240)] {
        let case = Case::new("GRAY8", 320, 240, content);
        for job in [case.capped_at(16.0), case.capped(usize::MAX)] {
            let coded = encode(&job).0;
            assert!(coded.len() < max_bytes, "{} bytes for {content:?}", coded.len());
            assert!(decode(Decoder::OpenJpeg, &coded, &job).largest_error(&case.picture()) <= 1);
        }
    }
}

#[test]
fn qfactor_holds_until_the_cap_binds() {
    for (format, content) in [("I422_10LE", Content::Natural), ("RGB", Content::Screen), ("GRAY8", Content::Sparse)] {
        for (side, qfactor) in [(40, 80.0), (200, 20.0), (200, 97.0), (700, 55.0), (700, 90.0)] {
            let case = Case::new(format, side, side, content).at(qfactor);
            // Under a cap, CAP holds a bound that suits any step.
            let job = case.job();
            let steps = Steps { magnitude_bound: job.plan.magnitude_bound(), ..(*job.steps).clone() };
            let plain = Job { steps: steps.into(), ..job }.encode(&CpuBackend::new(0));
            for spare in [0, 1, plain.len() / 50, plain.len()] {
                assert!(encode(&case.capped(plain.len() + spare)).0 == plain, "with {spare} to spare: {case:?}");
            }
            assert!(encode(&case.capped(plain.len() - 1)).0.len() < plain.len());
        }
    }
}

#[test]
fn threads_and_instruction_sets_never_change_a_capped_picture() {
    for (case, job) in (0..40).map(|seed| random_capped(seed, 400)) {
        let expected = encode(&job).0;
        for set in InstructionSet::available() {
            assert!(job.encode(&CpuBackend::new(1).with_instruction_set(set)) == expected, "{case:?}");
        }
    }
}

fn check_agreement(decoders: [Decoder; 2]) {
    for format in ["I420", "I422_10LE", "RGB", "GRAY16_LE"] {
        let case = Case::new(format, 200, 120, Content::Natural);
        for job in [case.capped(0), case.capped_at(0.1), case.capped_at(2.0), case.capped_at(50.0)] {
            let (coded, picture) = (encode(&job).0, case.picture());
            let [first, second] = decoders.map(|decoder| decode(decoder, &coded, &job));
            let is_close = first.largest_error(&second) <= 2 << job.plan.format.depth.saturating_sub(12);
            assert!(is_close, "{} and {} dB: {format} {:?}", first.psnr(&picture), second.psnr(&picture), job.cap);
        }
    }
}

#[test]
fn decoders_agree_on_capped_pictures() {
    check_agreement(Decoder::EVERYWHERE);
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn peers_agree_on_capped_pictures() {
    Decoder::PEERS.into_iter().for_each(|peer| check_agreement([Decoder::OpenJpeg, peer]));
}

#[test]
fn ten_generations_lose_nothing_to_speak_of() {
    let case = Case::new("I422_10LE", 640, 360, Content::Natural);
    let for_psnr = Case { tune: Tune::Psnr, ..case.clone() };
    for first_job in [case.at(85.0).job(), case.capped_at(0.3), case.capped_at(3.0), for_psnr.capped_at(1.0)] {
        let next = |picture: &Picture| {
            let job = Job { pixels: case.job_for(picture).pixels, ..first_job.clone() };
            Some(decode(Decoder::OpenJpeg, &job.encode(&CpuBackend::new(0)), &job))
        };
        let generations: Vec<_> = std::iter::successors(Some(case.picture()), next).take(11).collect();
        let [first, tenth] = [1, 10].map(|index| generations[index].psnr(&generations[0]));
        assert!(first - tenth < 0.1, "from {first} to {tenth} dB with {:?}", first_job.cap);
    }
}

#[test]
fn a_picture_that_was_coded_before_keeps_its_steps_under_a_slightly_larger_cap() {
    let case = Case::new("I422_10LE", 640, 360, Content::Natural);
    let (first, bytes) = (case.capped_at(2.0), 640 * 360 / 4);
    let decoded = decode(Decoder::OpenJpeg, &encode(&first).0, &first);
    let second = Job { pixels: case.job_for(&decoded).pixels, ..case.capped(bytes * 104 / 100) };
    let again = decode(Decoder::OpenJpeg, &encode(&second).0, &second);
    assert!(again.psnr(&decoded) > decoded.psnr(&case.picture()) + 15.0, "{} dB", again.psnr(&decoded));
}

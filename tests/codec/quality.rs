//! Size and quality, across `qfactor` and beside OpenJPH.

use gsthtj2k::codec::Colour;
use gsthtj2k::codec::encode::{Steps, Tune};
use gsthtj2k::codec::geometry::{Band, Orientation};
use gsthtj2k::cpu::CpuBackend;

use crate::common::cases::Case;
use crate::common::decode::{Decoder, peer, run};
use crate::common::picture::{Content, Picture};

fn encode(case: &Case, picture: &Picture) -> Vec<u8> {
    case.job_for(picture).encode(&CpuBackend::new(0))
}

fn size_and_psnr(codestream: &[u8], picture: &Picture) -> (usize, f64) {
    (codestream.len(), Decoder::OpenJpeg.decode(codestream, picture.format, picture.size).psnr(picture))
}

#[test]
fn size_and_psnr_rise_with_qfactor() {
    for (format, tune) in [("I422_10LE", Tune::Visual), ("RGB", Tune::Psnr)] {
        let case = Case { tune, ..Case::new(format, 320, 256, Content::Natural) };
        let picture = case.picture();
        let results: Vec<_> =
            (1..=100).map(|q| size_and_psnr(&encode(&case.at(q.into()), &picture), &picture)).collect();
        for (lower, higher) in results.iter().zip(&results[1..]) {
            assert!(lower.0 < higher.0 && lower.1 < higher.1, "{format}: {lower:?} and then {higher:?}");
        }
        assert!(results[89].1 > 38.0, "{format} has {} dB at 90", results[89].1);
    }
}

#[test]
fn lossless_noise_outgrows_its_input() {
    for format in ["GRAY8", "GRAY16_LE"] {
        let case = Case::new(format, 256, 256, Content::Noise);
        let picture = case.picture();
        assert!(encode(&case, &picture).len() > picture.size.area() * picture.format.word_bytes());
    }
}

/// `step` is a share of the full range. Without one it is lossless.
fn openjph(picture: &Picture, step: Option<f64>) -> Vec<u8> {
    let (folder, format, size) = (tempfile::tempdir().unwrap(), picture.format, picture.size);
    let (mut command, output) = (peer("ojph_compress"), folder.path().join("out.j2c"));
    let input = folder.path().join(if format.colour == Colour::Rgb { "in.ppm" } else { "in.yuv" });
    let mut file = Vec::new();
    if format.colour == Colour::Rgb {
        file.extend(format!("P6\n{} {}\n{}\n", size.width, size.height, (1 << format.depth) - 1).bytes());
        let samples = (0..size.area()).flat_map(|at| picture.planes.iter().map(move |plane| plane[at]));
        samples.for_each(|sample| file.extend(&sample.to_be_bytes()[2 - format.word_bytes()..]));
    } else {
        picture.planes.iter().flatten().for_each(|sample| file.extend(&sample.to_le_bytes()[..format.word_bytes()]));
        let each = format.components.iter().map(|c| format!("{{{},{}}}", c.subsampling.width, c.subsampling.height));
        command.args(["-dims", &format!("{{{},{}}}", size.width, size.height), "-signed", "false"]);
        command.args(["-num_comps", &picture.planes.len().to_string(), "-bit_depth", &format.depth.to_string()]);
        command.args(["-downsamp", &each.collect::<Vec<_>>().join(",")]);
    }
    std::fs::write(&input, file).unwrap();
    command.args(step.map_or(["-reversible".into(), "true".into()], |step| ["-qstep".into(), step.to_string()]));
    run(command.arg("-i").arg(input).arg("-o").arg(&output));
    std::fs::read(output).unwrap()
}

fn compared() -> impl Iterator<Item = Case> {
    let formats = ["I420", "I422_10LE", "Y444_12LE", "GRAY16_LE", "RGB", "GBR_10LE"].into_iter();
    formats.map(|format| Case { tune: Tune::Psnr, ..Case::new(format, 640, 480, Content::Natural) })
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn lossless_is_as_small_as_the_peers() {
    for case in compared().chain([Content::Noise, Content::Screen].map(|content| Case::new("I420", 640, 480, content)))
    {
        let picture = case.picture();
        let ratio = encode(&case, &picture).len() as f64 / openjph(&picture, None).len() as f64;
        println!("{} {:?}: {ratio:.4} of OpenJPH's size", case.format, case.content);
        assert!(ratio <= 1.005, "{ratio} in {case:?}");
    }
}

#[test]
fn the_finest_steps_are_not_held_back_by_the_stored_precision() {
    let plan = Case::new("I422_10LE", 64, 64, Content::Natural).at(100.0).job().plan;
    let steps = Steps::new(&plan, 100.0, Tune::Psnr);
    // The step halves with each level, so the exponents must keep rising.
    let exponent = |level| steps.band(0, Band { level, orientation: Orientation::HH }).exponent;
    assert!((1..5).all(|level| exponent(level + 1) > exponent(level)));
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn graphics_under_a_cap_are_as_good_as_the_peers_up_to_the_finest_steps() {
    // The element stores coefficients as it does for this qfactor, when it has a bitrate and tune=psnr.
    for (format, depth) in [("I420", 8), ("I422_10LE", 10)] {
        let case = Case { tune: Tune::Psnr, ..Case::new(format, 960, 540, Content::Screen).at(100.0) };
        let picture = case.picture();
        for step in [8.0, 2.0, 1.0, 0.6] {
            let mut job = case.capped(openjph(&picture, Some(step / f64::from(1 << depth))).len());
            job.cap.iter_mut().for_each(|cap| cap.qfactor = 0.0);
            let (size, psnr) = size_and_psnr(&job.encode(&CpuBackend::new(0)), &picture);
            // The peer's curve, between two steps that give sizes near ours.
            let [fine, coarse] = [1.0, 1.08]
                .map(|by| size_and_psnr(&openjph(&picture, Some(by * step / f64::from(1 << depth))), &picture));
            let theirs = fine.1 + (coarse.1 - fine.1) * (fine.0 - size) as f64 / (fine.0 - coarse.0) as f64;
            assert!(psnr > theirs - 0.1, "{psnr} dB to {theirs} at a step of {step} in {format}");
        }
    }
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn lossy_is_as_good_as_the_peers_at_equal_bytes() {
    for case in compared() {
        let picture = case.picture();
        for step in [0.03, 0.008, 0.003] {
            let (their_size, their_psnr) = size_and_psnr(&openjph(&picture, Some(step)), &picture);
            let (mut fits, mut too_big) = (1.0, 100.0);
            for _ in 0..16 {
                let middle = f64::midpoint(fits, too_big);
                *if encode(&case.at(middle), &picture).len() <= their_size { &mut fits } else { &mut too_big } = middle;
            }
            let (size, psnr) = size_and_psnr(&encode(&case.at(fits), &picture), &picture);
            println!("{} at {step}: {size} bytes and {psnr:.3} dB, to {their_size} and {their_psnr:.3}", case.format);
            assert!(size <= their_size && psnr >= their_psnr - 0.05, "{psnr} dB to {their_psnr} in {case:?}");
        }
    }
}

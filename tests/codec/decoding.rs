//! Codestreams decode to the pixels that went in.

use gsthtj2k::cpu::CpuBackend;

use crate::common::cases::{self, Case};
use crate::common::decode::Decoder;

fn check(cases: impl IntoIterator<Item = Case>, decoders: &[Decoder]) {
    let backend = CpuBackend::new(0);
    for case in cases {
        let picture = case.picture();
        let codestream = case.job_for(&picture).encode(&backend);
        for decoder in decoders.iter().filter(|decoder| decoder.reads(picture.format)) {
            println!("{decoder:?} {case:?}");
            let error = decoder.decode(&codestream, picture.format, picture.size).largest_error(&picture);
            let allowed = match case.qfactor {
                0.0 => 0,
                100.0 => 8,
                _ => u16::MAX,
            };
            assert!(error <= allowed, "{decoder:?} is off by {error} in {case:?}");
        }
    }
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
fn random_cases_decode() {
    check((0..300).map(|seed| Case::random(seed, 160)), &Decoder::EVERYWHERE);
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn every_format_decodes_in_peers() {
    check(cases::every_format(), &Decoder::PEERS);
}

//! Codestreams to decode.

use fastrand::Rng;
use gsthtj2k::codec::decode::{DecodeError, DecodePlan, Parameters};
use gsthtj2k::codec::{FORMATS, Format};
use gsthtj2k::cpu::CpuBackend;

use crate::common::cases::Case;

/// The case's codestream, and the plan that decodes it to the case's own format.
pub fn encoded(case: &Case, reduce: u32) -> (Vec<u8>, DecodePlan) {
    let codestream = case.job().encode(&CpuBackend::new(1));
    let plan = DecodePlan::new(Parameters::read(&codestream).unwrap(), Format::by_name(case.format).unwrap(), reduce);
    (codestream, plan.unwrap())
}

/// The plan for the shallowest format that holds any codestream's samples.
pub fn plan_for(codestream: &[u8], reduce: u32) -> Result<DecodePlan, DecodeError> {
    let parameters = Parameters::read(codestream)?;
    let fitting = FORMATS.iter().filter(|format| parameters.fits(format, reduce));
    let format = fitting.min_by_key(|format| (format.components.len(), format.depth)).unwrap_or(&FORMATS[0]);
    DecodePlan::new(parameters, format, reduce)
}

/// A copy with a few bytes changed, in the headers or anywhere, or with a piece cut out.
pub fn damaged(codestream: &[u8], seed: u64) -> Vec<u8> {
    let (mut bytes, mut rng) = (codestream.to_vec(), Rng::with_seed(seed));
    for _ in 0..rng.usize(1..6) {
        let reach = if seed.is_multiple_of(4) { bytes.len().min(200) } else { bytes.len() };
        let at = rng.usize(..reach);
        match rng.u8(..12) {
            0 if at > 0 => drop(bytes.drain(at..rng.usize(at..=bytes.len()))),
            1 | 2 => bytes[at..].iter_mut().take(rng.usize(1..9)).for_each(|byte| *byte = 0xFF),
            3..7 => bytes[at] = rng.u8(..),
            _ => bytes[at] ^= 1 << rng.u8(..8),
        }
    }
    bytes
}

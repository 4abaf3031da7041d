//! Codestreams to decode.

use gsthtj2k::codec::decode::{DecodeError, DecodePlan, Parameters};
use gsthtj2k::codec::{FORMATS, Format};
use gsthtj2k::cpu::CpuBackend;

use crate::common::cases::Case;
pub use crate::common::damage::damaged;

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

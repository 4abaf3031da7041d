//! One batch's way through the GPU: the host reads the packets, and one round uploads, decodes and downloads.

use std::sync::Arc;
use std::time::Instant;

use rayon::prelude::*;

use super::abi::Cycles;
use super::launches::{self, launches};
use super::output::{Output, plane_extents};
use super::placement::{self, Placement};
use super::program::Program;
use super::segments::Described;
use crate::cuda::Result;
use crate::cuda::job::{Job, Round};
use crate::cuda::transfer::Download;
use crate::engine::task::Part;
use crate::metrics::Stage;
use crate::metrics::cost::Cost;
use crate::task::decode::{Batch, Decode, Decoded};
use crate::workers;

/// Staging memory starts with room for codestreams of this share of their samples' bytes, and grows by doubling.
const USUAL_COMPRESSION: usize = 4;

pub fn decode<'a>(program: &Program, batch: &'a Batch) -> Result<(Vec<Decoded>, Cost)> {
    assert!(Arc::ptr_eq(&program.plan, &batch.plan), "a slot serves the plan that it was prepared for");
    let (plan, began) = (&*program.plan, Instant::now());
    let read = |part: &'a Part<Decode>| Ok(Described::new(plan, &program.layout, part.read(plan)?));
    let read: Vec<std::result::Result<Described, Decoded>> = match batch.parts.len() > 1 && program.channel.threads != 1
    {
        true => workers::pool()?.install(|| batch.parts.par_iter().map(read).collect()),
        false => batch.parts.iter().map(read).collect(),
    };
    let reading = began.elapsed();

    let (mut pictures, mut outputs) = (Vec::new(), Vec::new());
    for (picture, part) in read.iter().zip(&batch.parts) {
        let Ok(picture) = picture else { continue };
        pictures.push(picture);
        outputs.push(Output::new(&program.channel.device.gpu, plan, &*part.destination)?);
    }
    let (faults, mut cost) = match pictures.is_empty() {
        true => (Vec::new(), Cost::new(Instant::now())),
        false => run_job(program, &pictures, &mut outputs, batch.profile_stages)?,
    };
    if outputs.iter().any(|output| matches!(output, Output::Pageable { .. })) {
        let began = Instant::now();
        outputs.into_iter().try_for_each(|output| output.finish(plan, program.channel.threads))?;
        (cost.host.staging, cost.end) = (cost.host.staging + began.elapsed(), Instant::now());
    }
    cost.stages[Stage::Packetize] = reading;
    cost.fused_stages = if batch.profile_stages { "" } else { "quantize+mct+dwt" };

    let mut faults = faults.into_iter();
    let mut written = || Decoded::Written { faults: faults.next().expect("each picture has a count") };
    let decoded = read.into_iter().map(|picture| picture.err().unwrap_or_else(&mut written));
    Ok((decoded.collect(), Cost { submit: began, ..cost }))
}

/// Returns each picture's count of faults.
#[allow(unsafe_code)]
fn run_job(
    program: &Program,
    pictures: &[&Described],
    outputs: &mut [Output],
    profiles: bool,
) -> Result<(Vec<u32>, Cost)> {
    let (plan, kernels, began) = (&*program.plan, program.kernels(profiles)?, Instant::now());
    let placement = Placement::new(program, pictures);
    let inputs = placement.inputs(program, pictures, outputs)?;
    let table_building = began.elapsed();
    program.make_room(placement.bytes)?;
    let usual_bytes = placement::raw_bytes(plan) / USUAL_COMPRESSION;
    let picture_bytes = inputs.staging_bytes().div_ceil(pictures.len()).max(usual_bytes).next_power_of_two();
    let mut job = Job::new(&program.channel, kernels.common, &inputs, picture_bytes * program.max_batch_pictures)?;

    let (base, params_address) = (job.memory_address(placement.bytes), job.params_address());
    let description_bytes = placement.describe(plan, (pictures, outputs), (job.params(), params_address), base);
    let refined_blocks = pictures.iter().map(|picture| picture.refined_blocks.len()).max().unwrap_or(0);
    let launches = launches(program, kernels, base, pictures.len(), refined_blocks);
    let (mut cycles, mut downloads) = (Cycles::default(), Vec::new());
    for (output, regions) in outputs.iter_mut().zip(&placement.regions) {
        if let Output::Pageable { staging, .. } = output {
            *staging = Some(job.output_buffer(plane_extents(plan).1)?);
        }
        downloads.extend(output.downloads(plan, regions.planes));
    }
    if profiles {
        downloads.push(Download { offset: 0, to: bytemuck::bytes_of_mut(&mut cycles).into(), is_pinned: false });
    }
    // SAFETY: the kernels reach the program's tables, the outputs' device planes, and the placement, which was checked
    // against the workspace. All outlive the round. Whatever the segments hold, each block stays inside its own regions.
    unsafe { job.run(Round { inputs, launches, description_bytes, downloads }) }?;

    let faults =
        pictures.iter().enumerate().map(|(index, own)| own.faults + placement.faults(job.params(), index)).collect();
    let mut cost = cost(&mut job, cycles);
    cost.host.table_building = table_building;
    Ok((faults, cost))
}

/// With `profile-stages`, the stages that the wavelet fuses share its time as they shared its cycles.
fn cost(job: &mut Job, cycles: Cycles) -> Cost {
    let (mut cost, timeline) = (job.cost(), job.timeline());
    let (wavelet, all) =
        (timeline.spent(launches::TRANSFORMED), cycles.dequantize + cycles.lift + cycles.colour + cycles.store);
    let [dequantize, colour, store] =
        [cycles.dequantize, cycles.colour, cycles.store].map(|part| wavelet.mul_f64(part as f64 / all.max(1) as f64));
    cost.stages[Stage::HtEncode] = timeline.spent(launches::DECODED);
    cost.stages[Stage::Quantize] = dequantize;
    cost.stages[Stage::Dwt] = wavelet.saturating_sub(dequantize + colour + store);
    cost.stages[Stage::Mct] = colour;
    cost.stages[Stage::Deinterleave] = store + timeline.spent(launches::PACKED);
    cost
}

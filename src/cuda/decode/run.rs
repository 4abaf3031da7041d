//! One batch's way through the GPU: the host reads the packets, and one round uploads, decodes and downloads.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::abi::Cycles;
use super::launches::{self, launches};
use super::output::{Output, plane_extents};
use super::placement::Placement;
use super::program::Program;
use super::segments::Described;
use crate::codec::decode::DecodePlan;
use crate::cuda::Result;
use crate::cuda::job::{Job, Round};
use crate::cuda::merge::{self, Request, SamePlan};
use crate::cuda::transfer::{Download, HostBuffer, Inputs};
use crate::cuda::workspace::WorkspaceSize;
use crate::metrics::Stage;
use crate::metrics::cost::Cost;
use crate::task::decode::{Batch, Decoded};
use crate::workers::{self, lock};

/// Reading fewer takes less time than waking a thread.
const BLOCKS_PER_THREAD: usize = 2000;

/// What the GPU has made of a picture.
struct Written {
    faults: u32,
    /// Its planes, where its destination is pageable.
    staged: Option<HostBuffer>,
}

pub fn decode(program: &Program, batch: &Batch) -> Result<(Vec<Decoded>, Cost)> {
    assert!(Arc::ptr_eq(&program.plan, &batch.plan), "a slot serves the plan that it was prepared for");
    let (plan, began) = (&*program.plan, Instant::now());
    let read = read_packets(program, batch)?;
    let reading = began.elapsed();

    let pictures: Vec<_> = read.iter().flatten().cloned().collect();
    let (written, mut cost) = match pictures.is_empty() {
        true => (Vec::new(), Cost::new(Instant::now())),
        false => run_merged(program, &pictures, batch.profile_stages)?,
    };
    for (picture, written) in pictures.iter().zip(&written) {
        let (Some(staged), began) = (&written.staged, Instant::now()) else { continue };
        Output::finish(&*picture.input.destination, staged.as_ref(), plan, program.channel.threads)?;
        (cost.host.staging, cost.end) = (cost.host.staging + began.elapsed(), Instant::now());
    }
    cost.stages[Stage::Packetize] = reading;
    cost.fused_stages = if batch.profile_stages { "" } else { "quantize+mct+dwt" };

    let mut written = written.into_iter().map(|Written { faults, .. }| Decoded::Written { faults });
    let decoded = read.into_iter().filter_map(|picture| picture.err().or_else(|| written.next()));
    Ok((decoded.collect(), Cost { submit: began, ..cost }))
}

/// The calling thread reads too, since workers can be slow to wake.
fn read_packets(program: &Program, batch: &Batch) -> Result<Vec<std::result::Result<Arc<Described>, Decoded>>> {
    let (pool, mut read) = (workers::pool()?, vec![None; batch.parts.len()]);
    let threads = if program.channel.threads == 0 { pool.current_num_threads() } else { program.channel.threads };
    let threads =
        threads.min((batch.parts.len() * program.plan.blocks.len()).div_ceil(BLOCKS_PER_THREAD)).min(batch.parts.len());
    let unread = Mutex::new(batch.parts.iter().zip(&mut read));
    let work = || {
        for (part, read) in std::iter::from_fn(|| lock(&unread).next()) {
            *read = Some(Described::new(&program.plan, &program.layout, &part.input).map(Arc::new));
        }
    };
    pool.in_place_scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| work()));
        work();
    });
    Ok(read.into_iter().flatten().collect())
}

impl SamePlan for DecodePlan {
    fn is_same(&self, other: &DecodePlan) -> bool {
        (self.format.name, self.reduce, &self.parameters) == (other.format.name, other.reduce, &other.parameters)
    }
}

fn lay_out<'a>(program: &Program, pictures: &[&'a Described]) -> Result<(Placement, Inputs<'a>, Vec<Output<'a>>)> {
    let output =
        |picture: &&'a Described| Output::new(&program.channel.device.gpu, &program.plan, &*picture.input.destination);
    let (placement, outputs) =
        (Placement::new(program, pictures), pictures.iter().map(output).collect::<Result<Vec<_>>>()?);
    let inputs = placement.inputs(program, pictures, &outputs)?;
    Ok((placement, inputs, outputs))
}

fn run_merged(program: &Program, pictures: &[Arc<Described>], profiles: bool) -> Result<(Vec<Written>, Cost)> {
    let (placement, inputs, _) = lay_out(program, &Vec::from_iter(pictures.iter().map(Arc::as_ref)))?;
    let request = Request {
        channel: program.channel.clone(),
        plan: program.plan.clone(),
        parts: pictures.to_vec(),
        samples: pictures.len() * program.plan.samples_of(&(0..program.plan.tiles.len())),
        kernels: program.kernels(profiles)?.common,
        size: WorkspaceSize {
            memory: placement.bytes,
            params: placement.params_bytes,
            staging: inputs.staging_bytes(),
        },
    };
    merge::run(request, &inputs, |all, job| {
        run_job(job, program, &Vec::from_iter(all.iter().map(Arc::as_ref)), profiles)
    })
}

#[allow(unsafe_code)]
fn run_job(mut job: Job, program: &Program, pictures: &[&Described], profiles: bool) -> Result<(Vec<Written>, Cost)> {
    let (plan, kernels, began) = (&*program.plan, program.kernels(profiles)?, Instant::now());
    let (placement, inputs, mut outputs) = lay_out(program, pictures)?;
    let table_building = began.elapsed();

    let (base, params_address) = (job.memory_address(placement.bytes), job.params_address());
    let description_bytes = placement.describe(plan, (pictures, &outputs), (job.params(), params_address), base);
    let refined_blocks = pictures.iter().map(|picture| picture.refined_blocks.len()).max().unwrap_or(0);
    let launches = launches(program, kernels, base, pictures.len(), refined_blocks);
    let (mut cycles, mut downloads) = (Cycles::default(), Vec::new());
    for (index, (output, regions)) in outputs.iter_mut().zip(&placement.regions).enumerate() {
        if let Output::Pageable { staging } = output {
            *staging = Some(job.output_buffer(index, plane_extents(plan).1)?);
        }
        downloads.extend(output.downloads(plan, regions.planes));
    }
    if profiles {
        downloads.push(Download { offset: 0, to: bytemuck::bytes_of_mut(&mut cycles).into(), is_pinned: false });
    }
    // SAFETY: the kernels reach the program's tables, the outputs' device planes, and the placement, which was checked
    // against the workspace. All outlive the round. Whatever the segments hold, each block stays inside its own regions.
    unsafe { job.run(Round { inputs, launches, description_bytes, downloads }) }?;

    let written = outputs.into_iter().zip(pictures).enumerate().map(|(index, (output, picture))| Written {
        faults: picture.faults + placement.faults(job.params(), index),
        staged: output.into_staging(),
    });
    let (written, mut cost) = (written.collect(), cost(&mut job, cycles));
    cost.host.table_building = table_building;
    Ok((written, cost))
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

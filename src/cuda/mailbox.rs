//! The pinned memory through which a slot tells the kernels about a batch, and they report back.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use super::abi::{self, UNIT};
use super::driver::Pinned;
use super::program::Blob;
use crate::codec::Steps;
use crate::codec::rate::{RowSample, StepSearch, Trial};
use crate::engine::Batch;

/// What a script does.
#[derive(Clone, Copy)]
pub enum Round {
    Sample,
    Code,
    Gather,
}

impl Round {
    pub fn of(samples: bool) -> Round {
        if samples { Round::Sample } else { Round::Code }
    }

    pub fn includes(self, next: Option<Trial>) -> bool {
        matches!(
            (self, next),
            (Round::Sample, Some(Trial::Sample { .. })) | (Round::Code, Some(Trial::Code)) | (Round::Gather, _)
        )
    }
}

/// Where things lie in it: first the description, which a kernel copies to the GPU, and then each part's report.
pub struct Mailbox {
    pub description_bytes: usize,
    reports: Vec<Range<usize>>,
}

impl Mailbox {
    pub fn new(batch: &Batch) -> Mailbox {
        let plan = &batch.plan;
        let aligned = |bytes: usize| bytes.next_multiple_of(UNIT as usize);
        let bands =
            aligned(plan.format.components.len() * (3 * plan.coding.levels as usize + 1) * size_of::<abi::Band>());
        let description_bytes = batch.parts.len() * (size_of::<abi::Part>() + bands);
        let mut end = description_bytes;
        let reports = batch.parts.iter().map(|part| {
            let samples = if part.quantisation.fixed().is_none() { plan.blocks.len() } else { 0 };
            let start = end;
            end += aligned((4 * plan.packets_of(&part.tiles).len()).max(samples * size_of::<RowSample>()));
            start..end
        });
        Mailbox { description_bytes, reports: reports.collect() }
    }

    pub fn bytes(&self) -> usize {
        self.reports.last().map_or(0, |report| report.end)
    }

    /// Describes the parts for a script, which those with no work in its round sit out.
    /// Returns them as described, and the copy that brings the description to `address`.
    pub fn describe(
        &self,
        memory: &mut Pinned,
        address: u64,
        placed: &[abi::Part],
        searches: &[StepSearch],
        round: Round,
    ) -> (Vec<abi::Part>, abi::FetchLaunch) {
        let (mut blob, mut parts) = (Blob::default(), placed.to_vec());
        blob.push(placed);
        let mut last: Option<(&Arc<Steps>, u64)> = None;
        for ((part, search), report) in parts.iter_mut().zip(searches).zip(&self.reports) {
            let same = last.filter(|(steps, _)| Arc::ptr_eq(steps, search.steps()));
            let (_, bands) = last.insert(same.unwrap_or_else(|| (search.steps(), blob.push(&bands(search.steps())))));
            (part.bands, part.report) = (address + *bands, memory.address() + report.start as u64);
            if let Some(Trial::Sample { period }) = search.trial() {
                part.sampling_period = period;
            }
            if !round.includes(search.trial()) {
                (part.blocks, part.packets) = (0, 0);
            }
        }
        blob.0[..size_of_val(placed)].copy_from_slice(bytemuck::cast_slice(&parts));
        memory.as_mut()[..blob.0.len()].copy_from_slice(&blob.0);
        (parts, abi::FetchLaunch { from: memory.address(), to: address, chunks: (blob.0.len() as u64).div_ceil(UNIT) })
    }

    pub fn report<'a, T: Pod>(&self, memory: &'a Pinned, part: usize, count: u32) -> &'a [T] {
        &bytemuck::cast_slice(&memory.as_ref()[self.reports[part].clone()])[..count as usize]
    }
}

fn bands(steps: &Steps) -> Vec<abi::Band> {
    let bands = steps.components.iter().flatten();
    bands.map(|band| abi::Band { quantiser: band.quantiser, missing_planes: band.bit_planes - 1 }).collect()
}

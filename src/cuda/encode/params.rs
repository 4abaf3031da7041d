//! The layout of a batch's params: the description that the kernels read, and then each part's report.
//!
//! The description is the cycle counts, which it resets, an `abi::Part` for each part, and their `abi::Band`s.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use super::abi::{self, CYCLES_BYTES};
use crate::codec::encode::{EncodePlan, RowSample, Steps};
use crate::cuda::UNIT;
use crate::cuda::device::TableBytes;

pub struct Params {
    pub description_bytes: usize,
    reports: Vec<Range<usize>>,
}

impl Params {
    pub fn new<'a>(plan: &EncodePlan, parts: impl ExactSizeIterator<Item = &'a Range<usize>>) -> Params {
        let aligned = |bytes: usize| bytes.next_multiple_of(UNIT as usize);
        let bands = plan.format.components.len() * (3 * plan.coding.levels as usize + 1);
        let part_bytes = size_of::<abi::Part>() + aligned(bands * size_of::<abi::Band>());
        let description_bytes = CYCLES_BYTES + parts.len() * part_bytes;
        let mut end = description_bytes;
        let reports = parts.map(|tiles| {
            let (start, lengths) = (end, plan.packets_of(tiles).len() * size_of::<u32>());
            end += aligned(lengths.max(plan.blocks_of(tiles).len() * size_of::<RowSample>()));
            start..end
        });
        Params { description_bytes, reports: reports.collect() }
    }

    pub fn bytes(&self) -> usize {
        self.reports.last().map_or(0, |report| report.end)
    }

    /// Fills in each part's `bands` and `report`, and returns the description. That will lie at `address`, and
    /// the params at `params_address`.
    pub fn describe<'a>(
        &self,
        parts: &mut [abi::Part],
        steps: impl Iterator<Item = &'a Arc<Steps>>,
        address: u64,
        params_address: u64,
    ) -> Vec<u8> {
        let mut description = TableBytes(vec![0; CYCLES_BYTES + size_of_val(parts)]);
        let mut last: Option<(&Arc<Steps>, u64)> = None;
        for ((part, steps), report) in parts.iter_mut().zip(steps).zip(&self.reports) {
            let same = last.filter(|(last, _)| Arc::ptr_eq(last, steps));
            let (_, bands) = last.insert(same.unwrap_or_else(|| (steps, description.push(&bands(steps)))));
            (part.bands, part.report) = (address + *bands, params_address + report.start as u64);
        }
        description.0[CYCLES_BYTES..][..size_of_val(parts)].copy_from_slice(bytemuck::cast_slice(parts));
        description.0
    }

    pub fn report<'a, T: Pod>(&self, params: &'a [u8], part: usize, count: u32) -> &'a [T] {
        &bytemuck::cast_slice(&params[self.reports[part].clone()])[..count as usize]
    }
}

fn bands(steps: &Steps) -> Vec<abi::Band> {
    let bands = steps.components.iter().flatten();
    bands.map(|band| abi::Band { quantiser: band.quantiser, missing_planes: band.bit_planes - 1 }).collect()
}

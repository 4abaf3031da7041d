//! The layout of a batch's params: the description that the kernels read, and then each part's report.
//!
//! The description is the cycle counts, which it resets, an `abi::Part` for each part, their sums at 0, and their
//! `abi::Band`s.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{cast_slice, from_bytes};

use super::abi::{self, CYCLES_BYTES};
use crate::codec::encode::{EncodePlan, ErrorSums, MAX_TRIAL_STEPS, Steps, Trial, TrialResult};
use crate::cuda::UNIT;
use crate::cuda::device::TableBytes;

pub struct Params {
    /// The most that a description takes.
    description_bytes: usize,
    sums_bytes: usize,
    reports: Vec<Report>,
}

/// Where a part's results lie in the params.
struct Report {
    sums: Range<usize>,
    thumbnail: Range<usize>,
    packet_lengths: Range<usize>,
}

fn aligned(bytes: usize) -> usize {
    bytes.next_multiple_of(UNIT as usize)
}

impl Params {
    pub fn new<'a>(plan: &EncodePlan, parts: impl ExactSizeIterator<Item = &'a Range<usize>>) -> Params {
        let sums_bytes = size_of::<abi::Sizes>() + plan.band_count() * size_of::<ErrorSums>();
        let bands_bytes = aligned(MAX_TRIAL_STEPS * plan.band_count() * size_of::<abi::Band>());
        let description_bytes = CYCLES_BYTES + parts.len() * (size_of::<abi::Part>() + sums_bytes + bands_bytes);
        let mut end = description_bytes;
        let mut take = |bytes: usize| {
            let start = end;
            end += aligned(bytes);
            start..start + bytes
        };
        let reports = parts.map(|tiles| Report {
            sums: take(sums_bytes),
            thumbnail: take(plan.thumbnail.of_blocks(plan.blocks_of(tiles)).len() * size_of::<i32>()),
            packet_lengths: take(plan.packets_of(tiles).len() * size_of::<u32>()),
        });
        Params { description_bytes, sums_bytes, reports: reports.collect() }
    }

    pub fn bytes(&self) -> usize {
        self.reports.last().map_or(self.description_bytes, |report| aligned(report.packet_lengths.end))
    }

    /// Fills in the addresses of each part's bands, sums and reports, and returns the description. That will lie at
    /// `address`, and the params at `params_address`.
    pub fn describe(
        &self,
        parts: &mut [abi::Part],
        trials: &[Option<Trial>],
        address: u64,
        params_address: u64,
    ) -> Vec<u8> {
        let first_sums = CYCLES_BYTES + size_of_val(parts);
        let mut description = TableBytes(vec![0; first_sums + parts.len() * self.sums_bytes]);
        let mut last: Option<(&[Arc<Steps>], u64)> = None;
        for (index, ((part, trial), report)) in parts.iter_mut().zip(trials).zip(&self.reports).enumerate() {
            let Some(Trial { steps, .. }) = trial else { continue };
            let same = last.filter(|(last, _)| last.iter().map(Arc::as_ptr).eq(steps.iter().map(Arc::as_ptr)));
            let (_, bands) = last.insert(same.unwrap_or_else(|| (steps, description.push(&bands(steps)))));
            (part.bands, part.sums) = (address + *bands, address + (first_sums + index * self.sums_bytes) as u64);
            [part.sums_report, part.thumbnail_report, part.lengths_report] =
                [&report.sums, &report.thumbnail, &report.packet_lengths]
                    .map(|range| params_address + range.start as u64);
        }
        description.0[CYCLES_BYTES..first_sums].copy_from_slice(cast_slice(parts));
        description.0.resize(aligned(description.0.len()), 0);
        description.0
    }

    /// What a part's last trial has found.
    pub fn result<'a>(&self, params: &'a [u8], part: usize) -> TrialResult<'a> {
        let Report { sums, packet_lengths, .. } = &self.reports[part];
        let (sizes, errors) = params[sums.clone()].split_at(size_of::<abi::Sizes>());
        TrialResult {
            bits: from_bytes::<abi::Sizes>(sizes).bits,
            errors: cast_slice(errors),
            packet_lengths: cast_slice(&params[packet_lengths.clone()]),
        }
    }

    pub fn thumbnail<'a>(&self, params: &'a [u8], part: usize) -> &'a [i32] {
        cast_slice(&params[self.reports[part].thumbnail.clone()])
    }
}

fn bands(sets: &[Arc<Steps>]) -> Vec<abi::Band> {
    let bands = sets.iter().flat_map(|steps| steps.bands());
    bands.map(|band| abi::Band { quantiser: band.quantiser, missing_planes: band.bit_planes - 1 }).collect()
}

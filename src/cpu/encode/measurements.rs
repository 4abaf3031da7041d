//! What the workers find out about a part, beside its segments.

use super::coder::BlockSamples;
use crate::codec::encode::{EncodePlan, ErrorSums, MAX_TRIAL_STEPS};
use crate::cpu::coefficient::Coefficient;

#[derive(Default)]
pub struct Measurements {
    /// The estimated size, for each of a trial's sets of steps.
    pub bits: [u64; MAX_TRIAL_STEPS],
    /// For each of the plan's bands.
    pub errors: Vec<ErrorSums>,
    /// Runs of the thumbnail's coefficients, each with the index of its first point.
    thumbnail: Vec<(usize, Vec<i32>)>,
}

impl Measurements {
    pub fn new(plan: &EncodePlan) -> Measurements {
        Measurements { errors: vec![ErrorSums::default(); plan.band_count()], ..Measurements::default() }
    }

    /// Keeps the thumbnail's points in the plan's block `index`.
    pub fn add_thumbnail<C: Coefficient>(&mut self, plan: &EncodePlan, index: usize, block: BlockSamples<C>) {
        let points = plan.thumbnail.of_blocks(index..index + 1);
        let places = plan.thumbnail.0[points.clone()].iter().map(|at| at.y as usize * block.stride + at.x as usize);
        self.thumbnail.push((points.start, places.map(|place| block.samples[place].into()).collect()));
    }

    /// Adds another worker's.
    pub fn add(&mut self, other: &Measurements) {
        self.bits.iter_mut().zip(other.bits).for_each(|(bits, other)| *bits += other);
        ErrorSums::add_all(&mut self.errors, &other.errors);
        self.thumbnail.extend_from_slice(&other.thumbnail);
    }

    /// In the order of the points.
    pub fn into_thumbnail(mut self) -> Vec<i32> {
        self.thumbnail.sort_unstable_by_key(|&(first, _)| first);
        self.thumbnail.into_iter().flat_map(|(_, run)| run).collect()
    }
}

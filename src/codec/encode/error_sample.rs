//! The quantisation errors of a sample of each code-block's quads, which both back ends add up for each band.
//!
//! A block is cut into strips of [`ErrorSampling::STRIP_WIDTH`] columns. Each strip gives every `period`th quad row,
//! from a start of its own, so that lines of text and the grid of an earlier codec do not skew the sample.
//! In a large picture only some blocks are sampled.

use std::ops::AddAssign;

use super::plan::EncodePlan;
use super::row_sample::first_sampled_row;

/// Sums over sampled coefficients, of errors in the units of their band's quantiser.
///
/// An error is the coefficient less what a decoder makes of it. Whole numbers add up alike in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct ErrorSums {
    pub squares: i64,
    pub magnitudes: i64,
    /// Of the products of a quad's two pairs of horizontal neighbours, and of its two pairs of vertical ones.
    pub across: i64,
    pub down: i64,
    /// The count of coefficients that are not coded as 0, and the magnitudes of their errors.
    pub significant: i64,
    pub significant_magnitudes: i64,
}

impl AddAssign for ErrorSums {
    fn add_assign(&mut self, other: ErrorSums) {
        let (sums, others): (&mut [i64; 6], [i64; 6]) = (bytemuck::cast_mut(self), bytemuck::cast(other));
        sums.iter_mut().zip(others).for_each(|(sum, other)| *sum += other);
    }
}

impl ErrorSums {
    /// Adds the sums of other blocks, band by band.
    pub fn add_all(sums: &mut [ErrorSums], others: &[ErrorSums]) {
        sums.iter_mut().zip(others).for_each(|(sums, &others)| *sums += others);
    }
}

/// A band's coefficients in all tiles, and those of them that are sampled.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BandCounts {
    pub all: u64,
    pub sampled: u64,
}

/// Which quads of a plan are sampled.
#[derive(Debug, Default)]
pub struct ErrorSampling {
    /// A power of two.
    pub period: u32,
    /// A block is sampled if its index in the plan has none of these bits.
    pub block_mask: u32,
    /// For each of the plan's bands.
    pub(super) counts: Vec<BandCounts>,
}

/// With this many coefficients, sampling moves the estimate by about 0.1 dB.
const MIN_SAMPLES: usize = 128_000;
/// One step of a GPU warp then covers the sample of a 64×64 block, so a longer period would save nothing.
const MAX_PERIOD: usize = 16;
/// Blocks differ more than rows do, so some are left out only while this many coefficients remain.
const MIN_SAMPLES_OF_SOME_BLOCKS: usize = 250_000;
const MAX_BLOCK_PERIOD: usize = 4;

impl ErrorSampling {
    pub const STRIP_WIDTH: u32 = 16;
    /// Each strip starts this many quad rows below the one to its left. It is odd, so that all phases occur.
    const STRIP_STAGGER: u32 = 5;

    pub(super) fn new(plan: &EncodePlan) -> ErrorSampling {
        let samples = plan.samples_of(&(0..plan.tiles.len()));
        let period = 1 << (samples / MIN_SAMPLES).clamp(1, MAX_PERIOD).ilog2();
        // With tiles or precincts, a band's blocks may recur at a fixed distance, and could all be left out.
        let has_long_runs = plan.blocks.len() >= 16 * plan.grids.len();
        let block_period = if has_long_runs { samples / MAX_PERIOD / MIN_SAMPLES_OF_SOME_BLOCKS } else { 1 };
        let block_mask = (1 << block_period.clamp(1, MAX_BLOCK_PERIOD).ilog2()) - 1;
        let mut sampling = ErrorSampling { period, block_mask, counts: vec![BandCounts::default(); plan.band_count()] };
        for (index, block) in plan.blocks.iter().enumerate() {
            let size = block.area.size();
            let in_strip = |strip: u32| {
                let lines = size.height.saturating_sub(2 * sampling.first_row(index, strip));
                let sampled_lines = lines / (2 * period) * 2 + (lines % (2 * period)).min(2);
                sampled_lines * (size.width - strip * Self::STRIP_WIDTH).min(Self::STRIP_WIDTH)
            };
            let strips = if sampling.has_block(index) { size.width.div_ceil(Self::STRIP_WIDTH) } else { 0 };
            let sampled: u32 = (0..strips).map(in_strip).sum();
            let counts = &mut sampling.counts[plan.band_index(block)];
            (counts.all, counts.sampled) = (counts.all + size.area() as u64, counts.sampled + u64::from(sampled));
        }
        sampling
    }

    /// Whether the plan's block `index` is sampled.
    #[inline(always)]
    pub fn has_block(&self, index: usize) -> bool {
        index as u32 & self.block_mask == 0
    }

    /// The first sampled quad row in a strip of the plan's block `index`.
    #[inline(always)]
    pub fn first_row(&self, index: usize, strip: u32) -> u32 {
        (first_sampled_row(index, self.period) + Self::STRIP_STAGGER * strip) & (self.period - 1)
    }
}

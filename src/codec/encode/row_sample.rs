//! Estimates a code-block's size from a sample of its quad rows.

/// The first quad row that is sampled. It differs by block, or the grid of an earlier codec would skew the sample.
pub fn first_sampled_row(block: usize, period: u32) -> u32 {
    ((u64::from((block as u32).wrapping_mul(0x9E37_79B9)) * u64::from(period)) >> 32) as u32
}

/// What the sampled quad rows of a code-block emit, each coded in the context of the row above it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowSample {
    /// Of MagSgn and VLC, before stuffing.
    pub bits: u32,
    /// The MEL events, and those of them that are 1.
    pub events: u16,
    pub ones: u16,
}

/// The bits of a coded block that no quad accounts for: Scup, partial bytes and its share of the packet header.
const BLOCK_OVERHEAD_BITS: u32 = 40;
/// A sample with no more than one small quad shows a sparse block.
const SINGLE_QUAD_MAX_BITS: u32 = 23;
/// Long periods miss most such blocks. For each row of a period beyond 8, this makes up for it in photographs.
const MISSED_BITS_PER_ROW: u32 = 21;

impl RowSample {
    /// The estimated size of the plan's block `index`, which is `height` samples high. The sampler kernel has the same rule.
    pub fn block_bits(self, index: usize, height: u32, period: u32) -> u64 {
        if self.bits == 0 {
            return 0;
        }
        // MEL is close to a Golomb code of the runs, whose longest is 32.
        let (ones, zeros) = (u32::from(self.ones), u32::from(self.events - self.ones));
        let run_bits = (zeros / (ones + 1)).clamp(1, 32).ilog2();
        let mel = ones * (1 + run_bits) + (zeros >> run_bits);
        let is_sparse = ones == 1 && self.bits <= SINGLE_QUAD_MAX_BITS;
        let missed = if is_sparse { MISSED_BITS_PER_ROW * period.saturating_sub(8) } else { 0 };
        let (emitted, quad_rows) = (self.bits + mel, height.div_ceil(2));
        // A block lower than the period stands also for those like it that have no sampled row.
        if quad_rows <= period {
            return u64::from(emitted * period + missed + BLOCK_OVERHEAD_BITS * period / quad_rows);
        }
        let first_line = 2 * first_sampled_row(index, period);
        let (periods, rest) = ((height - first_line) / (2 * period), (height - first_line) % (2 * period));
        u64::from(emitted * height / (2 * periods + rest.min(2)) + missed + BLOCK_OVERHEAD_BITS)
    }
}

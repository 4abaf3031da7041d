//! The HT cleanup pass, as a few passes over flat arrays that hold a block's quads in raster order.
//!
//! A lane is a quad, whatever the block's width, and the arrays stay in the first-level cache.
//! [`RowBuffer`] gathers, [`Quads`] quantises, [`Analysis`] works out every code and its length, and only
//! [`Writer`] touches bits.

mod analysis;
mod errors;
mod mel;
mod packer;
mod quads;
mod rows;
mod sampler;
mod stuffing;
mod writer;

use bytemuck::Zeroable;
use fearless_simd::{Level, dispatch};

use self::analysis::Analysis;
use self::errors::ErrorSampler;
pub use self::errors::SampledQuads;
use self::quads::Quads;
use self::rows::RowBuffer;
pub use self::rows::{BlockSamples, MAX_QUADS, QuadGrid, QuadRows};
pub use self::sampler::SampledRows;
use self::sampler::Sampler;
pub use self::writer::SEGMENT_CAPACITY;
use self::writer::Writer;
use crate::codec::encode::{ErrorSums, Quantiser, RowSample};
use crate::cpu::coefficient::Coefficient;
use crate::cpu::stage_clock::StageClock;
use crate::metrics::Stage;
use crate::prefetch::Prefetcher;

/// The working memory of one block at a time.
#[derive(Zeroable)]
pub struct BlockCoder {
    row_buffer: RowBuffer,
    passes: Passes,
    sampler: Sampler,
    error_sampler: ErrorSampler,
}

/// How a block with the 9/7 wavelet is quantised, and where its errors are added up.
pub struct Lossy<'a> {
    pub quantiser: &'a Quantiser,
    pub sampled: SampledQuads<'a>,
    pub errors: &'a mut ErrorSums,
}

#[derive(Zeroable)]
struct Passes {
    quads: Quads,
    analysis: Analysis,
    writer: Writer,
}

impl BlockCoder {
    /// Writes the block's segment to the start of `out`, which has [`SEGMENT_CAPACITY`] bytes, and returns
    /// its length: 0 if the block is absent.
    pub fn code<C: Coefficient>(
        &mut self,
        level: Level,
        block: BlockSamples<C>,
        lossy: Option<Lossy>,
        out: &mut [u8],
        clock: &mut StageClock,
    ) -> usize {
        let row_buffer = &mut self.row_buffer;
        let (rows, peak) = dispatch!(level, simd => row_buffer.gather(simd, block));
        let quantiser = lossy.as_ref().map(|lossy| lossy.quantiser);
        if let Some(lossy) = lossy.filter(|_| peak > 0) {
            self.error_sampler.run(level, rows, lossy);
        }
        let may_be_significant = quantiser.map_or(peak > 0, |quantiser| quantiser.may_pass(C::PRECISION, peak));
        self.passes.code(level, may_be_significant.then_some(rows), quantiser, Prefetcher::default(), out, clock)
    }

    /// As [`Self::code`], for a block that is gathered already. It adds up no errors, and prefetches `next`.
    pub fn code_gathered<C: Coefficient>(
        &mut self,
        level: Level,
        block: QuadRows<C>,
        quantiser: &Quantiser,
        next: Prefetcher,
        out: &mut [u8],
        clock: &mut StageClock,
    ) -> usize {
        let (row_buffer, all) = (&mut self.row_buffer, std::iter::once(0..block.shape.rows()));
        let rows = dispatch!(level, simd => row_buffer.pick(simd, block, all));
        self.passes.code(level, Some(rows), Some(quantiser), next, out, clock)
    }

    pub fn add_errors<C: Coefficient>(&mut self, level: Level, block: QuadRows<C>, lossy: Lossy) {
        self.error_sampler.run(level, block, lossy);
    }

    /// Counts the bits of at least one sampled row with each quantiser.
    pub fn sample<'a, C: Coefficient>(
        &'a mut self,
        level: Level,
        block: QuadRows<'a, C>,
        quantisers: impl Iterator<Item = &'a Quantiser>,
        rows: SampledRows,
    ) -> impl Iterator<Item = RowSample> {
        let BlockCoder { row_buffer, passes, sampler, .. } = self;
        let sampled = dispatch!(level, simd => row_buffer.pick(simd, block, rows.runs(block.shape)));
        quantisers.map(move |quantiser| {
            if !passes.quantise(level, sampled, Some(quantiser)) {
                return RowSample::default();
            }
            passes.analyse(level);
            dispatch!(level, simd => sampler.count(simd, sampled.shape, &passes.analysis, rows))
        })
    }
}

impl Passes {
    fn code<C: Coefficient>(
        &mut self,
        level: Level,
        rows: Option<QuadRows<C>>,
        quantiser: Option<&Quantiser>,
        mut next: Prefetcher,
        out: &mut [u8],
        clock: &mut StageClock,
    ) -> usize {
        let quarter = next.0[0].len().div_ceil(4);
        next.advance(quarter);
        let any_significant = rows.is_some_and(|rows| self.quantise(level, rows, quantiser));
        if quantiser.is_some() {
            clock.profile(Stage::Quantize);
        }
        if !any_significant {
            next.advance(3 * quarter);
            return 0;
        }
        next.advance(quarter);
        self.analyse(level);
        next.advance(quarter);
        let Passes { quads, analysis, writer } = self;
        dispatch!(level, simd => writer.pack_magnitudes::<_, C>(simd, quads, analysis));
        next.advance(quarter);
        let length = dispatch!(level, simd => writer.finish_segment(simd, quads.shape, analysis, out));
        clock.profile(Stage::HtEncode);
        length
    }

    fn quantise<C: Coefficient>(&mut self, level: Level, rows: QuadRows<C>, quantiser: Option<&Quantiser>) -> bool {
        dispatch!(level, simd => self.quads.fill(simd, rows, quantiser))
    }

    fn analyse(&mut self, level: Level) {
        dispatch!(level, simd => self.analysis.run(simd, &self.quads));
    }
}

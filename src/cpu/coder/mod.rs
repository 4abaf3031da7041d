//! The HT cleanup pass, as a few passes over flat arrays that hold a block's quads in raster order.
//!
//! A lane is a quad, whatever the block's width, and the arrays stay in the first-level cache.
//! [`Quads`] gathers and quantises, [`Analysis`] works out every code and its length, and only
//! [`Writer`] touches bits.

mod analysis;
mod mel;
mod packer;
mod quads;
mod sampler;
mod stuffing;
mod writer;

use bytemuck::Zeroable;
use fearless_simd::{Level, dispatch};

use self::analysis::Analysis;
pub use self::quads::BlockSamples;
use self::quads::Quads;
pub use self::sampler::SampledRows;
use self::sampler::Sampler;
pub use self::writer::SEGMENT_ROOM;
use self::writer::Writer;
use super::clock::Clock;
use super::coefficient::Coefficient;
use super::simd::VECTOR_BYTES;
use crate::codec::Quantiser;
use crate::codec::rate::RowSample;
use crate::metrics::Stage;

pub const MAX_QUADS: usize = 1024;
/// An array of all quads, with room for a vector that starts at the last.
const QUAD_ROOM: usize = MAX_QUADS + VECTOR_BYTES;

/// The working memory of one block at a time.
#[derive(Zeroable)]
pub struct BlockCoder {
    quads: Quads,
    analysis: Analysis,
    writer: Writer,
    sampler: Sampler,
}

impl BlockCoder {
    /// Writes the block's segment to the start of `out`, which has [`SEGMENT_ROOM`] bytes, and returns
    /// its length: 0 if the block is absent. There is no quantiser with the 5/3 wavelet.
    pub fn code<C: Coefficient>(
        &mut self,
        level: Level,
        block: BlockSamples<C>,
        quantiser: Option<&Quantiser>,
        out: &mut [u8],
        clock: &mut Clock,
    ) -> usize {
        let BlockCoder { quads, analysis, writer, .. } = self;
        let any_significant = fill(level, quads, block, quantiser);
        if quantiser.is_some() {
            clock.profile(Stage::Quantize);
        }
        if !any_significant {
            return 0;
        }
        analyse(level, analysis, quads);
        dispatch!(level, simd => writer.pack_magnitudes::<_, C>(simd, quads, analysis));
        let length = dispatch!(level, simd => writer.finish_segment(simd, quads.shape, analysis, out));
        clock.profile(Stage::HtEncode);
        length
    }

    /// What some rows of a block emit, of which there is at least one. `None` if they and those above them are empty.
    pub fn sample<C: Coefficient>(
        &mut self,
        level: Level,
        block: BlockSamples<C>,
        quantiser: &Quantiser,
        rows: SampledRows,
    ) -> Option<RowSample> {
        let BlockCoder { quads, analysis, sampler, .. } = self;
        fill(level, quads, sampler.shorten(block, rows), Some(quantiser)).then(|| {
            analyse(level, analysis, quads);
            dispatch!(level, simd => sampler.count(simd, quads.shape, analysis, rows))
        })
    }
}

// Coding and sampling share these two passes, and so their machine code.

fn fill<C: Coefficient>(
    level: Level,
    quads: &mut Quads,
    block: BlockSamples<C>,
    quantiser: Option<&Quantiser>,
) -> bool {
    dispatch!(level, simd => quads.fill(simd, block, quantiser))
}

fn analyse(level: Level, analysis: &mut Analysis, quads: &Quads) {
    dispatch!(level, simd => analysis.run(simd, quads));
}

//! The HT cleanup pass, as a few passes over flat arrays that hold a block's quads in raster order.
//!
//! A lane is a quad, whatever the block's width, and the arrays stay in the first-level cache.
//! [`Quads`] gathers and quantises, [`Analysis`] works out every code and its length, and only
//! [`Writer`] touches bits.

mod analysis;
mod mel;
mod packer;
mod quads;
mod stuffing;
mod writer;

use bytemuck::Zeroable;
use fearless_simd::{Level, dispatch};

use self::analysis::Analysis;
pub use self::quads::BlockSamples;
use self::quads::Quads;
pub use self::writer::SEGMENT_ROOM;
use self::writer::Writer;
use super::clock::Clock;
use super::coefficient::Coefficient;
use super::simd::VECTOR_BYTES;
use crate::codec::Quantiser;
use crate::metrics::Stage;

const MAX_QUADS: usize = 1024;
/// An array of all quads, with room for a vector that starts at the last.
const QUAD_ROOM: usize = MAX_QUADS + VECTOR_BYTES;

/// The working memory of one block at a time.
#[derive(Zeroable)]
pub struct BlockCoder {
    quads: Quads,
    analysis: Analysis,
    writer: Writer,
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
        let BlockCoder { quads, analysis, writer } = self;
        let any_significant = dispatch!(level, simd => quads.fill(simd, block, quantiser));
        if quantiser.is_some() {
            clock.profile(Stage::Quantize);
        }
        if !any_significant {
            return 0;
        }
        dispatch!(level, simd => analysis.run(simd, quads));
        dispatch!(level, simd => writer.pack_magnitudes::<_, C>(simd, quads, analysis));
        let length = dispatch!(level, simd => writer.finish_segment(simd, quads.shape, analysis, out));
        clock.profile(Stage::HtEncode);
        length
    }
}

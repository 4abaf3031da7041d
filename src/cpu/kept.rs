//! Where a worker keeps a capped picture's coefficients, block by block, for rate control to try steps on.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, dispatch};

use super::buffers::Pool;
use super::coder::{BlockSamples, MAX_QUADS, QuadRows, SEGMENT_ROOM, Shape};
use super::coefficient::Coefficient;
use super::segments::Segments;
use super::simd::VECTOR_BYTES;
use crate::codec::Precision;
use crate::codec::geometry::Size;
use crate::engine::EncodeError;

const _: () = assert!(SEGMENT_ROOM >= (4 * MAX_QUADS + 64) * size_of::<i32>());

/// Whole vectors, so that the next block is aligned.
pub fn kept_bytes(block: Size, precision: Precision) -> usize {
    (4 * Shape::new(block).count * precision.bytes()).next_multiple_of(VECTOR_BYTES)
}

#[derive(Clone, Copy, Default)]
pub struct KeptBlock<'a> {
    bytes: &'a [u8],
    /// The largest magnitude, which spares trials the reading of a block that will be absent.
    pub peak: u32,
}

impl<'a> KeptBlock<'a> {
    pub fn rows<C: Coefficient>(&self, size: Size) -> QuadRows<'a, C> {
        let shape = Shape::new(size);
        QuadRows { samples: &cast_slice(self.bytes)[..4 * shape.count], shape }
    }
}

#[derive(Default)]
pub struct Kept {
    blocks: Segments,
    peaks: Vec<u32>,
}

impl Kept {
    pub fn add<C: Coefficient>(
        &mut self,
        level: Level,
        pool: &Arc<Pool>,
        (part, index): (usize, usize),
        block: BlockSamples<C>,
    ) -> Result<(), EncodeError> {
        let quads = Shape::new(block.size).count;
        self.blocks.add(pool, part, index, |out| {
            self.peaks.push(dispatch!(level, simd => block.gather(simd, cast_slice_mut(out), quads)));
            kept_bytes(block.size, C::PRECISION)
        })
    }

    /// Each block's part, its index in the plan, and its coefficients.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize, KeptBlock<'_>)> {
        let blocks = self.blocks.iter().zip(&self.peaks);
        blocks.map(|((part, index, bytes), &peak)| (part, index, KeptBlock { bytes, peak }))
    }
}

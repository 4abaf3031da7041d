//! A capped picture's unquantised coefficients, stored block by block for the trials of rate control.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, dispatch};

use super::coder::{BlockSamples, MAX_QUADS, QuadGrid, QuadRows, SEGMENT_CAPACITY};
use super::segments::Segments;
use crate::codec::encode::Precision;
use crate::codec::geometry::Size;
use crate::cpu::buffers::BufferPool;
use crate::cpu::coefficient::Coefficient;
use crate::cpu::simd::VECTOR_BYTES;
use crate::error::Error;
use crate::prefetch::Prefetcher;

const _: () = assert!(SEGMENT_CAPACITY >= (4 * MAX_QUADS + 64) * size_of::<i32>());

/// Whole vectors, so that the next block is aligned.
pub fn stored_bytes(block: Size, precision: Precision) -> usize {
    (4 * QuadGrid::new(block).count * precision.bytes()).next_multiple_of(VECTOR_BYTES)
}

#[derive(Clone, Copy, Default)]
pub struct StoredBlock<'a> {
    bytes: &'a [u8],
    /// The largest magnitude, by which a trial skips a block that will quantise to nothing.
    pub peak: u32,
}

impl<'a> StoredBlock<'a> {
    pub fn rows<C: Coefficient>(&self, size: Size) -> QuadRows<'a, C> {
        let shape = QuadGrid::new(size);
        QuadRows { samples: &cast_slice(self.bytes)[..4 * shape.count], shape }
    }
}

#[derive(Default)]
pub struct StoredBlocks {
    blocks: Segments,
    peaks: Vec<u32>,
}

impl StoredBlocks {
    /// The memory that the next blocks will go to.
    pub fn upcoming(&mut self, pool: &Arc<BufferPool>) -> Result<Prefetcher<'_>, Error> {
        self.blocks.upcoming(pool)
    }

    pub fn add<C: Coefficient>(
        &mut self,
        level: Level,
        pool: &Arc<BufferPool>,
        (part, index): (usize, usize),
        block: BlockSamples<C>,
    ) -> Result<(), Error> {
        let quads = QuadGrid::new(block.size).count;
        self.blocks.add(pool, part, index, |out| {
            self.peaks.push(dispatch!(level, simd => block.gather(simd, cast_slice_mut(out), quads)));
            stored_bytes(block.size, C::PRECISION)
        })
    }

    /// Each block's part, its index in the plan, and its coefficients.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize, StoredBlock<'_>)> {
        let blocks = self.blocks.iter().zip(&self.peaks);
        blocks.map(|((part, index, bytes), &peak)| (part, index, StoredBlock { bytes, peak }))
    }
}

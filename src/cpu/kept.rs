//! Where a worker keeps a capped picture's coefficients, block by block, for rate control to try steps on.

use std::sync::Arc;

use bytemuck::cast_slice_mut;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::buffers::Pool;
use super::coder::{BlockSamples, MAX_QUADS, SEGMENT_ROOM};
use super::coefficient::{Coefficient, Signed};
use super::segments::Segments;
use super::simd::{VECTOR_BYTES, load, store};
use crate::engine::EncodeError;

const _: () = assert!(SEGMENT_ROOM >= (4 * MAX_QUADS + 64) * size_of::<i32>());

/// A block's lines end to end, with room to read beyond them.
#[derive(Clone, Copy, Default)]
pub struct KeptBlock<'a> {
    pub bytes: &'a [u8],
    /// The largest magnitude, which spares trials the reading of a block that will be absent.
    pub peak: u32,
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
        self.blocks.add(pool, part, index, |out| {
            self.peaks.push(dispatch!(level, simd => copy(simd, block, cast_slice_mut(out))));
            (block.size.area() * size_of::<C>()).next_multiple_of(VECTOR_BYTES)
        })
    }

    /// Each block's part, its index in the plan, and its coefficients.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize, KeptBlock<'_>)> {
        let blocks = self.blocks.iter_with_room().zip(&self.peaks);
        blocks.map(|((part, index, bytes, _), &peak)| (part, index, KeptBlock { bytes, peak }))
    }
}

/// Returns the peak. What a vector writes past a line's end, the next line replaces.
#[inline(always)]
fn copy<S: Simd, C: Coefficient>(simd: S, block: BlockSamples<C>, out: &mut [C]) -> u32 {
    let (width, lanes, area) = (block.size.width as usize, Signed::<S, C>::LEN, block.size.area());
    for line in 0..block.size.height as usize {
        for x in (0..width).step_by(lanes) {
            store(load::<S, Signed<S, C>>(simd, block.samples, line * block.stride + x), out, line * width + x);
        }
    }
    let mut peak = Signed::<S, C>::splat(simd, C::default());
    store(peak, out, area);
    for at in (0..area).step_by(lanes) {
        peak = peak.max(load::<S, Signed<S, C>>(simd, out, at).saturating_abs());
    }
    peak.reduce_max().into() as u32
}

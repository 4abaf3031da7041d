//! The quads of a group of code-blocks, with one block in each byte of a vector.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;

use crate::codec::geometry::Size;
use crate::cpu::simd::{VECTOR_BYTES, load, store};

/// The most quads in a code-block, and in the grid of a group.
pub const MAX_QUADS: usize = 1024;
/// The quads that are transposed together, at the most.
pub const QUADS_PER_CHUNK: usize = VECTOR_BYTES / 2;

/// A byte for each block of a group.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [u8; VECTOR_BYTES]);

impl Lanes {
    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S) -> S::u8s {
        load(simd, &self.0, 0)
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, vector: S::u8s) {
        store(vector, &mut self.0, 0);
    }
}

/// A block's size in quads, with whole pairs in a row.
pub fn size_in_quads(block: Size) -> Size {
    Size::new(2 * block.width.div_ceil(4), block.height.div_ceil(2))
}

/// Covers the largest of the blocks. A pattern has a bit for each sample of a quad, down first.
#[derive(Default)]
pub struct Grid {
    pub columns: usize,
    pub rows: usize,
    /// For each column and each row, the pattern of the samples that lie inside the block.
    pub inside_column: Vec<Lanes>,
    pub inside_row: Vec<Lanes>,
    /// The patterns of significance, in rows of [`Self::pitch`]. Zeros border them: one quad wide, and two below.
    pub significance: Vec<Lanes>,
    /// What a pass yields for each quad, in raster order: the low and the high byte of a word.
    pub words: Vec<[Lanes; 2]>,
}

impl Grid {
    #[inline(always)]
    pub fn reset<S: Simd>(&mut self, simd: S, quads: Size, blocks: impl Iterator<Item = Size>) {
        (self.columns, self.rows) = (quads.width as usize, quads.height as usize);
        let (mut widths, mut heights) = ([0; VECTOR_BYTES], [0; VECTOR_BYTES]);
        for (lane, block) in blocks.enumerate() {
            (widths[lane], heights[lane]) = (block.width as u16, block.height as u16);
        }
        fill_inside(simd, &mut self.inside_column, self.columns, &widths, 0b0011);
        fill_inside(simd, &mut self.inside_row, self.rows + 1, &heights, 0b0101);
        let (pitch, zeros) = (self.pitch(), Lanes::zeroed());
        self.significance.resize(self.significance.len().max(pitch * (self.rows + 3)), zeros);
        for (y, row) in self.significance.chunks_exact_mut(pitch).take(self.rows + 3).enumerate() {
            if (1..=self.rows).contains(&y) {
                (row[0], row[pitch - 1]) = (zeros, zeros);
            } else {
                row.fill(zeros);
            }
        }
        // The refinement writes two rows at a time.
        self.words.resize(2 * MAX_QUADS, [zeros; 2]);
    }

    pub fn pitch(&self) -> usize {
        self.columns + 2
    }

    /// Writes the words of lane `i` from `out[i * pitch]` on, in whole chunks, for the first `blocks` lanes.
    #[inline(always)]
    pub fn transpose<S: Simd>(&self, simd: S, blocks: usize, out: &mut [u16], pitch: usize) {
        let side = S::u16s::LEN;
        for first_quad in (0..self.columns * self.rows).step_by(side) {
            for first_lane in (0..blocks).step_by(side) {
                let mut square = [S::u16s::splat(simd, 0); QUADS_PER_CHUNK];
                for (words, [low, high]) in square.iter_mut().zip(&self.words[first_quad..first_quad + side]) {
                    let (low, high) = (low.get(simd), high.get(simd));
                    *words = if first_lane == 0 { low.zip_low(high) } else { low.zip_high(high) }.bitcast();
                }
                for _ in 0..side.ilog2() {
                    let before = square;
                    for i in 0..side / 2 {
                        (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + side / 2]);
                    }
                }
                for (lane, words) in (first_lane..blocks).zip(&square[..side]) {
                    store(*words, out, lane * pitch + first_quad);
                }
            }
        }
    }
}

/// `half` is the pattern of a quad that the end of the block cuts in two.
#[inline(always)]
fn fill_inside<S: Simd>(simd: S, patterns: &mut Vec<Lanes>, count: usize, lengths: &[u16], half: u8) {
    patterns.resize(count, Lanes::zeroed());
    let (low, high): (S::u16s, S::u16s) = (load(simd, lengths, 0), load(simd, lengths, S::u16s::LEN));
    for (pattern, start) in patterns.iter_mut().zip((0u16..).step_by(2)) {
        let samples = low.saturating_sub(start).min(2).narrow(high.saturating_sub(start).min(2));
        pattern.set::<S>(samples.simd_eq(2).select(S::u8s::splat(simd, 15), samples * half));
    }
}

//! Reads the packet headers of HT code-blocks (T.800 B.10 and T.814 B.3), with any layers and passes.

use super::error::SyntaxError;
use super::markers::EPH;
use super::stuffed_bits::StuffedBitReader;
use super::tag_tree::{Node, TagTree};
use crate::codec::geometry::Size;

/// Above the bit-planes of any band with the largest shift for a region of interest.
const MISSING_PLANES_LIMIT: u16 = 38 + 255;
/// A cleanup, a SigProp and a MagRef pass.
const PASSES_PER_SET: u32 = 3;

/// The bytes that a packet holds of one code-block's cleanup or refinement segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contribution {
    /// Counts the precinct's code-blocks.
    pub block: usize,
    /// Z, which does not count the planes of earlier HT sets and placeholders.
    pub missing_planes: u32,
    /// Counts the code-block's passes, with the placeholders. A cleanup pass has a multiple of 3.
    pub first_pass: u32,
    /// 1, or 2 for SigProp together with MagRef.
    pub passes: u32,
    pub bytes: u32,
}

#[derive(Clone, Copy, Default)]
struct BlockState {
    /// In the layers so far. 0 until the code-block is included.
    passes: u32,
    missing_planes: u32,
    /// Lblock, less the 3 that it starts at.
    extra_length_bits: u32,
    has_cleanup: bool,
}

/// Reads one precinct's packet headers, layer after layer. It can then be reused for another precinct.
#[derive(Default)]
pub struct PacketReader {
    grids: Vec<TagTree>,
    inclusion: Vec<Node>,
    missing_planes: Vec<Node>,
    blocks: Vec<BlockState>,
    layer: u16,
}

impl PacketReader {
    /// Starts at layer 0 of a precinct. `grids` are the code-blocks across and down in each band that has any.
    pub fn start(&mut self, grids: impl IntoIterator<Item = Size>) {
        let mut nodes = 0;
        self.grids.clear();
        self.grids.extend(grids.into_iter().map(|size| TagTree::new(&mut nodes, size)));
        for tree in [&mut self.inclusion, &mut self.missing_planes] {
            tree.clear();
            tree.resize(nodes, Node::default());
        }
        self.blocks.clear();
        self.blocks.resize(self.grids.iter().map(|grid| grid.leaves.area()).sum(), BlockState::default());
        self.layer = 0;
    }

    /// Reads the next layer's header from the start of `bytes`, and returns its length with any EPH.
    ///
    /// It reports the contributions in the order of their bytes in the packet's body. The caller skips SOP, since
    /// that stays with the body where PPM or PPT holds the headers, and checks the lengths against the tile-part.
    pub fn read(&mut self, bytes: &[u8], mut found: impl FnMut(Contribution)) -> Result<usize, SyntaxError> {
        let mut bits = StuffedBitReader::new(bytes);
        self.layer = self.layer.saturating_add(1);
        let (grids, mut index) = (if bits.flag() { &self.grids[..] } else { &[] }, 0);
        let (inclusion, missing_planes) = (&mut self.inclusion[..], &mut self.missing_planes[..]);
        for grid in grids {
            for row in (0..grid.leaves.height).map(|y| grid.row(y)) {
                for (x, block) in (0..).zip(&mut self.blocks[index..][..grid.leaves.width as usize]) {
                    let is_included = match block.passes {
                        0 => row.read(inclusion, &mut bits, x, self.layer).is_some(),
                        _ => bits.flag(),
                    };
                    if is_included && block.passes == 0 {
                        let missing = row.read(missing_planes, &mut bits, x, MISSING_PLANES_LIMIT);
                        block.missing_planes =
                            missing.ok_or(SyntaxError::PacketHeader("skips too many bit-planes"))?.into();
                    }
                    if is_included {
                        block.read_passes(&mut bits, index, &mut found)?;
                    }
                    index += 1;
                }
            }
        }
        let length = bits.finish()?;
        Ok(if bytes[length..].starts_with(&EPH.to_be_bytes()) { length + 2 } else { length })
    }
}

impl BlockState {
    #[inline(always)]
    fn read_passes(
        &mut self,
        bits: &mut StuffedBitReader,
        block: usize,
        found: &mut impl FnMut(Contribution),
    ) -> Result<(), SyntaxError> {
        let (mut pass, count) = (self.passes, read_pass_count(bits));
        self.passes += count;
        self.extra_length_bits += bits.run_of(true, u32::BITS);
        let lblock = 3 + self.extra_length_bits;
        if lblock + count.ilog2() > u32::BITS {
            return Err(SyntaxError::PacketHeader("has a length of more than 32 bits"));
        }
        let missing_planes = self.missing_planes;
        let mut report =
            |first_pass, passes, bytes| found(Contribution { block, missing_planes, first_pass, passes, bytes });

        if !self.has_cleanup {
            // The first length covers the passes through the last cleanup. If it is 0, all are placeholders, and the
            // field is as wide as all of them need.
            let cleanup = (self.passes - 1) / PASSES_PER_SET * PASSES_PER_SET;
            let width = if cleanup >= pass { lblock + (cleanup + 1 - pass).ilog2() } else { 0 };
            let bytes = bits.get(width);
            if bytes == 0 {
                let is_empty = bits.get(lblock + count.ilog2() - width) == 0;
                return if is_empty {
                    Ok(())
                } else {
                    Err(SyntaxError::PacketHeader("gives bytes to a placeholder pass"))
                };
            }
            report(cleanup, 1, bytes);
            (self.has_cleanup, pass) = (true, cleanup + 1);
        }
        while pass < self.passes {
            let passes = if pass % PASSES_PER_SET == 1 { (self.passes - pass).min(2) } else { 1 };
            report(pass, passes, bits.get(lblock + passes.ilog2()));
            pass += passes;
        }
        Ok(())
    }
}

/// T.800 Table B.4: a field of all ones leads to the next, wider one.
#[inline(always)]
fn read_pass_count(bits: &mut StuffedBitReader) -> u32 {
    let mut count = 1;
    for width in [1, 1, 2, 5, 7] {
        let value = bits.get(width);
        count += value;
        if value != (1 << width) - 1 {
            break;
        }
    }
    count
}

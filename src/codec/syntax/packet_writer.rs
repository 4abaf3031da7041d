//! Writes packet headers on the CPU, for one layer of blocks that have one pass each.

use super::stuffed_bits::StuffedBits;
use crate::codec::geometry::Size;

/// Two walks down the deepest tree, the missing planes, the pass count and the length, all stuffed.
const MAX_BYTES_PER_BLOCK: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Empty,
    HasCodedBlocks,
    PlanesSignalled,
}

/// Both tag trees of one band of one precinct.
#[derive(Default)]
struct TagTrees {
    nodes: Vec<Node>,
    /// Each level's first node and its width, from the leaves up.
    levels: Vec<(usize, usize)>,
}

impl TagTrees {
    fn build(&mut self, mut size: Size, lengths: &[u32]) {
        self.nodes.clear();
        self.nodes.extend(lengths.iter().map(|&length| if length > 0 { Node::HasCodedBlocks } else { Node::Empty }));
        self.levels.clear();
        self.levels.push((0, size.width as usize));
        while size.area() > 1 {
            let (below, start) = (self.nodes.len() - size.area(), self.nodes.len());
            let halved = size.div_ceil(Size::new(2, 2));
            self.nodes.resize(start + halved.area(), Node::Empty);
            let (children, parents) = self.nodes[below..].split_at_mut(size.area());
            for (y, row) in children.chunks(size.width as usize).enumerate() {
                for (pair, parent) in row.chunks(2).zip(&mut parents[y / 2 * halved.width as usize..]) {
                    *parent = pair.iter().copied().fold(*parent, Node::max);
                }
            }
            self.levels.push((start, halved.width as usize));
            size = halved;
        }
    }

    fn node(&mut self, level: usize, x: usize, y: usize) -> &mut Node {
        let (start, width) = self.levels[level];
        &mut self.nodes[start + (y >> level) * width + (x >> level)]
    }

    fn write_inclusion(&mut self, bits: &mut StuffedBits, x: usize, y: usize) {
        for level in (0..self.levels.len()).rev() {
            let included = *self.node(level, x, y) != Node::Empty;
            let first_visit = (x | y).trailing_zeros() as usize >= level;
            if first_visit {
                bits.put(included.into(), 1);
            }
            if !included {
                return;
            }
        }
    }

    fn write_missing_planes(&mut self, bits: &mut StuffedBits, x: usize, y: usize, missing: u32) {
        let levels = self.levels.len();
        let newly_signalled = (0..levels)
            .take_while(|&level| {
                std::mem::replace(self.node(level, x, y), Node::PlanesSignalled) != Node::PlanesSignalled
            })
            .count();
        if newly_signalled == levels {
            bits.put(0, missing);
        }
        bits.put((1 << newly_signalled) - 1, newly_signalled as u32);
    }
}

/// Holds working memory from one packet to the next.
#[derive(Default)]
pub struct PacketWriter {
    trees: TagTrees,
}

impl PacketWriter {
    /// Appends a header. `lengths` are those of the packet's segments, with 0 for an absent block.
    ///
    /// `grids` gives, for each band with blocks, their count across and down and their missing bit-planes.
    pub fn write(&mut self, out: &mut Vec<u8>, grids: impl Iterator<Item = (Size, u32)>, mut lengths: &[u32]) {
        if lengths.iter().all(|&length| length == 0) {
            return out.push(0);
        }
        let start = out.len();
        out.resize(start + MAX_BYTES_PER_BLOCK * lengths.len(), 0);
        let mut bits = StuffedBits::new(&mut out[start..]);
        bits.put(1, 1);
        for (size, missing_planes) in grids {
            let lengths = lengths.split_off(..size.area()).expect("every block has a length");
            self.trees.build(size, lengths);
            for (y, row) in lengths.chunks(size.width as usize).enumerate() {
                for (x, &length) in row.iter().enumerate() {
                    self.trees.write_inclusion(&mut bits, x, y);
                    if length > 0 {
                        self.trees.write_missing_planes(&mut bits, x, y, missing_planes);
                        // A 0 for one pass, then a 1 for each bit that the length takes beyond three, and a 0.
                        let extra_bits = length.ilog2().saturating_sub(2);
                        bits.put(((1 << extra_bits) - 1) << 1, extra_bits + 2);
                        bits.put(length, 3 + extra_bits);
                    }
                }
            }
        }
        let length = bits.finish();
        out.truncate(start + length);
    }
}

//! Packet headers, for one layer of blocks that have one pass each.

use super::stuffed_bits::StuffedBits;
use crate::codec::geometry::Size;
use crate::codec::{Packet, Plan, Steps};

/// Two walks down the deepest tree, the missing planes, the pass count and the length, all stuffed.
const MOST_BYTES_A_BLOCK: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Empty,
    HasCodedBlocks,
    PlanesSignalled,
}

/// Both tag trees of one band of one precinct.
#[derive(Default)]
pub struct TagTrees {
    nodes: Vec<Node>,
    /// Each layer's first node and its width, from the leaves up.
    layers: Vec<(usize, usize)>,
}

impl TagTrees {
    fn build(&mut self, mut size: Size, lengths: &[u32]) {
        self.nodes.clear();
        self.nodes.extend(lengths.iter().map(|&length| if length > 0 { Node::HasCodedBlocks } else { Node::Empty }));
        self.layers.clear();
        self.layers.push((0, size.width as usize));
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
            self.layers.push((start, halved.width as usize));
            size = halved;
        }
    }

    fn node(&mut self, layer: usize, x: usize, y: usize) -> &mut Node {
        let (start, width) = self.layers[layer];
        &mut self.nodes[start + (y >> layer) * width + (x >> layer)]
    }

    fn write_inclusion(&mut self, bits: &mut StuffedBits, x: usize, y: usize) {
        for layer in (0..self.layers.len()).rev() {
            let included = *self.node(layer, x, y) != Node::Empty;
            let first_visit = (x | y).trailing_zeros() as usize >= layer;
            if first_visit {
                bits.put(included.into(), 1);
            }
            if !included {
                return;
            }
        }
    }

    fn write_missing_planes(&mut self, bits: &mut StuffedBits, x: usize, y: usize, missing: u32) {
        let layers = self.layers.len();
        let newly_signalled = (0..layers)
            .take_while(|&layer| {
                std::mem::replace(self.node(layer, x, y), Node::PlanesSignalled) != Node::PlanesSignalled
            })
            .count();
        if newly_signalled == layers {
            bits.put(0, missing);
        }
        bits.put((1 << newly_signalled) - 1, newly_signalled as u32);
    }
}

/// Appends the header. `lengths` are those of the packet's segments, with 0 for an absent block.
pub fn write(out: &mut Vec<u8>, trees: &mut TagTrees, plan: &Plan, steps: &Steps, packet: &Packet, lengths: &[u32]) {
    if lengths.iter().all(|&length| length == 0) {
        return out.push(0);
    }
    let start = out.len();
    out.resize(start + MOST_BYTES_A_BLOCK * lengths.len(), 0);
    let mut bits = StuffedBits::new(&mut out[start..]);
    bits.put(1, 1);
    for grid in &plan.grids[packet.grids.clone()] {
        let first = &plan.blocks[grid.first_block];
        let missing_planes = steps.band(first.component.into(), first.band).bit_planes - 1;
        let lengths = &lengths[grid.first_block - packet.blocks.start..][..grid.size.area()];
        trees.build(grid.size, lengths);
        for (y, row) in lengths.chunks(grid.size.width as usize).enumerate() {
            for (x, &length) in row.iter().enumerate() {
                trees.write_inclusion(&mut bits, x, y);
                if length > 0 {
                    trees.write_missing_planes(&mut bits, x, y, missing_planes);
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

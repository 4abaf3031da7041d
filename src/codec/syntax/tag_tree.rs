//! Reads the tag trees of T.800 B.10.2.

use super::stuffed_bits::StuffedBitReader;
use crate::codec::geometry::Size;

/// The least value among the leaves below.
#[derive(Clone, Copy, Default)]
pub struct Node {
    lower_bound: u32,
    is_exact: bool,
}

/// Where one tree's nodes lie in a shared list: level after level from the leaves, each in raster order.
#[derive(Clone, Copy)]
pub struct TagTree {
    first_leaf: usize,
    leaves: Size,
}

impl TagTree {
    /// Appends the nodes of a tree over `leaves`, which is not empty.
    pub fn new(nodes: &mut Vec<Node>, leaves: Size) -> TagTree {
        let tree = TagTree { first_leaf: nodes.len(), leaves };
        let top = leaves.width.max(leaves.height).next_power_of_two().ilog2();
        nodes.resize(nodes.len() + (0..=top).map(|height| tree.level(height).area()).sum::<usize>(), Node::default());
        tree
    }

    /// The value of the leaf at (`x`, `y`), or `None` if it is at least `threshold`. The threshold must never fall.
    #[inline(always)]
    pub fn read(
        self,
        nodes: &mut [Node],
        bits: &mut StuffedBitReader,
        (x, y): (u32, u32),
        threshold: u32,
    ) -> Option<u32> {
        let index = |height: u32| ((y >> height) * self.level(height).width + (x >> height)) as usize;
        // Most of a leaf's ancestors have been read already, so the walk down starts at the lowest that needs no bits.
        let (mut height, mut start) = (0, self.first_leaf);
        let mut node = &mut nodes[start + index(0)];
        while !node.is_exact && node.lower_bound < threshold && self.level(height).area() > 1 {
            (height, start) = (height + 1, start + self.level(height).area());
            node = &mut nodes[start + index(height)];
        }
        loop {
            if !node.is_exact {
                node.lower_bound += bits.run_of(false, threshold - node.lower_bound);
                node.is_exact = node.lower_bound < threshold;
            }
            let value = node.is_exact.then_some(node.lower_bound)?;
            if height == 0 {
                return Some(value);
            }
            (height, start) = (height - 1, start - self.level(height - 1).area());
            node = &mut nodes[start + index(height)];
            node.lower_bound = node.lower_bound.max(value);
        }
    }

    /// The size of the level at this height above the leaves.
    #[inline(always)]
    fn level(self, height: u32) -> Size {
        Size::new(((self.leaves.width - 1) >> height) + 1, ((self.leaves.height - 1) >> height) + 1)
    }
}

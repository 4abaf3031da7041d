//! Reads the tag trees of T.800 B.10.2.

use super::error::SyntaxError;
use super::stuffed_bits::StuffedBitReader;
use crate::codec::geometry::Size;

/// The least value among the leaves below.
#[derive(Clone, Copy, Default)]
pub struct Node {
    lower_bound: u32,
    is_exact: bool,
}

/// Where one tree's nodes lie in a shared list: the root first, then each level in raster order.
#[derive(Clone, Copy)]
pub struct TagTree {
    root: usize,
    leaves: Size,
}

impl TagTree {
    /// Appends the nodes of a tree over `leaves`, which is not empty.
    pub fn new(nodes: &mut Vec<Node>, leaves: Size) -> TagTree {
        let tree = TagTree { root: nodes.len(), leaves };
        nodes.resize(nodes.len() + tree.levels().map(|(_, size)| size.area()).sum::<usize>(), Node::default());
        tree
    }

    /// The value of the leaf at (`x`, `y`), or `None` if it is at least `threshold`.
    #[inline]
    pub fn read(
        self,
        nodes: &mut [Node],
        bits: &mut StuffedBitReader,
        (x, y): (u32, u32),
        threshold: u32,
    ) -> Result<Option<u32>, SyntaxError> {
        let (mut start, mut value) = (self.root, 0);
        for (height, size) in self.levels() {
            let node = &mut nodes[start + ((y >> height) * size.width + (x >> height)) as usize];
            node.lower_bound = node.lower_bound.max(value);
            while !node.is_exact && node.lower_bound < threshold {
                node.is_exact = bits.flag()?;
                node.lower_bound += u32::from(!node.is_exact);
            }
            value = node.lower_bound;
            if value >= threshold {
                return Ok(None);
            }
            start += size.area();
        }
        Ok(Some(value))
    }

    /// Each level's height above the leaves and its size, from the root down.
    #[inline]
    fn levels(self) -> impl Iterator<Item = (u32, Size)> {
        let Size { width, height } = self.leaves;
        let top = width.max(height).next_power_of_two().ilog2();
        (0..=top).rev().map(move |up| (up, Size::new(((width - 1) >> up) + 1, ((height - 1) >> up) + 1)))
    }
}

//! Reads the tag trees of T.800 B.10.2.

use super::stuffed_bits::StuffedBitReader;
use crate::codec::geometry::Size;

/// Enough for a precinct of 2^15 code-blocks across.
const MAX_LEVELS: usize = 16;

/// The least value among the leaves below.
#[derive(Clone, Copy, Default)]
pub struct Node {
    lower_bound: u16,
    is_exact: bool,
}

/// Where one tree's nodes lie in a list: level after level from the leaves, each in raster order. Trees over the same
/// leaves can share it, each with a list of its own.
#[derive(Clone, Copy)]
pub struct TagTree {
    first_leaf: usize,
    pub leaves: Size,
}

/// The way from one row of leaves to the root.
pub struct TreeRow {
    /// For each height above the leaves, the first node of the row there.
    starts: [u32; MAX_LEVELS],
    root_height: usize,
}

impl TagTree {
    /// A tree over `leaves`, which is not empty, from node `count` on. Adds its nodes to the count.
    pub fn new(count: &mut usize, leaves: Size) -> TagTree {
        let tree = TagTree { first_leaf: *count, leaves };
        *count += (0..=tree.root_height()).map(|height| tree.level(height).area()).sum::<usize>();
        tree
    }

    #[inline]
    pub fn row(self, y: u32) -> TreeRow {
        let (mut row, mut start) =
            (TreeRow { starts: [0; _], root_height: self.root_height() }, self.first_leaf as u32);
        for (height, first) in row.starts.iter_mut().enumerate().take(row.root_height + 1) {
            let Size { width, height: rows } = self.level(height);
            *first = start + (y >> height) * width;
            start += width * rows;
        }
        row
    }

    fn root_height(self) -> usize {
        self.leaves.width.max(self.leaves.height).next_power_of_two().ilog2() as usize
    }

    fn level(self, height: usize) -> Size {
        Size::new(((self.leaves.width - 1) >> height) + 1, ((self.leaves.height - 1) >> height) + 1)
    }
}

impl TreeRow {
    /// The value of the leaf in column `x`, or `None` if it is at least `threshold`. The threshold must never fall,
    /// and a leaf that has given its value is not read again.
    #[inline(always)]
    pub fn read(&self, nodes: &mut [Node], bits: &mut StuffedBitReader, x: u32, threshold: u16) -> Option<u16> {
        let index = |height: usize| (self.starts[height % MAX_LEVELS] + (x >> height)) as usize;
        // Most of a leaf's ancestors have been read already, so the walk down starts below the lowest that is known.
        let (mut height, mut value) = (0, 0);
        while height < self.root_height {
            let parent = nodes[index(height + 1)];
            if parent.is_exact {
                value = parent.lower_bound;
                break;
            }
            if parent.lower_bound >= threshold {
                return None;
            }
            height += 1;
        }
        loop {
            let node = &mut nodes[index(height)];
            value = value.max(node.lower_bound);
            value += bits.run_of(false, (threshold - value).into()) as u16;
            *node = Node { lower_bound: value, is_exact: value < threshold };
            if height == 0 || value == threshold {
                return (value < threshold).then_some(value);
            }
            height -= 1;
        }
    }
}

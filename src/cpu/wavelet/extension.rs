//! Symmetric extension at a tile's edges.

/// One axis of what a patch lifts, which is mirrored at its tile's edges as often as it takes.
///
/// Lifting preserves that symmetry exactly, so a sample at an edge gets its one neighbour twice.
pub struct Extension {
    /// The coordinate of the first sample, which is odd. No used result depends on it.
    first: i32,
    input: [i32; 2],
    support: [i32; 2],
}

impl Extension {
    pub fn new(band_start: u32, steps: usize, input: [u32; 2], support: [u32; 2]) -> Extension {
        let first = 2 * band_start as i32 - steps as i32 - 1;
        Extension { first, input: input.map(u32::cast_signed), support: support.map(u32::cast_signed) }
    }

    pub fn before_support(&self) -> usize {
        (self.support[0] - self.first) as usize
    }

    /// The coordinate that sample `index` comes from. It is clamped to the support, outside which no result depends on it.
    #[inline]
    pub fn source(&self, index: usize) -> u32 {
        let (first, last, mut at) = (self.input[0], self.input[1] - 1, self.first + index as i32);
        while first < last && !(first..=last).contains(&at) {
            at = 2 * at.clamp(first, last) - at;
        }
        at.clamp(self.support[0], self.support[1] - 1) as u32
    }
}

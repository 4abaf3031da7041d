//! From the wavelet's rows to the picture in memory: the colour transform, rounding, clamping and packing.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::filter::{InverseFilter, Rounding};
use super::pack::Packer;
use crate::codec::MAX_COMPONENTS;
use crate::codec::decode::DecodePlan;
use crate::cpu::simd::{VECTOR_BYTES, load, store, unrolled};

/// The samples before a row: a cache line, which is more than two groups of any format.
pub const MARGIN: usize = VECTOR_BYTES / 2;
/// The most bytes of a row that two tiles can share: two groups of v210.
const MAX_SHARED_BYTES: usize = 32;

/// The components that must be decoded together, since they share a plane or a colour transform. They have equal heights.
#[derive(Default)]
pub struct ComponentSet {
    /// The format's, in rising order. The last can be alpha that the codestream lacks.
    pub components: Vec<usize>,
    pub packers: Vec<Packer>,
}

impl ComponentSet {
    pub fn all(level: Level, plan: &DecodePlan) -> Vec<ComponentSet> {
        let (stored, mut sets) = (plan.format.components, Vec::<ComponentSet>::new());
        for (index, component) in stored.iter().enumerate() {
            let belongs = |set: &ComponentSet| {
                (plan.has_colour_transform && index < 3) || set.packers.iter().any(|own| own.plane == component.plane)
            };
            let at = sets.iter().position(belongs).unwrap_or(sets.len());
            sets.resize_with(sets.len().max(at + 1), ComponentSet::default);
            let set = &mut sets[at];
            set.components.push(index);
            if set.packers.iter().all(|own| own.plane != component.plane) {
                set.packers.push(dispatch!(level, simd => Packer::new(simd, plan.format, component.plane)));
            }
        }
        sets
    }
}

/// A row of one component in one tile, as the format stores its samples. It has [`MARGIN`] on its left, and twice that on its right.
pub type SampleRow<'a> = &'a mut [u16];

/// Rounds `count` results of `COUNT` components. Three go through the colour transform.
#[inline(always)]
pub fn round<S: Simd, F: InverseFilter, const COUNT: usize>(
    simd: S,
    rounding: Rounding,
    rows: [&[u32]; COUNT],
    count: usize,
    out: &mut [SampleRow],
) {
    for at in (0..count).step_by(S::u16s::LEN) {
        let [left, right] = unrolled!(half => {
            let samples = unrolled!(c => load::<S, S::u32s>(simd, rows[c % COUNT], at + half * S::u32s::LEN); 0, 1, 2);
            if COUNT == 3 { F::to_rgb::<S>(samples) } else { samples }
        }; 0, 1);
        for (c, out) in out[..COUNT].iter_mut().enumerate() {
            store(rounding.joined::<S, F>([left[c], right[c]]), out, MARGIN + at);
        }
    }
}

/// One tile's part of the rows of one plane.
#[derive(Clone, Default)]
pub struct TileSpan {
    pub bytes: Range<usize>,
    /// Those at its start in which the tiles to its left have set bits.
    shared_bytes: usize,
    /// For each component, where the first group starts in its [`SampleRow`]. That can be left of the tile.
    starts: [usize; MAX_COMPONENTS],
}

impl TileSpan {
    /// The span of the next tile to the right, which has these `columns` of each component.
    pub fn next(&self, packer: &Packer, columns: &[Range<usize>; MAX_COMPONENTS], row_bytes: usize) -> TileSpan {
        let (mut first, mut end, mut starts) = (usize::MAX, 0, [0; _]);
        for (component, per_group) in packer.components() {
            first = first.min(columns[component].start / per_group);
            end = end.max(columns[component].end.div_ceil(per_group));
        }
        packer.components().for_each(|(component, per_group)| {
            starts[component] = MARGIN + first * per_group - columns[component].start
        });
        let bytes = first * packer.group_bytes..row_bytes.min(end * packer.group_bytes);
        TileSpan { shared_bytes: self.bytes.end.saturating_sub(bytes.start), bytes, starts }
    }

    /// Writes the span of a row. The margins of `samples` hold zeros.
    pub fn pack(&self, level: Level, packer: &Packer, samples: &[SampleRow; MAX_COMPONENTS], out: &mut [u8]) {
        let mut kept = [0; MAX_SHARED_BYTES];
        let kept = &mut kept[..self.shared_bytes];
        kept.iter_mut().zip(&*out).for_each(|(kept, byte)| *kept = *byte);
        dispatch!(level, simd => packer.run(simd, samples, &self.starts, out));
        out.iter_mut().zip(kept).for_each(|(byte, kept)| *byte |= *kept);
    }
}

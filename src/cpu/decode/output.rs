//! From the wavelet's rows to the picture in memory: the colour transform, rounding, clamping and packing.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::filter::InverseFilter;
use super::pack::Packer;
use crate::codec::MAX_COMPONENTS;
use crate::codec::decode::DecodePlan;
use crate::cpu::buffers::{Buffer, BufferPool};
use crate::cpu::simd::{VECTOR_BYTES, load, store, unrolled};
use crate::error::Error;

/// The samples before a row: a cache line, which is more than two groups of any format.
const MARGIN: usize = VECTOR_BYTES / 2;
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

/// One tile's part of a row of each component, as the format stores its samples. Zeros lie on either side.
pub struct SampleRows {
    buffer: Buffer,
    pitch: usize,
    /// For each component, the columns of the picture that the tile has.
    pub columns: [Range<usize>; MAX_COMPONENTS],
}

impl SampleRows {
    pub fn new(memory: &Arc<BufferPool>, plan: &DecodePlan) -> Result<SampleRows, Error> {
        let pitch = (plan.size.width as usize).next_multiple_of(MARGIN) + 4 * MARGIN;
        let mut buffer = memory.take(MAX_COMPONENTS * pitch * size_of::<u16>())?;
        buffer.as_mut().fill(0);
        Ok(SampleRows { buffer, pitch, columns: Default::default() })
    }

    /// Alpha that the codestream lacks.
    pub fn set_opaque(&mut self, plan: &DecodePlan, component: usize) {
        let (count, depth) =
            (self.columns[component].len(), plan.format.stored_depth(&plan.format.components[component]));
        let row = &mut self.buffer.view_mut()[component * self.pitch + MARGIN..];
        row[..count].fill(u16::MAX >> (16 - depth));
        row[count..count + MARGIN].fill(0);
    }

    /// Takes the rows of `COUNT` components from `first` on. Three go through the colour transform.
    #[inline(always)]
    pub fn set<S: Simd, F: InverseFilter, const COUNT: usize>(
        &mut self,
        simd: S,
        plan: &DecodePlan,
        first: usize,
        rows: [&[u32]; COUNT],
    ) {
        let (format, centre, count) = (plan.format, 1 << (plan.depth() - 1), self.columns[first].len());
        let (up, down) = (format.depth - plan.depth(), format.depth - format.stored_depth(&format.components[first]));
        let (pitch, out) = (self.pitch, &mut self.buffer.view_mut::<u16>()[first * self.pitch + MARGIN..]);
        for at in (0..count).step_by(S::u16s::LEN) {
            let halves = unrolled!(half => {
                let at = at + half * S::u32s::LEN;
                let samples = unrolled!(c => load::<S, S::u32s>(simd, rows[c % COUNT], at); 0, 1, 2);
                if COUNT == 3 { F::to_rgb::<S>(samples) } else { samples }
            }; 0, 1);
            for (c, (&left, &right)) in halves[0].iter().zip(&halves[1]).enumerate().take(COUNT) {
                let samples = F::round::<S>(left, centre).narrow(F::round::<S>(right, centre));
                store((samples + centre as u16) << up >> down, out, c * pitch + at);
            }
        }
        for c in 0..COUNT {
            out[c * pitch + count..][..MARGIN].fill(0);
        }
    }

    /// The groups of a plane's row that hold the tile's samples.
    pub fn groups(&self, packer: &Packer) -> Range<usize> {
        let own = packer.components().map(|(component, per_group)| {
            self.columns[component].start / per_group..self.columns[component].end.div_ceil(per_group)
        });
        own.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    /// Writes `groups` of a plane's row, and keeps the bits that tiles to the left have set in its first `written` groups.
    pub fn pack(&self, level: Level, packer: &Packer, groups: &Range<usize>, written: usize, row: &mut [u8]) {
        let mut samples: [&[u16]; MAX_COMPONENTS] = Default::default();
        for (component, per_group) in packer.components() {
            let lead = self.columns[component].start - groups.start * per_group;
            samples[component] = &self.buffer.view()[component * self.pitch + MARGIN - lead..];
        }
        let end = row.len().min(groups.end * packer.group_bytes);
        let out = &mut row[groups.start * packer.group_bytes..end];
        let mut kept = [0; MAX_SHARED_BYTES];
        let kept = &mut kept[..out.len().min(written.saturating_sub(groups.start) * packer.group_bytes)];
        kept.iter_mut().zip(&*out).for_each(|(kept, byte)| *kept = *byte);
        dispatch!(level, simd => packer.run(simd, samples, out));
        out.iter_mut().zip(kept).for_each(|(byte, kept)| *byte |= *kept);
    }
}

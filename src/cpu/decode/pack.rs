//! From rows of samples to a row of any raw format.
//!
//! A product moves each sample to its place in its word, and a byte shuffle brings the words to their places in the row.

use fearless_simd::prelude::*;

use super::output::SampleRow;
use crate::codec::{Format, MAX_COMPONENTS};
use crate::cpu::simd::{VECTOR_BYTES, load, store};

/// Picks no byte in a shuffle.
const NO_BYTE: u8 = 0x80;

struct Placement {
    component: usize,
    samples_per_group: usize,
    factors: [u16; VECTOR_BYTES / 2],
    shuffle: [u8; VECTOR_BYTES],
}

/// A row of its plane is a repeating group of bytes, with some samples of each of the plane's components.
pub struct Packer {
    pub plane: usize,
    pub group_bytes: usize,
    groups_per_step: usize,
    placements: Vec<Placement>,
}

impl Packer {
    pub fn new<S: Simd>(_: S, format: &Format, plane: usize) -> Packer {
        let own = || format.components.iter().enumerate().filter(|(_, component)| component.plane == plane);
        let group_bytes = own().map(|(_, component)| component.group_bytes).max().unwrap_or(1);
        let mut placements: Vec<_> = own()
            .map(|(component, own)| Placement {
                component,
                samples_per_group: own.fields.len() * group_bytes / own.group_bytes,
                factors: [0; _],
                shuffle: [NO_BYTE; _],
            })
            .collect();
        let groups_per_step = placements
            .iter()
            .map(|own| S::u16s::LEN / own.samples_per_group)
            .fold(S::u8s::LEN / group_bytes, usize::min);
        for placement in &mut placements {
            for lane in 0..groups_per_step * placement.samples_per_group {
                let (first, shift) = format.components[placement.component].locate(lane);
                placement.factors[lane] = 1 << shift;
                for byte in 0..format.word_bytes() {
                    placement.shuffle[first + byte] = (2 * lane + (byte ^ usize::from(format.big_endian))) as u8;
                }
            }
        }
        Packer { plane, group_bytes, groups_per_step, placements }
    }

    /// Each of the plane's components, and the samples that it has in a group.
    pub fn components(&self) -> impl Iterator<Item = (usize, usize)> {
        self.placements.iter().map(|placement| (placement.component, placement.samples_per_group))
    }

    /// Fills `out`. Its first group is at `starts` in the rows, and they have a vector of room behind its last.
    #[inline(always)]
    pub fn run<S: Simd>(
        &self,
        simd: S,
        rows: &[SampleRow; MAX_COMPONENTS],
        starts: &[usize; MAX_COMPONENTS],
        out: &mut [u8],
    ) {
        match self.placements.len() {
            1 => self.run_with::<S, 1>(simd, rows, starts, out),
            2 => self.run_with::<S, 2>(simd, rows, starts, out),
            3 => self.run_with::<S, 3>(simd, rows, starts, out),
            _ => self.run_with::<S, 4>(simd, rows, starts, out),
        }
    }

    #[inline(always)]
    fn run_with<S: Simd, const COUNT: usize>(
        &self,
        simd: S,
        rows: &[SampleRow; MAX_COMPONENTS],
        starts: &[usize; MAX_COMPONENTS],
        out: &mut [u8],
    ) {
        let (factors, shuffle) = (S::u16s::splat(simd, 0), S::u8s::splat(simd, 0));
        let mut sources = [Source::<S> { samples: &[], samples_per_step: 0, factors, shuffle }; COUNT];
        for (source, own) in sources.iter_mut().zip(&self.placements[..COUNT]) {
            let (factors, shuffle) = (load(simd, &own.factors, 0), load(simd, &own.shuffle, 0));
            let samples_per_step = self.groups_per_step * own.samples_per_group;
            *source =
                Source { samples: &rows[own.component][starts[own.component]..], samples_per_step, factors, shuffle };
        }
        let (mut rest, step) = (out, self.groups_per_step * self.group_bytes);
        while rest.len() >= S::u8s::LEN {
            store(next_bytes(simd, &mut sources), rest, 0);
            rest = &mut rest[step..];
        }
        let (mut last, mut at) = ([0; 2 * VECTOR_BYTES], 0);
        while at < rest.len() {
            store(next_bytes(simd, &mut sources), &mut last, at);
            at += step;
        }
        rest.iter_mut().zip(last).for_each(|(to, byte)| *to = byte);
    }
}

/// A component's samples that are still to be packed, and its [`Placement`] in registers.
#[derive(Clone, Copy)]
struct Source<'a, S: Simd> {
    samples: &'a [u16],
    samples_per_step: usize,
    factors: S::u16s,
    shuffle: S::u8s,
}

#[inline(always)]
fn next_bytes<S: Simd, const COUNT: usize>(simd: S, sources: &mut [Source<S>; COUNT]) -> S::u8s {
    let mut bytes = S::u8s::splat(simd, 0);
    for source in sources {
        let words = load::<S, S::u16s>(simd, source.samples, 0) * source.factors;
        bytes |= words.to_bytes().swizzle_dyn_precise(source.shuffle);
        source.samples = &source.samples[source.samples_per_step..];
    }
    bytes
}

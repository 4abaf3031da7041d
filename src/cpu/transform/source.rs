//! The rows that a patch lifts: from the picture, or from the LL band of the level before.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::filter::Filter;
use super::unpack::Unpacker;
use super::{BandPatch, MAX_LINE};
use crate::codec::geometry::Rect;
use crate::cpu::clock::Clock;
use crate::cpu::patches::{PatchId, Patches, overlap};
use crate::cpu::simd::{four, store};
use crate::engine::Plane;
use crate::metrics::Stage;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Picture(&'a [Plane<'a>]),
    /// They cover the patch's reach, and are sorted from left to right.
    Lows(&'a [Arc<BandPatch>]),
}

/// A row of each component before the colour transform.
pub type SampleRows = [[i16; MAX_LINE]; 3];

pub struct Reader<'a> {
    level: Level,
    reach: Rect,
    unpackers: Vec<Unpacker<'a>>,
    lows: &'a [Arc<BandPatch>],
    samples: &'a mut SampleRows,
}

impl<'a> Reader<'a> {
    pub fn new(level: Level, patches: &Patches, id: PatchId, source: Source<'a>, samples: &'a mut SampleRows) -> Self {
        let (format, reach) = (patches.plan.format, patches.reach(id));
        let (unpackers, lows) = match source {
            Source::Lows(lows) => (Vec::new(), lows),
            Source::Picture(planes) => {
                let components = patches.components(id).map(|index| &format.components[usize::from(index)]);
                let unpacker =
                    |c| dispatch!(level, simd => Unpacker::new(simd, format, c, planes[c.plane], reach.x0 as usize));
                (components.map(unpacker).collect(), &[][..])
            }
        };
        Reader { level, reach, unpackers, lows, samples }
    }

    /// Writes the reach's part of row `y`, and up to a vector more, for each component `pitch` apart.
    pub fn read<F: Filter>(&mut self, y: u32, lines: &mut [F::Real], pitch: usize, clock: &mut Clock) {
        if self.unpackers.is_empty() {
            return dispatch!(self.level, simd => self.copy_lows::<_, F>(simd, y, lines));
        }
        self.unpack(y);
        if self.unpackers.len() == 1 {
            dispatch!(self.level, simd => self.convert::<_, F>(simd, lines));
            clock.profile(Stage::Deinterleave);
        } else {
            clock.profile(Stage::Deinterleave);
            dispatch!(self.level, simd => self.convert_colour::<_, F>(simd, lines, pitch));
            clock.profile(Stage::Mct);
        }
    }

    fn unpack(&mut self, y: u32) {
        for (unpacker, samples) in self.unpackers.iter().zip(self.samples.iter_mut()) {
            dispatch!(self.level, simd => unpacker.run(simd, y as usize, self.reach.width() as usize, samples));
        }
    }

    #[inline(always)]
    fn convert<S: Simd, F: Filter>(&self, simd: S, line: &mut [F::Real]) {
        let samples = &self.samples[0][self.unpackers[0].lead..];
        for at in (0..self.reach.width() as usize).step_by(F::Vector::<S>::LEN) {
            store(F::load_samples(simd, samples, at), line, at);
        }
    }

    #[inline(always)]
    fn convert_colour<S: Simd, F: Filter>(&self, simd: S, lines: &mut [F::Real], pitch: usize) {
        let samples = four!(c => &self.samples[c][self.unpackers[c].lead..]; 0, 1, 2);
        for at in (0..self.reach.width() as usize).step_by(F::Vector::<S>::LEN) {
            let components = F::colour::<S>(four!(c => F::load_samples(simd, samples[c], at); 0, 1, 2));
            four!(c => store(components[c], lines, c * pitch + at); 0, 1, 2);
        }
    }

    #[inline(always)]
    fn copy_lows<S: Simd, F: Filter>(&self, simd: S, y: u32, line: &mut [F::Real]) {
        for low in self.lows.iter().filter(|low| (low.area.y0..low.area.y1).contains(&y)) {
            let shared = overlap(low.area, self.reach);
            let (from, to) = (low.from(shared.x0, y), &mut line[(shared.x0 - self.reach.x0) as usize..]);
            for at in (0..shared.width() as usize).step_by(F::Vector::<S>::LEN) {
                store(F::load_stored(simd, from, at), to, at);
            }
        }
    }
}

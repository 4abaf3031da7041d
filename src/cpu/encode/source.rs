//! The rows that a patch lifts: from the picture, or from the LL band of the level before.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::unpack::Unpacker;
use crate::codec::Format;
use crate::codec::geometry::Rect;
use crate::cpu::patches::{PatchId, Patches, overlap};
use crate::cpu::simd::{store, unrolled};
use crate::cpu::stage_clock::StageClock;
use crate::cpu::wavelet::{BandPatch, Filter, MAX_LINE};
use crate::metrics::Stage;
use crate::task::pixels::Plane;

#[derive(Clone, Copy)]
pub enum PatchInput<'a> {
    Picture(&'a [Plane<'a>]),
    /// They cover the patch's support, and are sorted from left to right.
    LowBands(&'a [Arc<BandPatch>]),
}

/// A row of each component before the colour transform.
pub type SampleRows = [[i16; MAX_LINE]; 3];

pub struct Reader<'a> {
    level: Level,
    support: Rect,
    unpackers: Vec<Unpacker<'a>>,
    low_bands: &'a [Arc<BandPatch>],
    samples: &'a mut SampleRows,
}

impl<'a> Reader<'a> {
    pub fn new(
        level: Level,
        format: &Format,
        patches: &Patches,
        id: PatchId,
        source: PatchInput<'a>,
        samples: &'a mut SampleRows,
    ) -> Self {
        let support = patches.support(id);
        let (unpackers, low_bands) = match source {
            PatchInput::LowBands(low_bands) => (Vec::new(), low_bands),
            PatchInput::Picture(planes) => {
                let components = patches.components(id).map(|index| &format.components[usize::from(index)]);
                let unpacker =
                    |c| dispatch!(level, simd => Unpacker::new(simd, format, c, planes[c.plane], support.x0 as usize));
                (components.map(unpacker).collect(), &[][..])
            }
        };
        Reader { level, support, unpackers, low_bands, samples }
    }

    /// Writes the support's part of row `y`, and up to a vector more, for each component `pitch` apart.
    pub fn read<F: Filter>(&mut self, y: u32, lines: &mut [F::Real], pitch: usize, clock: &mut StageClock) {
        if self.unpackers.is_empty() {
            return dispatch!(self.level, simd => self.copy_low_bands::<_, F>(simd, y, lines));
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
            dispatch!(self.level, simd => unpacker.run(simd, y as usize, self.support.width() as usize, samples));
        }
    }

    #[inline(always)]
    fn convert<S: Simd, F: Filter>(&self, simd: S, line: &mut [F::Real]) {
        let samples = &self.samples[0][self.unpackers[0].lead..];
        for at in (0..self.support.width() as usize).step_by(F::Vector::<S>::LEN) {
            store(F::load_samples(simd, samples, at), line, at);
        }
    }

    #[inline(always)]
    fn convert_colour<S: Simd, F: Filter>(&self, simd: S, lines: &mut [F::Real], pitch: usize) {
        let samples = unrolled!(c => &self.samples[c][self.unpackers[c].lead..]; 0, 1, 2);
        for at in (0..self.support.width() as usize).step_by(F::Vector::<S>::LEN) {
            let components = F::forward_colour::<S>(unrolled!(c => F::load_samples(simd, samples[c], at); 0, 1, 2));
            unrolled!(c => store(components[c], lines, c * pitch + at); 0, 1, 2);
        }
    }

    #[inline(always)]
    fn copy_low_bands<S: Simd, F: Filter>(&self, simd: S, y: u32, line: &mut [F::Real]) {
        for low in self.low_bands.iter().filter(|low| (low.area.y0..low.area.y1).contains(&y)) {
            let shared = overlap(low.area, self.support);
            let (from, to) = (low.from(shared.x0, y), &mut line[(shared.x0 - self.support.x0) as usize..]);
            for at in (0..shared.width() as usize).step_by(F::Vector::<S>::LEN) {
                store(F::load_stored(simd, from, at), to, at);
            }
        }
    }
}

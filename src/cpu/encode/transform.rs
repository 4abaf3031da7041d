//! From pixels, or the level before, to one patch of each band of a level.

use bytemuck::{Zeroable, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::lifting::{Lifting, Rows};
use super::source::{PatchInput, Reader, SampleRows};
use crate::codec::encode::EncodePlan;
use crate::codec::geometry::{Orientation, Size};
use crate::codec::transform::{Wavelet, band_gains};
use crate::cpu::buffers::LocalCache;
use crate::cpu::patches::{PatchId, Patches};
use crate::cpu::simd::load;
use crate::cpu::stage_clock::StageClock;
use crate::cpu::wavelet::{BandPatch, Extension, Filter, LANES, MAX_LINE, band_stride, line_length};
use crate::error::Error;
use crate::metrics::Stage;
use crate::prefetch::Prefetcher;

/// The working memory of one patch at a time, for up to three components. `u32` is cast to the lifting type.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Transformer {
    rows: [Rows<u32>; 3],
    lines: [u32; 3 * 2 * MAX_LINE],
    samples: SampleRows,
}

impl Transformer {
    /// For each of the patch's components: LL, HL, LH and HH, or only LL if the plan has no levels.
    ///
    /// Lifting leaves the memory bus idle, so it prefetches as much of `destination` as its high bands take.
    pub fn run<F: Filter>(
        &mut self,
        level: Level,
        (plan, patches): (&EncodePlan, &Patches),
        id: PatchId,
        (source, destination): (PatchInput, Prefetcher),
        cache: &mut LocalCache,
        clock: &mut StageClock,
    ) -> Result<Vec<BandPatch>, Error> {
        let mut bands = new_bands::<F>(patches, id, cache)?;
        let pitch = line_length(patches.area(id).width());
        let lines = &mut cast_slice_mut(&mut self.lines)[..patches.components(id).len() * 2 * pitch];
        lines.fill(F::Real::default());
        let reader = Reader::new(level, plan.format, patches, id, source, &mut self.samples);
        let job = PatchTransform::<F> { level, patches, id, gains: gains(plan, patches, id), reader, lines, pitch };
        match id.level {
            0 => job.scale(&mut bands, clock),
            _ => job.lift(cast_slice_mut(&mut self.rows), &mut bands, destination, clock),
        }
        Ok(bands)
    }
}

struct PatchTransform<'a, F: Filter> {
    level: Level,
    patches: &'a Patches,
    id: PatchId,
    /// The scale of LL, HL, LH and HH as they are stored.
    gains: [f32; 4],
    reader: Reader<'a>,
    /// Two for each component, `pitch` apart.
    lines: &'a mut [F::Real],
    pitch: usize,
}

impl<F: Filter> PatchTransform<'_, F> {
    /// With no levels, the samples are only scaled and stored.
    fn scale(mut self, bands: &mut [BandPatch], clock: &mut StageClock) {
        let (area, [gain, ..]) = (self.patches.area(self.id), self.gains);
        for (row, y) in (area.y0..area.y1).enumerate() {
            self.reader.read::<F>(y, self.lines, self.pitch, clock);
            for (band, line) in bands.iter_mut().zip(self.lines.chunks(self.pitch)) {
                dispatch!(self.level, simd => store_unlifted::<_, F>(simd, line, gain, band.row_mut(row)));
            }
            clock.profile(Stage::Dwt);
        }
    }

    fn lift(
        self,
        states: &mut [Rows<F::Real>],
        bands: &mut [BandPatch],
        mut destination: Prefetcher,
        clock: &mut StageClock,
    ) {
        let PatchTransform { level, patches, id, gains, mut reader, lines, pitch } = self;
        let (area, input, support) = (patches.area(id), patches.input(id), patches.support(id));
        let (down, across) = (F::weights(input.y0, input.y1), F::weights(input.x0, input.x1));
        let lifting = Lifting::<F> { down, across, gains, count: area.width() as usize + F::STEPS };
        let (bands, _) = bands.as_chunks_mut::<4>();
        states[..bands.len()].iter_mut().for_each(|state| lifting.clear(state));

        let columns = Extension::new(area.x0, F::STEPS, [input.x0, input.x1], [support.x0, support.x1]);
        let rows = Extension::new(area.y0, F::STEPS, [input.y0, input.y1], [support.y0, support.y1]);
        // The support starts on a vector's edge in its line.
        let (start, after_support) =
            (LANES - columns.before_support(), columns.before_support() + support.width() as usize);
        let outside = (1..columns.before_support()).chain(after_support..2 * lifting.count);
        let mirrored: Vec<_> =
            outside.map(|at| (start + at, LANES + (columns.source(at) - support.x0) as usize)).collect();

        for row in 0..area.height() as usize + F::STEPS {
            for parity in 0..2 {
                reader.read::<F>(rows.source(2 * row + parity), &mut lines[parity * pitch + LANES..], 2 * pitch, clock);
            }
            for (component, (bands, state)) in bands.iter_mut().zip(&mut *states).enumerate() {
                let (odd, even) = lines[2 * component * pitch..].split_at_mut(pitch);
                mirrored.iter().for_each(|&(to, from)| (odd[to], even[to]) = (odd[from], even[from]));
                let row_bytes = if row < F::STEPS { 0 } else { area.width() as usize * size_of::<F::Stored>() };
                destination.advance(row_bytes);
                dispatch!(level, simd => lifting.down(simd, [&odd[start..], &even[start..]], state));
                if let Some(row) = row.checked_sub(F::STEPS) {
                    destination.advance(2 * row_bytes);
                    let outputs = bands.each_mut().map(|band| band.row_mut(row));
                    dispatch!(level, simd => lifting.across(simd, state, outputs));
                }
            }
            clock.profile(Stage::Dwt);
        }
    }
}

fn new_bands<F: Filter>(patches: &Patches, id: PatchId, cache: &mut LocalCache) -> Result<Vec<BandPatch>, Error> {
    let (orientations, margin) = if id.level == 0 { (1, 0) } else { (4, F::STEPS) };
    let whole = patches.area(id);
    let stride = band_stride(whole.width());
    let mut bands = Vec::with_capacity(patches.components(id).len() * orientations);
    for component in patches.components(id) {
        for &orientation in &Orientation::ALL[..orientations] {
            let area = patches.area_in_band(id, orientation);
            let first = (area.y0 - whole.y0) as usize * stride + margin + (area.x0 - whole.x0) as usize;
            bands.push(BandPatch { component, orientation, area, stride, first, buffer: cache.take()? });
        }
    }
    Ok(bands)
}

fn gains(plan: &EncodePlan, patches: &Patches, id: PatchId) -> [f32; 4] {
    match (plan.wavelet, id.level) {
        (Wavelet::Reversible, _) => [1.0; 4],
        (_, 0) => band_gains(Size::new(1, 1), plan.fraction_bits()),
        (_, 1) => band_gains(patches.input(id).size(), plan.fraction_bits()),
        _ => band_gains(patches.input(id).size(), 0),
    }
}

#[inline(always)]
fn store_unlifted<S: Simd, F: Filter>(simd: S, line: &[F::Real], gain: f32, row: &mut [F::Stored]) {
    for at in (0..row.len()).step_by(F::Vector::<S>::LEN) {
        F::store::<S>(load(simd, line, at), gain, row, at);
    }
}

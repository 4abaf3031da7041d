//! From pixels, or the level before, to one patch of each band of a level.

mod filter;
mod lifting;
mod source;
mod unpack;

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

pub use self::filter::{Filter, Irreversible, Reversible};
use self::lifting::Lifting;
pub use self::source::Source;
use self::source::{Reader, SampleRows};
use super::buffers::{Buffer, Spares};
use super::clock::Clock;
use super::patches::{PatchId, Patches};
use super::simd::load;
use crate::codec::Wavelet;
use crate::codec::geometry::{Orientation, Rect, Size};
use crate::codec::transform::band_gains;
use crate::engine::EncodeError;
use crate::metrics::Stage;

/// The most lanes that a vector of coefficients has.
const LANES: usize = 32;
const MOST_STEPS: usize = 4;
const MAX_LINE: usize = line_length(1024);

/// A row of a band's patch holds the results that only fill the lifting's memory, and whole vectors.
const fn band_stride(width: u32) -> usize {
    (width as usize + MOST_STEPS).next_multiple_of(LANES)
}

/// A line has a vector of room on either side.
const fn line_length(width: u32) -> usize {
    2 * band_stride(width) + 2 * LANES
}

/// The coefficients of one band in one patch, not yet quantised.
pub struct BandPatch {
    pub component: u8,
    pub orientation: Orientation,
    /// In the band's coordinates. It can be empty.
    pub area: Rect,
    pub stride: usize,
    /// The index of the area's first coefficient.
    first: usize,
    pub buffer: Buffer,
}

impl BandPatch {
    /// The size of a buffer that serves any of these patches.
    pub fn buffer_bytes(patches: &Patches) -> usize {
        let Size { width, height } = patches.largest();
        (band_stride(width) * (height as usize + MOST_STEPS) + LANES) * patches.plan.precision().bytes()
    }

    /// The coefficients from a point of the area on. A vector may be read from any within the area.
    #[inline(always)]
    pub fn from<C: Pod>(&self, x: u32, y: u32) -> &[C] {
        &self.buffer.view()[self.first + (y - self.area.y0) as usize * self.stride + (x - self.area.x0) as usize..]
    }
}

/// The working memory of one patch at a time.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Transformer {
    /// For up to three components: two lines, and the lifting's memory. Of any type that a filter lifts in.
    reals: [u32; 3 * (2 + MOST_STEPS) * MAX_LINE],
    samples: SampleRows,
}

impl Transformer {
    /// For each of the patch's components: LL, HL, LH and HH, or only LL if the plan has no levels.
    pub fn run<F: Filter>(
        &mut self,
        level: Level,
        patches: &Patches,
        id: PatchId,
        source: Source,
        spares: &mut Spares,
        clock: &mut Clock,
    ) -> Result<Vec<BandPatch>, EncodeError> {
        let (area, input, reach) = (patches.area(id), patches.input(id), patches.reach(id));
        let mut bands = new_bands::<F>(patches, id, spares)?;
        let (stride, pitch) = (band_stride(area.width()), line_length(area.width()));
        let components = patches.components(id).len();
        let reals = &mut cast_slice_mut(&mut self.reals)[..components * (2 + F::STEPS) * pitch];
        // Left-over integers would be slow subnormal floats.
        reals.fill(F::Real::default());
        let (lines, memories) = reals.split_at_mut(components * 2 * pitch);
        let mut reader = Reader::new(level, patches, id, source, &mut self.samples);
        let gains = gains(patches, id);

        if id.level == 0 {
            for (row, y) in (area.y0..area.y1).enumerate() {
                reader.read::<F>(y, lines, pitch, clock);
                for (band, line) in bands.iter_mut().zip(lines.chunks(pitch)) {
                    let row = &mut band.buffer.view_mut()[row * stride..][..stride];
                    dispatch!(level, simd => store_unlifted::<_, F>(simd, line, gains[0], row));
                }
                clock.profile(Stage::Dwt);
            }
            return Ok(bands);
        }

        let (down, across) = (F::weights(input.y0, input.y1), F::weights(input.x0, input.x1));
        let lifting = Lifting::<F> { down, across, gains, count: area.width() as usize + F::STEPS };
        let columns = Extension::new(area.x0, F::STEPS, [input.x0, input.x1], [reach.x0, reach.x1]);
        let rows = Extension::new(area.y0, F::STEPS, [input.y0, input.y1], [reach.y0, reach.y1]);
        // The reach starts on a vector's edge in its line.
        let start = LANES - columns.before_reach();
        let outside =
            (1..columns.before_reach()).chain(columns.before_reach() + reach.width() as usize..2 * lifting.count);
        let mirrored: Vec<_> =
            outside.map(|at| (start + at, LANES + (columns.source(at) - reach.x0) as usize)).collect();

        for row in 0..area.height() as usize + F::STEPS {
            for parity in 0..2 {
                reader.read::<F>(rows.source(2 * row + parity), &mut lines[parity * pitch + LANES..], 2 * pitch, clock);
            }
            for line in lines.chunks_exact_mut(pitch) {
                mirrored.iter().for_each(|&(to, from)| line[to] = line[from]);
            }
            let inputs = lines.chunks_exact(2 * pitch).zip(memories.chunks_exact_mut(F::STEPS * pitch));
            for (bands, (lines, memory)) in bands.as_chunks_mut::<4>().0.iter_mut().zip(inputs) {
                let outputs = bands.each_mut().map(|band| &mut band.buffer.view_mut()[row * stride..][..stride]);
                dispatch!(level, simd => lifting.run(simd, [&lines[start..], &lines[pitch + start..]], memory, outputs));
            }
            clock.profile(Stage::Dwt);
        }
        Ok(bands)
    }
}

fn new_bands<F: Filter>(patches: &Patches, id: PatchId, spares: &mut Spares) -> Result<Vec<BandPatch>, EncodeError> {
    let (orientations, margin) = if id.level == 0 { (1, 0) } else { (4, F::STEPS) };
    let whole = patches.area(id);
    let stride = band_stride(whole.width());
    let mut bands = Vec::with_capacity(patches.components(id).len() * orientations);
    for component in patches.components(id) {
        for &orientation in &Orientation::ALL[..orientations] {
            let area = patches.area_in_band(id, orientation);
            let first = (margin + (area.y0 - whole.y0) as usize) * stride + margin + (area.x0 - whole.x0) as usize;
            bands.push(BandPatch { component, orientation, area, stride, first, buffer: spares.take()? });
        }
    }
    Ok(bands)
}

fn gains(patches: &Patches, id: PatchId) -> [f32; 4] {
    match (patches.plan.wavelet, id.level) {
        (Wavelet::Reversible, _) => [1.0; 4],
        (_, 0) => band_gains(Size::new(1, 1), patches.plan.fraction_bits()),
        (_, 1) => band_gains(patches.input(id).size(), patches.plan.fraction_bits()),
        _ => band_gains(patches.input(id).size(), 0),
    }
}

#[inline(always)]
fn store_unlifted<S: Simd, F: Filter>(simd: S, line: &[F::Real], gain: f32, row: &mut [F::Stored]) {
    for at in (0..row.len()).step_by(F::Vector::<S>::LEN) {
        F::store::<S>(load(simd, line, at), gain, row, at);
    }
}

/// One axis of what a patch lifts, which is mirrored at its tile's edges as often as it takes.
///
/// Lifting keeps that symmetry to the bit, so the sample at an edge does get its one neighbour twice.
struct Extension {
    /// The coordinate of the first sample, which is odd. It reaches no result.
    first: i32,
    input: [i32; 2],
    reach: [i32; 2],
}

impl Extension {
    fn new(band_start: u32, steps: usize, input: [u32; 2], reach: [u32; 2]) -> Extension {
        let first = 2 * band_start as i32 - steps as i32 - 1;
        Extension { first, input: input.map(u32::cast_signed), reach: reach.map(u32::cast_signed) }
    }

    fn before_reach(&self) -> usize {
        (self.reach[0] - self.first) as usize
    }

    /// The coordinate that sample `index` comes from. What the reach lacks reaches no result.
    #[inline]
    fn source(&self, index: usize) -> u32 {
        let (first, last, mut at) = (self.input[0], self.input[1] - 1, self.first + index as i32);
        while first < last && !(first..=last).contains(&at) {
            at = 2 * at.clamp(first, last) - at;
        }
        at.clamp(self.reach[0], self.reach[1] - 1) as u32
    }
}

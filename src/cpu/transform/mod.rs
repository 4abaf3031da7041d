//! From pixels, or the level before, to one patch of each band of a level.

mod filter;
mod lifting;
mod source;
mod unpack;

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

pub use self::filter::{Filter, Irreversible, Reversible};
use self::lifting::{Lifting, Rows};
pub use self::source::Source;
use self::source::{Reader, SampleRows};
use super::buffers::{Buffer, Spares};
use super::clock::Clock;
use super::patches::{MAX_WIDTH, PatchId, Patches};
use super::simd::load;
use crate::codec::Wavelet;
use crate::codec::geometry::{Orientation, Rect, Size};
use crate::codec::transform::band_gains;
use crate::engine::EncodeError;
use crate::metrics::Stage;

/// The most lanes that a vector of coefficients has.
const LANES: usize = 32;
const MOST_STEPS: usize = 4;
const MAX_STRIDE: usize = band_stride(MAX_WIDTH);
const MAX_LINE: usize = line_length(MAX_WIDTH);

/// A row of a band's patch holds the results that lifting does not use, and whole vectors.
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
        (band_stride(width) * (height as usize + 1) + 2 * LANES) * patches.plan.precision().bytes()
    }

    /// The coefficients from a point of the area on. 64 of them may be read from any within the area.
    #[inline(always)]
    pub fn from<C: Pod>(&self, x: u32, y: u32) -> &[C] {
        &self.buffer.view()[self.first + (y - self.area.y0) as usize * self.stride + (x - self.area.x0) as usize..]
    }

    /// Counted from the patch's top, with the columns before the area.
    #[inline(always)]
    fn row_mut<C: Pod>(&mut self, row: usize) -> &mut [C] {
        &mut self.buffer.view_mut()[row * self.stride..][..self.stride]
    }
}

/// The working memory of one patch at a time, for up to three components. `u32` stands for any type to lift in.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Transformer {
    rows: [Rows<u32>; 3],
    lines: [u32; 3 * 2 * MAX_LINE],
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
        let mut bands = new_bands::<F>(patches, id, spares)?;
        let pitch = line_length(patches.area(id).width());
        let lines = &mut cast_slice_mut(&mut self.lines)[..patches.components(id).len() * 2 * pitch];
        lines.fill(F::Real::default());
        let reader = Reader::new(level, patches, id, source, &mut self.samples);
        let job = Job::<F> { level, patches, id, reader, lines, pitch };
        match id.level {
            0 => job.scale(&mut bands, clock),
            _ => job.lift(cast_slice_mut(&mut self.rows), &mut bands, clock),
        }
        Ok(bands)
    }
}

struct Job<'a, F: Filter> {
    level: Level,
    patches: &'a Patches,
    id: PatchId,
    reader: Reader<'a>,
    /// Two for each component, `pitch` apart.
    lines: &'a mut [F::Real],
    pitch: usize,
}

impl<F: Filter> Job<'_, F> {
    /// With no levels, the samples only go to the stored scale.
    fn scale(mut self, bands: &mut [BandPatch], clock: &mut Clock) {
        let (area, [gain, ..]) = (self.patches.area(self.id), gains(self.patches, self.id));
        for (row, y) in (area.y0..area.y1).enumerate() {
            self.reader.read::<F>(y, self.lines, self.pitch, clock);
            for (band, line) in bands.iter_mut().zip(self.lines.chunks(self.pitch)) {
                dispatch!(self.level, simd => store_unlifted::<_, F>(simd, line, gain, band.row_mut(row)));
            }
            clock.profile(Stage::Dwt);
        }
    }

    fn lift(self, memories: &mut [Rows<F::Real>], bands: &mut [BandPatch], clock: &mut Clock) {
        let Job { level, patches, id, mut reader, lines, pitch } = self;
        let (area, input, reach) = (patches.area(id), patches.input(id), patches.reach(id));
        let (down, across) = (F::weights(input.y0, input.y1), F::weights(input.x0, input.x1));
        let lifting = Lifting::<F> { down, across, gains: gains(patches, id), count: area.width() as usize + F::STEPS };
        let (bands, _) = bands.as_chunks_mut::<4>();
        memories[..bands.len()].iter_mut().for_each(|memory| lifting.clear(memory));

        let columns = Extension::new(area.x0, F::STEPS, [input.x0, input.x1], [reach.x0, reach.x1]);
        let rows = Extension::new(area.y0, F::STEPS, [input.y0, input.y1], [reach.y0, reach.y1]);
        // The reach starts on a vector's edge in its line.
        let (start, after_reach) = (LANES - columns.before_reach(), columns.before_reach() + reach.width() as usize);
        let outside = (1..columns.before_reach()).chain(after_reach..2 * lifting.count);
        let mirrored: Vec<_> =
            outside.map(|at| (start + at, LANES + (columns.source(at) - reach.x0) as usize)).collect();

        for row in 0..area.height() as usize + F::STEPS {
            for parity in 0..2 {
                reader.read::<F>(rows.source(2 * row + parity), &mut lines[parity * pitch + LANES..], 2 * pitch, clock);
            }
            for (component, (bands, memory)) in bands.iter_mut().zip(&mut *memories).enumerate() {
                let (odd, even) = lines[2 * component * pitch..].split_at_mut(pitch);
                mirrored.iter().for_each(|&(to, from)| (odd[to], even[to]) = (odd[from], even[from]));
                dispatch!(level, simd => lifting.down(simd, [&odd[start..], &even[start..]], memory));
                if let Some(row) = row.checked_sub(F::STEPS) {
                    let outputs = bands.each_mut().map(|band| band.row_mut(row));
                    dispatch!(level, simd => lifting.across(simd, memory, outputs));
                }
            }
            clock.profile(Stage::Dwt);
        }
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
            let first = (area.y0 - whole.y0) as usize * stride + margin + (area.x0 - whole.x0) as usize;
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

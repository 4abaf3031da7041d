//! The second step of decoding a picture: from its quads' records and MagSgn streams to a stripe of its rows.
//!
//! A stripe depends on no other. It decodes again what it needs of the blocks that cross its top edge.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, dispatch};

use super::blocks::{BandScratch, BlockOrder, BlockRecords};
use super::filter::{InverseFilter, Rounding};
use super::lifting::Destination;
use super::output::{self, ComponentSet, MARGIN, SampleRow, TileSpan};
use super::synthesis::Synthesis;
use crate::codec::MAX_COMPONENTS;
use crate::codec::decode::{CodedPicture, DecodePlan};
use crate::cpu::buffers::{Buffer, BufferPool};
use crate::cpu::stage_clock::StageClock;
use crate::error::Error;
use crate::metrics::Stage;
use crate::task::pixels::HostPlanes;

/// A picture after the first step.
pub struct ScannedPicture<'a> {
    pub coded: &'a CodedPicture<'a>,
    pub records: &'a [BlockRecords],
    pub words: &'a [u16],
    /// For each block, whether it was known to be faulty before any stripe began.
    pub is_zeroed: Vec<bool>,
    pub planes: HostPlanes<'a>,
}

/// What the stages of a stripe work with.
pub struct Context<'a> {
    pub level: Level,
    pub plan: &'a DecodePlan,
    pub order: &'a BlockOrder,
    pub picture: &'a ScannedPicture<'a>,
    pub scratch: &'a mut BandScratch,
    pub clock: StageClock<'a>,
}

/// The working memory of one stripe at a time.
pub struct StripeDecoder {
    /// For each coded component of a set.
    components: Vec<Synthesis>,
    /// A [`SampleRow`] for each component whose wavelet yields none.
    samples: Buffer,
    pitch: usize,
    /// For each component, the columns of the picture that the tile has.
    columns: [Range<usize>; MAX_COMPONENTS],
}

impl StripeDecoder {
    pub fn new(memory: &Arc<BufferPool>, plan: &DecodePlan) -> Result<StripeDecoder, Error> {
        let components =
            plan.components.iter().map(|_| Synthesis::new(memory, plan.levels)).collect::<Result<_, _>>()?;
        let pitch = (plan.size.width as usize).next_multiple_of(MARGIN) + 3 * MARGIN;
        let samples = memory.take(MAX_COMPONENTS * pitch * size_of::<u16>())?;
        Ok(StripeDecoder { components, samples, pitch, columns: Default::default() })
    }

    /// Writes `rows` of the set's planes.
    ///
    /// # Safety
    /// The rows lie inside the planes, and nothing else uses them meanwhile.
    #[allow(unsafe_code)]
    pub unsafe fn run<F: InverseFilter>(
        &mut self,
        context: &mut Context,
        set: &ComponentSet,
        rows: Range<usize>,
    ) -> Result<(), Error> {
        let Context { plan, picture, level, .. } = *context;
        let leader = shape_of(plan, set.components[0]);
        let (top, tiles_across) = (plan.components[leader].y0, plan.parameters.image.tile_grid().width as usize);
        for first_tile in (0..plan.tiles.len()).step_by(tiles_across) {
            let area = plan.tiles[first_tile].components[leader];
            let rows = rows.start.max((area.y0 - top) as usize)..rows.end.min((area.y1 - top) as usize);
            let mut spans: [TileSpan; MAX_COMPONENTS] = Default::default();
            for tile in (first_tile..first_tile + tiles_across).take_while(|_| !rows.is_empty()) {
                self.start_tile::<F>(context, set, tile, i64::from(top) + rows.start as i64)?;
                for packer in &set.packers {
                    let span = &mut spans[packer.plane];
                    *span = span.next(packer, &self.columns, plan.format.plane_extent(packer.plane, plan.size).0);
                }
                for y in rows.clone() {
                    let start =
                        |plane: usize, y: usize| picture.planes.row(plane, y).wrapping_add(spans[plane].bytes.start);
                    let destination = |plane: usize| Some([0, 1, 2, 3].map(|i| start(plane, y + i).cast_const()));
                    let mut samples = Default::default();
                    self.sample_rows::<F>(context, set, i64::from(top) + y as i64, destination, &mut samples)?;
                    for packer in &set.packers {
                        let span = &spans[packer.plane];
                        // SAFETY: the span lies inside the row that `HostPlanes` promises, and the caller gives us that row.
                        let out = unsafe { std::slice::from_raw_parts_mut(start(packer.plane, y), span.bytes.len()) };
                        span.pack(level, packer, &samples, out);
                    }
                    context.clock.profile(Stage::Deinterleave);
                }
            }
        }
        Ok(())
    }

    fn start_tile<F: InverseFilter>(
        &mut self,
        context: &Context,
        set: &ComponentSet,
        tile: usize,
        first_row: i64,
    ) -> Result<(), Error> {
        let plan = context.plan;
        for (own, &component) in set.components.iter().enumerate() {
            let shape = shape_of(plan, component);
            let (area, left) = (plan.tiles[tile].components[shape], plan.components[shape].x0);
            self.columns[component] = (area.x0 - left) as usize..(area.x1 - left) as usize;
            if component < plan.components.len() {
                self.components[own].start::<F>(context, tile, component, first_row)?;
            } else {
                let opaque = u16::MAX >> (16 - plan.format.stored_depth(&plan.format.components[component]));
                self.samples.view_mut()[component * self.pitch + MARGIN..][..area.width() as usize].fill(opaque);
            }
        }
        Ok(())
    }

    /// Finds row `y` of the set's components, by their indices in the format.
    #[inline(always)]
    fn sample_rows<'a, F: InverseFilter>(
        &'a mut self,
        context: &mut Context,
        set: &ComponentSet,
        y: i64,
        destination: impl Fn(usize) -> Destination,
        out: &mut [SampleRow<'a>; MAX_COMPONENTS],
    ) -> Result<(), Error> {
        let (plan, level) = (context.plan, context.level);
        let mut own = self.samples.view_mut();
        out.fill_with(|| own.split_off_mut(..self.pitch).unwrap_or_default());
        let coded = set.components.iter().take_while(|&&component| component < plan.components.len());
        let mut colours: [&[u32]; 3] = Default::default();
        for (&component, synthesis) in coded.zip(&mut self.components) {
            let rows = synthesis.rows::<F>(context, y, destination(plan.format.components[component].plane))?;
            let count = self.columns[component].len();
            if Synthesis::rounds(plan, component) {
                out[component] = rows.narrow_samples(y);
            } else if !plan.has_colour_transform || component == 3 {
                let (rounding, out) = (Rounding::new(plan, component), &mut out[component..]);
                dispatch!(level, simd => output::round::<_, F, 1>(simd, rounding, [rows.samples(y)], count, out));
                context.clock.profile(Stage::Deinterleave);
            } else {
                colours[component] = rows.samples(y);
                if component == 2 {
                    dispatch!(level, simd => output::round::<_, F, 3>(simd, Rounding::new(plan, 0), colours, count, out));
                    context.clock.profile(Stage::Mct);
                }
            }
        }
        for &component in &set.components {
            out[component][..MARGIN].fill(0);
            out[component][MARGIN + self.columns[component].len()..][..MARGIN].fill(0);
        }
        Ok(())
    }
}

/// Alpha that the codestream lacks has the shape of the first component.
fn shape_of(plan: &DecodePlan, component: usize) -> usize {
    if component < plan.components.len() { component } else { 0 }
}

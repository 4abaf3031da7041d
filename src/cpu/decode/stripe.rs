//! The second step of decoding a picture: from its quads' records and MagSgn streams to a stripe of its rows.
//!
//! A stripe depends on no other. It decodes again what it needs of the blocks that cross its top edge.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, dispatch};

use super::blocks::{BlockOrder, BlockRecords, Unstuffer};
use super::filter::InverseFilter;
use super::output::{ComponentSet, SampleRows};
use super::synthesis::Synthesis;
use crate::codec::MAX_COMPONENTS;
use crate::codec::decode::{CodedPicture, DecodePlan};
use crate::cpu::buffers::BufferPool;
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
    pub unstuffer: &'a mut Unstuffer,
    pub clock: StageClock<'a>,
}

/// The working memory of one stripe at a time.
pub struct StripeDecoder {
    /// For each coded component of a set.
    components: Vec<Synthesis>,
    samples: SampleRows,
}

impl StripeDecoder {
    pub fn new(memory: &Arc<BufferPool>, plan: &DecodePlan) -> Result<StripeDecoder, Error> {
        let components = plan.components.iter().map(|_| Synthesis::new(memory, plan.levels));
        Ok(StripeDecoder { components: components.collect::<Result<_, _>>()?, samples: SampleRows::new(memory, plan)? })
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
        // Alpha that the codestream lacks has the shape of the first component.
        let shape_of = |component: usize| if component < plan.components.len() { component } else { 0 };
        let leader = shape_of(set.components[0]);
        let (top, tiles_across) = (plan.components[leader].y0, plan.parameters.image.tile_grid().width as usize);
        for (tiles, first_tile) in plan.tiles.chunks(tiles_across).zip((0..).step_by(tiles_across)) {
            let area = tiles[0].components[leader];
            let rows = rows.start.max((area.y0 - top) as usize)..rows.end.min((area.y1 - top) as usize);
            let mut written = [0; MAX_COMPONENTS];
            for (tile, index) in tiles.iter().zip(first_tile..).take_while(|_| !rows.is_empty()) {
                for (own, &component) in set.components.iter().enumerate() {
                    let (area, left) = (tile.components[shape_of(component)], plan.components[shape_of(component)].x0);
                    self.samples.columns[component] = (area.x0 - left) as usize..(area.x1 - left) as usize;
                    if component < plan.components.len() {
                        self.components[own].start::<F>(
                            context,
                            index,
                            component,
                            i64::from(top) + rows.start as i64,
                        )?;
                    } else {
                        self.samples.set_opaque(plan, component);
                    }
                }
                let mut extents: [(Range<usize>, usize); MAX_COMPONENTS] = Default::default();
                for (extent, packer) in extents.iter_mut().zip(&set.packers) {
                    *extent = (self.samples.groups(packer), plan.format.plane_extent(packer.plane, plan.size).0);
                }
                for y in rows.clone() {
                    self.read_samples::<F>(context, set, i64::from(top) + y as i64)?;
                    for ((packer, (groups, row_bytes)), &written) in set.packers.iter().zip(&extents).zip(&written) {
                        // SAFETY: `HostPlanes` promises rows of this length, and the caller that this one is ours alone.
                        let row =
                            unsafe { std::slice::from_raw_parts_mut(picture.planes.row(packer.plane, y), *row_bytes) };
                        self.samples.pack(level, packer, groups, written, row);
                    }
                    context.clock.profile(Stage::Deinterleave);
                }
                written = extents.map(|(groups, _)| groups.end);
            }
        }
        Ok(())
    }

    fn read_samples<F: InverseFilter>(
        &mut self,
        context: &mut Context,
        set: &ComponentSet,
        y: i64,
    ) -> Result<(), Error> {
        let (plan, samples) = (context.plan, &mut self.samples);
        let (mut readers, mut components) = (&mut self.components[..], &set.components[..]);
        if plan.has_colour_transform && components[0] == 0 {
            let Some(([a, b, c], rest)) = readers.split_first_chunk_mut() else {
                unreachable!("the plan has checked this")
            };
            let rows = [a.row::<F>(context, y)?, b.row::<F>(context, y)?, c.row::<F>(context, y)?];
            dispatch!(context.level, simd => samples.set::<_, F, 3>(simd, plan, 0, rows));
            context.clock.profile(Stage::Mct);
            (readers, components) = (rest, &components[3..]);
        }
        for (reader, &component) in readers.iter_mut().zip(components).filter(|(_, c)| **c < plan.components.len()) {
            let row = reader.row::<F>(context, y)?;
            dispatch!(context.level, simd => samples.set::<_, F, 1>(simd, plan, component, [row]));
            context.clock.profile(Stage::Deinterleave);
        }
        Ok(())
    }
}

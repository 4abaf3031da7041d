//! A worker's job: transform a patch, and code its blocks while they are in the cache.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use bytemuck::Zeroable;
use fearless_simd::Level;

use super::buffers::{Pool, Spares};
use super::clock::Clock;
use super::coder::{BlockCoder, BlockSamples};
use super::coefficient::Coefficient;
use super::patches::{PatchId, Patches};
use super::schedule::{Queue, Task, Work};
use super::segments::Segments;
use super::transform::{BandPatch, Filter, Irreversible, Reversible, Source, Transformer};
use crate::codec::geometry::Orientation;
use crate::codec::{Block, MAX_COMPONENTS, Precision, Steps, Wavelet};
use crate::engine::{Batch, EncodeError, Plane};
use crate::metrics::{Stage, StageTimes};

#[derive(Zeroable)]
struct Scratch {
    transformer: Transformer,
    coder: BlockCoder,
}

thread_local! {
    /// It belongs to the pool's thread, so that all encoders of a process share it.
    static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(Box::new(Scratch::zeroed()));
}

pub struct Coding<'a> {
    pub level: Level,
    pub batch: &'a Batch,
    pub patches: &'a Patches,
    /// For each part.
    pub pictures: &'a [[Plane<'a>; MAX_COMPONENTS]],
    pub steps: &'a [Arc<Steps>],
    pub band_pool: &'a Arc<Pool>,
    pub segment_pool: &'a Arc<Pool>,
}

#[derive(Default)]
pub struct Coded {
    pub segments: Segments,
    pub times: StageTimes,
    pub started: Option<Instant>,
}

impl Work for Coding<'_> {
    type Output = Coded;

    fn run(&self, queue: &mut Queue<Self>, output: &mut Coded) -> Result<(), EncodeError> {
        output.started.get_or_insert_with(Instant::now);
        let run = match (self.batch.plan.wavelet, self.batch.plan.precision()) {
            (Wavelet::Reversible, Precision::Narrow) => Self::run_tasks::<Reversible<i16>>,
            (Wavelet::Reversible, Precision::Wide) => Self::run_tasks::<Reversible<i32>>,
            (Wavelet::Irreversible, Precision::Narrow) => Self::run_tasks::<Irreversible<i16>>,
            (Wavelet::Irreversible, Precision::Wide) => Self::run_tasks::<Irreversible<i32>>,
        };
        let clock = &mut Clock::start(self.batch.profile_stages, &mut output.times);
        SCRATCH.with_borrow_mut(|scratch| run(self, queue, scratch, &mut output.segments, clock))
    }
}

impl Coding<'_> {
    fn run_tasks<F: Filter>(
        &self,
        queue: &mut Queue<Self>,
        scratch: &mut Scratch,
        segments: &mut Segments,
        clock: &mut Clock,
    ) -> Result<(), EncodeError> {
        let spares = &mut Spares::new(self.band_pool, BandPatch::buffer_bytes(self.patches));
        while let Some(Task { part, id, lows }) = queue.next() {
            let source = if lows.is_empty() { Source::Picture(&self.pictures[part]) } else { Source::Lows(&lows) };
            let mut bands = scratch.transformer.run::<F>(self.level, self.patches, id, source, spares, clock)?;
            lows.into_iter().filter_map(Arc::into_inner).for_each(|low| spares.give_back(low.buffer));
            // LL goes first, since the next level waits for it.
            let is_last_level = id.level == self.batch.plan.coding.levels;
            for low in bands.extract_if(.., |band| band.orientation == Orientation::LL && !is_last_level) {
                queue.publish(part, id, low);
            }
            clock.lap(Stage::Dwt);
            for bands in bands.chunk_by(|a, b| a.component == b.component) {
                let id = PatchId { component: bands[0].component, ..id };
                self.code_blocks::<F::Stored>(part, id, bands, &mut scratch.coder, segments, clock)?;
            }
            bands.into_iter().for_each(|band| spares.give_back(band.buffer));
            clock.lap(Stage::HtEncode);
        }
        Ok(())
    }

    /// `bands` are one component's, from the first orientation that is coded on.
    fn code_blocks<C: Coefficient>(
        &self,
        part: usize,
        id: PatchId,
        bands: &[BandPatch],
        coder: &mut BlockCoder,
        segments: &mut Segments,
        clock: &mut Clock,
    ) -> Result<(), EncodeError> {
        let (plan, steps) = (&self.batch.plan, &self.steps[part]);
        for index in self.patches.blocks(id) {
            let Block { area, component, band } = plan.blocks[index];
            let patch = &bands[band.orientation as usize - bands[0].orientation as usize];
            let samples =
                BlockSamples::<C> { samples: patch.from(area.x0, area.y0), stride: patch.stride, size: area.size() };
            let quantiser =
                (plan.wavelet == Wavelet::Irreversible).then(|| &steps.band(component.into(), band).quantiser);
            segments
                .add(self.segment_pool, part, index, |out| coder.code(self.level, samples, quantiser, out, clock))?;
        }
        Ok(())
    }
}

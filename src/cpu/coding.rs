//! A worker's job: transform a patch, and code its blocks while they are in the cache.
//!
//! A capped picture has no steps yet, so its blocks are kept as they are.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::Zeroable;
use fearless_simd::Level;

use super::buffers::{Pool, Spares};
use super::clock::Clock;
use super::coder::{BlockCoder, BlockSamples};
use super::coefficient::Coefficient;
use super::kept::Kept;
use super::patches::{PatchId, Patches};
use super::schedule::{Queue, Task, Work};
use super::segments::Segments;
use super::transform::{BandPatch, Filter, Irreversible, Reversible, Source, Transformer};
use crate::codec::geometry::Orientation;
use crate::codec::{Block, MAX_COMPONENTS, Precision, Steps, Wavelet};
use crate::engine::{Batch, EncodeError, Plane};
use crate::metrics::{Stage, StageTimes};

#[derive(Zeroable)]
pub struct Scratch {
    transformer: Transformer,
    pub coder: BlockCoder,
}

thread_local! {
    /// It belongs to the pool's thread, so that all encoders of a process share it.
    pub static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(Box::new(Scratch::zeroed()));
}

pub struct Coding<'a> {
    pub level: Level,
    pub batch: &'a Batch,
    pub patches: &'a Patches,
    /// For each part.
    pub pictures: &'a [[Plane<'a>; MAX_COMPONENTS]],
    /// For each part that is not capped.
    pub steps: &'a [Option<Arc<Steps>>],
    pub band_pool: &'a Arc<Pool>,
    pub segment_pool: &'a Arc<Pool>,
}

#[derive(Default)]
pub struct Coded {
    pub segments: Segments,
    pub kept: Kept,
    pub times: StageTimes,
    pub sampling: Duration,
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
        SCRATCH.with_borrow_mut(|scratch| run(self, queue, scratch, output))
    }
}

impl Coding<'_> {
    fn run_tasks<F: Filter>(
        &self,
        queue: &mut Queue<Self>,
        scratch: &mut Scratch,
        Coded { segments, kept, times, .. }: &mut Coded,
    ) -> Result<(), EncodeError> {
        let clock = &mut Clock::start(self.batch.profile_stages, times);
        let plan = &self.batch.plan;
        let spares = &mut Spares::new(self.band_pool, BandPatch::buffer_bytes(self.patches));
        while let Some(Task { part, id, lows }) = queue.next() {
            let source = if lows.is_empty() { Source::Picture(&self.pictures[part]) } else { Source::Lows(&lows) };
            let mut bands = scratch.transformer.run::<F>(self.level, self.patches, id, source, spares, clock)?;
            lows.into_iter().filter_map(Arc::into_inner).for_each(|low| spares.give_back(low.buffer));
            // LL goes first, since the next level waits for it.
            let is_last_level = id.level == plan.coding.levels;
            for low in bands.extract_if(.., |band| band.orientation == Orientation::LL && !is_last_level) {
                queue.publish(part, id, low);
            }
            clock.lap(Stage::Dwt);
            for bands in bands.chunk_by(|a, b| a.component == b.component) {
                let id = PatchId { component: bands[0].component, ..id };
                for (index, samples) in self.blocks::<F::Stored>(id, bands) {
                    let Some(steps) = &self.steps[part] else {
                        kept.add(self.level, self.segment_pool, (part, index), samples)?;
                        continue;
                    };
                    let quantiser = (plan.wavelet == Wavelet::Irreversible)
                        .then(|| &steps.band(id.component.into(), plan.blocks[index].band).quantiser);
                    let code = |out: &mut [u8]| scratch.coder.code(self.level, samples, quantiser, out, clock);
                    segments.add(self.segment_pool, part, index, code)?;
                }
            }
            bands.into_iter().for_each(|band| spares.give_back(band.buffer));
            clock.lap(if self.steps[part].is_some() { Stage::HtEncode } else { Stage::Dwt });
        }
        Ok(())
    }

    /// A patch's blocks, with their indices. `bands` are one component's, from the first orientation that is coded on.
    fn blocks<'b, C: Coefficient>(
        &self,
        id: PatchId,
        bands: &'b [BandPatch],
    ) -> impl Iterator<Item = (usize, BlockSamples<'b, C>)> {
        self.patches.blocks(id).map(|index| {
            let Block { area, band, .. } = self.batch.plan.blocks[index];
            let patch = &bands[band.orientation as usize - bands[0].orientation as usize];
            (index, BlockSamples { samples: patch.from(area.x0, area.y0), stride: patch.stride, size: area.size() })
        })
    }
}

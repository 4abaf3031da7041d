//! A worker's job: transform a patch, and code its blocks while they are in the cache.
//!
//! A capped picture has no steps yet, so its blocks are stored unquantised.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::Zeroable;
use fearless_simd::Level;

use super::coder::{BlockCoder, BlockSamples, Lossy, SampledQuads};
use super::measurements::Measurements;
use super::segments::Segments;
use super::source::PatchInput;
use super::stored_blocks::StoredBlocks;
use super::transform::Transformer;
use crate::codec::MAX_COMPONENTS;
use crate::codec::encode::{Precision, Steps};
use crate::codec::geometry::Orientation;
use crate::codec::plan::Block;
use crate::codec::transform::Wavelet;
use crate::cpu::buffers::{BufferPool, LocalCache};
use crate::cpu::coefficient::Coefficient;
use crate::cpu::patches::{PatchId, Patches};
use crate::cpu::schedule::{Queue, ReadyPatch, Work};
use crate::cpu::stage_clock::StageClock;
use crate::cpu::wavelet::{BandPatch, Filter, Irreversible, Reversible};
use crate::error::Error;
use crate::metrics::{Stage, StageTimes};
use crate::prefetch::Prefetcher;
use crate::task::encode::Batch;
use crate::task::pixels::Plane;

#[derive(Zeroable)]
pub struct Scratch {
    transformer: Transformer,
    pub coder: BlockCoder,
}

thread_local! {
    /// It belongs to the pool's thread, so that all encoders of a process share it.
    pub static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(Box::new(Scratch::zeroed()));
}

pub struct PatchEncoder<'a> {
    pub level: Level,
    pub batch: &'a Batch,
    pub patches: &'a Patches,
    /// For each part.
    pub pictures: &'a [[Plane<'a>; MAX_COMPONENTS]],
    /// For each part that is not capped.
    pub steps: &'a [Option<Arc<Steps>>],
    pub band_pool: &'a Arc<BufferPool>,
    pub segment_pool: &'a Arc<BufferPool>,
}

/// What one worker has produced in one pass over a batch.
#[derive(Default)]
pub struct WorkerOutput {
    pub segments: Segments,
    pub stored: StoredBlocks,
    /// For each part, once the worker has started.
    pub measured: Vec<Measurements>,
    pub times: StageTimes,
    pub sampling: Duration,
    pub started: Option<Instant>,
}

impl WorkerOutput {
    pub fn start(&mut self, batch: &Batch) {
        self.started.get_or_insert_with(Instant::now);
        self.measured.resize_with(batch.parts.len(), || Measurements::new(&batch.plan));
    }
}

impl Work for PatchEncoder<'_> {
    type Output = WorkerOutput;

    fn run(&self, queue: &mut Queue<Self>, output: &mut WorkerOutput) -> Result<(), Error> {
        output.start(self.batch);
        let run = match (self.batch.plan.wavelet, self.batch.plan.precision()) {
            (Wavelet::Reversible, Precision::Narrow) => Self::run_patches::<Reversible<i16>>,
            (Wavelet::Reversible, Precision::Wide) => Self::run_patches::<Reversible<i32>>,
            (Wavelet::Irreversible, Precision::Narrow) => Self::run_patches::<Irreversible<i16>>,
            (Wavelet::Irreversible, Precision::Wide) => Self::run_patches::<Irreversible<i32>>,
        };
        SCRATCH.with_borrow_mut(|scratch| run(self, queue, scratch, output))
    }
}

impl PatchEncoder<'_> {
    fn run_patches<F: Filter>(
        &self,
        queue: &mut Queue<Self>,
        scratch: &mut Scratch,
        WorkerOutput { segments, stored, measured, times, .. }: &mut WorkerOutput,
    ) -> Result<(), Error> {
        let clock = &mut StageClock::start(self.batch.profile_stages, times);
        let plan = &self.batch.plan;
        let cache = &mut LocalCache::new(self.band_pool, BandPatch::buffer_bytes(self.patches));
        while let Some(ReadyPatch { part, id, low_bands }) = queue.next() {
            let source = if low_bands.is_empty() {
                PatchInput::Picture(&self.pictures[part])
            } else {
                PatchInput::LowBands(&low_bands)
            };
            let destination =
                if self.steps[part].is_some() { Prefetcher::default() } else { stored.upcoming(self.segment_pool)? };
            let mut bands = scratch.transformer.run::<F>(
                self.level,
                (plan, self.patches),
                id,
                (source, destination),
                cache,
                clock,
            )?;
            low_bands.into_iter().filter_map(Arc::into_inner).for_each(|low| cache.put(low.buffer));
            // LL goes first, since the next level waits for it.
            let is_last_level = id.level == plan.coding.levels;
            for low in bands.extract_if(.., |band| band.orientation == Orientation::LL && !is_last_level) {
                queue.publish(part, id, low);
            }
            clock.lap(Stage::Dwt);
            for bands in bands.chunk_by(|a, b| a.component == b.component) {
                let id = PatchId { component: bands[0].component, ..id };
                for (index, samples) in self.blocks::<F::Stored>(id, bands) {
                    let block = &plan.blocks[index];
                    if block.component == 0 && block.band.orientation == Orientation::LL {
                        measured[part].add_thumbnail(plan, index, samples);
                    }
                    let Some(steps) = &self.steps[part] else {
                        stored.add(self.level, self.segment_pool, (part, index), samples)?;
                        continue;
                    };
                    let lossy = (plan.wavelet == Wavelet::Irreversible).then(|| Lossy {
                        quantiser: &steps.band(id.component.into(), block.band).quantiser,
                        sampled: SampledQuads { sampling: &plan.error_sampling, index },
                        errors: &mut measured[part].errors[plan.band_index(block)],
                    });
                    let code = |out: &mut [u8]| scratch.coder.code(self.level, samples, lossy, out, clock);
                    segments.add(self.segment_pool, part, index, code)?;
                }
            }
            bands.into_iter().for_each(|band| cache.put(band.buffer));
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

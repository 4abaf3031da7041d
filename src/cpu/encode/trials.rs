//! The trials of rate control, on the stored blocks of a batch's capped parts.
//!
//! A round is spread over the workers in runs of blocks.

use std::sync::Arc;

use super::coder::{self, BlockCoder, SampledRows};
use super::patch_encoder::{SCRATCH, WorkerOutput};
use super::stored_blocks::StoredBlock;
use crate::codec::encode::{Precision, RowSample, SearchRound, Steps, Trial};
use crate::codec::plan::Block;
use crate::cpu::backend::Workers;
use crate::cpu::buffers::BufferPool;
use crate::cpu::coefficient::Coefficient;
use crate::cpu::stage_clock::StageClock;
use crate::error::Error;
use crate::metrics::Stage;
use crate::task::encode::{Batch, Part};

/// Large enough to hide the lock on the list of runs, and small enough that a picture has many.
const SAMPLES_PER_RUN: usize = 1 << 17;

struct Run<'a> {
    part: usize,
    trial: Trial,
    steps: &'a Steps,
    first_block: usize,
    blocks: &'a [StoredBlock<'a>],
    samples: &'a mut [RowSample],
}

pub struct Trials<'a> {
    workers: &'a Workers,
    batch: &'a Batch,
    segment_pool: &'a Arc<BufferPool>,
    /// For each part, in the plan's order. Empty for a part with fixed steps.
    blocks: Vec<Vec<StoredBlock<'a>>>,
}

impl<'a> Trials<'a> {
    pub fn new(
        workers: &'a Workers,
        batch: &'a Batch,
        segment_pool: &'a Arc<BufferPool>,
        transformed: &'a [WorkerOutput],
    ) -> Self {
        let count = |part: &Part| if part.quantisation.fixed().is_some() { 0 } else { batch.plan.blocks.len() };
        let mut blocks: Vec<_> = batch.parts.iter().map(|part| vec![StoredBlock::default(); count(part)]).collect();
        for (part, index, block) in transformed.iter().flat_map(|output| output.stored.iter()) {
            blocks[part][index] = block;
        }
        Trials { workers, batch, segment_pool, blocks }
    }

    /// Returns what each worker has coded. A sampling round fills `samples`, which has an entry for each part.
    pub fn run(&self, round: &SearchRound, samples: &mut [Vec<RowSample>]) -> Result<Vec<WorkerOutput>, Error> {
        let plan = &self.batch.plan;
        let length = (SAMPLES_PER_RUN * plan.blocks.len()).div_ceil(plan.samples_of(&(0..plan.tiles.len())));
        let mut runs = Vec::new();
        for (part, (blocks, samples)) in self.blocks.iter().zip(samples).enumerate() {
            let (Some(trial), steps) = (round.trials[part], &*round.steps[part]) else { continue };
            samples.resize(blocks.len(), RowSample::default());
            let own = blocks.chunks(length).zip(samples.chunks_mut(length)).zip((0..).step_by(length));
            runs.extend(own.map(|((blocks, samples), first_block)| Run {
                part,
                trial,
                steps,
                first_block,
                blocks,
                samples,
            }));
        }
        self.workers.share_out(runs, |runs| self.work(runs))
    }

    fn work<'r>(&self, mut runs: impl Iterator<Item = Run<'r>>) -> Result<WorkerOutput, Error> {
        let try_run = match self.batch.plan.precision() {
            Precision::Narrow => Self::try_run::<i16>,
            Precision::Wide => Self::try_run::<i32>,
        };
        let mut coded = WorkerOutput::default();
        SCRATCH
            .with_borrow_mut(|scratch| runs.try_for_each(|run| try_run(self, run, &mut scratch.coder, &mut coded)))?;
        Ok(coded)
    }

    fn try_run<C: Coefficient>(&self, run: Run, coder: &mut BlockCoder, coded: &mut WorkerOutput) -> Result<(), Error> {
        let clock = &mut StageClock::start(self.batch.profile_stages, &mut coded.times);
        let mut reads = (run.first_block..).zip(run.blocks).map(|(index, stored)| {
            let Block { area, component, band } = self.batch.plan.blocks[index];
            let quantiser = &run.steps.band(component.into(), band).quantiser;
            let rows = SampledRows::of_trial(run.trial, index);
            let may_emit =
                rows.is_none_or(|rows| 2 * rows.first < area.height()) && quantiser.may_pass(C::PRECISION, stored.peak);
            let block = may_emit.then(|| stored.rows::<C>(area.size()));
            block.iter().for_each(|block| coder::prefetch_rows(*block, rows));
            (index, area.size(), block, quantiser, rows)
        });
        // Reading one block ahead gives its coefficients the time to reach the cache.
        let mut next = reads.next();
        for sample in run.samples {
            let Some((index, size, block, quantiser, rows)) = std::mem::replace(&mut next, reads.next()) else { break };
            if let Some(rows) = rows {
                let emitted = block.and_then(|block| coder.sample(self.workers.level, block, quantiser, rows));
                *sample = emitted.unwrap_or_else(|| rows.of_empty(size));
            } else if let Some(block) = block {
                let code = |out: &mut [u8]| coder.code_gathered(self.workers.level, block, quantiser, out, clock);
                coded.segments.add(self.segment_pool, run.part, index, code)?;
            }
        }
        match run.trial {
            Trial::Sample { .. } => coded.sampling += clock.split(),
            Trial::Code => clock.lap(Stage::HtEncode),
        }
        Ok(())
    }
}

//! The trials of rate control, on the stored blocks of a batch's capped parts.
//!
//! A round is spread over the workers in runs of blocks.

use std::sync::Arc;

use bytemuck::cast_slice;

use super::coder::{BlockCoder, Lossy, QuadRows, SampledQuads, SampledRows};
use super::patch_encoder::{SCRATCH, WorkerOutput};
use super::stored_blocks::StoredBlock;
use crate::codec::encode::{Precision, Quantiser, SearchRound, Trial, TrialKind};
use crate::codec::plan::Block;
use crate::cpu::backend::Workers;
use crate::cpu::buffers::BufferPool;
use crate::cpu::coefficient::Coefficient;
use crate::cpu::stage_clock::StageClock;
use crate::error::Error;
use crate::metrics::Stage;
use crate::prefetch::Prefetcher;
use crate::task::encode::{Batch, Part};

/// Large enough to hide the lock on the list of runs, and small enough that a picture has many.
const SAMPLES_PER_RUN: usize = 1 << 17;

struct Run<'a> {
    part: usize,
    trial: &'a Trial,
    first_block: usize,
    blocks: &'a [StoredBlock<'a>],
}

/// A block that a trial works on.
struct Read<'a, C> {
    index: usize,
    rows: QuadRows<'a, C>,
    /// Whether the trial is to size or code it. Otherwise it only adds errors.
    may_emit: bool,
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

    /// Returns what each worker has coded and measured.
    pub fn run(&self, round: &SearchRound) -> Result<Vec<WorkerOutput>, Error> {
        let plan = &self.batch.plan;
        let length = (SAMPLES_PER_RUN * plan.blocks.len()).div_ceil(plan.samples_of(&(0..plan.tiles.len())));
        let mut runs = Vec::new();
        for (part, (blocks, trial)) in self.blocks.iter().zip(&round.trials).enumerate() {
            let Some(trial) = trial else { continue };
            let own = blocks.chunks(length).zip((0..).step_by(length));
            runs.extend(own.map(|(blocks, first_block)| Run { part, trial, first_block, blocks }));
        }
        self.workers.share_out(runs, |runs| self.work(runs))
    }

    fn work<'r>(&self, mut runs: impl Iterator<Item = Run<'r>>) -> Result<WorkerOutput, Error> {
        let try_run = match self.batch.plan.precision() {
            Precision::Narrow => Self::try_run::<i16>,
            Precision::Wide => Self::try_run::<i32>,
        };
        let mut coded = WorkerOutput::default();
        coded.start(self.batch);
        SCRATCH
            .with_borrow_mut(|scratch| runs.try_for_each(|run| try_run(self, run, &mut scratch.coder, &mut coded)))?;
        Ok(coded)
    }

    fn try_run<C: Coefficient>(&self, run: Run, coder: &mut BlockCoder, coded: &mut WorkerOutput) -> Result<(), Error> {
        let clock = &mut StageClock::start(self.batch.profile_stages, &mut coded.times);
        let (plan, level, measured) = (&self.batch.plan, self.workers.level, &mut coded.measured[run.part]);
        let reads = (run.first_block..).zip(run.blocks);
        let mut reads = reads.filter_map(|(index, stored)| self.read::<C>(run.trial, index, stored));
        // Reading one block ahead gives its coefficients the time to reach the cache.
        let mut next = reads.next();
        while let Some(Read { index, rows, may_emit }) = std::mem::replace(&mut next, reads.next()) {
            let block = &plan.blocks[index];
            if let TrialKind::Size { period } = run.trial.kind {
                let samples =
                    coder.sample(level, rows, self.quantisers(run.trial, index), SampledRows::new(index, period));
                for (bits, sample) in measured.bits.iter_mut().zip(samples) {
                    *bits += sample.block_bits(index, block.area.height(), period);
                }
                continue;
            }
            let quantiser = &run.trial.steps[0].band(block.component.into(), block.band).quantiser;
            let to_code = next.as_ref().filter(|next| next.may_emit).map(|next| cast_slice(next.rows.samples));
            let mut to_code = Prefetcher([to_code.unwrap_or_default(), &[]]);
            if may_emit {
                let code = |out: &mut [u8]| coder.code_gathered(level, rows, quantiser, to_code, out, clock);
                coded.segments.add(self.segment_pool, run.part, index, code)?;
            } else {
                to_code.advance(to_code.0[0].len());
            }
            let sampled = SampledQuads { sampling: &plan.error_sampling, index };
            coder.add_errors(
                level,
                rows,
                Lossy { quantiser, sampled, errors: &mut measured.errors[plan.band_index(block)] },
            );
        }
        match run.trial.kind {
            TrialKind::Code => clock.lap(Stage::HtEncode),
            _ => coded.sampling += clock.split(),
        }
        Ok(())
    }

    /// The quantiser of the plan's block `index` in each of a trial's sets of steps.
    fn quantisers<'t>(&self, trial: &'t Trial, index: usize) -> impl Iterator<Item = &'t Quantiser> {
        let Block { component, band, .. } = self.batch.plan.blocks[index];
        trial.steps.iter().map(move |steps| &steps.band(component.into(), band).quantiser)
    }

    /// `None` if a trial reads nothing of a block. It prefetches a sample, but leaves a whole block to the caller.
    fn read<'b, C: Coefficient>(&self, trial: &Trial, index: usize, stored: &StoredBlock<'b>) -> Option<Read<'b, C>> {
        let (plan, size) = (&self.batch.plan, self.batch.plan.blocks[index].area.size());
        let rows = stored.rows::<C>(size);
        let may_emit = || self.quantisers(trial, index).any(|quantiser| quantiser.may_pass(C::PRECISION, stored.peak));
        let may_emit = match trial.kind {
            _ if stored.peak == 0 => return None,
            TrialKind::Size { period } => {
                let sampled =
                    Some(SampledRows::new(index, period)).filter(|rows| 2 * rows.first < size.height && may_emit())?;
                sampled.runs(rows.shape).for_each(|run| rows.prefetch_rows(run));
                true
            }
            TrialKind::Code if may_emit() => true,
            _ => {
                SampledQuads { sampling: &plan.error_sampling, index }.prefetch(rows);
                false
            }
        };
        Some(Read { index, rows, may_emit })
    }
}

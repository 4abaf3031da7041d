//! Rate control's trials, on the blocks that [`Coding`](super::coding::Coding) has kept unquantised.
//!
//! A round does the next trial of every capped part of a batch, spread over the workers in runs of blocks.

use std::sync::{Arc, Mutex};

use fearless_simd::Level;
use rayon::ThreadPool;

use super::buffers::Pool;
use super::clock::Clock;
use super::coder::{self, BlockCoder, SampledRows};
use super::coding::{Coded, SCRATCH};
use super::coefficient::Coefficient;
use super::kept::KeptBlock;
use crate::codec::rate::{RowSample, StepSearch, Trial};
use crate::codec::{Block, Precision, Steps};
use crate::engine::{Batch, EncodeError};
use crate::metrics::Stage;
use crate::workers::lock;

/// A run of this many samples outlasts taking it, and a picture has many such runs.
const SAMPLES_A_RUN: usize = 1 << 17;

/// A capped part, from its transform to its last trial.
pub struct Search<'a> {
    pub search: StepSearch<'a>,
    pub blocks: Vec<KeptBlock<'a>>,
    /// Those of its last [`Trial::Sample`], for each block.
    pub samples: Vec<RowSample>,
}

struct Run<'a> {
    part: usize,
    trial: Trial,
    steps: &'a Steps,
    first_block: usize,
    blocks: &'a [KeptBlock<'a>],
    samples: &'a mut [RowSample],
}

pub struct Trials<'a> {
    pub workers: &'a ThreadPool,
    pub most_workers: usize,
    pub level: Level,
    pub batch: &'a Batch,
    pub segment_pool: &'a Arc<Pool>,
}

impl Trials<'_> {
    /// `searches` has an entry for each part. Returns what each worker has coded.
    pub fn round(&self, searches: &mut [Option<Search>]) -> Result<Vec<Coded>, EncodeError> {
        let plan = &self.batch.plan;
        let length = (SAMPLES_A_RUN * plan.blocks.len()).div_ceil(plan.samples_of(&(0..plan.tiles.len())));
        let mut runs = Vec::new();
        for (part, search) in searches.iter_mut().enumerate() {
            let Some(Search { search, blocks, samples }) = search else { continue };
            let (Some(trial), steps) = (search.trial(), &**search.steps()) else { continue };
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
        let mut results: Vec<_> = (0..self.most_workers.min(runs.len())).map(|_| Ok(Coded::default())).collect();
        let runs = &Mutex::new(runs.into_iter());
        self.workers.in_place_scope(|scope| {
            for result in &mut results {
                scope.spawn(move |_| *result = self.work(std::iter::from_fn(|| lock(runs).next())));
            }
        });
        results.into_iter().collect()
    }

    fn work<'r>(&self, mut runs: impl Iterator<Item = Run<'r>>) -> Result<Coded, EncodeError> {
        let try_run = match self.batch.plan.precision() {
            Precision::Narrow => Self::try_run::<i16>,
            Precision::Wide => Self::try_run::<i32>,
        };
        let mut coded = Coded::default();
        SCRATCH
            .with_borrow_mut(|scratch| runs.try_for_each(|run| try_run(self, run, &mut scratch.coder, &mut coded)))?;
        Ok(coded)
    }

    fn try_run<C: Coefficient>(&self, run: Run, coder: &mut BlockCoder, coded: &mut Coded) -> Result<(), EncodeError> {
        let clock = &mut Clock::start(self.batch.profile_stages, &mut coded.times);
        let mut reads = (run.first_block..).zip(run.blocks).map(|(index, kept)| {
            let Block { area, component, band } = self.batch.plan.blocks[index];
            let quantiser = &run.steps.band(component.into(), band).quantiser;
            let rows = SampledRows::of_trial(run.trial, index);
            let may_emit =
                rows.is_none_or(|rows| 2 * rows.first < area.height()) && quantiser.may_pass(C::PRECISION, kept.peak);
            let block = may_emit.then(|| kept.rows::<C>(area.size()));
            block.iter().for_each(|block| coder::announce(*block, rows));
            (index, area.size(), block, quantiser, rows)
        });
        // Reading one block ahead gives its coefficients the time to reach the cache.
        let mut next = reads.next();
        for sample in run.samples {
            let Some((index, size, block, quantiser, rows)) = std::mem::replace(&mut next, reads.next()) else { break };
            if let Some(rows) = rows {
                let emitted = block.and_then(|block| coder.sample(self.level, block, quantiser, rows));
                *sample = emitted.unwrap_or_else(|| rows.of_empty(size));
            } else if let Some(block) = block {
                let code = |out: &mut [u8]| coder.code_gathered(self.level, block, quantiser, out, clock);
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

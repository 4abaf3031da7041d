//! One batch's way through the workers: patches, packets, and for capped parts the rounds of rate control.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::buffers::Pool;
use super::coding::{Coded, Coding};
use super::kept::KeptBlock;
use super::packets::Packetiser;
use super::patches::Patches;
use super::trials::{Search, Trials};
use super::{InstructionSet, Shared, schedule};
use crate::codec::rate::{RowSample, StepSearch, Trial};
use crate::codec::{Body, Steps};
use crate::engine::{Batch, Cost, EncodeError, HostTimes, Part, Slot};
use crate::metrics::{Stage, StageTimes};
use crate::task::encode::Encode;
use crate::workers::lock;

/// What the slots share for one plan.
pub(super) struct CpuPlan {
    pub workers: &'static ThreadPool,
    pub most_workers: usize,
    pub instruction_set: InstructionSet,
    pub shared: Arc<Shared>,
    pub patches: Patches,
}

pub(super) struct CpuSlot {
    pub plan: Arc<CpuPlan>,
    pub segment_pool: Arc<Pool>,
}

/// What the rounds of a batch have made so far, and what they took.
struct Progress<'a> {
    batch: &'a Batch,
    packetiser: Packetiser<'a>,
    bodies: Vec<Option<Body>>,
    stages: StageTimes,
    sampling: Duration,
    packetising: Duration,
}

impl Slot<Encode> for CpuSlot {
    fn run(&mut self, batch: &Batch) -> Result<(Vec<Body>, Cost), EncodeError> {
        let called = Instant::now();
        let pictures: Vec<_> = batch.parts.iter().map(|part| part.pixels.on_host()).collect::<Result<_, _>>()?;
        let submit = Instant::now();

        let &CpuPlan { workers, most_workers, instruction_set, ref shared, ref patches } = &*self.plan;
        let (Shared { turn, running, band_pool, output_pool, .. }, segment_pool) = (&**shared, &self.segment_pool);
        let (level, running) = (instruction_set.level, running.clone());
        let takes_turns = most_workers < workers.current_num_threads();
        let _turn = takes_turns.then(|| lock(turn));
        // Helpers would queue behind another batch's patches, and that batch keeps the workers busy anyway.
        let helpers = if Arc::strong_count(&running) == 2 || takes_turns { most_workers - 1 } else { 0 };
        let mut progress = Progress::new(batch, Packetiser { workers, helpers, output_pool, helped: Mutex::default() });

        let steps: Vec<_> = batch.parts.iter().map(|part| part.quantisation.fixed().cloned()).collect();
        let coding = Coding { level, batch, patches, pictures: &pictures, steps: &steps, band_pool, segment_pool };
        let transformed = schedule::run(workers, most_workers, patches, &batch.parts, &coding)?;
        progress.add(&steps, &transformed)?;
        progress.search(&Trials { workers, most_workers, level, batch, segment_pool }, &transformed)?;
        let end = Instant::now();

        let Progress { packetiser, bodies, mut stages, sampling, packetising, .. } = progress;
        stages[Stage::Packetize] = packetising + *lock(&packetiser.helped);
        let cost = Cost {
            start: transformed.iter().filter_map(|coded| coded.started).min().unwrap_or(submit),
            end,
            stages,
            rate_control: sampling,
            fused_stages: batch.fused_stages(),
            host: HostTimes { staging: submit - called, waiting: end - submit - packetising, ..HostTimes::default() },
            ..Cost::new(submit)
        };
        Ok((bodies.into_iter().flatten().collect(), cost))
    }
}

impl<'a> Progress<'a> {
    fn new(batch: &'a Batch, packetiser: Packetiser<'a>) -> Progress<'a> {
        let (stages, sampling, packetising) = Default::default();
        Progress {
            batch,
            packetiser,
            bodies: batch.parts.iter().map(|_| None).collect(),
            stages,
            sampling,
            packetising,
        }
    }

    /// Takes in a round, which has coded the parts that have `steps`.
    fn add(&mut self, steps: &[Option<Arc<Steps>>], round: &[Coded]) -> Result<(), EncodeError> {
        for coded in round {
            Stage::ALL.into_iter().for_each(|stage| self.stages[stage] += coded.times[stage]);
            self.sampling += coded.sampling;
        }
        if steps.iter().any(Option::is_some) {
            let began = Instant::now();
            let bodies = self.packetiser.bodies(self.batch, steps, round.iter().map(|coded| &coded.segments))?;
            self.bodies.iter_mut().zip(bodies).for_each(|(last, new)| *last = new.or(last.take()));
            self.packetising += began.elapsed();
        }
        Ok(())
    }

    /// Does the trials of the capped parts, until each has its body.
    fn search(&mut self, trials: &Trials, transformed: &[Coded]) -> Result<(), EncodeError> {
        let mut searches = searches(self.batch, transformed);
        while searches.iter().flatten().any(|part| part.search.trial().is_some()) {
            let steps_if_coded =
                |part: &Search| (part.search.trial() == Some(Trial::Code)).then(|| part.search.steps().clone());
            let steps: Vec<_> = searches.iter().map(|part| part.as_ref().and_then(steps_if_coded)).collect();
            self.add(&steps, &trials.round(&mut searches)?)?;
            let began = Instant::now();
            for (part, body) in searches.iter_mut().zip(&self.bodies) {
                let Some(Search { search, samples, .. }) = part else { continue };
                match (search.trial(), body) {
                    (Some(Trial::Sample { .. }), _) => search.sampled(samples),
                    (Some(Trial::Code), Some(body)) => search.coded(&body.packet_lengths),
                    _ => {}
                }
            }
            self.sampling += began.elapsed();
        }
        Ok(())
    }
}

/// For each part that is capped.
fn searches<'a>(batch: &'a Batch, transformed: &'a [Coded]) -> Vec<Option<Search<'a>>> {
    let count = batch.plan.blocks.len();
    let search = |part: &Part| {
        part.quantisation.fixed().is_none().then(|| Search {
            search: StepSearch::new(&batch.plan, &part.quantisation),
            blocks: vec![KeptBlock::default(); count],
            samples: vec![RowSample::default(); count],
        })
    };
    let mut searches: Vec<_> = batch.parts.iter().map(search).collect();
    for (part, index, block) in transformed.iter().flat_map(|coded| coded.kept.iter()) {
        searches[part].iter_mut().for_each(|search| search.blocks[index] = block);
    }
    searches
}

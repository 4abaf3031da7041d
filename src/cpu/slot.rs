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
use crate::engine::{Batch, EncodeError, Encoded, HostTimes, Measurements, Part, Slot};
use crate::metrics::{Stage, StageTimes};
use crate::workers::lock;

pub(super) struct CpuSlot {
    pub workers: &'static ThreadPool,
    pub most_workers: usize,
    pub instruction_set: InstructionSet,
    pub shared: Arc<Shared>,
    pub segment_pool: Arc<Pool>,
    pub patches: Option<Patches>,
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

impl Slot for CpuSlot {
    fn encode(&mut self, batch: &Batch) -> Result<Encoded, EncodeError> {
        let called = Instant::now();
        let pictures: Vec<_> = batch.parts.iter().map(|part| part.pixels.on_host()).collect::<Result<_, _>>()?;
        let mapped = Instant::now();
        let cached = self.patches.take().filter(|patches| Arc::ptr_eq(&patches.plan, &batch.plan));
        let cache_hit = cached.is_some();
        let patches = self.patches.insert(cached.unwrap_or_else(|| Patches::new(batch.plan.clone())));
        let submit = Instant::now();

        let (workers, most_workers, level) = (self.workers, self.most_workers, self.instruction_set.level);
        let (Shared { turn, band_pool, output_pool, .. }, segment_pool) = (&*self.shared, &self.segment_pool);
        let takes_turns = most_workers < workers.current_num_threads();
        let _turn = takes_turns.then(|| lock(turn));
        // Helpers would queue behind another batch's patches, and that batch keeps the workers busy anyway.
        let helpers = if batch.alone || takes_turns { most_workers - 1 } else { 0 };
        let mut progress = Progress::new(batch, Packetiser { workers, helpers, output_pool, helped: Mutex::default() });

        let steps: Vec<_> = batch.parts.iter().map(|part| part.quantisation.fixed().cloned()).collect();
        let coding = Coding { level, batch, patches, pictures: &pictures, steps: &steps, band_pool, segment_pool };
        let transformed = schedule::run(workers, most_workers, patches, &batch.parts, &coding)?;
        progress.add(&steps, &transformed)?;
        progress.search(&Trials { workers, most_workers, level, batch, segment_pool }, &transformed)?;
        let end = Instant::now();

        let Progress { packetiser, bodies, mut stages, sampling, packetising, .. } = progress;
        stages[Stage::Packetize] = packetising + *lock(&packetiser.helped);
        let (staging, table_building, waiting) = (mapped - called, submit - mapped, end - submit - packetising);
        let measurements = Measurements {
            submit,
            start: transformed.iter().filter_map(|coded| coded.started).min().unwrap_or(submit),
            end,
            stages,
            rate_control: sampling,
            fused_stages: batch.fused_stages(),
            timed_on_gpu: false,
            host: HostTimes { staging, table_building, waiting, ..HostTimes::default() },
            dispatches: 0,
            barriers: 0,
            bytes_uploaded: 0,
            bytes_downloaded: 0,
            cache_hit,
        };
        Ok(Encoded { bodies: bodies.into_iter().flatten().collect(), measurements })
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

//! One batch's way through the workers: patches, packets, and for capped parts the rounds of rate control.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::measurements::Measurements;
use super::packets::Packetiser;
use super::patch_encoder::{PatchEncoder, WorkerOutput};
use super::trials::Trials;
use crate::codec::encode::{BatchSearch, Body, Steps, TrialKind, TrialResult};
use crate::cpu::backend::{Shared, Workers};
use crate::cpu::buffers::BufferPool;
use crate::cpu::patches::Patches;
use crate::cpu::schedule;
use crate::engine::{Prepared, Slot};
use crate::error::Error;
use crate::metrics::cost::{Cost, HostTimes};
use crate::metrics::{Stage, StageTimes};
use crate::task::encode::{Batch, Encode};
use crate::workers::lock;

/// What the slots share for one plan.
pub(super) struct PreparedPlan {
    pub workers: Workers,
    pub patches: Patches,
}

struct CpuSlot {
    prepared: Arc<PreparedPlan>,
    segment_pool: Arc<BufferPool>,
}

impl Prepared<Encode> for PreparedPlan {
    fn new_slot(self: Arc<Self>) -> Result<Box<dyn Slot<Encode>>, Error> {
        let segment_pool = BufferPool::new(usize::MAX, self.workers.shared.working_bytes.clone());
        Ok(Box::new(CpuSlot { prepared: self, segment_pool }))
    }
}

/// A batch's bodies and times so far.
struct Progress<'a> {
    batch: &'a Batch,
    packetiser: Packetiser<'a>,
    bodies: Vec<Option<Body>>,
    stages: StageTimes,
    sampling: Duration,
    packetising: Duration,
}

impl Slot<Encode> for CpuSlot {
    fn run(&mut self, batch: &Batch) -> Result<(Vec<Body>, Cost), Error> {
        let called = Instant::now();
        let pictures: Vec<_> = batch.parts.iter().map(|part| part.pixels.on_host()).collect::<Result<_, _>>()?;
        let submit = Instant::now();

        let (PreparedPlan { workers, patches }, segment_pool) = (&*self.prepared, &self.segment_pool);
        let (Shared { band_pool, output_pool, .. }, level) = (&*workers.shared, workers.level);
        let permit = workers.begin_batch();
        let packetiser =
            Packetiser { workers: workers.pool, helpers: permit.helpers, output_pool, helper_time: Mutex::default() };
        let mut progress = Progress::new(batch, packetiser);

        let steps: Vec<_> = batch.parts.iter().map(|part| part.quantisation.fixed().cloned()).collect();
        let encoder =
            PatchEncoder { level, batch, patches, pictures: &pictures, steps: &steps, band_pool, segment_pool };
        let transformed = schedule::run(workers, patches, batch.parts.iter().map(|part| part.tiles.clone()), &encoder)?;
        let measured = progress.add(&steps, &transformed)?;
        if steps.iter().any(Option::is_none) {
            progress.search(&Trials::new(workers, batch, segment_pool, &transformed))?;
        }
        let end = Instant::now();

        let Progress { packetiser, bodies, mut stages, sampling, packetising, .. } = progress;
        stages[Stage::Packetize] = packetising + *lock(&packetiser.helper_time);
        let cost = Cost {
            start: transformed.iter().filter_map(|coded| coded.started).min().unwrap_or(submit),
            end,
            stages,
            rate_control: sampling,
            fused_stages: batch.fused_stages(),
            host: HostTimes { staging: submit - called, waiting: end - submit - packetising, ..HostTimes::default() },
            ..Cost::new(submit)
        };
        let with_thumbnail =
            |(body, measured): (Body, Measurements)| Body { thumbnail: measured.into_thumbnail(), ..body };
        Ok((bodies.into_iter().flatten().zip(measured).map(with_thumbnail).collect(), cost))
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

    /// Adds a round's times, and packetises the parts that it has coded: those that have `steps`.
    /// Gives what it has measured of each part.
    fn add(&mut self, steps: &[Option<Arc<Steps>>], round: &[WorkerOutput]) -> Result<Vec<Measurements>, Error> {
        let mut measured: Vec<_> = steps.iter().map(|_| Measurements::new(&self.batch.plan)).collect();
        for coded in round {
            Stage::ALL.into_iter().for_each(|stage| self.stages[stage] += coded.times[stage]);
            self.sampling += coded.sampling;
            measured.iter_mut().zip(&coded.measured).for_each(|(all, own)| all.add(own));
        }
        if steps.iter().any(Option::is_some) {
            let began = Instant::now();
            let bodies = self.packetiser.bodies(self.batch, steps, round.iter().map(|coded| &coded.segments))?;
            for ((last, new), measured) in self.bodies.iter_mut().zip(bodies).zip(&measured) {
                *last = new.map(|body| Body { errors: measured.errors.clone(), ..body }).or(last.take());
            }
            self.packetising += began.elapsed();
        }
        Ok(measured)
    }

    /// Runs the rate search until each part without fixed steps has its body. The other parts already have theirs.
    fn search(&mut self, trials: &Trials) -> Result<(), Error> {
        let parts = &self.batch.parts;
        let mut search = BatchSearch::new(&self.batch.plan, parts.iter().map(|part| &part.quantisation));
        while let Some(round) = search.next_round() {
            let coded_steps = round.trials.iter().zip(parts).map(|(trial, part)| {
                let is_new = part.quantisation.fixed().is_none();
                trial
                    .as_ref()
                    .filter(|trial| is_new && trial.kind == TrialKind::Code)
                    .map(|trial| trial.steps[0].clone())
            });
            let measured = self.add(&coded_steps.collect::<Vec<_>>(), &trials.run(&round)?)?;
            let began = Instant::now();
            search.record(&round, |part| TrialResult {
                bits: measured[part].bits,
                errors: &measured[part].errors,
                packet_lengths: self.bodies[part].as_ref().map_or(&[], |body| &body.packet_lengths),
            });
            self.sampling += began.elapsed();
        }
        Ok(())
    }
}

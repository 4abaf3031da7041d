//! One batch's way through the workers: patches, packets, and for capped parts the rounds of rate control.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::packets::Packetiser;
use super::patch_encoder::{PatchEncoder, WorkerOutput};
use super::trials::Trials;
use crate::codec::encode::{BatchSearch, Body, Steps, Trial};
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
        progress.add(&steps, &transformed)?;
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

    /// Adds a round's times, and packetises the parts that it has coded: those that have `steps`.
    fn add(&mut self, steps: &[Option<Arc<Steps>>], round: &[WorkerOutput]) -> Result<(), Error> {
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

    /// Runs the rate search until each capped part has its body. The other parts already have theirs.
    fn search(&mut self, trials: &Trials) -> Result<(), Error> {
        let parts = &self.batch.parts;
        let mut search = BatchSearch::new(&self.batch.plan, parts.iter().map(|part| &part.quantisation));
        let mut samples = vec![Vec::new(); parts.len()];
        while let Some(round) = search.next_round() {
            let is_coded =
                |part: usize| round.trials[part] == Some(Trial::Code) && parts[part].quantisation.fixed().is_none();
            let steps: Vec<_> =
                (0..parts.len()).map(|part| is_coded(part).then(|| round.steps[part].clone())).collect();
            self.add(&steps, &trials.run(&round, &mut samples)?)?;
            let began = Instant::now();
            let packet_lengths = |part: usize| self.bodies[part].as_ref().map_or(&[][..], |body| &body.packet_lengths);
            search.record(&round, |part| &samples[part], packet_lengths);
            self.sampling += began.elapsed();
        }
        Ok(())
    }
}

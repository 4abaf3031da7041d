//! One batch on one slot, from its tile runs to the outcomes of its pictures. No lock is held here.

use std::sync::Arc;
use std::time::Instant;

use super::backend::Backend;
use super::picture::{BatchInfo, Outcome, TileRun};
use super::slots::SlotPool;
use super::task::{Batch, Task};
use crate::error::{Error, catch_panic};
use crate::metrics::cost::Cost;

pub(super) struct Job<T: Task> {
    pub pool: Arc<SlotPool<T>>,
    /// After [`Job::run`], those that the CPU must do instead.
    pub runs: Vec<TileRun<T>>,
    pub tiles: usize,
    pub info: BatchInfo,
    /// The CPU, if it may work in the GPU's place.
    pub stand_in: Option<Arc<dyn Backend<T>>>,
    pub formed: Instant,
    /// Of the pictures that this batch completes or fails, by their numbers.
    pub outcomes: Vec<(u64, Outcome<T>)>,
}

impl<T: Task> Job<T> {
    /// `now` is the time by the engine's clock.
    pub fn run(&mut self, now: Instant) -> Result<Cost, Error> {
        let BatchInfo { backend, slot, index, pictures, rows, .. } = self.info;
        let _span = tracing::debug_span!("batch", index, slot, backend, pictures, rows).entered();
        let result = catch_panic(|| self.run_on_slot(now));
        match &result {
            Ok(cost) => {
                tracing::debug!(took = ?cost.end - cost.start, "done");
                self.runs.clear();
            }
            Err(error @ Error::Device { .. }) if self.stand_in.is_some() => tracing::warn!(%error, "interrupted"),
            Err(error) => {
                tracing::warn!(%error, "failed");
                self.outcomes
                    .extend(self.runs.drain(..).map(|run| (run.picture.number, Outcome::Failed(error.clone()))));
            }
        }
        result
    }

    fn run_on_slot(&mut self, now: Instant) -> Result<Cost, Error> {
        if self.pool.backend.is_host() {
            self.drop_unreachable()?;
        }
        let (plan, parts) = (&self.pool.setup.plan, self.runs.iter().map(TileRun::part).collect());
        let profile_stages = self.runs.iter().any(|run| T::profiles_stages(&run.picture.input));
        let batch = Batch { plan: plan.clone(), parts, profile_stages };
        let mut backend = &self.pool.backend;
        let (pieces, mut cost) = if let Some(cpu) = &self.stand_in
            && let Some(result) = self.pool.run_while_compiling(&**cpu, &batch)
        {
            backend = cpu;
            result?
        } else {
            self.pool.run(self.info.slot, &batch, now)?
        };
        assert_eq!(pieces.len(), self.runs.len(), "a piece for each part");

        // Times mapped from a GPU's clock can be off by microseconds.
        let ended = Instant::now();
        cost.submit = cost.submit.clamp(self.formed, ended);
        cost.start = cost.start.clamp(cost.submit, ended);
        cost.end = cost.end.clamp(cost.start, ended);
        (self.info.backend, self.info.memory) = (backend.name(), backend.memory_use());

        let samples: Vec<_> = self.runs.iter().map(|run| T::samples(plan, &run.tiles)).collect();
        let (all, mut before) = (samples.iter().sum(), 0);
        for ((run, piece), own) in self.runs.iter().zip(pieces).zip(samples) {
            let finished = run.finish(piece, cost.share(before..before + own, all), self.info);
            self.outcomes.extend(finished.map(|finished| (run.picture.number, Outcome::Finished(finished))));
            before += own;
        }
        Ok(cost)
    }

    /// A picture that lies in a lost GPU's memory must not take the rest of its batch with it.
    fn drop_unreachable(&mut self) -> Result<(), Error> {
        self.runs.retain(|run| {
            let outcome = match T::check_on_host(&run.picture.input) {
                Ok(()) => return true,
                Err(error @ Error::Device { .. }) => Outcome::Lost(error),
                Err(error) => Outcome::Failed(error),
            };
            self.outcomes.push((run.picture.number, outcome));
            false
        });
        if self.runs.is_empty() { Err(Error::Input("no picture of the batch can be read".into())) } else { Ok(()) }
    }
}

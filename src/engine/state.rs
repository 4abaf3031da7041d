//! All that the engine's lock guards, and the decisions made under it.

use std::sync::Arc;
use std::time::Instant;

use super::backend::MemoryUse;
use super::failover::{Backends, Notice};
use super::job::Job;
use super::limits::Limits;
use super::picture::BatchInfo;
use super::queue::Queue;
use super::slots::SlotPool;
use super::task::Task;
use super::totals::Totals;
use crate::error::Error;
use crate::metrics::cost::Cost;

/// Pools that have been replaced, for the caller to drop once it has released the lock.
pub(super) type Replaced<T> = [Option<Arc<SlotPool<T>>>; 2];

pub(super) struct State<T: Task, Tag> {
    pub backends: Backends<T>,
    /// For pictures submitted from now on.
    pub latest: Option<Arc<SlotPool<T>>>,
    /// For the batches in flight. It follows `latest` through the queue.
    serving: Option<Arc<SlotPool<T>>>,
    pub queue: Queue<T, Tag>,
    pub totals: Totals,
    /// The numbers of the slots in use.
    busy_slots: Vec<usize>,
    batches_formed: u64,
    tiles_in_flight: usize,

    pub delivering: bool,
    /// The threads that are passing on a notice.
    pub notifying: usize,
    pub halted: bool,
    pub closed: bool,
}

impl<T: Task, Tag> State<T, Tag> {
    pub fn new(backends: Backends<T>) -> Self {
        State {
            backends,
            latest: None,
            serving: None,
            queue: Queue::starting_at(0),
            totals: Totals::default(),
            busy_slots: Vec::new(),
            batches_formed: 0,
            tiles_in_flight: 0,
            delivering: false,
            notifying: 0,
            halted: false,
            closed: false,
        }
    }

    /// The limits for pictures submitted from now on.
    pub fn limits(&self) -> Limits {
        self.latest.as_ref().map(|pool| pool.limits).unwrap_or_default()
    }

    pub fn configure(&mut self, mut pool: Arc<SlotPool<T>>) -> Replaced<T> {
        // A fail-over can come between the making of the pool and this call.
        if !Arc::ptr_eq(&pool.backend, &self.backends.active) {
            pool = SlotPool::new(pool.setup.clone(), self.backends.active.clone());
        }
        [self.latest.replace(pool), self.serving.take_if(|_| self.queue.is_empty())]
    }

    /// Moves both setups to the active back end.
    pub fn follow_backend(&mut self) -> Replaced<T> {
        let moved = |pool: &Arc<SlotPool<T>>| SlotPool::new(pool.setup.clone(), self.backends.active.clone());
        let latest = self.latest.as_ref().map(moved);
        let serving = self
            .serving
            .as_ref()
            .map(|pool| latest.clone().filter(|latest| latest.serves(&pool.setup)).unwrap_or_else(|| moved(pool)));
        [std::mem::replace(&mut self.latest, latest), std::mem::replace(&mut self.serving, serving)]
    }

    /// Batches of two setups never run at once, which keeps them within the budget.
    pub fn can_run(&self) -> bool {
        self.queue.next_setup().is_some_and(|setup| {
            let pool = self.serving.as_ref().filter(|pool| pool.serves(setup));
            self.busy_slots.len() < pool.map_or(1, |pool| pool.limits.slots)
        })
    }

    pub fn can_deliver(&self) -> bool {
        !self.delivering && self.queue.has_finished()
    }

    pub fn is_drained(&self) -> bool {
        self.queue.is_empty() && !self.delivering && self.notifying == 0
    }

    /// Whether the job ran with the setup and on the back end that are in use now.
    pub fn is_current(&self, job: &Job<T>) -> bool {
        self.serving.as_ref().is_some_and(|serving| Arc::ptr_eq(serving, &job.pool))
    }

    /// Also gives the pool that served before, whose memory must go first if it is another.
    pub fn begin_batch(&mut self) -> Option<(Job<T>, Replaced<T>)> {
        let setup = self.queue.next_setup().filter(|_| self.can_run())?;
        let known = [&self.serving, &self.latest].into_iter().flatten().find(|pool| pool.serves(setup));
        let pool = known.cloned().unwrap_or_else(|| SlotPool::new(setup.clone(), self.backends.active.clone()));
        let replaced = [self.serving.replace(pool.clone()), None];

        let (runs, formed) = (self.queue.take_batch(&pool.limits), Instant::now());
        // The lowest number, so that a live stream keeps to one or two slots.
        let slot = (0..pool.limits.slots).find(|number| !self.busy_slots.contains(number)).expect("a slot is free");
        let info = BatchInfo {
            backend: pool.backend.name(),
            slot,
            index: self.batches_formed,
            pictures: runs.chunk_by(|a, b| a.picture.number == b.picture.number).count(),
            rows: runs.iter().map(|run| pool.limits.rows_of(&run.tiles)).sum(),
            memory: MemoryUse::default(),
        };
        let tiles = runs.iter().map(|run| run.tiles.len()).sum();
        self.busy_slots.push(slot);
        self.batches_formed += 1;
        self.tiles_in_flight += tiles;
        self.totals.most_inflight_tiles = self.totals.most_inflight_tiles.max(self.tiles_in_flight);
        self.totals.busy.start(formed);
        let (stand_in, outcomes) = (self.backends.stand_in().cloned(), Vec::with_capacity(runs.len()));
        Some((Job { pool, runs, tiles, info, stand_in, formed, outcomes }, replaced))
    }

    /// `now` is the time by the engine's clock.
    pub fn end_batch(
        &mut self,
        job: &mut Job<T>,
        result: Result<Cost, Error>,
        now: Instant,
    ) -> (Option<Notice>, Replaced<T>) {
        let (ended, is_current) = (Instant::now(), self.is_current(job));
        job.outcomes.drain(..).for_each(|(number, outcome)| self.queue.set_outcome(number, outcome));
        if !job.runs.is_empty() {
            self.queue.put_back(&mut job.runs);
        }
        self.busy_slots.retain(|&number| number != job.info.slot);
        self.tiles_in_flight -= job.tiles;
        if self.busy_slots.is_empty() {
            self.totals.busy.stop(ended);
        }
        match result {
            Ok(cost) => {
                self.totals.add(&cost, job.formed..ended);
                let proves_backend = is_current && job.info.backend == job.pool.backend.name();
                (proves_backend.then(|| self.backends.succeeded()).flatten(), [None, None])
            }
            // The other batches that were in flight on a GPU that has failed are the same fault.
            Err(error @ Error::Device { .. }) if is_current => {
                self.totals.gpu_faults += 1;
                let notice = self.backends.fall_back(&error, now);
                (notice, if job.stand_in.is_some() { self.follow_backend() } else { [None, None] })
            }
            Err(_) => (None, [None, None]),
        }
    }
}

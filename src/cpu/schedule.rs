//! Spreads a batch's patches over the workers, with no barrier between levels.
//!
//! A patch is ready when the LL patches that it reads have all arrived, and the latest to become ready
//! goes first. So LL is read while it is in the cache, and only a few rows of patches of it exist at
//! once. A worker that finds nothing ready leaves, and never blocks a thread of the shared pool.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rayon::{Scope, ThreadPool};

use super::patches::{PatchId, Patches, overlap};
use super::transform::BandPatch;
use crate::engine::{EncodeError, Part};
use crate::workers::lock;

pub struct Task {
    pub part: usize,
    pub id: PatchId,
    /// Empty for a patch that reads the picture. Else from left to right.
    pub lows: Vec<Arc<BandPatch>>,
}

/// What is done with each patch.
pub trait Work: Sync {
    /// What a worker gathers. There is one for each worker that runs at a time.
    type Output: Default + Send;

    /// Does every task that [`Queue::next`] gives, and publishes each LL patch that is not the last level's.
    fn run(&self, queue: &mut Queue<Self>, output: &mut Self::Output) -> Result<(), EncodeError>;
}

struct State<O> {
    ready: Vec<Task>,
    waiting: HashMap<(usize, PatchId), Vec<Arc<BandPatch>>>,
    workers: usize,
    /// Those that no worker holds now.
    outputs: Vec<O>,
    error: Option<EncodeError>,
}

struct Schedule<'a, W: Work + ?Sized> {
    work: &'a W,
    patches: &'a Patches,
    most_workers: usize,
    state: Mutex<State<W::Output>>,
}

/// Returns when every patch of the parts is done. The calling thread only waits.
pub fn run<W: Work>(
    pool: &ThreadPool,
    most_workers: usize,
    patches: &Patches,
    parts: &[Part],
    work: &W,
) -> Result<Vec<W::Output>, EncodeError> {
    let mut ready = Vec::new();
    for (part, Part { tiles, .. }) in parts.iter().enumerate() {
        ready.extend(tiles.clone().flat_map(|tile| patches.first_level(tile)).map(|id| Task {
            part,
            id,
            lows: Vec::new(),
        }));
    }
    ready.reverse();
    let workers = most_workers.min(ready.len());
    let state = State { ready, waiting: HashMap::new(), workers, outputs: Vec::new(), error: None };
    let schedule = Schedule { work, patches, most_workers, state: Mutex::new(state) };
    pool.in_place_scope(|scope| (0..workers).for_each(|_| schedule.start_worker(scope)));
    let mut state = lock(&schedule.state);
    state.error.take().map_or_else(|| Ok(std::mem::take(&mut state.outputs)), Err)
}

impl<W: Work + ?Sized> Schedule<'_, W> {
    fn start_worker<'scope>(&'scope self, scope: &Scope<'scope>) {
        scope.spawn(move |scope| {
            let mut output = lock(&self.state).outputs.pop().unwrap_or_default();
            let start_worker = &|| self.start_worker(scope);
            loop {
                let result = self.work.run(&mut Queue { schedule: self, start_worker, own: Vec::new() }, &mut output);
                let mut state = lock(&self.state);
                state.error = state.error.take().or(result.err());
                // A task that came after the last look started no worker if this one still counted.
                if state.ready.is_empty() || state.error.is_some() {
                    state.workers -= 1;
                    return state.outputs.push(output);
                }
            }
        });
    }
}

/// One worker's view of the schedule.
pub struct Queue<'a, W: Work + ?Sized> {
    schedule: &'a Schedule<'a, W>,
    start_worker: &'a dyn Fn(),
    /// Tasks that read only this worker's LL. They save small tiles the lock.
    own: Vec<Task>,
}

impl<W: Work + ?Sized> Queue<'_, W> {
    pub fn next(&mut self) -> Option<Task> {
        self.own.pop().or_else(|| lock(&self.schedule.state).ready.pop())
    }

    /// Hands the LL band of a patch of `id`'s level to the next level.
    pub fn publish(&mut self, part: usize, id: PatchId, low: BandPatch) {
        let Schedule { patches, most_workers, state, .. } = self.schedule;
        let low = Arc::new(low);
        for id in patches.readers(PatchId { component: low.component, ..id }, low.area) {
            let reach = patches.reach(id);
            let covered = |low: &Arc<BandPatch>| overlap(low.area, reach).size().area();
            if covered(&low) == reach.size().area() {
                self.own.push(Task { part, id, lows: vec![low.clone()] });
                continue;
            }
            let mut state = lock(state);
            let lows = state.waiting.entry((part, id)).or_default();
            lows.push(low.clone());
            if lows.iter().map(covered).sum::<usize>() == reach.size().area() {
                let mut lows = state.waiting.remove(&(part, id)).unwrap_or_default();
                lows.sort_unstable_by_key(|low| low.area.x0);
                state.ready.push(Task { part, id, lows });
                if state.workers < *most_workers {
                    state.workers += 1;
                    drop(state);
                    (self.start_worker)();
                }
            }
        }
    }
}

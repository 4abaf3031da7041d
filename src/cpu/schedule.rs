//! Spreads a batch's patches over the workers, with no barrier between levels.
//!
//! A patch is ready when the LL patches that it reads have all arrived, and the latest to become ready
//! goes first. So LL is read while it is in the cache, and only a few rows of patches of it exist at
//! once. A worker that finds nothing ready leaves, and never blocks a thread of the shared pool.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rayon::Scope;

use super::backend::Workers;
use super::patches::{PatchId, Patches, overlap};
use super::wavelet::BandPatch;
use crate::error::Error;
use crate::workers::lock;

pub struct ReadyPatch {
    pub part: usize,
    pub id: PatchId,
    /// Empty for a patch that reads the picture. Else from left to right.
    pub low_bands: Vec<Arc<BandPatch>>,
}

/// What is done with each patch.
pub trait Work: Sync {
    /// A worker's results. There is one for each worker that runs at a time.
    type Output: Default + Send;

    /// Processes every patch that [`Queue::next`] gives, and publishes each LL patch that is not the last level's.
    fn run(&self, queue: &mut Queue<Self>, output: &mut Self::Output) -> Result<(), Error>;
}

struct State<O> {
    ready: Vec<ReadyPatch>,
    waiting: HashMap<(usize, PatchId), Vec<Arc<BandPatch>>>,
    workers: usize,
    /// The outputs that no worker holds now.
    outputs: Vec<O>,
    error: Option<Error>,
}

struct Schedule<'a, W: Work + ?Sized> {
    work: &'a W,
    patches: &'a Patches,
    max_workers: usize,
    state: Mutex<State<W::Output>>,
}

/// Returns when every patch is done. Each part is a range of tiles. The calling thread only waits.
pub fn run<W: Work>(
    &Workers { pool, max_workers, .. }: &Workers,
    patches: &Patches,
    parts: impl Iterator<Item = Range<usize>>,
    work: &W,
) -> Result<Vec<W::Output>, Error> {
    let mut ready = Vec::new();
    for (part, tiles) in parts.enumerate() {
        ready.extend(tiles.flat_map(|tile| patches.first_level(tile)).map(|id| ReadyPatch {
            part,
            id,
            low_bands: Vec::new(),
        }));
    }
    ready.reverse();
    let workers = max_workers.min(ready.len());
    let state = State { ready, waiting: HashMap::new(), workers, outputs: Vec::new(), error: None };
    let schedule = Schedule { work, patches, max_workers, state: Mutex::new(state) };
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
                let result = self.work.run(&mut Queue { schedule: self, start_worker, local: Vec::new() }, &mut output);
                let mut state = lock(&self.state);
                state.error = state.error.take().or(result.err());
                // A patch that became ready meanwhile may have started no worker, since this one still counted.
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
    /// Patches that read only this worker's LL band. With small tiles they avoid the lock.
    local: Vec<ReadyPatch>,
}

impl<W: Work + ?Sized> Queue<'_, W> {
    pub fn next(&mut self) -> Option<ReadyPatch> {
        self.local.pop().or_else(|| lock(&self.schedule.state).ready.pop())
    }

    /// Hands the LL band of a patch of `id`'s level to the next level.
    pub fn publish(&mut self, part: usize, id: PatchId, low: BandPatch) {
        let Schedule { patches, max_workers, state, .. } = self.schedule;
        let low = Arc::new(low);
        for id in patches.readers(PatchId { component: low.component, ..id }, low.area) {
            let support = patches.support(id);
            let covered = |low: &Arc<BandPatch>| overlap(low.area, support).size().area();
            if covered(&low) == support.size().area() {
                self.local.push(ReadyPatch { part, id, low_bands: vec![low.clone()] });
                continue;
            }
            let mut state = lock(state);
            let low_bands = state.waiting.entry((part, id)).or_default();
            low_bands.push(low.clone());
            if low_bands.iter().map(covered).sum::<usize>() == support.size().area() {
                let mut low_bands = state.waiting.remove(&(part, id)).unwrap_or_default();
                low_bands.sort_unstable_by_key(|low| low.area.x0);
                state.ready.push(ReadyPatch { part, id, low_bands });
                if state.workers < *max_workers {
                    state.workers += 1;
                    drop(state);
                    (self.start_worker)();
                }
            }
        }
    }
}

//! The slots of one setup on one back end.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::backend::{Backend, Demand, Prepared, Slot};
use super::limits::{Limits, Setup};
use super::task::{Batch, Pieces, Task};
use crate::error::{Error, catch_panic};
use crate::workers::lock;

/// A CPU slot that is idle this long is dropped, so that one burst does not cost memory for months.
/// A GPU's slots stay, since freeing anything there can stall every stream on the device.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// A live stream has one picture in flight, and a second only while it catches up.
const LIVE_SLOTS: usize = 2;

/// A slot that is not in use, and when it last was.
type IdleSlot<T> = (Box<dyn Slot<T>>, Instant);

/// Dropping it frees the slots' memory, so that is never done under the engine's lock.
pub(super) struct SlotPool<T: Task> {
    pub setup: Arc<Setup<T>>,
    pub backend: Arc<dyn Backend<T>>,
    pub limits: Limits,
    /// Filled by the first batch, or by `preparer`.
    prepared: Arc<Mutex<Option<Arc<dyn Prepared<T>>>>>,
    /// Started by a live stream's first batch if kernels must be compiled.
    preparer: OnceLock<Option<JoinHandle<()>>>,
    /// The CPU's slot until `preparer` has ended.
    stand_in: Mutex<Option<Box<dyn Slot<T>>>>,
    /// By slot number. A slot is made on first use.
    idle: Mutex<Vec<Option<IdleSlot<T>>>>,
}

impl<T: Task> SlotPool<T> {
    pub fn new(setup: Arc<Setup<T>>, backend: Arc<dyn Backend<T>>) -> Arc<Self> {
        let limits = Limits::new(&setup, &*backend);
        let idle = Mutex::new((0..limits.slots).map(|_| None).collect());
        let (prepared, preparer, stand_in) = Default::default();
        Arc::new(SlotPool { setup, backend, limits, prepared, preparer, stand_in, idle })
    }

    pub fn serves(&self, setup: &Arc<Setup<T>>) -> bool {
        Arc::ptr_eq(&self.setup, setup)
    }

    /// Runs a batch on the slot with this number, which no other thread may be using. A slot that fails is dropped.
    pub fn run(&self, number: usize, batch: &Batch<T>, now: Instant) -> Result<Pieces<T>, Error> {
        let (kept, mut preparing) = (lock(&self.idle)[number].take(), None);
        let mut slot = match kept {
            Some((slot, _)) => slot,
            None => self.prepared(&mut preparing)?.new_slot()?,
        };
        let (pieces, mut cost) = slot.run(batch)?;
        cost.host.table_building += preparing.unwrap_or_default();
        cost.cache_hit &= preparing.is_none();

        let mut idle = lock(&self.idle);
        idle[number] = Some((slot, now));
        let is_expired = |(_, used): &mut IdleSlot<T>| self.backend.is_host() && now - *used > IDLE_TIMEOUT;
        let expired: Vec<_> = idle.iter_mut().filter_map(|entry| entry.take_if(is_expired)).collect();
        drop((idle, expired));
        Ok((pieces, cost))
    }

    /// Runs a live stream's batch on the CPU if the GPU would first have to compile, which another thread then does.
    pub fn run_while_compiling(&self, cpu: &dyn Backend<T>, batch: &Batch<T>) -> Option<Result<Pieces<T>, Error>> {
        /// One batch keeps all cores busy, and more would only slow the compiler and take memory.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let must_compile = || self.setup.scheduling.is_live && self.backend.must_compile(&self.setup.plan);
        let preparer = self.preparer.get_or_init(|| must_compile().then(|| self.start_preparing())?).as_ref()?;
        let turn = (!preparer.is_finished()).then(|| lock(&ONE_AT_A_TIME)).filter(|_| !preparer.is_finished());
        let mut stand_in = lock(&self.stand_in);
        let kept = stand_in.take();
        let _turn = turn?;
        let slot = kept.map_or_else(|| cpu.prepare(&self.setup.plan, self.demand())?.new_slot(), Ok);
        Some(slot.and_then(|slot| stand_in.insert(slot).run(batch)))
    }

    /// If it fails, the next batch prepares again and reports the error.
    fn start_preparing(&self) -> Option<JoinHandle<()>> {
        let (backend, plan, demand) = (self.backend.clone(), self.setup.plan.clone(), self.demand());
        let (prepared, logging) = (self.prepared.clone(), tracing::dispatcher::get_default(Clone::clone));
        let prepare = move || *lock(&prepared) = catch_panic(|| backend.prepare(&plan, demand)).ok();
        let thread = thread::Builder::new().name("htj2k-engine".into());
        thread.spawn(move || tracing::dispatcher::with_default(&logging, prepare)).ok()
    }

    /// Sets `took` if this call had to prepare the plan. Other threads wait for that.
    fn prepared(&self, took: &mut Option<Duration>) -> Result<Arc<dyn Prepared<T>>, Error> {
        let mut known = lock(&self.prepared);
        if let Some(prepared) = &*known {
            return Ok(prepared.clone());
        }
        let began = Instant::now();
        let prepared = self.backend.prepare(&self.setup.plan, self.demand())?;
        *took = Some(began.elapsed());
        Ok(known.insert(prepared).clone())
    }

    fn demand(&self) -> Demand {
        let Limits { slots, batch_tiles, .. } = self.limits;
        Demand { slots: if self.setup.scheduling.is_live { slots.min(LIVE_SLOTS) } else { slots }, batch_tiles }
    }
}

impl<T: Task> Drop for SlotPool<T> {
    fn drop(&mut self) {
        self.preparer.take().flatten().map(JoinHandle::join);
    }
}

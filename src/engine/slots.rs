//! The slots of one setup on one back end.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::backend::{Backend, Demand, Prepared, Slot};
use super::limits::{Limits, Setup};
use super::task::{Batch, Task};
use crate::error::Error;
use crate::metrics::cost::Cost;
use crate::workers::lock;

/// A CPU slot that is idle this long is dropped, so that one burst does not cost memory for months.
/// A GPU's slots stay, since freeing anything there can stall every stream on the device.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// A slot that is not in use, and when it last was.
type IdleSlot<T> = (Box<dyn Slot<T>>, Instant);

/// Dropping it frees the slots' memory, so that is never done under the engine's lock.
pub(super) struct SlotPool<T: Task> {
    pub setup: Arc<Setup<T>>,
    pub backend: Arc<dyn Backend<T>>,
    pub limits: Limits,
    /// Filled by the first batch.
    prepared: Mutex<Option<Arc<dyn Prepared<T>>>>,
    /// By slot number. A slot is made on first use.
    idle: Mutex<Vec<Option<IdleSlot<T>>>>,
}

impl<T: Task> SlotPool<T> {
    pub fn new(setup: Arc<Setup<T>>, backend: Arc<dyn Backend<T>>) -> Arc<Self> {
        let limits = Limits::new(&setup, &*backend);
        let idle = Mutex::new((0..limits.slots).map(|_| None).collect());
        Arc::new(SlotPool { setup, backend, limits, prepared: Mutex::default(), idle })
    }

    pub fn serves(&self, setup: &Arc<Setup<T>>) -> bool {
        Arc::ptr_eq(&self.setup, setup)
    }

    /// Runs a batch on the slot with this number, which no other thread may be using. A slot that fails is dropped.
    pub fn run(&self, number: usize, batch: &Batch<T>, now: Instant) -> Result<(Vec<T::Piece>, Cost), Error> {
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

    /// Sets `took` if this call had to prepare the plan. Other threads wait for that.
    fn prepared(&self, took: &mut Option<Duration>) -> Result<Arc<dyn Prepared<T>>, Error> {
        let mut known = lock(&self.prepared);
        if let Some(prepared) = &*known {
            return Ok(prepared.clone());
        }
        let (demand, began) =
            (Demand { slots: self.limits.slots, batch_tiles: self.limits.batch_tiles }, Instant::now());
        let prepared = self.backend.prepare(&self.setup.plan, demand)?;
        *took = Some(began.elapsed());
        Ok(known.insert(prepared).clone())
    }
}

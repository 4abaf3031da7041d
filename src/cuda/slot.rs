//! A slot: a stream, and the memory and graphs that it keeps from one batch to the next.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::driver::{Current, DeviceBuffer, Event, Pinned, Stream};
use super::forecast::Forecast;
use super::graphs::Graphs;
use super::mailbox::Mailbox;
use super::run::{Buffers, Lane, Prepared, Run, Tally};
use super::timeline::Timeline;
use super::upload::Transfer;
use super::wait::Waiter;
use super::workspace::{Inputs, Placed};
use super::{Shared, abi};
use crate::codec::Body;
use crate::engine::{Batch, Cost, EncodeError, MemoryUse, Slot};
use crate::task::encode::Encode;

pub struct CudaSlot {
    lane: Lane,
    tally: Tally,
    /// The latest batch. The graphs name its program's kernels.
    prepared: Option<Prepared>,
    workspace: Option<DeviceBuffer>,
    mailbox: Option<Pinned>,
    staging: Option<Pinned>,
    /// What `shared` has been told that this slot holds.
    counted: MemoryUse,
    shared: Arc<Shared>,
}

/// Makes `buffer` large enough, and adds the time for that to `spent`. The old one goes first, so that both are never held.
fn grow<'a, T>(
    buffer: &'a mut Option<T>,
    is_enough: impl Fn(&T) -> bool,
    allocate: impl FnOnce() -> Result<T, EncodeError>,
    spent: &mut Duration,
) -> Result<&'a mut T, EncodeError> {
    if let Some(kept) = buffer.take().filter(is_enough) {
        return Ok(buffer.insert(kept));
    }
    let start = Instant::now();
    let grown = buffer.insert(allocate()?);
    *spent += start.elapsed();
    Ok(grown)
}

impl CudaSlot {
    pub fn new(shared: Arc<Shared>) -> Result<CudaSlot, EncodeError> {
        let gpu = &shared.gpu;
        let (stream, timeline, upstream) = (Stream::new(gpu)?, Timeline::new(gpu)?, Event::new(gpu, false)?);
        let (prepared, workspace, mailbox, staging, counted) = Default::default();
        let lane = Lane { graphs: Graphs::default(), forecast: Forecast::default(), stream, timeline, upstream };
        shared.slots.fetch_add(1, Ordering::Relaxed);
        Ok(CudaSlot { lane, tally: Tally::default(), prepared, workspace, mailbox, staging, counted, shared })
    }

    /// Finds the batch its program and memory.
    fn prepare<'a>(&mut self, current: &Current, batch: &'a Batch) -> Result<Inputs<'a>, EncodeError> {
        let (gpu, host, began) = (&self.shared.gpu, &mut self.tally.host, Instant::now());
        let (program, was_built) = self.shared.program(&self.lane.stream, batch)?;
        if !self.prepared.as_ref().is_some_and(|last| Arc::ptr_eq(&last.program, &program)) {
            (self.lane.graphs, self.prepared) = (Graphs::default(), None);
        }
        host.table_building += if was_built { began.elapsed() } else { Duration::ZERO };

        // The workspace holds the cycle counts, the description, and then the parts.
        let mailbox = Mailbox::new(batch);
        let leading = (abi::CYCLES_BYTES + mailbox.description_bytes).next_multiple_of(256) as u64;
        let place = |base: u64| Placed::new(current, batch, &program.layout, base + leading);
        let old_base = self.workspace.as_ref().map_or(0, DeviceBuffer::address);
        let as_before = place(old_base)?;
        let (bytes, spent) = ((as_before.0.end - old_base) as usize, &mut host.allocation);
        let base =
            grow(&mut self.workspace, |held| held.bytes() >= bytes, || DeviceBuffer::new(gpu, bytes), spent)?.address();
        let (placed, inputs) = if base == old_base { as_before } else { place(base)? };

        let staged_bytes = inputs.pageable.iter().map(Transfer::size).sum();
        for (buffer, bytes) in [(&mut self.mailbox, mailbox.bytes()), (&mut self.staging, staged_bytes)] {
            if bytes > 0 {
                let pin = || gpu.alloc_pinned(bytes.next_multiple_of(1 << 16));
                grow(buffer, |held| held.as_ref().len() >= bytes, pin, spent)?;
            }
        }
        let tables = abi::Tables { cycles: base, parts: base + abi::CYCLES_BYTES as u64, ..program.tables };
        self.prepared = Some(Prepared { program, placed, tables, mailbox });
        Ok(inputs)
    }

    fn with_run<T>(
        &mut self,
        current: &Current,
        batch: &Batch,
        work: impl FnOnce(Run) -> Result<T, EncodeError>,
    ) -> Result<T, EncodeError> {
        let inputs = if self.tally.is_under_way() { Inputs::default() } else { self.prepare(current, batch)? };
        let (prepared, mail) = self.prepared.as_ref().zip(self.mailbox.as_mut()).expect("the batch is prepared");
        let buffers = Buffers { inputs, mail, staging: self.staging.as_mut().map_or(&mut [], Pinned::as_mut) };
        work(Run::new(&self.shared, current, &mut self.lane, batch, prepared, buffers, &mut self.tally))
    }

    /// After a failure it waits for copies that may still be running, from the caller's frames and into its bodies.
    fn attempt<T>(
        &mut self,
        batch: &Batch,
        work: impl FnOnce(Run) -> Result<T, EncodeError>,
    ) -> Result<T, EncodeError> {
        let gpu = self.shared.gpu.clone();
        let current = gpu.enter()?;
        let outcome = self.with_run(&current, batch, work);
        if outcome.is_err() && !gpu.is_hung() {
            Waiter::new(&gpu, false).until_idle(&current, &self.lane.stream).ok();
        }
        let host =
            [&self.staging, &self.mailbox].into_iter().flatten().map(|pinned| pinned.as_ref().len() as u64).sum();
        self.recount(MemoryUse { device: self.workspace.as_ref().map_or(0, |held| held.bytes() as u64), host });
        outcome
    }

    fn recount(&mut self, held: MemoryUse) {
        let before = std::mem::replace(&mut self.counted, held);
        self.shared.device_bytes.fetch_add(held.device.wrapping_sub(before.device), Ordering::Relaxed);
        self.shared.host_bytes.fetch_add(held.host.wrapping_sub(before.host), Ordering::Relaxed);
    }
}

impl Slot<Encode> for CudaSlot {
    fn run(&mut self, batch: &Batch) -> Result<(Vec<Body>, Cost), EncodeError> {
        let mut bodies = Vec::with_capacity(batch.parts.len());
        let outcome = self.attempt(batch, |run| run.complete(&mut bodies));
        self.tally = Tally::default();
        Ok((bodies, outcome?))
    }
}

impl Drop for CudaSlot {
    fn drop(&mut self) {
        self.recount(MemoryUse::default());
        self.shared.slots.fetch_sub(1, Ordering::Relaxed);
    }
}

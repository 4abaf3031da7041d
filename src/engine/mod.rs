//! Batching, slots, the memory budget, order and fail-over, for any [`Task`] on any [`Backend`].
//!
//! A batch takes what is waiting when a slot comes free, and never waits for more. A finished
//! picture goes to the [`Output`] as soon as those before it have gone.

mod backend;
mod failover;
mod job;
mod limits;
mod output;
mod picture;
mod queue;
mod slots;
mod state;
pub mod task;
mod threads;
mod totals;

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

pub use backend::{Backend, Demand, Hardware, MemoryUse, Prepared, Slot};
pub use failover::{Backends, Notice};
pub use limits::{Limits, Scheduling, Setup};
pub use output::Output;
pub use picture::{Finished, Outcome};
pub use task::{Task, Tiling};
pub use totals::Totals;

use crate::clock::Clock;
use crate::error::{Error, SettingError};
#[cfg(feature = "internals")]
pub use crate::metrics::cost::Cost;
use slots::SlotPool;
use state::State;
use threads::{Guard, Locked, Shared, Threads};

/// The engine takes no pictures until [`Engine::resume`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Halted;

pub struct Status {
    /// `None` until there is a setup.
    pub backend: Option<Arc<dyn Hardware>>,
    pub fallback_reason: Option<String>,
    pub scheduling: Scheduling,
    pub limits: Limits,
    pub totals: Totals,
}

/// One thread at a time feeds an engine. Any may halt it, or ask for its status.
pub struct Engine<T: Task, O: Output<T>> {
    shared: Arc<Shared<T, O>>,
}

impl<T: Task, O: Output<T>> Engine<T, O> {
    /// Its threads log to the calling thread's `tracing` subscriber.
    pub fn new(backends: Backends<T>, output: O, clock: Clock) -> Result<Self, Error> {
        let state = State::new(backends.started_at(clock.now()));
        let shared = Arc::new(Shared {
            output,
            clock,
            locked: Mutex::new(Locked { state, threads: Threads { count: 1, ..Threads::default() } }),
            caller_wake_up: Condvar::new(),
            handles: Mutex::default(),
            logging: tracing::dispatcher::get_default(Clone::clone),
        });
        shared.spawn().map_err(|error| Error::Resources(format!("cannot start a thread: {error}")))?;
        Ok(Engine { shared })
    }

    pub fn output(&self) -> &O {
        &self.shared.output
    }

    /// Drains, and then works on other back ends. [`Engine::configure`] must follow.
    ///
    /// Gives the old ones, so that the caller can choose the thread that frees their memory.
    pub fn replace_backends(&self, backends: Backends<T>) -> impl Send + use<T, O> {
        let mut guard = self.drained(Duration::MAX);
        let old = std::mem::replace(&mut guard.state.backends, backends.started_at(self.shared.clock.now()));
        (guard.state.follow_backend(), old)
    }

    /// Applies to pictures submitted from now on. It does not wait for earlier ones, which keep their own setup.
    pub fn configure(&self, setup: Setup<T>) -> Result<Limits, SettingError> {
        let backend = self.shared.lock().state.backends.active.clone();
        setup.check(&*backend)?;
        let pool = SlotPool::new(Arc::new(setup), backend);
        let mut guard = self.shared.lock();
        let (replaced, limits) = (guard.state.configure(pool), guard.state.limits());
        drop(guard);
        drop(replaced);
        Ok(limits)
    }

    /// Waits until the queue has room or the engine halts, and says whether that came before the timeout.
    pub fn wait_for_room(&self, timeout: Duration) -> bool {
        let has_room =
            |state: &State<T, O::Tag>| state.latest.is_none() || state.queue.has_room_for(1, &state.limits());
        let guard = self.block_until(has_room, timeout, |threads| threads.caller_awaits_room = true);
        guard.state.halted || has_room(&guard.state)
    }

    /// Blocks while the queue is full.
    #[cfg(feature = "internals")]
    pub fn submit(&self, input: T::Input, tag: O::Tag) -> Result<(), Halted> {
        self.wait_for_room(Duration::MAX);
        self.submit_now(input, tag)
    }

    /// Takes the picture even if the queue is full.
    pub fn submit_now(&self, input: T::Input, tag: O::Tag) -> Result<(), Halted> {
        let mut guard = self.shared.lock();
        let State { latest: Some(pool), queue, halted: false, .. } = &mut guard.state else {
            return Err(Halted);
        };
        queue.push(input, tag, pool.setup.clone());
        self.shared.release(guard);
        Ok(())
    }

    /// Returns when every accepted picture has been delivered.
    pub fn drain(&self) -> Result<(), Halted> {
        if self.drained(Duration::MAX).state.halted { Err(Halted) } else { Ok(()) }
    }

    /// Waits as [`Engine::drain`] does, and says whether that ended before the timeout.
    pub fn wait_until_drained(&self, timeout: Duration) -> bool {
        let state = &self.drained(timeout).state;
        state.halted || state.is_drained()
    }

    /// Discards all pictures, and ends the waits of [`Engine::wait_for_room`] and [`Engine::drain`].
    pub fn halt(&self) {
        self.shared.halt();
    }

    /// Ends a halt, once the output has returned from the picture that it had.
    pub fn resume(&self) {
        let mut guard = self.shared.lock();
        while guard.state.halted && !guard.state.is_drained() {
            guard.threads.caller_awaits_drain = true;
            guard = self.shared.caller_wake_up.wait(guard).unwrap();
        }
        guard.state.halted = false;
    }

    pub fn status(&self) -> Status {
        let state = &self.shared.lock().state;
        Status {
            backend: state.latest.as_ref().map(|pool| pool.backend.clone() as Arc<dyn Hardware>),
            fallback_reason: state.backends.fallback_reason().map(str::to_owned),
            scheduling: state.latest.as_ref().map(|pool| pool.setup.scheduling).unwrap_or_default(),
            limits: state.limits(),
            totals: state.totals.clone(),
        }
    }

    /// Halts, and waits for the threads to end.
    pub fn close(&self) {
        self.halt();
        let mut guard = self.shared.lock();
        guard.state.closed = true;
        guard.threads.idle.drain(..).for_each(|thread| thread.notify_one());
        drop(guard);
        // The output can hold the last reference to the engine's owner, and so end up here.
        let own = std::thread::current().id();
        while let Some(handle) = { self.shared.handles.lock().unwrap().pop() } {
            if handle.thread().id() != own {
                drop(handle.join());
            }
        }
    }

    fn drained(&self, timeout: Duration) -> Guard<'_, T, O> {
        self.block_until(State::is_drained, timeout, |threads| threads.caller_awaits_drain = true)
    }

    /// A halt also ends the wait, and so does `timeout` with no wake-up.
    fn block_until(
        &self,
        done: impl Fn(&State<T, O::Tag>) -> bool,
        timeout: Duration,
        ask_for_wake_up: impl Fn(&mut Threads),
    ) -> Guard<'_, T, O> {
        let (mut guard, mut timed_out) = (self.shared.lock(), false);
        while !guard.state.halted && !done(&guard.state) && !timed_out {
            guard.state.totals.blocked.start(Instant::now());
            ask_for_wake_up(&mut guard.threads);
            let (woken, wait) = self.shared.caller_wake_up.wait_timeout(guard, timeout).unwrap();
            (guard, timed_out) = (woken, wait.timed_out());
            guard.state.totals.blocked.stop(Instant::now());
        }
        guard
    }
}

impl<T: Task, O: Output<T>> Drop for Engine<T, O> {
    fn drop(&mut self) {
        self.close();
    }
}

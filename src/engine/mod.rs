//! Batching, slots, the memory budget and the order of frames, over any back end.
//!
//! A batch takes what is waiting when a slot comes free, and never waits for more. A finished
//! picture goes to the [`Output`] as soon as those before it have gone.

mod backend;
mod batch;
mod failover;
mod limits;
mod picture;
mod queue;
mod seats;
mod state;
mod threads;
mod totals;

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

pub use backend::*;
pub use failover::{Backends, Notice, OpenGpu};
pub use limits::{Limits, Scheduling, Setup};
pub use picture::{Finished, Picture, Placement, Work};
pub use queue::Outcome;
pub use totals::{Stopwatch, Totals};

use crate::codec::SettingError;
use state::State;
use threads::{Guard, Inner, Shared, Threads};

/// Where results go. The engine's threads call it with no lock held.
pub trait Output: Send + Sync + 'static {
    /// What the caller keeps with each picture.
    type Tag: Send;

    /// Gets the pictures in order, one at a time, and may block. `Break` halts the engine.
    fn deliver(&self, tag: Self::Tag, outcome: Outcome) -> ControlFlow<()>;

    fn notify(&self, notice: Notice);
}

/// The engine takes no pictures until [`Engine::resume`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Halted;

pub struct Status {
    /// `None` until there is a plan.
    pub backend: Option<Arc<dyn Backend>>,
    pub fallback_reason: Option<String>,
    pub scheduling: Scheduling,
    pub limits: Limits,
    pub totals: Totals,
}

/// One thread at a time feeds an engine. Any may halt it, or ask for its status.
pub struct Engine<O: Output> {
    shared: Arc<Shared<O>>,
}

impl<O: Output> Engine<O> {
    /// Its threads log to the calling thread's `tracing` subscriber.
    pub fn new(backends: Backends, output: O) -> Result<Engine<O>, EncodeError> {
        let mut threads = Threads::default();
        threads.count = 1;
        let shared = Arc::new(Shared {
            output,
            inner: Mutex::new(Inner { state: State::new(backends), threads }),
            caller_can_go_on: Condvar::new(),
            handles: Mutex::default(),
            logging: tracing::dispatcher::get_default(Clone::clone),
        });
        shared.spawn().map_err(|error| EncodeError::Resources(format!("cannot start a thread: {error}")))?;
        Ok(Engine { shared })
    }

    pub fn output(&self) -> &O {
        &self.shared.output
    }

    /// Drains, and then encodes on other back ends. [`Engine::configure`] must follow.
    pub fn replace_backends(&self, backends: Backends) {
        let mut guard = self.drained();
        let old = std::mem::replace(&mut guard.state.backends, backends);
        guard.state.backends_serial += 1;
        let retired = guard.state.start_epoch();
        drop(guard);
        drop((retired, old));
    }

    /// Holds for the pictures to come. It does not wait for those before them, which keep their own.
    pub fn configure(&self, setup: Setup) -> Result<Limits, SettingError> {
        let (mut guard, setup) = (self.shared.lock(), Arc::new(setup));
        let state = &mut guard.state;
        setup.check(&*state.backends.active)?;
        state.setup = Some(setup.clone());
        let retired = state.queue.is_empty().then(|| state.serve(setup));
        let limits = state.latest_limits();
        drop(guard);
        drop(retired);
        Ok(limits)
    }

    /// Blocks while the queue is full.
    pub fn submit(&self, picture: Picture, tag: O::Tag) -> Result<(), Halted> {
        let has_room = |state: &State<O::Tag>| state.setup.is_none() || state.queue.has_room_for(1, &state.limits);
        let mut guard = self.block_until(has_room, |threads| threads.awaits_room = true);
        let State { setup: Some(setup), queue, halted: false, .. } = &mut guard.state else {
            return Err(Halted);
        };
        queue.push(picture, tag, setup.clone());
        self.shared.hand_over(guard);
        Ok(())
    }

    /// Returns when every accepted picture has been delivered.
    pub fn drain(&self) -> Result<(), Halted> {
        if self.drained().state.halted { Err(Halted) } else { Ok(()) }
    }

    /// Discards all pictures, and ends the waits of [`Engine::submit`] and [`Engine::drain`].
    pub fn halt(&self) {
        self.shared.halt();
    }

    /// Ends a halt, once the output has returned from the picture that it had.
    pub fn resume(&self) {
        let mut guard = self.shared.lock();
        while guard.state.halted && !guard.state.is_at_rest() {
            guard.threads.awaits_rest = true;
            guard = self.shared.caller_can_go_on.wait(guard).unwrap();
        }
        guard.state.halted = false;
    }

    pub fn status(&self) -> Status {
        let state = &self.shared.lock().state;
        Status {
            backend: state.setup.as_ref().map(|_| state.backends.active.clone()),
            fallback_reason: state.backends.fallback_reason().map(str::to_owned),
            scheduling: state.setup.as_ref().map(|setup| setup.scheduling).unwrap_or_default(),
            limits: state.latest_limits(),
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

    fn drained(&self) -> Guard<'_, O> {
        self.block_until(State::is_at_rest, |threads| threads.awaits_rest = true)
    }

    /// A halt also ends the wait.
    fn block_until(
        &self,
        done: impl Fn(&State<O::Tag>) -> bool,
        ask_for_wake_up: impl Fn(&mut Threads),
    ) -> Guard<'_, O> {
        let mut guard = self.shared.lock();
        while !guard.state.halted && !done(&guard.state) {
            guard.state.totals.blocked.start(Instant::now());
            ask_for_wake_up(&mut guard.threads);
            guard = self.shared.caller_can_go_on.wait(guard).unwrap();
            guard.state.totals.blocked.stop(Instant::now());
        }
        guard
    }
}

impl<O: Output> Drop for Engine<O> {
    fn drop(&mut self) {
        self.close();
    }
}

/// Turns a panic into an error, so that the host's pipeline can still be shut down.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T, EncodeError>) -> Result<T, EncodeError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(EncodeError::Resources(format!("the encoder panicked: {}", text.unwrap_or("no message"))))
    })
}

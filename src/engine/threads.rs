//! The engine's threads. Any of them runs a batch, or delivers what is finished.
//!
//! There is at most one more than there are slots, so that a blocked output never idles a slot. A single
//! picture costs one wake-up: the thread that ran it goes on to deliver it. Only one thread is being woken
//! at any time, and it wakes the next if it leaves work behind.

use std::ops::ControlFlow;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

use super::failover::{Notice, OpenGpu};
use super::job::Job;
use super::output::Output;
use super::state::State;
use super::task::Task;
use crate::clock::Clock;
use crate::error::catch_panic;

pub(super) struct Shared<T: Task, O: Output<T>> {
    pub output: O,
    pub clock: Clock,
    pub locked: Mutex<Locked<T, O::Tag>>,
    /// Signalled when there is room in the queue, or it is empty, or the engine has halted.
    pub caller_wake_up: Condvar,
    pub handles: Mutex<Vec<JoinHandle<()>>>,
    /// The creator's subscriber, since a plugin must not install a global one.
    pub logging: tracing::Dispatch,
}

pub(super) struct Locked<T: Task, Tag> {
    pub state: State<T, Tag>,
    pub threads: Threads,
}

#[derive(Default)]
pub(super) struct Threads {
    pub count: usize,
    /// What each idle thread waits on. The latest is woken first, since its core's caches are warm.
    pub idle: Vec<Arc<Condvar>>,
    /// A thread has been told of work, and has not yet looked.
    pub waking: bool,
    pub caller_awaits_room: bool,
    pub caller_awaits_drain: bool,
}

pub(super) type Guard<'a, T, O> = MutexGuard<'a, Locked<T, <O as Output<T>>::Tag>>;

impl<T: Task, O: Output<T>> Shared<T, O> {
    pub fn lock(&self) -> Guard<'_, T, O> {
        self.locked.lock().unwrap()
    }

    /// Releases the lock, and then wakes those who can go on. Each wake-up is a system call, so none is spare.
    pub fn release(self: &Arc<Self>, mut guard: Guard<T, O>) {
        let Locked { state, threads } = &mut *guard;
        let limits = state.limits();
        let has_work = !threads.waking && (state.can_run() || state.can_deliver());
        let woken = threads.idle.pop_if(|_| has_work);
        let spawn = has_work && woken.is_none() && threads.count <= limits.slots;
        threads.waking |= woken.is_some() || spawn;
        threads.count += usize::from(spawn);

        // With room for less than a batch, a slow output would get a wake-up and a batch for each picture.
        let has_room =
            threads.caller_awaits_room && (state.halted || state.queue.has_room_for(limits.batch_pictures, &limits));
        let wake_caller = has_room || (threads.caller_awaits_drain && (state.halted || state.is_drained()));
        if wake_caller {
            (threads.caller_awaits_room, threads.caller_awaits_drain) = (false, false);
        }
        drop(guard);

        if let Some(thread) = woken {
            thread.notify_one();
        }
        if wake_caller {
            self.caller_wake_up.notify_all();
        }
        // The threads that exist can do all the work, with less overlap. A later release tries again.
        if spawn && self.spawn().is_err() {
            let threads = &mut self.lock().threads;
            threads.count -= 1;
            threads.waking = threads.idle.pop().inspect(|thread| thread.notify_one()).is_some();
        }
    }

    pub fn spawn(self: &Arc<Self>) -> std::io::Result<()> {
        let shared = self.clone();
        let body = move || tracing::dispatcher::with_default(&shared.logging, || shared.serve());
        let mut handles = self.handles.lock().unwrap();
        handles.push(thread::Builder::new().name("htj2k-engine".into()).spawn(body)?);
        Ok(())
    }

    fn serve(self: &Arc<Self>) {
        let (mut guard, work_arrived) = (self.lock(), Arc::new(Condvar::new()));
        guard.threads.waking = false;
        while !guard.state.closed {
            // With a backlog the slots come first, and another thread is woken to deliver.
            guard = if guard.state.can_run()
                && let Some(open_gpu) = guard.state.backends.begin_retry(self.clock.now())
            {
                self.release(guard);
                self.retry_gpu(open_gpu)
            } else if let Some((job, replaced)) = guard.state.begin_batch() {
                self.release(guard);
                drop(replaced);
                self.run(job)
            } else if guard.state.can_deliver() {
                self.deliver(guard)
            } else {
                guard.threads.idle.push(work_arrived.clone());
                let is_idle = |locked: &mut Locked<T, O::Tag>| {
                    locked.threads.idle.iter().any(|listed| Arc::ptr_eq(listed, &work_arrived))
                };
                guard = work_arrived.wait_while(guard, is_idle).unwrap();
                guard.threads.waking = false;
                guard
            };
        }
    }

    fn run(self: &Arc<Self>, mut job: Job<T>) -> Guard<'_, T, O> {
        let result = job.run(self.clock.now());
        let mut guard = self.lock();
        let (notice, replaced) = guard.state.end_batch(&mut job, result, self.clock.now());
        if notice.is_none() && job.runs.is_empty() && guard.state.is_current(&job) {
            return guard;
        }
        // A drain waits for this, so that the end of the stream cannot overtake the notice.
        guard.state.notifying += 1;
        self.release(guard);
        if let Some(notice) = notice {
            self.output.notify(notice);
        }
        let mut guard = self.lock();
        guard.state.notifying -= 1;
        self.release(guard);
        drop((job, replaced));
        self.lock()
    }

    fn deliver<'a>(self: &'a Arc<Self>, mut guard: Guard<'a, T, O>) -> Guard<'a, T, O> {
        guard.state.delivering = true;
        while let Some((tag, outcome)) = guard.state.queue.pop_finished() {
            self.release(guard);
            let flow = catch_panic(|| Ok(self.output.deliver(tag, outcome))).unwrap_or_else(|panic| {
                self.output.notify(Notice::Panicked(panic));
                ControlFlow::Break(())
            });
            if flow.is_break() {
                self.halt();
            }
            guard = self.lock();
        }
        guard.state.delivering = false;
        if !guard.threads.caller_awaits_drain {
            return guard;
        }
        self.release(guard);
        self.lock()
    }

    fn retry_gpu(&self, open_gpu: OpenGpu<T>) -> Guard<'_, T, O> {
        let gpu = catch_panic(&*open_gpu);
        let mut guard = self.lock();
        let is_back = guard.state.backends.end_retry(&open_gpu, &gpu, self.clock.now());
        let replaced = is_back.then(|| guard.state.follow_backend());
        drop(guard);
        drop((replaced, gpu, open_gpu));
        self.lock()
    }

    pub fn halt(self: &Arc<Self>) {
        let mut guard = self.lock();
        guard.state.halted = true;
        let discarded = guard.state.queue.discard();
        self.release(guard);
        drop(discarded);
    }
}

//! The engine's threads. Any of them encodes a batch, or delivers what is finished.
//!
//! There is at most one more than there are slots, so that a blocked output never idles a slot. A lone
//! picture costs one wake-up: the thread that encoded it goes on to deliver it. Only one thread is being woken
//! at any time, and it wakes the next if it leaves work behind.

use std::ops::ControlFlow;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

use super::batch::Job;
use super::state::{State, Ticket};
use super::{Notice, Output, guarded};

pub(super) struct Shared<O: Output> {
    pub output: O,
    pub inner: Mutex<Inner<O::Tag>>,
    /// There is room in the queue, or it is empty, or the engine has halted.
    pub caller_can_go_on: Condvar,
    pub handles: Mutex<Vec<JoinHandle<()>>>,
    /// The creator's subscriber, since a plugin must not install a global one.
    pub logging: tracing::Dispatch,
}

pub(super) struct Inner<Tag> {
    pub state: State<Tag>,
    pub threads: Threads,
}

type Handed = Arc<Mutex<Option<(Job, Ticket)>>>;

#[derive(Default)]
pub(super) struct Threads {
    pub count: usize,
    /// What each idle thread waits on. The latest is woken first, since its core's caches still hold the work.
    pub idle: Vec<Arc<Condvar>>,
    /// A thread has been told of work, and has not yet looked.
    waking: bool,
    /// A batch for a thread to complete, which the caller keeps locked until it has started it.
    started: Option<Handed>,
    pub awaits_room: bool,
    /// For the output to be out of its call, with the queue empty.
    pub awaits_rest: bool,
}

pub(super) type Guard<'a, O> = MutexGuard<'a, Inner<<O as Output>::Tag>>;

impl<O: Output> Shared<O> {
    pub fn lock(&self) -> Guard<'_, O> {
        self.inner.lock().unwrap()
    }

    /// Releases the lock, and then wakes those who can go on. Each wake-up is a system call, so none is spare.
    pub fn release(self: &Arc<Self>, mut guard: Guard<O>) {
        let Inner { state, threads } = &mut *guard;
        let has_work = !threads.waking && (threads.started.is_some() || state.can_encode() || state.can_deliver());
        let woken = threads.idle.pop_if(|_| has_work);
        let spawn = has_work && woken.is_none() && threads.count <= state.limits.slots;
        threads.waking |= woken.is_some() || spawn;
        threads.count += usize::from(spawn);

        // With room for less than a batch, a slow output would get a wake-up and a batch for each picture.
        let has_room = threads.awaits_room && state.queue.has_room_for(state.limits.batch_pictures, &state.limits);
        let at_rest = threads.awaits_rest && state.is_at_rest();
        let wake_caller = has_room || at_rest || (state.halted && (threads.awaits_room || threads.awaits_rest));
        if wake_caller {
            (threads.awaits_room, threads.awaits_rest) = (false, false);
        }
        drop(guard);

        if let Some(thread) = woken {
            thread.notify_one();
        }
        if wake_caller {
            self.caller_can_go_on.notify_all();
        }
        // The threads that exist can do all the work, with less overlap.
        if spawn && self.spawn().is_err() {
            let threads = &mut self.lock().threads;
            threads.waking = threads.idle.pop().inspect(|thread| thread.notify_one()).is_some();
        }
    }

    /// As [`Shared::release`], but the caller first sets an idle GPU to work, which hides the thread's wake-up.
    pub fn hand_over(self: &Arc<Self>, mut guard: Guard<O>) {
        let Some(begun) = guard.state.gpu_is_idle().then(|| guard.state.begin_batch()).flatten() else {
            return self.release(guard);
        };
        let handed = Arc::new(Mutex::new(None));
        let mut held = handed.lock().unwrap();
        guard.threads.started = Some(handed.clone());
        drop(guard);
        held.insert(begun).0.start();
        drop(held);
        self.release(self.lock());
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
        while !guard.state.closed || guard.threads.started.is_some() {
            // With a backlog the slots come first, and another thread is woken to deliver.
            guard = if let Some(handed) = guard.threads.started.take() {
                self.release(guard);
                let (job, ticket) = handed.lock().unwrap().take().expect("the caller leaves the batch");
                self.encode(job, ticket)
            } else if guard.state.can_encode() && guard.state.backends.retry_is_due() {
                self.retry_gpu(guard)
            } else if let Some((job, ticket)) = guard.state.begin_batch() {
                self.release(guard);
                self.encode(job, ticket)
            } else if guard.state.can_deliver() {
                self.deliver(guard)
            } else {
                guard.threads.idle.push(work_arrived.clone());
                let is_idle = |inner: &mut Inner<O::Tag>| {
                    inner.threads.idle.iter().any(|listed| Arc::ptr_eq(listed, &work_arrived))
                };
                guard = work_arrived.wait_while(guard, is_idle).unwrap();
                guard.threads.waking = false;
                guard
            };
        }
    }

    fn encode(self: &Arc<Self>, mut job: Job, ticket: Ticket) -> Guard<'_, O> {
        let mut outcomes = Vec::with_capacity(job.pieces.len());
        let ending = job.run(&mut outcomes);

        let mut guard = self.lock();
        for (number, outcome) in outcomes {
            guard.state.queue.settle(number, outcome);
        }
        let (notice, retired) = guard.state.end_batch(&mut job, ticket, ending);
        if notice.is_none()
            && retired.is_empty()
            && job.pieces.is_empty()
            && Arc::ptr_eq(&job.backend, &guard.state.backends.active)
        {
            return guard;
        }
        // A drain waits for this, so that the end of the stream cannot overtake the notice.
        guard.state.announcing += 1;
        self.release(guard);
        if let Some(notice) = notice {
            self.output.notify(notice);
        }
        let mut guard = self.lock();
        guard.state.announcing -= 1;
        self.release(guard);
        drop((job, retired));
        self.lock()
    }

    fn deliver<'a>(self: &'a Arc<Self>, mut guard: Guard<'a, O>) -> Guard<'a, O> {
        guard.state.delivering = true;
        while let Some((tag, outcome)) = guard.state.queue.pop_finished() {
            self.release(guard);
            let flow = guarded(|| Ok(self.output.deliver(tag, outcome))).unwrap_or_else(|panic| {
                self.output.notify(Notice::Panicked(panic));
                ControlFlow::Break(())
            });
            if flow.is_break() {
                self.halt();
            }
            guard = self.lock();
        }
        guard.state.delivering = false;
        if !guard.threads.awaits_rest {
            return guard;
        }
        self.release(guard);
        self.lock()
    }

    fn retry_gpu<'a>(self: &'a Arc<Self>, mut guard: Guard<'a, O>) -> Guard<'a, O> {
        let Some(open_gpu) = guard.state.backends.begin_retry() else { return guard };
        let serial = guard.state.backends_serial;
        self.release(guard);
        let gpu = guarded(&*open_gpu);
        let retired = self.lock().state.end_retry(serial, gpu);
        drop(retired);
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

//! The thread that posts an element's reports, in order, and its statistics on a timer.
//!
//! Building and posting a message takes a third as long as pushing a small frame, so it is kept off the pushing thread.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use gst::glib;
use gst::prelude::*;

use super::settings::DEFAULT_STATS_INTERVAL_MS;
use crate::error::Error;

const MAX_UNREAD: usize = 4096;
/// The pause after posting, in which the reports of a fast stream gather without waking the thread for each.
const GATHER_TIME: Duration = Duration::from_micros(500);
/// How often the stream's state is looked at, for the changes that no frame brings.
const STATE_CHECK_PERIOD: Duration = Duration::from_millis(100);

/// Why statistics are due.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    EndOfInterval,
    /// They are due only if the state has changed.
    StateCheck,
}

/// Counts an element's messages that have not been freed. It outlasts a stream, as they do.
#[derive(Clone, Default)]
pub struct UnreadMessages(Arc<AtomicUsize>);

/// One message's place among the unread.
struct Permit(UnreadMessages);

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

impl Permit {
    /// The message holds the permit until it is freed.
    #[allow(unsafe_code)]
    fn into_message(self, element: &gst::Element, structure: gst::Structure) -> gst::Message {
        unsafe extern "C" fn freed(permit: glib::ffi::gpointer, _: *mut gst::ffi::GstMiniObject) {
            // SAFETY: The pointer came from `Box::into_raw`, and a message is freed once.
            drop(unsafe { Box::from_raw(permit.cast::<Permit>()) });
        }
        let message = gst::message::Element::builder(structure).src(element).build();
        let permit = Box::into_raw(Box::new(self)).cast();
        // SAFETY: A message is a mini object, and `freed` takes the permit back.
        unsafe { gst::ffi::gst_mini_object_weak_ref(message.as_mut_ptr().cast(), Some(freed), permit) };
        message
    }
}

enum Request {
    Post(Permit, Box<dyn FnOnce() -> gst::Structure + Send>),
    /// The sender is dropped once all earlier reports are on the bus.
    Flush(Sender<()>),
    SetInterval(u32),
    CheckState,
    Stop,
}

pub struct Reporter {
    requests: Sender<Request>,
    thread: thread::Thread,
    handle: Mutex<Option<JoinHandle<()>>>,
    unread: UnreadMessages,
    dropped: AtomicU64,
}

impl Reporter {
    /// `on_timer` runs on the thread, and is told whether statistics are to be posted.
    pub fn start(
        element: &gst::Element,
        unread: UnreadMessages,
        interval_ms: u32,
        on_timer: impl Fn(Occasion, bool) + Send + 'static,
    ) -> Result<Reporter, Error> {
        let ((requests, receiver), element) = (crossbeam_channel::unbounded(), element.downgrade());
        let handle = thread::Builder::new()
            .name("htj2k-reporter".into())
            .spawn(move || run(&element, &receiver, interval_ms, on_timer))
            .map_err(|error| Error::Resources(format!("cannot start a thread: {error}")))?;
        let thread = handle.thread().clone();
        Ok(Reporter { requests, thread, handle: Some(handle).into(), unread, dropped: 0.into() })
    }

    /// Queues a message, or counts it as dropped if too many are unread. `build` runs on the reporter's thread.
    pub fn post(&self, build: impl FnOnce() -> gst::Structure + Send + 'static) {
        let (unread, permit) = (self.unread.0.fetch_add(1, Relaxed), Permit(self.unread.clone()));
        if unread < MAX_UNREAD {
            self.requests.send(Request::Post(permit, Box::new(build))).ok();
        } else {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    pub fn set_interval(&self, ms: u32) {
        self.requests.send(Request::SetInterval(ms)).ok();
    }

    /// Has the state looked at now, after the messages that are queued.
    pub fn check_state(&self) {
        self.requests.send(Request::CheckState).ok();
    }

    /// Returns when all queued messages are on the bus.
    pub fn flush(&self) {
        let (sender, done) = crossbeam_channel::bounded(0);
        if self.ask(Request::Flush(sender)) {
            done.recv().ok();
        }
    }

    /// Posts what is queued, and ends the thread. Dropping the reporter does so too, without waiting.
    pub fn stop(&self) {
        let handle = self.handle.lock().unwrap().take();
        if let Some(handle) = handle.filter(|_| self.ask(Request::Stop)) {
            handle.join().ok();
        }
    }

    /// Says whether the caller can wait for the answer. A bus sync handler runs on the reporter's thread, and cannot.
    fn ask(&self, request: Request) -> bool {
        let is_sent = self.requests.send(request).is_ok();
        self.thread.unpark();
        is_sent && self.thread.id() != thread::current().id()
    }
}

fn run(
    element: &glib::WeakRef<gst::Element>,
    requests: &Receiver<Request>,
    mut interval_ms: u32,
    on_timer: impl Fn(Occasion, bool),
) {
    // Intervals end even when no statistics are posted, so that the `stats` property stays recent.
    let period = |ms: u32| Duration::from_millis(if ms == 0 { DEFAULT_STATS_INTERVAL_MS } else { ms }.into());
    let mut interval_start = Instant::now();
    let mut next_check = interval_start + STATE_CHECK_PERIOD;
    loop {
        let first = match requests.recv_deadline(next_check.min(interval_start + period(interval_ms))) {
            Err(RecvTimeoutError::Disconnected) => return,
            received => received.ok(),
        };
        let Some(element) = element.upgrade() else { return };
        let (mut messages, mut flushes, mut stops) = (Vec::new(), Vec::new(), false);
        for request in first.into_iter().chain(requests.try_iter()) {
            match request {
                Request::Post(permit, build) => messages.push(permit.into_message(&element, build())),
                Request::Flush(sender) => flushes.push(sender),
                Request::SetInterval(ms) => interval_ms = ms,
                Request::CheckState => next_check = interval_start,
                Request::Stop => stops = true,
            }
        }
        // All are built first, since a reader that catches up between two would have to be woken for each.
        // Posting fails only where there is no bus.
        messages.into_iter().for_each(|message| drop(element.post_message(message)));
        drop((element, flushes));
        if stops {
            return;
        }
        let (now, period) = (Instant::now(), period(interval_ms));
        if now >= interval_start + period {
            on_timer(Occasion::EndOfInterval, interval_ms > 0);
            // The timer does not drift, and does not make up for intervals that it has missed.
            interval_start = if now < interval_start + period * 3 / 2 { interval_start + period } else { now };
        } else if now >= next_check {
            on_timer(Occasion::StateCheck, interval_ms > 0);
            next_check = now + STATE_CHECK_PERIOD;
        } else {
            thread::park_timeout(GATHER_TIME);
        }
    }
}

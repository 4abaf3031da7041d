//! A thread that ticks, whether or not frames flow, and runs an errand on request.

use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender};

/// Long enough for an errand to find some work gathered, and too short for anyone to wait for.
const ERRAND_DELAY: Duration = Duration::from_micros(500);

enum Request {
    Period(Duration),
    Errand,
}

pub struct Timer(Mutex<Option<(Sender<Request>, JoinHandle<()>)>>);

impl Timer {
    pub fn start(
        mut period: Duration,
        tick: impl Fn() + Send + 'static,
        errand: impl Fn() + Send + 'static,
    ) -> std::io::Result<Timer> {
        let (sender, requests) = crossbeam_channel::unbounded();
        let run = move || {
            let mut due = Instant::now() + period;
            loop {
                match requests.recv_deadline(due) {
                    Ok(Request::Period(new)) => (period, due) = (new, due - period + new),
                    Ok(Request::Errand) => {
                        thread::sleep(ERRAND_DELAY);
                        errand();
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                if Instant::now() >= due {
                    tick();
                    // Keeps to its beat, but does not make up for ticks that it has missed.
                    due = (due + period).max(Instant::now() + period / 2);
                }
            }
        };
        Ok(Timer(Mutex::new(Some((sender, thread::Builder::new().name("htj2k-stats".into()).spawn(run)?)))))
    }

    pub fn set_period(&self, period: Duration) {
        self.request(Request::Period(period));
    }

    pub fn run_errand_soon(&self) {
        self.request(Request::Errand);
    }

    fn request(&self, request: Request) {
        if let Some((sender, _)) = &*self.0.lock().unwrap() {
            sender.send(request).ok();
        }
    }

    /// Waits for a tick in progress, unless that is the caller. Dropping the timer ends it without a wait.
    pub fn stop(&self) {
        let Some((sender, handle)) = self.0.lock().unwrap().take() else { return };
        drop(sender);
        if handle.thread().id() != thread::current().id() {
            handle.join().ok();
        }
    }
}

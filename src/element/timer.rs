//! A thread that ticks, whether or not frames flow.

use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender};

pub struct Timer(Mutex<Option<(Sender<Duration>, JoinHandle<()>)>>);

impl Timer {
    pub fn start(mut period: Duration, tick: impl Fn() + Send + 'static) -> std::io::Result<Timer> {
        let (sender, periods) = crossbeam_channel::unbounded();
        let run = move || {
            let mut due = Instant::now() + period;
            loop {
                match periods.recv_deadline(due) {
                    Ok(new) => (period, due) = (new, due - period + new),
                    Err(RecvTimeoutError::Timeout) => {
                        tick();
                        // Keeps to its beat, but does not make up for ticks that it has missed.
                        due = (due + period).max(Instant::now() + period / 2);
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        };
        Ok(Timer(Mutex::new(Some((sender, thread::Builder::new().name("htj2k-stats".into()).spawn(run)?)))))
    }

    pub fn set_period(&self, period: Duration) {
        if let Some((sender, _)) = &*self.0.lock().unwrap() {
            sender.send(period).ok();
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

//! Limits how many batches of host input all of a process's encoders have on one GPU, first come first served.
//!
//! A few fill the link. Many more only crowd the cores that stage them, and the GPU's few queues.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::lock;

/// An encoder with more slots gets as many, so that its depth holds.
const BATCHES_AT_ONCE: usize = 6;
/// More than any depth.
const REMEMBERED: usize = 64;
/// Then a batch goes ahead, so that each encoder finds out by itself that a GPU has hung.
const PATIENCE: Duration = Duration::from_secs(1);

/// The ends of the latest passes, newest first.
#[derive(Default)]
pub struct Gate(Mutex<VecDeque<Receiver<Infallible>>>);

/// Held until the batch is done.
pub struct Pass {
    _held: Sender<Infallible>,
}

impl Gate {
    pub fn of_gpu(ordinal: u32) -> Arc<Gate> {
        static GATES: Mutex<BTreeMap<u32, Arc<Gate>>> = Mutex::new(BTreeMap::new());
        lock(&GATES).entry(ordinal).or_default().clone()
    }

    /// For a batch of an encoder with so many slots.
    pub fn enter(&self, slots: usize) -> Pass {
        let (pass, earlier) = self.line_up(slots);
        if let Some(earlier) = earlier {
            earlier.recv_timeout(PATIENCE).ok();
        }
        pass
    }

    /// Also gives the end of the pass that must go first.
    fn line_up(&self, slots: usize) -> (Pass, Option<Receiver<Infallible>>) {
        let ((held, end), mut latest) = (bounded(0), lock(&self.0));
        latest.truncate(REMEMBERED);
        latest.push_front(end);
        (Pass { _held: held }, latest.get(slots.max(BATCHES_AT_ONCE)).cloned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_batch_that_ends_lets_the_next_in_line_go() {
        for (slots, at_once) in [(1, 6), (6, 6), (16, 16)] {
            let gate = Gate::default();
            let mut line: VecDeque<_> = (0..200).map(|_| gate.line_up(slots)).collect();
            while line.len() > at_once {
                let may_go = |end: &Option<Receiver<_>>| {
                    end.as_ref().is_none_or(|end| end.try_recv().is_err_and(|error| error.is_disconnected()))
                };
                assert!(line.iter().enumerate().all(|(place, (_, earlier))| may_go(earlier) == (place < at_once)));
                line.pop_front();
            }
        }
    }

    #[test]
    fn batches_that_never_end_hold_up_no_other_for_ever() {
        let (gate, began) = (Gate::default(), std::time::Instant::now());
        let stuck: Vec<_> = (0..=BATCHES_AT_ONCE).map(|_| gate.enter(1)).collect();
        assert!(began.elapsed() >= PATIENCE, "the last one waits before it goes ahead");
        assert_eq!(lock(&gate.0).len(), stuck.len());
    }
}

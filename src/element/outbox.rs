//! Frame reports on their way to the bus, in order.
//!
//! Posting one takes a third as long as pushing a small frame. So when frames follow each other closely, the
//! thread that pushes leaves it to the timer's thread.

use std::sync::Mutex;
use std::time::Duration;

use gst::prelude::*;
use gst::subclass::prelude::*;

use super::Htj2kEnc;
use super::bus::Admission;
use super::logging::{self, CAT};
use super::report::Sent;

/// With more time than this between frames, posting at once costs the stream a few percent at most.
const CLOSE_PACE: Duration = Duration::from_micros(200);

struct Letter {
    sent: Sent,
    index: u64,
    /// `None` for a report that is only logged.
    admission: Option<Admission>,
}

#[derive(Default)]
pub struct Outbox {
    /// The bound on unread messages holds for these too.
    waiting: Mutex<Vec<Letter>>,
    /// Held while letters that have left `waiting` are posted.
    posting: Mutex<()>,
}

impl Outbox {
    pub fn add(&self, element: &Htj2kEnc, sent: Sent, index: u64, admission: Option<Admission>) {
        let logs = CAT.above_threshold(gst::DebugLevel::Log);
        if admission.is_none() && !logs {
            return;
        }
        let can_wait = sent.since_last_push < CLOSE_PACE && !logs;
        let is_first = {
            let mut waiting = self.waiting.lock().unwrap();
            waiting.push(Letter { sent, index, admission });
            waiting.len() == 1
        };
        if !can_wait {
            self.post_all(element);
        } else if is_first && let Some(stream) = element.imp().stream() {
            stream.post_reports_soon();
        }
    }

    pub fn post_all(&self, element: &Htj2kEnc) {
        let _posting = self.posting.lock().unwrap();
        let letters = std::mem::take(&mut *self.waiting.lock().unwrap());
        let message = |Letter { sent, index, admission }| {
            let report = sent.into_report(index);
            if CAT.above_threshold(gst::DebugLevel::Log) {
                logging::with_tracing(|| tracing::trace!(element = element.name().as_str(), ?report));
            }
            Some(admission?.message(element, report.to_structure()))
        };
        // All are built first, since a reader that catches up between two has to be woken for each.
        for message in letters.into_iter().filter_map(message).collect::<Vec<_>>() {
            // That fails only where there is no bus.
            element.post_message(message).ok();
        }
    }
}

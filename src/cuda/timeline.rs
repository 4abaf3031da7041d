//! The events that mark a batch's way through its stream, and the times between them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Result;
use super::driver::{Event, Gpu, Queue, Waiter};

const MARKS: usize = 10;

/// The end of a piece of work, which took the time since the mark before. Each occurs at most once in a round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark(usize);

impl Mark {
    /// The batch's first work follows.
    pub const START: Mark = Mark(0);
    /// A further round's work follows. The stream was idle while the host read the reports.
    pub const RESUMED: Mark = Mark(1);
    pub const UPLOADED: Mark = Mark(2);
    pub const DOWNLOADED: Mark = Mark(3);

    /// The marks between a codec's kernels, counted from 0.
    pub const fn kernel(index: usize) -> Mark {
        assert!(4 + index < MARKS);
        Mark(4 + index)
    }
}

pub struct Timeline {
    events: Vec<Event>,
    /// The marks on the stream whose times have not been read, each with a time before it was queued.
    pending: Vec<(Mark, Instant)>,
    spent: [Duration; MARKS],
    /// From `START` to the last mark that was read.
    reached: Duration,
    pub start: Instant,
}

impl Timeline {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Timeline> {
        let events = (0..MARKS).map(|_| Event::new(gpu, true)).collect::<Result<_>>()?;
        let (pending, spent, reached) = Default::default();
        Ok(Timeline { events, pending, spent, reached, start: Instant::now() })
    }

    pub fn event(&self, mark: Mark) -> &Event {
        &self.events[mark.0]
    }

    /// Notes that work which was queued after `before` records this mark.
    pub fn expect(&mut self, mark: Mark, before: Instant) {
        if mark == Mark::START {
            self.pending.clear();
            (self.spent, self.reached, self.start) = ([Duration::ZERO; _], Duration::ZERO, before);
        } else {
            self.pending.push((mark, before));
        }
    }

    pub fn record(&mut self, queue: &Queue, mark: Mark) -> Result<()> {
        self.expect(mark, Instant::now());
        queue.record(self.event(mark))
    }

    /// Waits for the pending marks. Each is read while the GPU goes on to the next.
    pub fn wait(&mut self, queue: &Queue, waiter: &mut Waiter) -> Result<()> {
        for (mark, queued) in std::mem::take(&mut self.pending) {
            let not_before = waiter.until(queue.gpu(), || queue.has_reached(self.event(mark)))?.unwrap_or(queued);
            let at = queue.elapsed(self.event(Mark::START), self.event(mark))?.max(self.reached);
            self.spent[mark.0] += at - std::mem::replace(&mut self.reached, at);
            // This ties the GPU's clock to the host's anew for each batch, so nothing drifts.
            self.start = not_before.checked_sub(at).map_or(self.start, |start| start.max(self.start));
        }
        Ok(())
    }

    /// The time of the work that ends at `mark`, summed over the batch's rounds.
    pub fn spent(&self, mark: Mark) -> Duration {
        self.spent[mark.0]
    }

    pub fn end(&self) -> Instant {
        (self.start + self.reached).min(Instant::now())
    }
}

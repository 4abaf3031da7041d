//! The events that mark a batch's way through its stream, and the times that follow from them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::abi::Cycles;
use super::driver::{Current, Event, Gpu, Stream};
use super::wait::Waiter;
use crate::engine::EncodeError;
use crate::metrics::{Stage, StageTimes};

/// The end of a piece of work, which took the time since the mark before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// The batch's first work follows.
    Start,
    /// The stream was idle while the host read a report.
    Resumed,
    Uploaded,
    Described,
    /// Only with `profile-stages`.
    FirstLevel,
    Transformed,
    Sampled,
    Coded,
    Packetized,
    Downloaded,
}

const MARKS: usize = Mark::Downloaded as usize + 1;

pub struct Timeline {
    events: Vec<Event>,
    /// The marks on the stream whose times have not been read, each with a time before it was queued.
    pending: VecDeque<(Mark, Instant)>,
    spent: [Duration; MARKS],
    /// Since `Start`, of the last mark that was read.
    reached: Duration,
    start: Instant,
}

pub struct Times {
    pub start: Instant,
    pub end: Instant,
    pub stages: StageTimes,
    pub sampling: Duration,
}

impl Timeline {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Timeline, EncodeError> {
        let events = (0..MARKS).map(|_| Event::new(gpu, true)).collect::<Result<_, _>>()?;
        let (pending, spent, reached) = Default::default();
        Ok(Timeline { events, pending, spent, reached, start: Instant::now() })
    }

    pub fn event(&self, mark: Mark) -> &Event {
        &self.events[mark as usize]
    }

    /// Work that was queued after `before` records this mark.
    pub fn expect(&mut self, mark: Mark, before: Instant) {
        if mark == Mark::Start {
            self.pending.clear();
            (self.spent, self.reached, self.start) = ([Duration::ZERO; _], Duration::ZERO, before);
        } else {
            self.pending.push_back((mark, before));
        }
    }

    pub fn mark(&mut self, current: &Current, stream: &Stream, mark: Mark) -> Result<(), EncodeError> {
        self.expect(mark, Instant::now());
        stream.record(current, self.event(mark))
    }

    /// Waits for the marks that come before `end`, or for all. Each is read while the GPU goes on to the next.
    pub fn follow(&mut self, current: &Current, waiter: &mut Waiter, end: Option<Mark>) -> Result<(), EncodeError> {
        while let Some((mark, queued)) = self.pending.front().copied().filter(|&(mark, _)| Some(mark) != end) {
            self.pending.pop_front();
            let not_before = waiter.until(|| self.event(mark).has_happened(current))?.unwrap_or(queued);
            let at = self.event(mark).since(current, self.event(Mark::Start))?.max(self.reached);
            self.spent[mark as usize] += at - std::mem::replace(&mut self.reached, at);
            // That ties the GPU's clock to the host's anew for each batch, so nothing drifts.
            self.start = not_before.checked_sub(at).map_or(self.start, |start| start.max(self.start));
        }
        Ok(())
    }

    /// When the last mark that was read happened, or a little before.
    pub fn reached(&self) -> Instant {
        self.start + self.reached
    }

    /// With `cycles`, fused stages share their kernel's time as they shared its cycles.
    pub fn times(&self, cycles: Option<Cycles>) -> Times {
        let spent = |mark: Mark| self.spent[mark as usize];
        let share = |mark: Mark, part: u64, whole: u64| spent(mark).mul_f64(part as f64 / whole.max(1) as f64);
        let Cycles { deinterleave, mct, first_level, quantize, ht_encode } = cycles.unwrap_or_default();
        let mut stages = StageTimes::default();
        stages[Stage::Upload] = spent(Mark::Uploaded);
        stages[Stage::Deinterleave] = share(Mark::FirstLevel, deinterleave, deinterleave + mct + first_level);
        stages[Stage::Mct] = share(Mark::FirstLevel, mct, deinterleave + mct + first_level);
        stages[Stage::Dwt] = (spent(Mark::FirstLevel) + spent(Mark::Transformed))
            .saturating_sub(stages[Stage::Deinterleave] + stages[Stage::Mct]);
        stages[Stage::Quantize] = share(Mark::Coded, quantize, quantize + ht_encode);
        stages[Stage::HtEncode] = spent(Mark::Coded).saturating_sub(stages[Stage::Quantize]);
        stages[Stage::Packetize] = spent(Mark::Packetized);
        stages[Stage::Download] = spent(Mark::Downloaded);
        let end = self.reached().min(Instant::now());
        Times { start: self.start, end, stages, sampling: spent(Mark::Sampled) }
    }
}

//! The events that mark a batch's way through its stream, and the times that follow from them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::abi::Cycles;
use super::driver::{Current, Event, Gpu, Stream};
use crate::engine::EncodeError;
use crate::metrics::{Stage, StageTimes};

/// The end of a piece of work, which took the time since the mark before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// The stream was idle, or busy with no work of this batch's: at the start, and once the host has read a report.
    Start,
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
    /// The marks on the stream whose times have not been read.
    pending: Vec<Mark>,
    spent: [Duration; MARKS],
    /// Since `Start`, of the last mark that was read.
    reached: Duration,
    start: Instant,
    resumed: Instant,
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
        Ok(Timeline { events, pending, spent, reached, start: Instant::now(), resumed: Instant::now() })
    }

    pub fn event(&self, mark: Mark) -> &Event {
        &self.events[mark as usize]
    }

    /// A graph that has been launched records this mark.
    pub fn expect(&mut self, mark: Mark) {
        self.pending.push(mark);
    }

    pub fn mark(&mut self, current: &Current, stream: &Stream, mark: Mark) -> Result<(), EncodeError> {
        match mark {
            Mark::Start => {
                (self.pending, self.spent, self.reached, self.start) =
                    (Vec::new(), [Duration::ZERO; _], Duration::ZERO, Instant::now())
            }
            Mark::Resumed => self.resumed = Instant::now(),
            _ => {}
        }
        self.pending.extend(Some(mark).filter(|&mark| mark != Mark::Start));
        stream.record(current, self.event(mark))
    }

    /// Reads the marks so far, which frees them to be recorded again. The stream must have passed them.
    pub fn read(&mut self, current: &Current) -> Result<(), EncodeError> {
        self.read_first(current, self.pending.len())
    }

    /// Saves time later, while the stream is still at work on what follows.
    pub fn read_before(&mut self, current: &Current, end: Mark) -> Result<(), EncodeError> {
        self.read_first(current, self.pending.iter().take_while(|&&mark| mark != end).count())
    }

    fn read_first(&mut self, current: &Current, count: usize) -> Result<(), EncodeError> {
        let later = self.pending.split_off(count);
        for mark in std::mem::replace(&mut self.pending, later) {
            let at = self.event(mark).since(current, self.event(Mark::Start))?.max(self.reached);
            self.spent[mark as usize] += at - std::mem::replace(&mut self.reached, at);
            // An event cannot happen before it is recorded, and on an idle stream it happens within
            // microseconds. That ties the GPU's clock to the host's anew for each batch, so nothing drifts.
            if mark == Mark::Resumed {
                self.start = self.resumed.checked_sub(at).map_or(self.start, |start| start.max(self.start));
            }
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

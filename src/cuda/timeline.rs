//! The events that mark a batch's way through its stream, and the times that follow from them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::abi::Cycles;
use super::driver::{Current, Event, Gpu, Stream};
use crate::engine::EncodeError;
use crate::metrics::{Stage, StageTimes};

#[derive(Clone, Copy)]
pub enum Mark {
    Start,
    Uploaded,
    /// Only with `profile-stages`.
    FirstLevel,
    Transformed,
    Coded,
    Gathered,
    /// The host has read the sizes, which takes it a moment after `Gathered`.
    Downloading,
    End,
}

const MARKS: usize = Mark::End as usize + 1;

pub struct Timeline {
    events: Vec<Event>,
    /// When the host recorded each.
    recorded: [Instant; MARKS],
}

pub struct Times {
    pub start: Instant,
    pub end: Instant,
    pub stages: StageTimes,
}

impl Timeline {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Timeline, EncodeError> {
        let events = (0..MARKS).map(|_| Event::new(gpu, true)).collect::<Result<_, _>>()?;
        Ok(Timeline { events, recorded: [Instant::now(); MARKS] })
    }

    pub fn mark(&mut self, current: &Current, stream: &Stream, mark: Mark) -> Result<(), EncodeError> {
        self.recorded[mark as usize] = Instant::now();
        stream.record(current, &self.events[mark as usize])
    }

    /// Call it once the stream is idle. With `cycles`, fused stages share their kernel's time as they shared its cycles.
    pub fn times(&self, current: &Current, cycles: Option<Cycles>) -> Result<Times, EncodeError> {
        let now = Instant::now();
        let at = |mark: Mark| self.events[mark as usize].since(current, &self.events[Mark::Start as usize]);
        let (uploaded, transformed, coded) = (at(Mark::Uploaded)?, at(Mark::Transformed)?, at(Mark::Coded)?);
        let (gathered, downloading, end) = (at(Mark::Gathered)?, at(Mark::Downloading)?, at(Mark::End)?);

        let mut stages = StageTimes::default();
        stages[Stage::Upload] = uploaded;
        stages[Stage::Dwt] = transformed.saturating_sub(uploaded);
        stages[Stage::HtEncode] = coded.saturating_sub(transformed);
        stages[Stage::Packetize] = gathered.saturating_sub(coded);
        stages[Stage::Download] = end.saturating_sub(downloading);
        if let Some(Cycles { deinterleave, mct, first_level, quantize, ht_encode }) = cycles {
            let first_launch = at(Mark::FirstLevel)?.saturating_sub(uploaded);
            let share = |time: Duration, part: u64, whole: u64| time.mul_f64(part as f64 / whole.max(1) as f64);
            stages[Stage::Deinterleave] = share(first_launch, deinterleave, deinterleave + mct + first_level);
            stages[Stage::Mct] = share(first_launch, mct, deinterleave + mct + first_level);
            stages[Stage::Dwt] = stages[Stage::Dwt].saturating_sub(stages[Stage::Deinterleave] + stages[Stage::Mct]);
            stages[Stage::Quantize] = share(stages[Stage::HtEncode], quantize, quantize + ht_encode);
            stages[Stage::HtEncode] = stages[Stage::HtEncode].saturating_sub(stages[Stage::Quantize]);
        }

        // An event cannot happen before it is recorded, and these two are recorded on an idle stream, so
        // they happen within microseconds. The later estimate is the better. Nothing here can drift.
        let [submitted, download_submitted] = [Mark::Start, Mark::Downloading].map(|mark| self.recorded[mark as usize]);
        let start = download_submitted.checked_sub(downloading).map_or(submitted, |start| start.max(submitted));
        Ok(Times { start, end: (start + end).min(now), stages })
    }
}

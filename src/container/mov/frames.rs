//! The frames that wait for a fragment, and their times in the track's ticks.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use super::entries;
use super::fragment::Run;
use crate::container::{Frame, Picture, Ratio, Refusal, ticks, time_of};

/// For a rate that varies. It counts milliseconds, 90 kHz and the frames of the usual rates exactly.
const VARYING_TIMESCALE: u32 = 360_000;
/// A steady rate gets its least multiple from here up, so that a frame off the rate's grid keeps its time.
const MIN_TIMESCALE: u32 = 90_000;
/// Times that are this near to the rate's grid have been rounded, as Matroska rounds them, and are put back on it.
const ROUNDING: Duration = Duration::from_millis(1);
const MAX_FRAME_BYTES: usize = 1 << 31;
/// Readers take a longer duration for a negative one.
const MAX_DURATION: u64 = i32::MAX as u64;

struct Sample {
    time: u64,
    /// Until the next frame comes, this is the frame's own estimate.
    duration: u32,
    codestream: Bytes,
}

pub struct Frames {
    pub timescale: Ratio,
    /// The ticks of a frame at a steady rate.
    period: Option<u64>,
    start: Duration,
    prefix: Vec<u8>,
    waiting: VecDeque<Sample>,
    /// The time and estimated duration of the latest frame, which may have been written.
    latest: Option<(u64, u32)>,
}

impl Frames {
    pub fn new(picture: &Picture) -> Frames {
        let steady = picture.rate.map(|rate| {
            let factor = MIN_TIMESCALE.div_ceil(rate.numer);
            (rate.numer * factor, u64::from(rate.denom) * u64::from(factor))
        });
        Frames {
            timescale: Ratio::new(steady.map_or(VARYING_TIMESCALE, |(timescale, _)| timescale), 1),
            period: steady.map(|(_, period)| period),
            start: picture.start,
            prefix: entries::sample_prefix(picture),
            waiting: VecDeque::new(),
            latest: None,
        }
    }

    fn ticks(&self, time: Duration) -> u64 {
        let exact = ticks(time, self.timescale);
        let Some(period) = self.period else { return exact };
        let on_grid = (exact + period / 2) / period * period;
        if on_grid.abs_diff(exact) <= ticks(ROUNDING, self.timescale) { on_grid } else { exact }
    }

    /// Returns the true duration of the frame before.
    pub fn push(&mut self, frame: Frame) -> Result<Option<u32>, Refusal> {
        if frame.codestream.len() > MAX_FRAME_BYTES {
            return Err(Refusal(format!("The frame at {:.3?} is over 2 GiB, the most that MOV holds", frame.time)));
        }
        // Each frame needs a time of its own.
        let earliest = self.latest.map_or(0, |(time, _)| time + 1);
        let time = self.ticks(frame.time.saturating_sub(self.start)).max(earliest);
        let step = self.latest.map(|(last, _)| time - last);
        if step.is_some_and(|step| step > MAX_DURATION) {
            let (time, limit) = (frame.time, time_of(MAX_DURATION, self.timescale).as_secs());
            return Err(Refusal(format!("The frame at {time:.3?} comes over {limit} s after the one before it")));
        }
        let stated = frame.duration.map(|duration| self.ticks(duration)).filter(|&duration| duration > 0);
        let estimate = stated.or(self.period).or(step).unwrap_or(self.timescale.numer.into());
        let (duration, step) = (estimate.min(MAX_DURATION) as u32, step.map(|step| step as u32));
        if let (Some(before), Some(step)) = (self.waiting.back_mut(), step) {
            before.duration = step;
        }
        self.waiting.push_back(Sample { time, duration, codestream: frame.codestream });
        self.latest = Some((time, duration));
        Ok(step)
    }

    pub fn last_duration(&self) -> Option<u32> {
        self.latest.map(|(_, duration)| duration)
    }

    /// When the latest frame starts and ends in the file.
    pub fn latest(&self) -> Option<[Duration; 2]> {
        let in_file = |time| self.start + time_of(time, self.timescale);
        self.latest.map(|(time, duration)| [time, time + u64::from(duration)].map(in_file))
    }

    /// The bytes of the waiting frames, without the latest.
    pub fn ready_bytes(&self) -> usize {
        self.waiting.iter().rev().skip(1).map(|sample| sample.codestream.len()).sum()
    }

    /// Removes the waiting frames, with or without the latest, whose duration is not certain yet.
    pub fn take(&mut self, track_id: u32, with_latest: bool) -> Option<Run> {
        let count = self.waiting.len().checked_sub(usize::from(!with_latest)).filter(|&count| count > 0)?;
        let time = ticks(self.start, self.timescale) + self.waiting[0].time;
        let mut run = Run { track_id, time, samples: Vec::new(), data: Vec::new() };
        for Sample { duration, codestream, .. } in self.waiting.drain(..count) {
            let box_size = 8 + codestream.len() as u32;
            run.samples.push([duration, self.prefix.len() as u32 + box_size]);
            run.data.extend([[&self.prefix[..], &box_size.to_be_bytes(), b"jp2c"].concat().into(), codestream]);
        }
        Some(run)
    }
}

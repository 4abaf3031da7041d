//! An audio track's way from its pad to the writer, as samples that follow each other with no gap.

use std::mem;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use gst_video::gst_base::prelude::*;

use super::caps;
use super::input::{Input, RunningTime, bytes_of, is_gap};
use crate::container::{Audio, Refusal, ticks, time_of};

/// Timestamps that are this near to the count of samples are taken for jitter, as GStreamer's audio sinks take them.
const TOLERANCE: Duration = Duration::from_millis(40);
/// Longer buffers are split, so that the streams stay interleaved.
const MAX_STEP: Duration = Duration::from_millis(100);

pub struct AudioTrack {
    pub labels: Audio,
    /// The caps that `labels` have been checked against.
    caps: Option<gst::Caps>,
    /// Sample frames given to the writer.
    written: u64,
    /// What remains of the pad's first buffer: sample frames of silence, and then samples.
    silence: u64,
    samples: Bytes,
    /// The start of a sample frame that the last buffer cut in two.
    remainder: Bytes,
    /// Whether an overlap has taken all of the last buffer, and so goes on in the next.
    is_dropping: bool,
}

impl AudioTrack {
    pub fn new(input: &Input, start: Duration) -> Result<AudioTrack, Refusal> {
        let labels = Audio { start, ..caps::audio(input)? };
        let (samples, remainder) = Default::default();
        Ok(AudioTrack {
            labels,
            caps: input.caps.clone(),
            written: 0,
            silence: 0,
            samples,
            remainder,
            is_dropping: false,
        })
    }

    /// The time in the file of the next sample.
    pub fn time(&self) -> Duration {
        self.labels.start + time_of(self.written, self.labels.sample_rate())
    }

    pub fn is_empty(&self) -> bool {
        self.silence == 0 && self.samples.is_empty()
    }

    /// Takes the next buffer. Returns a warning if samples had to be added or dropped to keep the track in sync.
    pub fn load(&mut self, input: &Input, buffer: gst::Buffer, origin: RunningTime) -> Result<Option<String>, Refusal> {
        self.check_caps(input)?;
        let (rate, frame_bytes, now) = (self.labels.sample_rate(), self.labels.frame_bytes(), self.time());
        let ahead = input.running_time(&buffer).map_or(0, |time| time - origin - now.as_nanos() as RunningTime);
        let span = |nanos: RunningTime| Duration::from_nanos(nanos.try_into().unwrap_or(0));
        if is_gap(&buffer) {
            let duration = buffer.duration().map_or(0, |duration| duration.nseconds().into());
            self.silence = ticks(span(ahead + duration), rate);
            return Ok(None);
        }

        self.samples = bytes_of(buffer)?;
        if !self.remainder.is_empty() {
            self.samples = [&self.remainder[..], &self.samples].concat().into();
        }
        self.remainder = self.samples.split_off(self.samples.len() / frame_bytes * frame_bytes);

        let (name, error) = (input.pad.name(), span(ahead.abs()));
        let was_dropping = mem::take(&mut self.is_dropping) && ahead < 0;
        if error <= TOLERANCE && !was_dropping {
            Ok(None)
        } else if ahead > 0 {
            self.silence = ticks(error, rate);
            Ok(Some(format!("{name} has a gap of {error:.0?} at {now:.3?}, which is filled with silence")))
        } else {
            let overlap = (ticks(error, rate) as usize).saturating_mul(frame_bytes).min(self.samples.len());
            self.samples = self.samples.slice(overlap..);
            self.is_dropping = self.samples.is_empty();
            let warning = format!("{name} goes back by {error:.0?} at {now:.3?}, so the overlap is dropped");
            Ok(Some(warning).filter(|_| !was_dropping))
        }
    }

    fn check_caps(&mut self, input: &Input) -> Result<(), Refusal> {
        if self.caps != input.caps {
            let format = |audio: &Audio| (audio.rate, audio.channels, audio.bits, audio.is_float, audio.speakers);
            if format(&caps::audio(input)?) != format(&self.labels) {
                let (name, time) = (input.pad.name(), self.time());
                return Err(Refusal(format!(
                    "At {time:.3?} the format of {name} changes, and a file cannot hold such a change"
                )));
            }
            self.caps = input.caps.clone();
        }
        Ok(())
    }

    /// Removes the next few samples of the loaded buffer.
    pub fn take(&mut self) -> Bytes {
        let (most, frame_bytes) = (ticks(MAX_STEP, self.labels.sample_rate()).max(1), self.labels.frame_bytes());
        let samples = if self.silence > 0 {
            let count = self.silence.min(most);
            self.silence -= count;
            BytesMut::zeroed(count as usize * frame_bytes).freeze()
        } else {
            self.samples.split_to(self.samples.len().min(most as usize * frame_bytes))
        };
        self.written += (samples.len() / frame_bytes) as u64;
        samples
    }
}

//! One file from its first frame to its end: opens the writer, and feeds it the pads' buffers in order of time.

use std::time::Duration;

use gst_base::prelude::*;
use gst_base::{AGGREGATOR_FLOW_NEED_DATA, Aggregator};
use gst_video::gst_base;

use super::audio::AudioTrack;
use super::caps;
use super::element::{Container, VIDEO_PAD};
use super::input::{Input, RunningTime, is_gap};
use super::sink::Sink;
use super::video::{self, VideoTrack};
use crate::container::{Refusal, Streams, Writer};

#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Flow(#[from] gst::FlowError),
}

pub struct File {
    writer: Box<dyn Writer>,
    sink: Sink,
    /// The running time at which the file starts.
    origin: RunningTime,
    /// A track is `None` once it has ended.
    video: Option<VideoTrack>,
    /// Each with its index among the inputs.
    audio: Vec<Option<(usize, AudioTrack)>>,
    has_warned_of_captions: bool,
}

/// The pad's next buffer, or `None` at its end.
fn peek(input: &Input) -> Result<Option<gst::Buffer>, gst::FlowError> {
    match input.pad.peek_buffer() {
        None if input.has_ended() => Ok(None),
        None => Err(AGGREGATOR_FLOW_NEED_DATA),
        Some(buffer) if input.is_outside_segment(&buffer) => Err(skip(input)),
        buffer => Ok(buffer),
    }
}

/// Drops the pad's next buffer. The base class must then handle the events behind it.
fn skip(input: &Input) -> gst::FlowError {
    input.pad.drop_buffer();
    AGGREGATOR_FLOW_NEED_DATA
}

impl File {
    /// `inputs` starts with the video, and keeps its order for as long as the file is open.
    pub fn open(container: &impl Container, element: &Aggregator, inputs: &[Input]) -> Result<File, Stop> {
        let no_frames = || Refusal("No frame has come to the video pad, so there is no file".into());
        let video = inputs.first().filter(|input| input.pad.name() == VIDEO_PAD).ok_or_else(no_frames)?;
        let first = peek(video)?.ok_or_else(no_frames)?;
        if is_gap(&first) {
            return Err(skip(video).into());
        }

        let mut times = Vec::new();
        for input in inputs {
            let buffer = peek(input)?;
            if input.caps.is_none() && buffer.as_ref().is_some_and(is_gap) {
                return Err(skip(input).into());
            }
            times.push(buffer.and_then(|buffer| input.running_time(&buffer)));
        }
        let origin = times.iter().flatten().copied().min().unwrap_or(0);
        let start = |index: usize| Duration::from_nanos(times[index].map_or(0, |time| time - origin) as u64);

        let video = VideoTrack::new(video, &first, start(0))?;
        let audio = inputs.iter().enumerate().skip(1).filter(|(_, input)| input.caps.is_some() || !input.has_ended());
        let audio = audio.map(|(index, input)| Ok((index, AudioTrack::new(input, start(index))?)));
        let audio = audio.collect::<Result<Vec<_>, Refusal>>()?;
        let streams = Streams {
            picture: video.picture.clone(),
            audio: audio.iter().map(|(_, track)| track.labels.clone()).collect(),
            timecode: caps::timecode(&first),
            has_captions: !video::captions(&first).is_empty(),
        };
        let mut sink = Sink::new(element);
        let (writer, caps) = container.open(streams, &mut sink.output)?;
        element.set_src_caps(&caps);
        let audio = audio.into_iter().map(Some).collect();
        Ok(File { writer, sink, origin, video: Some(video), audio, has_warned_of_captions: false })
    }

    /// Writes whatever comes first. Fails with `Eos` when every pad has ended.
    pub fn step(&mut self, element: &Aggregator, inputs: &[Input]) -> Result<(), Stop> {
        let frame = self.next_frame(&inputs[0])?;
        let audio = self.next_audio(element, inputs)?;
        let out = &mut self.sink.output;
        let now = match (frame, &mut self.video, audio) {
            (Some((buffer, time)), Some(video), audio) if audio.is_none_or(|(audio, _)| time <= audio) => {
                inputs[0].pad.drop_buffer();
                if video::has_other_captions(&buffer) && !std::mem::replace(&mut self.has_warned_of_captions, true) {
                    let warning = "Captions that are not CDP are left out. ccconverter makes CDP, which MXF keeps";
                    gst::element_warning!(element, gst::StreamError::Mux, ("{warning}"));
                }
                if !is_gap(&buffer) {
                    self.writer.frame(video.frame(&inputs[0], &buffer, time)?, out)?;
                }
                time
            }
            (.., Some((time, number))) => {
                let (index, track) = self.audio[number].as_mut().ok_or(gst::FlowError::Error)?;
                let samples = track.take();
                if track.is_empty() {
                    inputs[*index].pad.drop_buffer();
                }
                self.writer.audio(number, samples, out)?;
                time
            }
            _ => return Err(gst::FlowError::Eos.into()),
        };
        Ok(self.sink.push_and_flush(element, now)?)
    }

    fn next_frame(&mut self, input: &Input) -> Result<Option<(gst::Buffer, Duration)>, Stop> {
        let Some(video) = &self.video else {
            input.pad.drop_buffer();
            return Ok(None);
        };
        let Some(buffer) = peek(input)? else {
            self.video = None;
            self.writer.end_frames();
            return Ok(None);
        };
        // A gap waits until the audio has passed its end, since no frame may come before that.
        let wait = buffer.duration().filter(|_| is_gap(&buffer)).unwrap_or_default();
        let time = video.time(input, &buffer, self.origin)? + wait.into();
        Ok(Some((buffer, time)))
    }

    /// The earliest time among the audio tracks, and that track's number.
    fn next_audio(&mut self, element: &Aggregator, inputs: &[Input]) -> Result<Option<(Duration, usize)>, Stop> {
        for (number, slot) in self.audio.iter_mut().enumerate() {
            let Some((index, track)) = slot.as_mut().filter(|(_, track)| track.is_empty()) else { continue };
            let input = &inputs[*index];
            let Some(buffer) = peek(input)? else {
                *slot = None;
                self.writer.end_audio(number);
                continue;
            };
            if let Some(warning) = track.load(input, buffer, self.origin)? {
                gst::element_warning!(element, gst::StreamError::Mux, ("{warning}"));
            }
            if track.is_empty() {
                return Err(skip(input).into());
            }
        }
        Ok(self.audio.iter().enumerate().filter_map(|(number, slot)| Some((slot.as_ref()?.1.time(), number))).min())
    }

    pub fn finish(mut self, element: &Aggregator) -> Result<(), Stop> {
        let result = self.writer.finish(&mut self.sink.output);
        self.sink.push(element)?;
        Ok(result?)
    }
}

//! One channel: a pipeline and a thread of its own, so that its faults stay its own.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gst::prelude::*;
use gst::{ClockTime, MessageType, State, StateChangeSuccess};

use super::Arguments;
use super::filler::{Filler, Kind};
use super::segments::Segments;
use crate::launch;
use crate::runner::{self, Monitor};

/// How long a channel that has failed may take to close its segment, and when it starts again.
const RESTART_DELAY: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(200);

pub struct Channel<'a> {
    number: u32,
    arguments: &'a Arguments,
    /// Built ahead, so that a wrong line stops the command before any channel records.
    first: Option<gst::Pipeline>,
    outcome: Outcome,
}

pub struct Outcome {
    pub name: String,
    pub is_live: bool,
    pub has_failed: bool,
}

impl<'a> Channel<'a> {
    pub fn new(number: u32, arguments: &'a Arguments) -> Result<Channel<'a>> {
        let outcome = Outcome { name: format!("channel-{number}"), is_live: false, has_failed: false };
        let channel = Channel { number, arguments, first: None, outcome };
        Ok(Channel { first: Some(channel.build()?), ..channel })
    }

    /// Each start needs a new pipeline: a used `splitmuxsink` would reopen its last segment, and so erase it.
    fn build(&self) -> Result<gst::Pipeline> {
        let Arguments { seconds, rate, properties, video, audio, .. } = self.arguments;
        let [video, audio] = [video, audio].map(|source| source.replace("{channel}", &(self.number - 1).to_string()));
        let (name, length, numer, denom) = (&self.outcome.name, seconds.nseconds(), rate.numer(), rate.denom());
        // MXF counts frames, so videorate and audiorate fill any gap. A cut falls between buffers, so the audio comes in
        // buffers of one frame, which can begin part of a sample early. The queues bridge two seconds of a stalled disk.
        // The inner bin puts the channel's name in every message.
        let queue = "queue max-size-buffers=0 max-size-bytes=0 max-size-time=2000000000";
        let line = format!(
            "pipeline.( bin.( name={name} \
             splitmuxsink name=segments muxer=htj2kmxfmux max-size-time={length} alignment-threshold=1000000 \
             {video} ! capsfilter name=video caps=\"video/x-raw(ANY)\" ! videorate \
                 ! capsfilter caps=\"video/x-raw(ANY),framerate={numer}/{denom}\" \
                 ! timecodestamper source=last-known drop-frame=true ! htj2kenc name=enc {properties} \
                 ! {queue} ! segments.video \
             {audio} ! capsfilter name=audio caps=audio/x-raw ! audioconvert dithering=none ! audiorate \
                 ! audio/x-raw,format=S24LE ! audiobuffersplit output-buffer-duration={denom}/{numer} \
                 ! {queue} ! segments.audio_0 ) )"
        );
        launch::parse(&[line]).with_context(|| name.clone())
    }

    /// Records until the sources end or `is_stopping` is set.
    pub fn run(mut self, monitor: &Mutex<Monitor>, is_stopping: &AtomicBool) -> Outcome {
        loop {
            let failed_at = match self.first.take().map_or_else(|| self.build(), Ok) {
                Ok(pipeline) => self.record(&pipeline, monitor, is_stopping),
                Err(error) => {
                    monitor.lock().unwrap().warn(&format!("{error:#}"));
                    Some(Instant::now())
                }
            };
            let Some(failed_at) = failed_at else { return self.outcome };
            self.outcome.has_failed = true;
            thread::sleep(RESTART_DELAY.saturating_sub(failed_at.elapsed()));
            if is_stopping.load(SeqCst) {
                return self.outcome;
            }
        }
    }

    /// Returns when the pipeline failed, if it did.
    fn record(
        &mut self,
        pipeline: &gst::Pipeline,
        monitor: &Mutex<Monitor>,
        is_stopping: &AtomicBool,
    ) -> Option<Instant> {
        let element = |name| pipeline.by_name(name).expect("an element of the channel's line");
        let segments = Segments::new(&element("segments"), &self.arguments.folder, &self.outcome.name);
        let fillers = [(Kind::Video, "video"), (Kind::Audio, "audio")]
            .map(|(kind, name)| Filler::new(kind, &element(name), self.arguments.rate));
        monitor.lock().unwrap().watch(pipeline);

        let paused = pipeline.set_state(State::Paused);
        let started = paused.and_then(|_| pipeline.set_state(State::Playing));
        if paused == Ok(StateChangeSuccess::NoPreroll) {
            self.outcome.is_live = true;
            fillers.iter().for_each(Filler::start);
        }
        let end = || {
            fillers.iter().for_each(Filler::end);
            runner::send_eos(pipeline);
        };
        let failed_at = self.watch(pipeline, monitor, is_stopping, started.is_err().then(Instant::now), end);
        fillers.iter().for_each(Filler::end);
        pipeline.set_state(State::Null).ok();
        segments.remove_empty();
        failed_at
    }

    /// Handles messages until the stream has ended. An error ends it as a signal does, which closes the segment.
    fn watch(
        &self,
        pipeline: &gst::Pipeline,
        monitor: &Mutex<Monitor>,
        is_stopping: &AtomicBool,
        mut failed_at: Option<Instant>,
        end: impl FnOnce(),
    ) -> Option<Instant> {
        let (bus, mut end) = (pipeline.bus().expect("a pipeline has a bus"), Some(end));
        let (mut drawn, mut is_reported) = (Instant::now(), false);
        while failed_at.is_none_or(|time| time.elapsed() < RESTART_DELAY) {
            if let Some(message) = bus.timed_pop(ClockTime::try_from(POLL).ok()) {
                monitor.lock().unwrap().handle(&message);
                if message.type_() == MessageType::Eos {
                    break;
                }
                // Later errors follow from the first.
                if let (Err(error), false) = (runner::react(pipeline, &message), is_reported) {
                    monitor.lock().unwrap().warn(&format!("{error:#}; {} starts again", self.outcome.name));
                    failed_at.get_or_insert_with(Instant::now);
                    is_reported = true;
                }
            }
            if let Some(end) = end.take_if(|_| failed_at.is_some() || is_stopping.load(SeqCst)) {
                end();
            }
            if drawn.elapsed() >= POLL * self.arguments.channels.min(5) {
                monitor.lock().unwrap().draw(pipeline);
                drawn = Instant::now();
            }
        }
        failed_at
    }
}

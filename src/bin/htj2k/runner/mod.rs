//! Plays a pipeline for any command, with the live table, the exports and a clean stop.
//!
//! A command flattens [`Options`] into its arguments, builds a pipeline and calls [`run`]. One that restarts pipelines,
//! or has several, passes their messages to a [`Monitor`] itself.

mod channel;
mod json;
mod monitor;
mod prometheus;
mod receiver;
mod screen;
mod signals;
mod summary;
mod table;
mod trace;
mod writer;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use gst::MessageView;
use gst::prelude::*;

pub use self::monitor::Monitor;
pub use self::receiver::DELAY_MESSAGE;
pub use self::signals::was_stopped;
use crate::{output, text};

const REFRESH: Duration = Duration::from_millis(200);
/// After an error the pipeline may be unable to end, so this is shorter than the wait after a signal.
const WAIT_AFTER_ERROR: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    /// Write a line of JSON for each report, warning and error; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write Chrome trace events for Perfetto, with a track for each slot
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Replace output files that exist
    #[arg(long)]
    pub overwrite: bool,
    /// Serve metrics at HOST:PORT; a bare port is on loopback
    #[arg(long, value_name = "ADDRESS")]
    prometheus: Option<String>,
    /// How long the stream may take to end after a signal
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    stop_timeout: u32,
    /// Print no table, status lines or summary
    #[arg(short, long)]
    quiet: bool,
    /// Print every bus message
    #[arg(short, long)]
    messages: bool,
    /// Print caps and other properties as they change
    #[arg(short, long)]
    verbose: bool,
}

/// Plays the pipeline until its end, an error or a signal. `Ok` means that all output is complete.
pub fn run(pipeline: &gst::Pipeline, options: &Options) -> Result<()> {
    let mut monitor = Monitor::new(options, output::files_of(pipeline.upcast_ref()))?;
    monitor.watch(pipeline);
    let for_signal = pipeline.clone();
    on_stop(options, move || send_eos(&for_signal))?;
    let played = play(pipeline, &mut monitor);
    let is_live = is_live(pipeline);
    let stopped = pipeline.set_state(gst::State::Null).map(drop).context("the pipeline does not stop");
    played.and(stopped).and(monitor.finish(is_live))
}

/// Calls `stop` at the first signal that asks the command to end.
pub fn on_stop(options: &Options, stop: impl FnOnce() + Send + 'static) -> Result<()> {
    signals::on_stop(Duration::from_secs(options.stop_timeout.into()), stop)
}

/// Until the pipeline's end or its first error. The caller stops it.
pub fn play(pipeline: &gst::Pipeline, monitor: &mut Monitor) -> Result<()> {
    let bus = pipeline.bus().expect("a pipeline has a bus");
    if let Err(refusal) = pipeline.set_state(gst::State::Playing) {
        let messages: Vec<_> = bus.iter().inspect(|message| monitor.handle(message)).collect();
        return Err(messages.iter().find_map(error_of).unwrap_or(refusal.into()));
    }
    let (mut drawn, mut failure) = (Instant::now(), None);
    loop {
        if let Some(message) = bus.timed_pop(gst::ClockTime::try_from(REFRESH).ok()) {
            monitor.handle(&message);
            if message.type_() == gst::MessageType::Eos {
                break;
            }
            // An error ends the stream as a signal does, so that what was accepted is kept.
            if let (Err(error), None) = (react(pipeline, &message), &failure) {
                failure = Some((error, Instant::now()));
                send_eos(pipeline);
            }
        }
        if let Some((_, since)) = &failure {
            let has_begun = pipeline.current_state() == gst::State::Playing || monitor.has_frames();
            if !has_begun || since.elapsed() > WAIT_AFTER_ERROR {
                break;
            }
        }
        if drawn.elapsed() >= REFRESH {
            monitor.read_receivers();
            monitor.draw(pipeline);
            drawn = Instant::now();
        }
    }
    failure.map_or(Ok(()), |(error, _)| Err(error))
}

/// Does what a message asks of the application.
pub fn react(pipeline: &gst::Pipeline, message: &gst::Message) -> Result<()> {
    match message.view() {
        MessageView::Latency(_) => {
            // This fails while an element is not ready, and that element asks again.
            pipeline.recalculate_latency().ok();
            Ok(())
        }
        MessageView::ClockLost(_) => {
            let restart = |state| pipeline.set_state(state).map(drop).context("the clock is lost");
            [gst::State::Paused, gst::State::Playing].into_iter().try_for_each(restart)
        }
        _ => error_of(message).map_or(Ok(()), Err),
    }
}

fn error_of(message: &gst::Message) -> Option<anyhow::Error> {
    (message.type_() == gst::MessageType::Error).then(|| anyhow!(text::describe(message).unwrap_or_default()))
}

/// Returns at once, though the event may wait for a source that is stuck.
pub fn send_eos(pipeline: &gst::Pipeline) {
    let pipeline = pipeline.clone();
    std::thread::spawn(move || pipeline.send_event(gst::event::Eos::new()));
}

/// Asks the sources, since the pipeline itself would say no where its sinks do not wait for the clock.
fn is_live(pipeline: &gst::Pipeline) -> bool {
    pipeline.iterate_sources().into_iter().flatten().any(|source| {
        let mut latency = gst::query::Latency::new();
        source.query(&mut latency) && latency.result().0
    })
}

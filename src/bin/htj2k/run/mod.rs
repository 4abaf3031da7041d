//! `htj2k run`: plays a pipeline, and hands its messages to the screen and the exports.

mod json;
mod outlet;
mod prometheus;
mod screen;
mod stop;
mod summary;
mod trace;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use gst::MessageView;
use gst::prelude::*;
use gsthtj2k::metrics::{Report, StatsReport};

use crate::tally::Tally;
use crate::text;

const REFRESH: Duration = Duration::from_millis(200);
/// After an error the pipeline may be unable to end, so this is shorter than the wait after a signal.
const WAIT_AFTER_ERROR: Duration = Duration::from_secs(3);

/// Runs a gst-launch line, and shows what its encoders report.
///
/// Ctrl-C and SIGTERM end the stream, so that files close whole.
#[derive(clap::Args)]
pub struct Arguments {
    /// Write a line of JSON for each report, warning and error; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write Chrome trace events for Perfetto, with a track for each slot
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Serve metrics at HOST:PORT; a bare port is on loopback
    #[arg(long, value_name = "ADDRESS")]
    prometheus: Option<String>,
    /// How long the stream may take to end after Ctrl-C or SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    stop_timeout: u32,
    /// As for gst-launch-1.0
    #[arg(required = true, trailing_var_arg = true)]
    pipeline: Vec<String>,
}

struct Encoder {
    element: gst::Object,
    name: String,
    tally: Tally,
}

struct Monitor {
    pipeline: gst::Pipeline,
    encoders: Vec<Encoder>,
    screen: screen::Screen,
    json: Option<json::Lines>,
    trace: Option<trace::Trace>,
    prometheus: Option<prometheus::Metrics>,
    /// The first failure, and when it came.
    failure: Option<(anyhow::Error, Instant)>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (json, trace) = (arguments.json.as_deref(), arguments.trace.as_deref());
    let pipeline = parse(&arguments.pipeline)?;
    let prometheus = arguments.prometheus.as_deref().map(prometheus::serve).transpose()?;
    let mut monitor = Monitor {
        encoders: Vec::new(),
        screen: screen::Screen::new(text::terminal_beside(&[json, trace])),
        json: json.map(json::Lines::create).transpose()?,
        trace: trace.map(trace::Trace::create).transpose()?,
        prometheus,
        failure: None,
        pipeline,
    };
    stop::on_signals(&monitor.pipeline, Duration::from_secs(arguments.stop_timeout.into()))?;
    monitor.play();
    monitor.finish()
}

fn parse(words: &[String]) -> Result<gst::Pipeline> {
    let flags = gst::ParseFlags::FATAL_ERRORS;
    let element = match words {
        [line] => gst::parse::launch_full(line, None, flags),
        _ => gst::parse::launchv_full(&words.iter().map(String::as_str).collect::<Vec<_>>(), None, flags),
    };
    element.context("wrong pipeline")?.downcast().map_err(|_| anyhow!("wrong pipeline: it has only one element"))
}

impl Monitor {
    fn play(&mut self) {
        let bus = self.pipeline.bus().expect("a pipeline has a bus");
        // Known from the start, so that the table keeps the line's order, and has those that post nothing.
        let found: Vec<_> = self.pipeline.iterate_recurse().into_iter().flatten().collect();
        // By name, since the element may come from an installed copy of the plugin.
        for element in found.iter().rev().filter(|element| element.type_().name() == "GstHtj2kEnc") {
            self.index_of(element.upcast_ref());
        }
        if let Err(refusal) = self.pipeline.set_state(gst::State::Playing) {
            bus.iter().for_each(|message| self.handle(&message));
            return self.fail_on(Err(refusal.into()));
        }
        let mut drawn = Instant::now();
        while !self.has_given_up() {
            match bus.timed_pop(gst::ClockTime::try_from(REFRESH).ok()) {
                Some(message) if message.type_() == gst::MessageType::Eos => return,
                Some(message) => self.handle(&message),
                None => {}
            }
            if drawn.elapsed() >= REFRESH {
                self.screen.draw(&self.encoders, &self.pipeline);
                drawn = Instant::now();
            }
        }
    }

    fn has_given_up(&self) -> bool {
        let Some((_, since)) = &self.failure else { return false };
        let has_begun = self.pipeline.current_state() == gst::State::Playing
            || self.encoders.iter().any(|encoder| encoder.tally.frames.count > 0);
        !has_begun || since.elapsed() > WAIT_AFTER_ERROR
    }

    /// A failure ends the stream as a signal does, so that what was accepted is kept.
    fn fail_on(&mut self, result: Result<()>) {
        if let (Err(error), None) = (result, &self.failure) {
            self.failure = Some((error, Instant::now()));
            stop::end_stream(&self.pipeline);
        }
    }

    fn handle(&mut self, message: &gst::Message) {
        let Some(source) = message.src() else { return };
        let result = match (Report::from_message(message), message.view()) {
            (Some(report), _) => self.take_report(source, report),
            (_, MessageView::Error(_) | MessageView::Warning(_) | MessageView::Info(_)) => self.take_complaint(message),
            (_, MessageView::Latency(_)) => {
                // This fails while a part is not ready, and that part asks again.
                self.pipeline.recalculate_latency().ok();
                Ok(())
            }
            (_, MessageView::ClockLost(_)) => {
                let restart = |state| self.pipeline.set_state(state).map(drop).context("the clock is lost");
                [gst::State::Paused, gst::State::Playing].into_iter().try_for_each(restart)
            }
            _ => Ok(()),
        };
        self.fail_on(result);
    }

    fn index_of(&mut self, element: &gst::Object) -> usize {
        self.encoders.iter().position(|encoder| encoder.element == *element).unwrap_or_else(|| {
            self.encoders.push(Encoder { element: element.clone(), name: text::name_of(element), tally: Tally::new() });
            self.encoders.len() - 1
        })
    }

    fn take_report(&mut self, source: &gst::Object, report: Report) -> Result<()> {
        let index = self.index_of(source);
        let encoder = &mut self.encoders[index];
        let written = self.json.as_mut().map_or(Ok(()), |json| json.report(&encoder.name, &report));
        let traced = match (&mut self.trace, &report) {
            (Some(trace), Report::Frame(frame)) => trace.frame(index, &encoder.name, frame),
            _ => Ok(()),
        };
        if let Some(metrics) = &self.prometheus {
            metrics.update(&encoder.name, &report);
        }
        let closes_interval = matches!(report, Report::Stats(_));
        encoder.tally.add(report);
        written.and(traced).and(if closes_interval { self.screen.interval(encoder) } else { Ok(()) })
    }

    fn take_complaint(&mut self, message: &gst::Message) -> Result<()> {
        let complaint = text::complaint(message).unwrap_or_default();
        let written = self.json.as_mut().map_or(Ok(()), |json| json.complaint(message));
        match message.type_() {
            gst::MessageType::Error => return Err(anyhow!(complaint)),
            gst::MessageType::Warning => self.screen.warn(&complaint),
            _ => self.screen.say(&complaint)?,
        }
        written
    }

    fn finish(mut self) -> Result<()> {
        // The pipeline itself would say no where its sinks do not wait for the clock.
        let is_live = self.pipeline.iterate_sources().into_iter().flatten().any(|source| {
            let mut latency = gst::query::Latency::new();
            source.query(&mut latency) && latency.result().0
        });
        let stopped = self.pipeline.set_state(gst::State::Null).map(drop).context("the pipeline does not stop");
        for Encoder { element, tally, .. } in &mut self.encoders {
            // The property is there even where the messages are off.
            tally.stats = StatsReport::from_structure(&element.property::<gst::Structure>("stats")).unwrap_or_default();
        }
        let shown = self.screen.close(&summary::summary(&self.encoders, is_live));
        let closed = self.trace.map_or(Ok(()), trace::Trace::close).and(self.json.map_or(Ok(()), json::Lines::close));
        self.failure.map_or(Ok(()), |(error, _)| Err(error)).and(stopped).and(closed).and(shown)
    }
}

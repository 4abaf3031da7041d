//! Passes bus messages on to the screen and the exports. Nothing here waits for a reader or ends the stream.

use std::path::PathBuf;

use anyhow::Result;
use gst::MessageView;
use gst::prelude::*;
use gsthtj2k::metrics::Report;

use super::channel::Channel;
use super::receiver::{DELAY_MESSAGE, Receiver};
use super::screen::Screen;
use super::table::Row;
use super::writer::Writer;
use super::{Options, json, prometheus, summary, trace};
use crate::output::Outputs;
use crate::{launch, text};

pub struct Monitor {
    channels: Vec<Channel>,
    receivers: Vec<Receiver>,
    screen: Screen,
    json: Option<json::Lines>,
    trace: Option<trace::Trace>,
    prometheus: Option<prometheus::Metrics>,
    prints_messages: bool,
    prints_properties: bool,
    /// The first failure of an export, which is returned at the end.
    export_error: Option<anyhow::Error>,
}

impl Monitor {
    /// `in_use` are the files that the pipelines read or write.
    pub fn new(options: &Options, in_use: Vec<PathBuf>) -> Result<Monitor> {
        let prometheus = options.prometheus.as_deref().map(prometheus::serve).transpose()?;
        let mut outputs = Outputs::new(in_use, options.overwrite);
        let mut open = |path: &PathBuf| outputs.create(path).map(|file| Writer::new(path, file));
        Ok(Monitor {
            channels: Vec::new(),
            receivers: Vec::new(),
            json: options.json.as_ref().map(&mut open).transpose()?.map(json::Lines::new),
            trace: options.trace.as_ref().map(&mut open).transpose()?.map(trace::Trace::new).transpose()?,
            screen: Screen::new(outputs.terminal(), options.quiet),
            prometheus,
            prints_messages: options.messages,
            prints_properties: options.verbose,
            export_error: None,
        })
    }

    /// Call before the pipeline starts, so that the table keeps its order and has the encoders that post nothing.
    pub fn watch(&mut self, pipeline: &gst::Pipeline) {
        for element in launch::elements(pipeline) {
            if is_made_by(&element, "htj2kenc") || is_made_by(&element, "htj2kdec") {
                self.index_of(element.upcast_ref());
            }
            ask_for_frame_messages(&element);
            self.receivers.extend(is_made_by(&element, "rtpj2kscldepay").then(|| Receiver::new(element)));
        }
        pipeline.connect_deep_element_added(|_, _, element| ask_for_frame_messages(element));
        if self.prints_properties {
            // The watch lasts as long as the pipeline.
            let _ = pipeline.add_property_deep_notify_watch(None, true);
        }
    }

    pub fn has_frames(&self) -> bool {
        self.channels.iter().any(|channel| channel.totals.frames.count > 0)
    }

    /// Passes on the counts of each RTP receiver whose interval is over.
    pub fn read_receivers(&mut self) {
        let mut written = Ok(());
        for receiver in self.receivers.iter_mut().filter(|receiver| receiver.is_due()) {
            receiver.read();
            self.screen.interval(&Row::of_receiver(receiver));
            self.prometheus.iter().for_each(|metrics| metrics.update_receiver(&receiver.name, &receiver.stats));
            written =
                written.and(self.json.as_mut().map_or(Ok(()), |json| json.report(&receiver.name, &receiver.stats)));
        }
        self.check_export(written);
    }

    pub fn draw(&self, pipeline: &gst::Pipeline) {
        let rows = self.channels.iter().map(Row::of_channel).chain(self.receivers.iter().map(Row::of_receiver));
        self.screen.draw(rows, pipeline);
    }

    /// An error message goes only to the exports: the caller decides what it means.
    pub fn handle(&mut self, message: &gst::Message) {
        let Some(source) = message.src() else { return };
        match message.view() {
            MessageView::PropertyNotify(change) => self.screen.print(&text::property_change(change)),
            _ if self.prints_messages => self.screen.print(&text::bus_message(message)),
            _ => {}
        }
        if let Some(report) = Report::from_message(message) {
            return self.add_report(source, report);
        }
        if let Some(report) = message.structure().filter(|report| report.has_name(DELAY_MESSAGE)) {
            self.receivers
                .iter_mut()
                .filter(|receiver| receiver.element == *source)
                .for_each(|own| own.add_delay(report));
        }
        let written = self.json.as_mut().map_or(Ok(()), |json| json.notice(message));
        self.check_export(written);
        match message.type_() {
            gst::MessageType::Warning => self.screen.warn(&text::describe(message).unwrap_or_default()),
            gst::MessageType::Info => self.screen.status(&text::describe(message).unwrap_or_default()),
            _ => {}
        }
    }

    /// Prints a line unless `--quiet` is given.
    pub fn status(&self, text: &str) {
        self.screen.status(text);
    }

    pub fn warn(&self, text: &str) {
        self.screen.warn(text);
    }

    /// For pipelines that run one after another: empties the table, after a summary if one is wanted.
    pub fn end_run(&mut self, with_summary: bool) {
        let mut channels = std::mem::take(&mut self.channels);
        channels.iter_mut().for_each(|Channel { element, totals, .. }| totals.read_stats(element));
        summary::summary(&channels, false).lines().filter(|_| with_summary).for_each(|line| self.status(line));
    }

    /// Prints the summary and closes the exports. Call it after the pipelines have stopped.
    pub fn finish(mut self, is_live: bool) -> Result<()> {
        self.channels.iter_mut().for_each(|Channel { element, totals, .. }| totals.read_stats(element));
        self.receivers.iter_mut().for_each(Receiver::read);
        self.screen.close(summary::summary(&self.channels, is_live) + &summary::of_receivers(&self.receivers));
        let closed = self.trace.map_or(Ok(()), trace::Trace::close).and(self.json.map_or(Ok(()), json::Lines::close));
        self.export_error.map_or(closed, Err)
    }

    fn index_of(&mut self, element: &gst::Object) -> usize {
        self.channels.iter().position(|channel| channel.element == *element).unwrap_or_else(|| {
            // A pipeline that has been built anew takes the row of the one before.
            let new = Channel::new(element);
            let index = self.channels.iter().position(|old| old.name == new.name).unwrap_or(self.channels.len());
            self.channels.splice(index..self.channels.len().min(index + 1), [new]);
            index
        })
    }

    fn add_report(&mut self, source: &gst::Object, report: Report) {
        let index = self.index_of(source);
        let channel = &mut self.channels[index];
        let written = self.json.as_mut().map_or(Ok(()), |json| json.report(&channel.name, &report));
        let traced = match (&mut self.trace, report.frame()) {
            (Some(trace), Some(frame)) => trace.frame(index, &channel.name, frame, report.is_from_decoder()),
            _ => Ok(()),
        };
        if let Some(metrics) = &self.prometheus {
            metrics.update(&channel.name, &report);
        }
        channel.totals.add(&report);
        if channel.totals.has_frames() {
            channel.find_neighbours();
        }
        if report.stats().is_some() {
            self.screen.interval(&Row::of_channel(channel));
        }
        self.check_export(written);
        self.check_export(traced);
    }

    /// The video matters more than its metrics, so the stream goes on.
    fn check_export(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.screen.warn(&format!("{error:#}; the stream goes on"));
            self.export_error.get_or_insert(error);
        }
    }
}

fn is_made_by(element: &gst::Element, factory_name: &str) -> bool {
    element.factory().is_some_and(|factory| factory.name() == factory_name)
}

/// A decoder posts them only when asked, and stage times and latencies come from them.
fn ask_for_frame_messages(element: &gst::Element) {
    if is_made_by(element, "htj2kdec") {
        element.set_property("post-messages", true);
    }
}

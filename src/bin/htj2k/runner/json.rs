//! `--json`: a line for each report, warning and error.

use anyhow::Result;
use serde::Serialize;

use super::writer::Writer;
use crate::text;

pub struct Lines(Writer);

#[derive(Serialize)]
struct Line<'a, T> {
    element: &'a str,
    #[serde(flatten)]
    fields: T,
}

impl Lines {
    pub fn new(writer: Writer) -> Lines {
        Lines(writer)
    }

    pub fn report(&mut self, element: &str, report: &impl Serialize) -> Result<()> {
        self.write(element, report)
    }

    /// Writes an error, warning or info message, and ignores any other.
    pub fn notice(&mut self, message: &gst::Message) -> Result<()> {
        let (kind, error, debug) = match message.view() {
            gst::MessageView::Error(error) => ("error", error.error(), error.debug()),
            gst::MessageView::Warning(warning) => ("warning", warning.error(), warning.debug()),
            gst::MessageView::Info(info) => ("info", info.error(), info.debug()),
            _ => return Ok(()),
        };
        let fields = serde_json::json!({ "message": kind, "text": error.message(), "debug": debug.as_deref() });
        self.write(&message.src().map(text::name_of).unwrap_or_default(), fields)
    }

    pub fn close(self) -> Result<()> {
        self.0.close(String::new())
    }

    fn write(&mut self, element: &str, fields: impl Serialize) -> Result<()> {
        self.0.send(serde_json::to_string(&Line { element, fields })? + "\n")
    }
}

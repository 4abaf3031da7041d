//! An element's debug category, and a `tracing` subscriber that writes to it.

use std::io;

use gst::DebugLevel;
use gst::prelude::*;
use tracing::{Dispatch, Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

pub struct Log {
    pub category: gst::DebugCategory,
    dispatch: Dispatch,
}

impl Log {
    pub fn new(name: &str, description: &str) -> Log {
        let category = gst::DebugCategory::new(name, gst::DebugColorFlags::empty(), Some(description));
        // Asked each time, since the threshold can change while playing.
        let wanted =
            tracing_subscriber::filter::dynamic_filter_fn(move |call, _| category.above_threshold(level_of(call)));
        let writer = Line { category, level: DebugLevel::Log, file: "".into(), number: 0 };
        let lines =
            tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false).with_ansi(false);
        Log {
            category,
            dispatch: tracing_subscriber::registry().with(lines.with_writer(writer).with_filter(wanted)).into(),
        }
    }

    /// Runs `work` with `tracing` going to the category. The host's own subscriber is left alone.
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        tracing::dispatcher::with_default(&self.dispatch, work)
    }
}

fn level_of(call: &Metadata) -> DebugLevel {
    match *call.level() {
        Level::ERROR => DebugLevel::Error,
        Level::WARN => DebugLevel::Warning,
        Level::INFO => DebugLevel::Info,
        Level::DEBUG => DebugLevel::Debug,
        Level::TRACE => DebugLevel::Log,
    }
}

/// Takes one event, which the layer writes in one call.
#[derive(Clone)]
struct Line {
    category: gst::DebugCategory,
    level: DebugLevel,
    file: gst::glib::GString,
    number: u32,
}

impl MakeWriter<'_> for Line {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        self.clone()
    }

    fn make_writer_for(&self, call: &Metadata) -> Line {
        let (file, number) = (call.file().unwrap_or_default().into(), call.line().unwrap_or(0));
        Line { category: self.category, level: level_of(call), file, number }
    }
}

impl io::Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (Line { category, level, file, number }, text) = (&*self, String::from_utf8_lossy(bytes));
        category.log(None::<&gst::Object>, *level, file.as_gstr(), "", *number, format_args!("{}", text.trim_end()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

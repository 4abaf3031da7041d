//! The `htj2kenc` debug category, and the way from `tracing` into it.

use std::io;
use std::sync::LazyLock;

use gst::DebugLevel;
use gst::prelude::*;
use tracing::{Dispatch, Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

pub static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new("htj2kenc", gst::DebugColorFlags::empty(), Some("High-Throughput JPEG 2000 encoder"))
});

/// Runs `work` with `tracing` going to the category. The host's own subscriber is left alone.
pub fn with_tracing<T>(work: impl FnOnce() -> T) -> T {
    static DISPATCH: LazyLock<Dispatch> = LazyLock::new(|| {
        // Asked each time, since the threshold can change while playing.
        let wanted = tracing_subscriber::filter::dynamic_filter_fn(|call, _| CAT.above_threshold(level_of(call)));
        let lines = tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false);
        tracing_subscriber::registry()
            .with(lines.with_ansi(false).with_writer(Line::default()).with_filter(wanted))
            .into()
    });
    tracing::dispatcher::with_default(&DISPATCH, work)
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
#[derive(Default)]
struct Line {
    level: Option<DebugLevel>,
    file: gst::glib::GString,
    number: u32,
}

impl MakeWriter<'_> for Line {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line::default()
    }

    fn make_writer_for(&self, call: &Metadata) -> Line {
        Line {
            level: Some(level_of(call)),
            file: call.file().unwrap_or_default().into(),
            number: call.line().unwrap_or(0),
        }
    }
}

impl io::Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (level, text) = (self.level.unwrap_or(DebugLevel::Log), String::from_utf8_lossy(bytes));
        CAT.log(None::<&gst::Object>, level, self.file.as_gstr(), "", self.number, format_args!("{}", text.trim_end()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

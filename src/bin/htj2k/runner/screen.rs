//! A live table and a progress bar on a terminal, and plain lines elsewhere.
//!
//! Threads of its own do the printing, so a reader that stalls or leaves affects neither the stream nor the exports.

use std::io::Write;
use std::time::Duration;

use console::Term;
use crossbeam_channel::{Receiver, Sender, bounded};
use gst::ClockTime;
use gst::prelude::*;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::table::{self, Row};
use super::writer::MAX_QUEUED;
use crate::text::printable;

/// The progress bar, and a line for the cursor.
const LINES_BELOW_TABLE: usize = 2;
/// At the end, a reader that takes nothing for this long is not waited for.
const READER_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Screen {
    terminal: Term,
    /// Only on a terminal.
    bar: Option<ProgressBar>,
    is_quiet: bool,
    status: Printer,
    /// Apart from the status, since standard error may be read while standard output is not.
    warnings: Printer,
}

impl Screen {
    pub fn new(terminal: Term, is_quiet: bool) -> Screen {
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::term(terminal.clone(), 20));
        let bar = Some(bar).filter(|bar| !is_quiet && !bar.is_hidden());
        Screen { terminal, bar, is_quiet, status: Printer::new(), warnings: Printer::new() }
    }

    pub fn draw(&self, rows: impl Iterator<Item = Row>, pipeline: &gst::Pipeline) {
        let Some(bar) = self.bar.clone().filter(|_| self.status.jobs.is_empty()) else { return };
        let (height, width) = self.terminal.size();
        let size = (usize::from(height).saturating_sub(LINES_BELOW_TABLE), width.into());
        let has_colour = self.terminal.features().colors_supported();
        let lines = table::lines(rows.collect(), size, has_colour);
        let position = pipeline.query_position::<ClockTime>().unwrap_or_default();
        let duration = pipeline.query_duration::<ClockTime>().filter(|duration| !duration.is_zero());
        let (template, times) = match duration {
            Some(duration) => {
                ("{msg}\n{wide_bar} {percent:>3}% {prefix}, {eta} left", format!("{position:.0} of {duration:.0}"))
            }
            None => ("{msg}\n{prefix}", format!("{position:.0}")),
        };
        self.status.send(move || {
            bar.set_style(ProgressStyle::with_template(template).expect("a legal template"));
            bar.update(|state| {
                state.set_len(duration.unwrap_or_default().mseconds());
                state.set_pos(position.mseconds());
            });
            bar.set_prefix(times);
            bar.set_message(lines.join("\n"));
        });
    }

    /// Prints a row's latest interval as a line, where there is no table.
    pub fn interval(&self, row: &Row) {
        if self.bar.is_none() {
            self.status(&row.line());
        }
    }

    /// Prints a line unless `--quiet` is given.
    pub fn status(&self, text: &str) {
        if !self.is_quiet {
            self.print(text);
        }
    }

    pub fn print(&self, text: &str) {
        self.print_above_table(&self.status, self.terminal.clone(), text);
    }

    pub fn warn(&self, text: &str) {
        self.print_above_table(&self.warnings, Term::stderr(), &format!("warning: {text}"));
    }

    fn print_above_table(&self, printer: &Printer, mut terminal: Term, text: &str) {
        let (bar, line) = (self.bar.clone(), printable(text) + "\n");
        let mut write = move || _ = terminal.write_all(line.as_bytes());
        printer.send(move || match bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        });
    }

    pub fn close(self, summary: String) {
        let Screen { terminal, bar, is_quiet, status, warnings } = self;
        warnings.close(|| {});
        status.close(move || {
            bar.inspect(ProgressBar::finish_and_clear);
            if !is_quiet {
                terminal.write_str(&summary).ok();
            }
        });
    }
}

/// A thread that runs print jobs in order.
struct Printer {
    jobs: Sender<Box<dyn FnOnce() + Send>>,
    /// Signalled after each job, and disconnected after the last.
    progress: Receiver<()>,
}

impl Printer {
    fn new() -> Printer {
        let ((jobs, queue), (done, progress)) = (bounded::<Box<dyn FnOnce() + Send>>(MAX_QUEUED), bounded(1));
        std::thread::spawn(move || {
            for job in queue {
                job();
                done.try_send(()).ok();
            }
        });
        Printer { jobs, progress }
    }

    /// Drops the job if the queue is full.
    fn send(&self, job: impl FnOnce() + Send + 'static) {
        self.jobs.try_send(Box::new(job)).ok();
    }

    /// Adds a last job, and waits as long as the reader keeps reading.
    fn close(self, last: impl FnOnce() + Send + 'static) {
        let Printer { jobs, progress } = self;
        if jobs.send_timeout(Box::new(last), READER_TIMEOUT).is_ok() {
            drop(jobs);
            while progress.recv_timeout(READER_TIMEOUT).is_ok() {}
        }
    }
}

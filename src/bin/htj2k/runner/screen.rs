//! A live table and a progress bar on a terminal, and plain lines elsewhere.
//!
//! Threads of its own do the printing, so a reader that stalls or leaves affects neither the stream nor the exports.

use std::io::Write;
use std::time::Duration;

use console::{Term, truncate_str};
use crossbeam_channel::{Receiver, Sender, bounded};
use gst::ClockTime;
use gst::prelude::*;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::monitor::Encoder;
use super::writer::MAX_QUEUED;
use crate::text::{self, figure, printable};

const HEADER: [&str; 8] = ["encoder", "on", "fps", "Mbit/s", "p50 ms", "p99 ms", "limit", "stages"];
const MAX_NAME_WIDTH: usize = 16;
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

    pub fn draw(&self, encoders: &[Encoder], pipeline: &gst::Pipeline) {
        let Some(bar) = self.bar.clone().filter(|_| self.status.jobs.is_empty()) else { return };
        let width = usize::from(self.terminal.size().1);
        let table = text::table(&HEADER, 2..6, encoders.iter().map(row));
        let lines: Vec<_> = table.lines().map(|line| fitted(line, width)).collect();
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

    /// Prints the encoder's latest interval as a line, where there is no table.
    pub fn interval(&self, encoder: &Encoder) {
        if self.bar.is_none() {
            let cells = HEADER.iter().zip(row(encoder)).skip(1).map(|(title, cell)| format!("{title} {cell}"));
            self.status(&format!("{}: {}", encoder.name, cells.collect::<Vec<_>>().join("; ")));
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

fn row(Encoder { name, totals, .. }: &Encoder) -> Vec<String> {
    let stats = &totals.stats;
    let mut cells = vec![truncate_str(&printable(name), MAX_NAME_WIDTH, "…").into()];
    if stats.utc_ns > 0 {
        cells.push(stats.backend.to_string());
        cells.extend(
            [stats.fps, stats.bitrate / 1e3, stats.latency_p50_us / 1e3, stats.latency_p99_us / 1e3].map(figure),
        );
        cells.extend([stats.bottleneck.to_string(), totals.recent.stage_shares()]);
    }
    cells
}

/// Without the shortest stages, as far as they do not fit.
fn fitted(mut line: &str, width: usize) -> String {
    while let Some((rest, _)) = line.rsplit_once("%, ").filter(|_| console::measure_text_width(line) > width) {
        line = &line[..=rest.len()];
    }
    truncate_str(line, width, "…").into()
}

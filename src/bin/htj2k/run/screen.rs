//! A live table and a progress bar on a terminal, and plain lines elsewhere.

use std::io::Write;

use anyhow::{Context, Result};
use console::{Term, truncate_str};
use gst::ClockTime;
use gst::prelude::*;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::Encoder;
use crate::text::{self, CANNOT_PRINT, figure, printable};

const HEADER: [&str; 8] = ["encoder", "on", "fps", "Mbit/s", "p50 ms", "p99 ms", "limit", "stages"];
const WIDEST_NAME: usize = 16;

pub struct Screen {
    terminal: Term,
    live: ProgressBar,
}

impl Screen {
    pub fn new(terminal: Term) -> Screen {
        Screen { live: ProgressBar::with_draw_target(None, ProgressDrawTarget::term(terminal.clone(), 20)), terminal }
    }

    pub fn draw(&self, encoders: &[Encoder], pipeline: &gst::Pipeline) {
        if self.live.is_hidden() {
            return;
        }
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
        self.live.set_style(ProgressStyle::with_template(template).expect("a legal template"));
        self.live.update(|state| {
            state.set_len(duration.unwrap_or_default().mseconds());
            state.set_pos(position.mseconds());
        });
        self.live.set_prefix(times);
        self.live.set_message(lines.join("\n"));
    }

    /// The encoder has closed an interval.
    pub fn interval(&self, encoder: &Encoder) -> Result<()> {
        if !self.live.is_hidden() {
            return Ok(());
        }
        let cells = HEADER.iter().zip(row(encoder)).skip(1).map(|(title, cell)| format!("{title} {cell}"));
        self.say(&format!("{}: {}", encoder.name, cells.collect::<Vec<_>>().join("; ")))
    }

    /// Above the table.
    pub fn say(&self, text: &str) -> Result<()> {
        self.live.suspend(|| self.terminal.write_line(&printable(text))).context(CANNOT_PRINT)
    }

    /// On standard error.
    pub fn warn(&self, text: &str) {
        self.live.suspend(|| writeln!(std::io::stderr(), "warning: {}", printable(text)).ok());
    }

    pub fn close(&self, summary: &str) -> Result<()> {
        self.live.finish_and_clear();
        self.terminal.write_str(summary).context(CANNOT_PRINT)
    }
}

fn row(Encoder { name, tally, .. }: &Encoder) -> Vec<String> {
    let stats = &tally.stats;
    let mut cells = vec![truncate_str(&printable(name), WIDEST_NAME, "…").into()];
    if stats.utc_ns > 0 {
        cells.push(stats.backend.to_string());
        cells.extend(
            [stats.fps, stats.bitrate / 1e3, stats.latency_p50_us / 1e3, stats.latency_p99_us / 1e3].map(figure),
        );
        cells.extend([stats.bottleneck.to_string(), tally.recent.stage_shares()]);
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

//! The live table: what an operator must see first is on the left, and what does not fit is left out from the right.

use console::{Style, measure_text_width, truncate_str};
use gsthtj2k::metrics::State;
use itertools::Itertools;

use super::channel::Channel;
use super::receiver::Receiver;
use crate::text::{self, figure, printable};

const CHANNEL_TITLES: [&str; 11] =
    ["channel", "state", "fps", "Mbit/s", "PSNR", "p99 ms", "late", "missing", "on", "limit", "stages"];
const RECEIVER_TITLES: [&str; 8] =
    ["receiver", "state", "fps", "packets lost", "concealed", "dropped", "missing", "delay ms"];
/// The columns of figures, in both.
const FIGURES: std::ops::Range<usize> = 2..8;
const MAX_NAME_WIDTH: usize = 16;
/// Below this most pictures show their errors plainly. The alert rules use the same figure.
const POOR_PSNR: f64 = 32.0;

pub struct Row {
    name: String,
    /// The cells behind the name.
    cells: Vec<String>,
    titles: &'static [&'static str],
    needs_attention: bool,
}

impl Row {
    pub fn of_channel(Channel { name, totals, .. }: &Channel) -> Row {
        let stats = &totals.stats;
        let has_psnr = totals.decoder.is_none() && stats.min_psnr > 0.0;
        let (damaged, skipped) = totals.decoder.as_ref().map_or((0, 0), |own| (own.frames_damaged, own.frames_skipped));
        let state = match stats.state {
            State::Ok if has_psnr && stats.mean_psnr < POOR_PSNR => "poor",
            State::Ok if damaged > totals.damaged_before => "damaged",
            state => state.name(),
        };
        let mut cells = vec![state.to_owned()];
        if stats.utc_ns > 0 {
            let psnr = match stats.min_psnr {
                _ if !has_psnr => "-".into(),
                100.0.. => "exact".into(),
                _ => format!("{:.1}", stats.mean_psnr),
            };
            cells.extend([figure(stats.fps), figure(stats.bitrate / 1e3), psnr, figure(stats.latency_p99_us / 1e3)]);
            cells.extend([stats.late_frames + skipped, stats.frames_missing].map(|count| count.to_string()));
            cells.extend([stats.backend.to_string(), stats.bottleneck.to_string(), totals.recent.stage_shares()]);
        }
        Row::new(name, cells, &CHANNEL_TITLES)
    }

    pub fn of_receiver(Receiver { name, stats, .. }: &Receiver) -> Row {
        let mut cells = vec![stats.state.to_owned(), figure(stats.fps)];
        let counts = [stats.packets_lost, stats.frames_concealed, stats.frames_dropped, stats.frames_missing];
        cells.extend(counts.map(|count| count.to_string()));
        cells.push(stats.delay_us.map_or("-".into(), |delay| figure(delay / 1e3)));
        Row::new(name, cells, &RECEIVER_TITLES)
    }

    fn new(name: &str, cells: Vec<String>, titles: &'static [&'static str]) -> Row {
        let needs_attention = !matches!(cells[0].as_str(), "ok" | "starting" | "ended");
        Row { name: name.into(), cells, titles, needs_attention }
    }

    /// For where there is no terminal.
    pub fn line(&self) -> String {
        let cells = self.titles[1..].iter().zip(&self.cells).map(|(title, cell)| format!("{title} {cell}"));
        format!("{}: {}", self.name, cells.format("; "))
    }

    fn name_cell(&self) -> String {
        truncate_str(&printable(&self.name), MAX_NAME_WIDTH, "…").into()
    }

    /// The style is put on afterwards, since the table would count its codes as text.
    fn coloured(&self, line: &str, state_column: usize, has_colour: bool) -> String {
        let style = match self.cells[0].as_str() {
            "ok" => Style::new().green(),
            _ if self.needs_attention => Style::new().red().bold(),
            _ => Style::new().dim(),
        };
        let (name, rest) = line.split_at(truncate_str(line, state_column, "").len());
        let state = &self.cells[0];
        name.to_owned() + &rest.replacen(state, &style.force_styling(has_colour).apply_to(state).to_string(), 1)
    }
}

/// The lines for a terminal of this size. Where the rows do not all fit, those that need attention come first.
pub fn lines(mut rows: Vec<Row>, (height, width): (usize, usize), has_colour: bool) -> Vec<String> {
    let headers = rows.iter().map(|row| row.titles).unique().count();
    let mut hidden = Vec::new();
    if rows.len() + headers > height {
        rows.sort_by_key(|row| !row.needs_attention);
        hidden = rows.split_off(height.saturating_sub(headers + 1));
    }
    let mut lines = Vec::new();
    for titles in [&CHANNEL_TITLES[..], &RECEIVER_TITLES] {
        let own: Vec<_> = rows.iter().filter(|row| row.titles == titles).collect();
        lines.extend((!own.is_empty()).then(|| section(titles, &own, width, has_colour)).into_iter().flatten());
    }
    if !hidden.is_empty() {
        let states = hidden.iter().map(|row| &row.cells[0]).counts().into_iter().sorted();
        let more = format!(
            "and {} more: {}",
            hidden.len(),
            states.map(|(state, count)| format!("{count} {state}")).format(", ")
        );
        lines.push(truncate_str(&more, width, "…").into());
    }
    lines
}

fn section(titles: &[&str], rows: &[&Row], width: usize, has_colour: bool) -> Vec<String> {
    let table = |columns: usize| {
        let cells = |row: &&Row| [row.name_cell()].into_iter().chain(row.cells.iter().cloned()).take(columns).collect();
        text::table(&titles[..columns], FIGURES, rows.iter().map(cells))
    };
    let fitting =
        (3..=titles.len()).rev().map(table).find(|table| table.lines().all(|line| measure_text_width(line) <= width));
    let table = fitting.unwrap_or_else(|| table(2));
    let mut lines = table.lines().map(|line| truncate_str(line, width, "…").into_owned());
    let header = lines.next().unwrap_or_default();
    let state_column = header.find(titles[1]).unwrap_or_default();
    [header]
        .into_iter()
        .chain(lines.zip(rows).map(|(line, row)| row.coloured(&line, state_column, has_colour)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(index: usize, state: &str) -> Row {
        let cells = [state, "59.9", "1234", "47.2", "12.3", "0", "0", "cuda", "downstream", "dwt 60%, ht-encode 40%"];
        Row::new(&format!("ok-camera-with-a-long-name-{index}"), cells.map(Into::into).into(), &CHANNEL_TITLES)
    }

    #[test]
    fn forty_channels_fit_a_small_terminal_with_the_faults_first() {
        let rows = || (0..40).map(|index| row(index, if index == 37 { "no-input" } else { "ok" })).collect();
        let small = lines(rows(), (22, 80), true);
        assert!(small.len() == 22 && small.iter().all(|line| measure_text_width(line) <= 80), "{small:#?}");
        assert!(small[1].contains("\x1b[31m\x1b[1mno-input") && small[2].starts_with("ok-camera"), "{small:#?}");
        assert_eq!((small[0].contains("missing"), small[0].contains("stages")), (true, false));
        assert_eq!(small[21], "and 20 more: 20 ok");

        let large = lines(rows(), (60, 140), false);
        assert!(large.len() == 41 && large[38].contains("no-input") && large[1].ends_with("40%"), "{large:#?}");
    }
}

//! `htj2k bench --live`: how many channels keep real time, when all their frames arrive at the same instant.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use console::Term;
use gsthtj2k::metrics::Bottleneck;
use serde::Serialize;

use super::feeder::{Feeder, Punctuality};
use super::pipeline::{BenchPipeline, Clip, Source, prepare_clip};
use super::scenario::{Memory, Scenario};
use super::{Arguments, CANNOT_PRINT};
use crate::text::{field, figure};

const MAX_CHANNELS: usize = 512;
/// Lets every feeder's thread start before its first frame is due.
const LEAD_TIME: Duration = Duration::from_millis(50);

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct LiveEntry {
    label: String,
    element: &'static str,
    rate: u32,
    backend: String,
    device: String,
    bits_per_pixel: f64,
    /// The most channels that a trial has held.
    channels: usize,
    trials: Vec<Trial>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Trial {
    channels: usize,
    frames: usize,
    late_frames: usize,
    frames_missing: usize,
    longest_ms: f64,
    bottleneck: Bottleneck,
}

impl Trial {
    fn holds(&self) -> bool {
        self.late_frames + self.frames_missing == 0
    }
}

struct Channels<'a> {
    scenario: &'a Scenario,
    arguments: &'a Arguments,
    clip: Clip,
    feeders: Vec<Feeder>,
    bench: BenchPipeline,
}

pub fn measure(scenario: &Scenario, source: &Source, arguments: &Arguments, terminal: &Term) -> Result<LiveEntry> {
    let clip = prepare_clip(scenario, source, arguments)?;
    let bench = BenchPipeline::empty(clip.context.as_ref())?;
    let (mut channels, mut trials) = (Channels { scenario, arguments, clip, feeders: Vec::new(), bench }, Vec::new());
    let mut holds = |count: usize| {
        let trial = channels.trial(count)?;
        let Trial { late_frames: late, frames_missing: missing, frames, bottleneck, .. } = trial;
        let longest = figure(trial.longest_ms);
        let outcome = match trial.holds() {
            true => format!("on time, and {longest} ms at the longest"),
            false => format!(
                "{late} late and {missing} missing of {frames}, {longest} ms at the longest; limit: {bottleneck}"
            ),
        };
        terminal.write_str(&field(&format!("x{count}"), &outcome)).context(CANNOT_PRINT)?;
        trials.push(trial);
        Ok(late + missing == 0)
    };
    if arguments.encoders.is_empty() {
        search(holds)?;
    } else {
        arguments.encoders.iter().try_for_each(|&count| holds(count as usize).map(drop))?;
    }
    let stats = channels.bench.stats()?;
    let entry = LiveEntry {
        label: scenario.label(),
        element: scenario.element(),
        rate: scenario.rate,
        backend: stats.backend.into(),
        device: stats.device.into(),
        bits_per_pixel: channels.clip.coded_bytes * 8.0 / scenario.size.area() as f64,
        channels: trials.iter().filter(|trial| trial.holds()).map(|trial| trial.channels).max().unwrap_or(0),
        trials,
    };
    let LiveEntry { channels, element, rate, backend, device, bits_per_pixel, .. } = &entry;
    let held = format!("{channels} x {element} at {rate} fps and {} bit/pixel", figure(*bits_per_pixel));
    terminal
        .write_str(&(field("holds", &held) + &field("on", &format!("{backend} ({device})"))))
        .context(CANNOT_PRINT)?;
    Ok(entry)
}

/// Doubles the count until it fails, and then halves the gap, to within 3%.
fn search(mut holds: impl FnMut(usize) -> Result<bool>) -> Result<()> {
    let (mut most, mut failed) = (0, None);
    while most < MAX_CHANNELS && failed.is_none_or(|failed: usize| failed - most > (most / 32).max(1)) {
        let count = failed.map_or((2 * most).max(1), |failed| most.midpoint(failed));
        if holds(count)? { most = count } else { failed = Some(count) }
    }
    Ok(())
}

impl Channels<'_> {
    fn add(&mut self) -> Result<()> {
        let index = self.feeders.len();
        // In host memory each has a frame of its own, since a shared one would come from the CPU's cache.
        let frame = &self.clip.frames[index % self.clip.frames.len()];
        let frame = if self.scenario.input_memory() == Memory::Pageable { frame.copy_deep()? } else { frame.clone() };
        // The first is not live, so that it waits for any kernels to compile.
        self.feeders.push(self.bench.add(self.scenario, &self.clip.caps, &[frame], index > 0)?);
        self.bench.on_each(&mut self.feeders[index..], Feeder::alone).map(drop)
    }

    fn trial(&mut self, count: usize) -> Result<Trial> {
        while self.feeders.len() < count {
            self.add()?;
        }
        let frames = |time: Duration| (time.as_secs_f64() * f64::from(self.scenario.rate)).ceil().max(1.0) as u32;
        let Arguments { seconds, iterations, .. } = *self.arguments;
        let (start, judged) =
            (Instant::now() + LEAD_TIME, frames(seconds)..frames(seconds) + frames(seconds * iterations));
        self.bench.frame_bottlenecks.clear();
        let all = self.bench.on_each(&mut self.feeders[..count], |feeder| feeder.live(start, judged.clone()))?;
        let sum = |of: fn(&Punctuality) -> usize| all.iter().map(of).sum();
        let longest = all.iter().map(|each| each.longest).max().unwrap_or_default();
        let mut trial = Trial {
            channels: count,
            frames: count * judged.len(),
            late_frames: sum(|each| each.late),
            frames_missing: sum(|each| each.missing),
            longest_ms: longest.as_secs_f64() * 1e3,
            bottleneck: Bottleneck::None,
        };
        if !trial.holds() {
            trial.bottleneck = self.bench.longest_part();
        }
        Ok(trial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_ends_at_most_three_percent_below_any_limit() {
        for limit in 0..600 {
            let mut held = vec![0];
            search(|count| Ok((count <= limit).then(|| held.push(count)).is_some())).unwrap();
            let (found, best) = (*held.last().unwrap(), limit.min(MAX_CHANNELS));
            assert!(held.is_sorted() && found <= best && found >= best - best / 32, "{limit}: {held:?}");
        }
    }
}

//! `htj2k bench`: times scenarios, and sweeps the scheduling properties.

mod entry;
mod feeder;
mod live;
mod model;
mod pictures;
mod pipeline;
mod scenario;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;
use console::Term;
use gst::prelude::*;
use gst_video::VideoFormat;
use serde_json::{Value, to_value};

use self::entry::Entry;
use self::pipeline::Source;
use self::scenario::{Memory, Scenario, Size};
use crate::output::{self, Outputs};
use crate::text::{self, figure};

const CANNOT_PRINT: &str = "cannot print";
const SWEPT_DEPTHS: [u32; 5] = [1, 2, 3, 4, 8];
/// From the least memory to the most. 0 lets the element choose.
const SWEPT_BATCHES: [u32; 4] = [1, 4, 0, 32];
/// A sweep recommends the cheapest setting that reaches this share of the best rate.
const GOOD_ENOUGH: f64 = 0.97;

/// Times the encoder or the decoder on frames that are already in memory.
///
/// Options that take a list, separated by commas, are timed in every combination.
#[derive(clap::Args)]
pub struct Arguments {
    /// WIDTHxHEIGHT
    #[arg(long, value_delimiter = ',', value_parser = scenario::size, default_value = "1920x1080,3840x2160")]
    size: Vec<Size>,
    /// Raw formats, by GStreamer's names
    #[arg(long, value_delimiter = ',', value_parser = scenario::format, default_value = "I422_10LE")]
    format: Vec<VideoFormat>,
    /// lossless, qfactor=N or bitrate=KBITS
    #[arg(long, value_delimiter = ',', value_parser = scenario::mode, default_value = "lossless,qfactor=90")]
    mode: Vec<String>,
    #[arg(long, value_delimiter = ',', value_parser = ["auto", "cuda", "cpu"], default_value = "auto")]
    backend: Vec<String>,
    /// Where the frames lie
    #[arg(long, value_delimiter = ',', default_value = "pinned")]
    memory: Vec<Memory>,
    /// Encoders that run at once, each fed by its own thread [default: 1, or with --live a search]
    #[arg(long, visible_alias = "channels", value_delimiter = ',', value_parser = value_parser!(u32).range(1..=512))]
    encoders: Vec<u32>,
    /// Frames a second, for bitrate and --live
    #[arg(long, value_parser = value_parser!(u32).range(1..=1000), default_value_t = 50)]
    rate: u32,
    /// Find how many live channels run with no late or missing frame
    #[arg(long, conflicts_with = "sweep")]
    live: bool,
    /// Time htj2kdec on the encoder's output. --memory device is then its output's, and properties are its own
    #[arg(long)]
    decode: bool,
    /// A video or a picture to scale and encode, in place of the built-in pictures
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// The same from a gst-launch line that gives raw video
    #[arg(long, value_name = "PIPELINE", conflicts_with = "input")]
    source: Option<String>,
    /// How many frames are repeated
    #[arg(long, value_parser = value_parser!(u32).range(1..=1000), default_value_t = 6)]
    frames: u32,
    /// The length of an iteration
    #[arg(long, value_parser = scenario::seconds, default_value = "0.5")]
    seconds: Duration,
    /// Timed iterations, after one to warm up
    #[arg(long, value_parser = value_parser!(u32).range(1..), default_value_t = 3)]
    iterations: u32,
    /// Try values of pipeline-depth and row-batch-target-tiles, and recommend a pair
    #[arg(long)]
    sweep: bool,
    /// Write an array with an entry for each scenario; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long)]
    overwrite: bool,
    /// More properties of htj2kenc
    #[arg(value_name = "PROPERTY=VALUE")]
    properties: Vec<String>,
}

pub fn bench(arguments: &Arguments) -> Result<()> {
    let mut inputs = Vec::from_iter(arguments.input.clone());
    if let Some(source) = &arguments.source {
        inputs.extend(output::files_of(crate::launch::parse(&[format!("{source} ! fakesink")])?.upcast_ref()));
    }
    let mut outputs = Outputs::new(inputs, arguments.overwrite);
    let json = arguments.json.as_deref().map(|path| outputs.create(path).map(|file| (path, file))).transpose()?;
    let (terminal, mut entries) = (outputs.terminal(), Vec::new());
    let timed = time_all(arguments, &terminal, &mut entries);
    // What was measured before a failure is kept.
    if let Some((path, mut file)) = json {
        writeln!(file, "{:#}", Value::from(entries)).with_context(|| output::cannot_write(path))?;
    }
    timed
}

fn time_all(arguments: &Arguments, terminal: &Term, entries: &mut Vec<Value>) -> Result<()> {
    for &size in &arguments.size {
        let source = match (&arguments.input, &arguments.source) {
            (Some(file), _) => Source::File(file),
            (_, Some(line)) => Source::Line(line),
            _ => Source::Pictures(pictures::pictures(size, arguments.frames)),
        };
        for scenario in Scenario::all(size, arguments) {
            terminal.write_line(&text::printable(&scenario.label())).context(CANNOT_PRINT)?;
            if arguments.live {
                entries.push(to_value(live::measure(&scenario, &source, arguments, terminal)?)?);
                continue;
            }
            let time = |scenario: &Scenario| Entry::new(scenario, &pipeline::measure(scenario, &source, arguments)?);
            let mut timed = Vec::new();
            let report = match arguments.sweep {
                true => sweep(&scenario, time, &mut timed),
                false => time(&scenario).map(|entry| timed.push(entry)).map(|()| timed[0].paragraph()),
            };
            entries.extend(timed.iter().flat_map(to_value));
            terminal.write_str(&report?).context(CANNOT_PRINT)?;
        }
    }
    Ok(())
}

fn sweep(scenario: &Scenario, time: impl Fn(&Scenario) -> Result<Entry>, swept: &mut Vec<Entry>) -> Result<String> {
    let settings = SWEPT_DEPTHS.map(|depth| SWEPT_BATCHES.map(|tiles| (depth, tiles)));
    let properties = |&(depth, tiles): &(u32, u32)| format!("pipeline-depth={depth} row-batch-target-tiles={tiles}");
    for setting in settings.as_flattened() {
        swept.push(time(&scenario.with(&properties(setting)))?);
    }
    let best = swept.iter().map(|entry| entry.fps).fold(0.0, f64::max);
    let chosen = swept.iter().position(|entry| entry.fps >= GOOD_ENOUGH * best).unwrap_or(0);
    swept[chosen].recommended = true;

    let titles = SWEPT_BATCHES.map(|tiles| format!("tiles={tiles}"));
    let header: Vec<_> = ["  fps"].into_iter().chain(titles.iter().map(String::as_str)).collect();
    let rows = SWEPT_DEPTHS.iter().zip(swept.chunks(SWEPT_BATCHES.len())).map(|(depth, row)| {
        [format!("  depth={depth}")].into_iter().chain(row.iter().map(|entry| figure(entry.fps))).collect()
    });
    let (table, best) = (text::table(&header, 1..header.len(), rows), properties(&settings.as_flattened()[chosen]));
    Ok(format!("{table}\n{}{}", text::field("use", &best), swept[chosen].paragraph()))
}

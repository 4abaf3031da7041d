//! `htj2k record`: records channels round the clock into MXF segments.

mod channel;
mod filler;
mod segments;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use self::channel::Channel;
use crate::runner::{self, Monitor};

const TEST_VIDEO: &str = "videotestsrc is-live=true pattern=ball ! video/x-raw,format=I422_10LE,width=1280,height=720 \
                          ! timecodestamper source=rtc";
const TEST_AUDIO: &str = "audiotestsrc is-live=true wave=ticks ! audio/x-raw,rate=48000,channels=8";

/// Records channels round the clock into MXF segments, with timecode and 24-bit audio.
///
/// A segment is FOLDER/channel-N_UTC_INDEX_TIMECODE.mxf. A channel that fails starts again, and the others go on.
/// Ctrl-C, SIGTERM and SIGHUP close the segments whole.
#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Arguments {
    /// Where the segments go
    folder: PathBuf,
    /// How many channels
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=64))]
    channels: u32,
    /// The length of a segment
    #[arg(long, default_value = "600", value_parser = seconds)]
    seconds: gst::ClockTime,
    /// The sources' frame rate, as 50 or 30000/1001
    #[arg(long, default_value = "25", value_parser = rate)]
    rate: gst::Fraction,
    /// Of htj2kenc; '' is lossless
    #[arg(long, default_value = "qfactor=90")]
    properties: String,
    /// A pipeline that gives raw video with timecode; {channel} counts from 0
    #[arg(long, value_name = "PIPELINE", default_value = TEST_VIDEO)]
    video: String,
    /// A pipeline that gives raw audio; {channel} counts from 0
    #[arg(long, value_name = "PIPELINE", default_value = TEST_AUDIO)]
    audio: String,
    #[command(flatten)]
    options: runner::Options,
}

fn seconds(text: &str) -> Result<gst::ClockTime> {
    let length = gst::ClockTime::try_from_seconds_f64(text.parse()?).ok();
    length.filter(|length| !length.is_zero()).context("it must be above 0")
}

fn rate(text: &str) -> Result<gst::Fraction> {
    let (frames, seconds) = text.split_once('/').unwrap_or((text, "1"));
    let rate = frames.parse::<f64>()? / seconds.parse::<f64>()?;
    ensure!(rate > 0.0, "it must be above 0");
    gst::Fraction::approximate_f64(rate).context("it is out of range")
}

pub fn record(arguments: &Arguments) -> Result<()> {
    let channels: Vec<_> = (1..=arguments.channels).map(|number| Channel::new(number, arguments)).try_collect()?;
    let folder = &arguments.folder;
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let monitor = Mutex::new(Monitor::new(&arguments.options, Vec::new())?);
    let is_stopping = Arc::new(AtomicBool::new(false));
    let for_signal = is_stopping.clone();
    runner::on_stop(&arguments.options, move || for_signal.store(true, SeqCst))?;

    let outcomes: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> =
            channels.into_iter().map(|channel| scope.spawn(|| channel.run(&monitor, &is_stopping))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a channel does not panic")).collect()
    });
    monitor.into_inner().unwrap().finish(outcomes.iter().any(|outcome| outcome.is_live))?;
    let failed = outcomes.iter().filter(|outcome| outcome.has_failed).map(|outcome| &outcome.name).join(", ");
    if !failed.is_empty() {
        bail!("the recording is not complete for {failed}");
    }
    Ok(())
}

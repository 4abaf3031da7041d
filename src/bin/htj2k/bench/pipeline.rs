//! The pipeline of one scenario: it prepares the clip, and then stands still while the feeders run.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use gst::prelude::*;
use gsthtj2k::metrics::{Bottleneck, DecStatsReport, Report, StatsReport};
use itertools::Itertools;

use super::feeder::Feeder;
use super::scenario::{Memory, Scenario, Size};
use super::{Arguments, pictures};
use crate::text;
use crate::totals::Totals;

const POLL: Duration = Duration::from_millis(20);
const SINK: &str = "fakesink sync=false async=false enable-last-sample=false";
const FRAMES_ALONE: usize = 15;

pub enum Source<'a> {
    Pictures(Vec<gst::Buffer>),
    File(&'a Path),
    Line(&'a str),
}

pub struct Measurement {
    /// The frames of all encoders, and the time, in each iteration.
    pub iterations: Vec<(usize, Duration)>,
    /// The first encoder's reports during the iterations.
    pub totals: Totals,
    /// The median time of a frame sent alone.
    pub latency: Duration,
    pub levels: u32,
}

/// Raw frames, or with `--decode` their codestreams.
pub struct Clip {
    pub frames: Vec<gst::Buffer>,
    pub caps: gst::Caps,
    /// The mean size of a codestream.
    pub coded_bytes: f64,
    levels: u32,
    /// The one that frames in device memory lie in.
    pub context: Option<gst::Context>,
}

pub struct BenchPipeline {
    pipeline: gst::Pipeline,
    bus: gst::Bus,
    elements: Vec<gst::Element>,
    totals: Totals,
    /// What took longest in each of the first element's frames.
    pub frame_bottlenecks: Vec<Bottleneck>,
    /// Dropped to release feeders that wait for frames which will not come.
    abort: Option<Sender<()>>,
    failure: Receiver<()>,
}

pub fn prepare_clip(scenario: &Scenario, source: &Source, arguments: &Arguments) -> Result<Clip> {
    let mut scenario = Scenario { encoders: 1, decodes: false, ..scenario.clone() };
    if arguments.decode {
        (scenario.memory, scenario.more) = (Memory::Pageable, String::new());
    }
    let mut bench = BenchPipeline::new(&scenario, source)?;
    let frames = bench.start(source)?;
    let (raw, encoder) = (bench.collect(&frames, arguments.frames as usize)?, bench.elements[0].clone());
    let [input, output] = ["sink", "src"].map(|name| encoder.static_pad(name).expect("an encoder has both pads"));
    let (sender, coded) = unbounded();
    output.add_probe(gst::PadProbeType::BUFFER, move |_, probe| {
        probe.buffer().map(|buffer| sender.send(buffer.clone()));
        gst::PadProbeReturn::Ok
    });
    let feeder = Feeder::new(&encoder, &raw, scenario.memory, scenario.rate, bench.failure());
    let feeder = bench.read_bus(Duration::ZERO).and(feeder)?;
    bench.on_each(&mut [feeder], |feeder| feeder.flood(Duration::ZERO))?;
    let coded: Vec<_> = coded.iter().take(raw.len()).collect();
    let coded_bytes = coded.iter().map(|buffer| buffer.size() as f64).sum::<f64>() / raw.len() as f64;
    let (frames, pad) = if arguments.decode { (coded, output) } else { (raw, input) };
    let caps = pad.current_caps().context("the encoder has no caps")?;
    Ok(Clip {
        frames,
        caps,
        coded_bytes,
        levels: encoder.property("levels"),
        context: encoder.context("gst.cuda.context"),
    })
}

pub fn measure(scenario: &Scenario, source: &Source, arguments: &Arguments) -> Result<Measurement> {
    if arguments.decode {
        let clip = prepare_clip(scenario, source, arguments)?;
        let mut bench = BenchPipeline::empty(clip.context.as_ref())?;
        let feeders = (0..scenario.encoders).map(|_| bench.add(scenario, &clip.caps, &clip.frames, false));
        let feeders = feeders.collect::<Result<_>>()?;
        return time_floods(&mut bench, feeders, clip.levels, arguments);
    }
    let mut bench = BenchPipeline::new(scenario, source)?;
    // Declared after the bench, so that the source is released before the pipeline stops.
    let frames = bench.start(source)?;
    let clip = bench.collect(&frames, arguments.frames as usize)?;
    let feeder = |encoder| Feeder::new(encoder, &clip, scenario.memory, scenario.rate, bench.failure());
    let feeders: Result<Vec<_>> = bench.elements.iter().map(feeder).collect();
    let (feeders, levels) = (bench.read_bus(Duration::ZERO).and(feeders)?, bench.elements[0].property("levels"));
    time_floods(&mut bench, feeders, levels, arguments)
}

fn time_floods(
    bench: &mut BenchPipeline,
    mut feeders: Vec<Feeder>,
    levels: u32,
    arguments: &Arguments,
) -> Result<Measurement> {
    let mut flood = |bench: &mut BenchPipeline| {
        let began = Instant::now();
        let floods = bench.on_each(&mut feeders, |feeder| feeder.flood(arguments.seconds))?;
        let ended = floods.iter().map(|&(_, ended)| ended).max().unwrap_or(began);
        anyhow::Ok((floods.iter().map(|(frames, _)| frames).sum(), ended - began))
    };
    flood(bench)?;
    bench.totals = Totals::new();
    let iterations = (0..arguments.iterations).map(|_| flood(bench)).collect::<Result<_>>()?;
    let stats = bench.stats_after(feeders[0].frames_sent())?;
    let mut totals = std::mem::replace(&mut bench.totals, Totals::new());
    totals.stats = stats;

    let alone = |feeder: &mut Feeder| (0..FRAMES_ALONE).map(|_| feeder.alone()).collect::<Result<Vec<_>>>();
    let mut latencies = bench.on_each(&mut feeders[..1], alone)?.concat();
    latencies.sort();
    Ok(Measurement { iterations, totals, latency: latencies[FRAMES_ALONE / 2], levels })
}

fn launch_line(scenario: &Scenario, source: &Source) -> String {
    let Scenario { size: Size { width, height }, rate, .. } = scenario;
    let shape = format!("width={width},height={height}");
    let source = match source {
        Source::Pictures(_) => format!(
            "appsrc name=pictures format=time caps=video/x-raw,format={},{shape},framerate={rate}/1",
            pictures::FORMAT
        ),
        Source::File(_) => "filesrc name=file ! decodebin ! video/x-raw".into(),
        Source::Line(line) => line.to_string(),
    };
    let upload = if scenario.memory == Memory::Device { "cudaupload ! video/x-raw(memory:CUDAMemory) !" } else { "" };
    let branch =
        |index| format!(" clip. ! htj2kenc name=encoder{index} stats-interval=200 {} ! {SINK}", scenario.properties());
    format!(
        "{source} ! videoconvert n-threads=0 dither=none ! videoscale n-threads=0 add-borders=false \
         ! video/x-raw,format={},{shape} ! {upload} tee name=clip {}",
        scenario.format,
        (0..scenario.encoders).map(branch).collect::<String>()
    )
}

impl BenchPipeline {
    fn of(pipeline: gst::Pipeline, elements: Vec<gst::Element>) -> BenchPipeline {
        let (bus, (abort, failure)) = (pipeline.bus().expect("a pipeline has a bus"), bounded(0));
        let (totals, frame_bottlenecks) = (Totals::new(), Vec::new());
        BenchPipeline { pipeline, bus, elements, totals, frame_bottlenecks, abort: Some(abort), failure }
    }

    fn new(scenario: &Scenario, source: &Source) -> Result<BenchPipeline> {
        let pipeline = crate::launch::parse(&[launch_line(scenario, source)])?;
        let encoders: Vec<_> =
            (0..scenario.encoders).filter_map(|index| pipeline.by_name(&format!("encoder{index}"))).collect();
        ensure!(encoders.len() == scenario.encoders as usize, "the encoders' names cannot be set");
        Ok(BenchPipeline::of(pipeline, encoders))
    }

    /// A playing pipeline for [`BenchPipeline::add`].
    pub fn empty(context: Option<&gst::Context>) -> Result<BenchPipeline> {
        let bench = BenchPipeline::of(gst::Pipeline::new(), Vec::new());
        context.into_iter().for_each(|context| bench.pipeline.set_context(context));
        bench.pipeline.set_state(gst::State::Playing)?;
        Ok(bench)
    }

    /// Starts an encoder or a decoder with no source, and gives the feeder of these frames to it.
    pub fn add(
        &mut self,
        scenario: &Scenario,
        caps: &gst::Caps,
        frames: &[gst::Buffer],
        is_live: bool,
    ) -> Result<Feeder> {
        let Scenario { memory, backend, format, more, .. } = scenario;
        let features = if *memory == Memory::Device { "(memory:CUDAMemory)" } else { "" };
        // Only the first element's messages are used, and a decoder posts none by default.
        let messages = if self.elements.is_empty() { "post-messages=true stats-interval=200" } else { "" };
        let line = match scenario.decodes {
            true => format!("htj2kdec backend={backend} {messages} {more} ! video/x-raw{features},format={format}"),
            false => format!("htj2kenc {}", scenario.properties()),
        };
        let branch = crate::launch::parse(&[format!("{line} ! {SINK}")])?;
        let pad = branch.find_unlinked_pad(gst::PadDirection::Sink).context("the properties are not one element's")?;
        pad.add_probe(gst::PadProbeType::QUERY_UPSTREAM, move |_, probe| {
            match probe.query_mut().map(|query| query.view_mut()) {
                Some(gst::QueryViewMut::Latency(latency)) => {
                    latency.set(is_live, gst::ClockTime::ZERO, gst::ClockTime::NONE);
                    gst::PadProbeReturn::Handled
                }
                _ => gst::PadProbeReturn::Ok,
            }
        });
        self.pipeline.add(&branch)?;
        let started = branch.sync_state_with_parent();
        self.read_bus(Duration::ZERO).and(started.map_err(Into::into))?;
        pad.send_event(gst::event::StreamStart::new("bench"));
        pad.send_event(gst::event::Caps::new(caps));
        let element = pad.parent_element().context("the element is gone")?;
        let feeder = Feeder::new(&element, frames, scenario.input_memory(), scenario.rate, self.failure());
        self.elements.push(element);
        self.read_bus(Duration::ZERO).and(feeder)
    }

    fn failure(&self) -> Receiver<()> {
        self.failure.clone()
    }

    /// The most common of `frame_bottlenecks`.
    pub fn longest_part(&self) -> Bottleneck {
        let counts = self.frame_bottlenecks.iter().copied().counts();
        counts.into_iter().max_by_key(|&(_, count)| count).map(|(part, _)| part).unwrap_or_default()
    }

    fn named(&self, name: &str) -> gst::Element {
        self.pipeline.by_name(name).expect("the launch line names it")
    }

    /// Gives the source's frames, and `None` at its end. Caps and other events go on to the encoders.
    fn start(&mut self, source: &Source) -> Result<Receiver<Option<gst::Buffer>>> {
        let (sender, frames) = bounded(0);
        let pad = self.named("clip").static_pad("sink").expect("a tee has a sink pad");
        pad.add_probe(gst::PadProbeType::BUFFER | gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probe| {
            if probe.event().is_some_and(|event| event.type_() != gst::EventType::Eos) {
                return gst::PadProbeReturn::Ok;
            }
            // Once the clip is complete nobody receives, and the source waits here, using no CPU.
            sender.send(probe.buffer().cloned()).ok();
            gst::PadProbeReturn::Handled
        });
        if let Source::File(path) = source {
            self.named("file").set_property("location", path.to_str().context("the file's name is not UTF-8")?);
        }
        let started = self.pipeline.set_state(gst::State::Playing);
        self.read_bus(Duration::ZERO)?;
        started?;
        if let Source::Pictures(pictures) = source {
            let source = self.named("pictures");
            pictures.iter().for_each(|picture| _ = source.emit_by_name::<gst::FlowReturn>("push-buffer", &[picture]));
            let _ = source.emit_by_name::<gst::FlowReturn>("end-of-stream", &[]);
        }
        Ok(frames)
    }

    fn collect(&mut self, frames: &Receiver<Option<gst::Buffer>>, count: usize) -> Result<Vec<gst::Buffer>> {
        let mut clip = Vec::new();
        while clip.len() < count {
            let received = frames.recv_timeout(POLL);
            self.read_bus(Duration::ZERO)?;
            match received {
                Ok(Some(frame)) => clip.push(frame),
                Ok(None) if clip.is_empty() => bail!("the source has no frames"),
                Ok(None) => break,
                Err(_) => {}
            }
        }
        Ok(clip)
    }

    /// Runs `work` on a thread for each feeder, and reads the bus meanwhile, as an application would.
    pub fn on_each<T: Send>(
        &mut self,
        feeders: &mut [Feeder],
        work: impl Fn(&mut Feeder) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        thread::scope(|scope| {
            let threads: Vec<_> = feeders.iter_mut().map(|feeder| scope.spawn(|| work(feeder))).collect();
            while !threads.iter().all(|thread| thread.is_finished()) {
                self.read_bus(POLL)?;
            }
            self.read_bus(Duration::ZERO)?;
            threads.into_iter().map(|thread| thread.join().expect("feeding does not panic")).collect()
        })
    }

    /// The first element's.
    pub fn stats(&self) -> Result<StatsReport> {
        let stats = self.elements[0].property::<gst::Structure>("stats");
        let of_decoder = || DecStatsReport::from_structure(&stats).map(|stats| stats.common);
        StatsReport::from_structure(&stats).or_else(of_decoder).context("the element's stats cannot be read")
    }

    /// The first element's totals once they include this many frames. It counts a frame only after pushing it.
    fn stats_after(&mut self, frames: u64) -> Result<StatsReport> {
        loop {
            let stats = self.stats()?;
            if stats.frame_count >= frames {
                return Ok(stats);
            }
            self.read_bus(POLL)?;
        }
    }

    /// Takes the messages that are there, and waits at most `timeout` for the first.
    fn read_bus(&mut self, timeout: Duration) -> Result<()> {
        let first = self.bus.timed_pop(gst::ClockTime::try_from(timeout).ok());
        for message in first.into_iter().chain(self.bus.iter()) {
            if message.type_() == gst::MessageType::Error {
                self.abort = None;
                return Err(anyhow!(text::describe(&message).unwrap_or_default()));
            }
            if message.src() == self.elements.first().map(Cast::upcast_ref)
                && let Some(report) = Report::from_message(&message)
            {
                self.totals.add(&report);
                if let Report::Frame(_) | Report::DecFrame(_) = report {
                    self.frame_bottlenecks.push(self.totals.last_frame.bottleneck);
                }
            }
        }
        Ok(())
    }
}

impl Drop for BenchPipeline {
    fn drop(&mut self) {
        self.pipeline.set_state(gst::State::Null).ok();
    }
}

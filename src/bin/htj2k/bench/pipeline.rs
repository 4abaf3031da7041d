//! The pipeline of one scenario: it prepares the clip, and then stands still while the feeders run.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use crossbeam_channel::{Receiver, Sender, bounded};
use gst::prelude::*;
use gsthtj2k::metrics::{Report, StatsReport};

use super::feeder::Feeder;
use super::scenario::{FRAME_RATE, Memory, Scenario, Size};
use super::{Arguments, pictures};
use crate::text;
use crate::totals::Totals;

const POLL: Duration = Duration::from_millis(20);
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

struct BenchPipeline {
    pipeline: gst::Pipeline,
    bus: gst::Bus,
    encoders: Vec<gst::Element>,
    totals: Totals,
    /// Dropped to release feeders that wait for frames which will not come.
    abort: Option<Sender<()>>,
}

pub fn measure(scenario: &Scenario, source: &Source, arguments: &Arguments) -> Result<Measurement> {
    let (abort, failure) = bounded(0);
    let mut bench = BenchPipeline::new(scenario, source, abort)?;
    // Declared after the bench, so that the source is released before the pipeline stops.
    let frames = bench.start(source)?;
    let clip = bench.collect(&frames, arguments.frames as usize)?;
    let feeder = |encoder| Feeder::new(encoder, &clip, scenario.memory, failure.clone());
    let feeders: Result<Vec<_>> = bench.encoders.iter().map(feeder).collect();
    let mut feeders = bench.read_bus(Duration::ZERO).and(feeders)?;

    let mut flood = |bench: &mut BenchPipeline| {
        let began = Instant::now();
        let floods = bench.on_each(&mut feeders, |feeder| feeder.flood(arguments.seconds))?;
        let ended = floods.iter().map(|&(_, ended)| ended).max().unwrap_or(began);
        anyhow::Ok((floods.iter().map(|(frames, _)| frames).sum(), ended - began))
    };
    flood(&mut bench)?;
    bench.totals = Totals::new();
    let iterations = (0..arguments.iterations).map(|_| flood(&mut bench)).collect::<Result<_>>()?;
    let stats = bench.stats_after(feeders[0].frames_sent())?;
    let mut totals = std::mem::replace(&mut bench.totals, Totals::new());
    totals.stats = stats;

    let alone = |feeder: &mut Feeder| (0..FRAMES_ALONE).map(|_| feeder.alone()).collect::<Result<Vec<_>>>();
    let mut latencies = bench.on_each(&mut feeders[..1], alone)?.concat();
    latencies.sort();
    Ok(Measurement {
        iterations,
        totals,
        latency: latencies[FRAMES_ALONE / 2],
        levels: bench.encoders[0].property("levels"),
    })
}

fn launch_line(scenario: &Scenario, source: &Source) -> String {
    let Size { width, height } = scenario.size;
    let shape = format!("width={width},height={height}");
    let source = match source {
        Source::Pictures(_) => format!(
            "appsrc name=pictures format=time caps=video/x-raw,format={},{shape},framerate={FRAME_RATE}/1",
            pictures::FORMAT
        ),
        Source::File(_) => "filesrc name=file ! decodebin ! video/x-raw".into(),
        Source::Line(line) => line.to_string(),
    };
    let upload = if scenario.memory == Memory::Device { "cudaupload ! video/x-raw(memory:CUDAMemory) !" } else { "" };
    let branch = |index| {
        format!(
            " clip. ! htj2kenc name=encoder{index} stats-interval=200 {} ! fakesink sync=false async=false \
             enable-last-sample=false",
            scenario.properties()
        )
    };
    format!(
        "{source} ! videoconvert n-threads=0 dither=none ! videoscale n-threads=0 add-borders=false \
         ! video/x-raw,format={},{shape} ! {upload} tee name=clip {}",
        scenario.format,
        (0..scenario.encoders).map(branch).collect::<String>()
    )
}

impl BenchPipeline {
    fn new(scenario: &Scenario, source: &Source, abort: Sender<()>) -> Result<BenchPipeline> {
        let pipeline = crate::launch::parse(&[launch_line(scenario, source)])?;
        let encoders =
            (0..scenario.encoders).filter_map(|index| pipeline.by_name(&format!("encoder{index}"))).collect();
        let bench = BenchPipeline {
            bus: pipeline.bus().expect("a pipeline has a bus"),
            pipeline,
            encoders,
            totals: Totals::new(),
            abort: Some(abort),
        };
        ensure!(bench.encoders.len() == scenario.encoders as usize, "the encoders' names cannot be set");
        Ok(bench)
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
    fn on_each<T: Send>(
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

    /// The first encoder's totals once they include this many frames. It counts a frame only after pushing it.
    fn stats_after(&mut self, frames: u64) -> Result<StatsReport> {
        loop {
            let stats = StatsReport::from_structure(&self.encoders[0].property::<gst::Structure>("stats"));
            let stats = stats.context("the encoder's stats cannot be read")?;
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
            if message.src() == Some(self.encoders[0].upcast_ref()) {
                Report::from_message(&message).into_iter().for_each(|report| self.totals.add(&report));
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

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
use crate::tally::Tally;
use crate::text;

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
    pub tally: Tally,
    /// The median time of a frame sent alone.
    pub latency: Duration,
    pub levels: u32,
}

struct Rig {
    pipeline: gst::Pipeline,
    bus: gst::Bus,
    encoders: Vec<gst::Element>,
    tally: Tally,
    /// Dropped to release feeders that wait for frames which will not come.
    healthy: Option<Sender<()>>,
}

pub fn measure(scenario: &Scenario, source: &Source, arguments: &Arguments) -> Result<Measurement> {
    let (healthy, failure) = bounded(0);
    let mut rig = Rig::new(scenario, source, healthy)?;
    // Declared after the rig, so that the source is released before the pipeline stops.
    let frames = rig.start(source)?;
    let clip = rig.collect(&frames, arguments.frames as usize)?;
    let feeder = |encoder| Feeder::new(encoder, &clip, scenario.memory, failure.clone());
    let feeders: Result<Vec<_>> = rig.encoders.iter().map(feeder).collect();
    let mut feeders = rig.read_bus(Duration::ZERO).and(feeders)?;

    let mut flood = |rig: &mut Rig| {
        let began = Instant::now();
        let floods = rig.on_each(&mut feeders, |feeder| feeder.flood(arguments.seconds))?;
        let ended = floods.iter().map(|&(_, ended)| ended).max().unwrap_or(began);
        anyhow::Ok((floods.iter().map(|(frames, _)| frames).sum(), ended - began))
    };
    flood(&mut rig)?;
    rig.tally = Tally::new();
    let iterations = (0..arguments.iterations).map(|_| flood(&mut rig)).collect::<Result<_>>()?;
    let stats = rig.stats_after(feeders[0].frames_sent())?;
    let mut tally = std::mem::replace(&mut rig.tally, Tally::new());
    tally.stats = stats;

    let alone = |feeder: &mut Feeder| (0..FRAMES_ALONE).map(|_| feeder.alone()).collect::<Result<Vec<_>>>();
    let mut latencies = rig.on_each(&mut feeders[..1], alone)?.concat();
    latencies.sort();
    Ok(Measurement {
        iterations,
        tally,
        latency: latencies[FRAMES_ALONE / 2],
        levels: rig.encoders[0].property("levels"),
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

impl Rig {
    fn new(scenario: &Scenario, source: &Source, healthy: Sender<()>) -> Result<Rig> {
        let line = launch_line(scenario, source);
        let pipeline = gst::parse::launch_full(&line, None, gst::ParseFlags::FATAL_ERRORS)?;
        let pipeline: gst::Pipeline = pipeline.downcast().expect("several elements make a pipeline");
        let encoders =
            (0..scenario.encoders).filter_map(|index| pipeline.by_name(&format!("encoder{index}"))).collect();
        let rig = Rig {
            bus: pipeline.bus().expect("a pipeline has a bus"),
            pipeline,
            encoders,
            tally: Tally::new(),
            healthy: Some(healthy),
        };
        ensure!(rig.encoders.len() == scenario.encoders as usize, "the encoders' names cannot be set");
        Ok(rig)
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

    fn collect(&mut self, frames: &Receiver<Option<gst::Buffer>>, most: usize) -> Result<Vec<gst::Buffer>> {
        let mut clip = Vec::new();
        while clip.len() < most {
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

    /// Takes the messages that are there, and waits at most `patience` for the first.
    fn read_bus(&mut self, patience: Duration) -> Result<()> {
        let first = self.bus.timed_pop(gst::ClockTime::try_from(patience).ok());
        for message in first.into_iter().chain(self.bus.iter()) {
            if message.type_() == gst::MessageType::Error {
                self.healthy = None;
                return Err(anyhow!(text::complaint(&message).unwrap_or_default()));
            }
            if message.src() == Some(self.encoders[0].upcast_ref()) {
                Report::from_message(&message).into_iter().for_each(|report| self.tally.add(report));
            }
        }
        Ok(())
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.pipeline.set_state(gst::State::Null).ok();
    }
}

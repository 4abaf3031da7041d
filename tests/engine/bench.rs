//! An engine between a back end that the test steers and an output that it reads.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::codec::{Format, Plan, Settings, Tune};
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::engine::*;

use crate::common::encode::Job;
use crate::common::frame::Layout;
use crate::common::picture::{self, Content};

pub const PATIENCE: Duration = Duration::from_secs(30);
pub const TILE_BYTES: u64 = 1 << 20;

pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

type HeldBatch = (Vec<Range<usize>>, Sender<()>);
type Hook = dyn Fn(&Batch) -> Result<(), EncodeError> + Send + Sync;

/// Stands in for a GPU: it runs a hook, and then encodes on the CPU.
#[derive(Clone)]
pub struct Steered {
    hook: Arc<Hook>,
    /// Each live slot holds a clone.
    slots: Arc<()>,
}

impl Steered {
    pub fn new(hook: impl Fn(&Batch) -> Result<(), EncodeError> + Send + Sync + 'static) -> Steered {
        Steered { hook: Arc::new(hook), slots: Arc::default() }
    }

    /// Each batch reports its parts' tiles, and waits until the test drops the sender that comes with them.
    pub fn stepwise() -> (Steered, Receiver<HeldBatch>) {
        let (report, batches) = unbounded();
        let hook = move |batch: &Batch| {
            let (hold, released) = unbounded();
            report.send((batch.parts.iter().map(|part| part.tiles.clone()).collect(), hold)).ok();
            released.recv_timeout(PATIENCE).ok();
            Ok(())
        };
        (Steered::new(hook), batches)
    }

    pub fn alone(&self) -> Backends {
        Backends::only(Arc::new(self.clone()))
    }

    pub fn with_failover(&self) -> Backends {
        let gpu = self.clone();
        Backends::with_failover(Arc::new(move || Ok(Arc::new(gpu.clone()) as _)), Arc::new(CpuBackend::new(0)))
    }

    pub fn live_slots(&self) -> usize {
        Arc::weak_count(&self.slots)
    }
}

struct SteeredSlot {
    hook: Arc<Hook>,
    cpu: Box<dyn Slot>,
    _counted: std::sync::Weak<()>,
}

impl Backend for Steered {
    fn name(&self) -> &'static str {
        "cuda"
    }

    fn is_host(&self) -> bool {
        false
    }

    fn device(&self) -> String {
        "a stand-in".into()
    }

    fn bytes_per_tile(&self, _: &Plan) -> u64 {
        TILE_BYTES
    }

    fn ample_memory(&self) -> u64 {
        4096 << 20
    }

    fn samples_to_fill(&self) -> usize {
        4 * SIZE.area()
    }

    fn memory_use(&self) -> MemoryUse {
        MemoryUse::default()
    }

    fn new_slot(&self) -> Result<Box<dyn Slot>, EncodeError> {
        let cpu = CpuBackend::new(0).new_slot()?;
        Ok(Box::new(SteeredSlot { hook: self.hook.clone(), cpu, _counted: Arc::downgrade(&self.slots) }))
    }
}

impl Slot for SteeredSlot {
    fn encode(&mut self, batch: &Batch) -> Result<Encoded, EncodeError> {
        (self.hook)(batch)?;
        let mut encoded = self.cpu.encode(batch)?;
        encoded.measurements.dispatches = 7;
        Ok(encoded)
    }
}

pub struct Collector {
    outcomes: Sender<(usize, Outcome)>,
    pub notices: Mutex<Vec<Notice>>,
    /// Holding it blocks the output.
    pub gate: Mutex<()>,
    pub panics: AtomicBool,
}

impl Output for Collector {
    type Tag = usize;

    fn deliver(&self, tag: usize, outcome: Outcome) -> ControlFlow<()> {
        drop(self.gate.lock());
        assert!(!self.panics.load(SeqCst), "the output gave up");
        let failed = matches!(outcome, Outcome::Failed(_));
        self.outcomes.send((tag, outcome)).ok();
        if failed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn notify(&self, notice: Notice) {
        self.notices.lock().unwrap().push(notice);
    }
}

const SIZE: Size = Size::new(48, 32);

pub struct Bench {
    pub engine: Engine<Collector>,
    pub outcomes: Receiver<(usize, Outcome)>,
    pub limits: Limits,
    jobs: Vec<(Job, Vec<u8>)>,
}

impl Bench {
    /// With a `tile` side of 16, a picture has two rows of three tiles.
    pub fn new(backends: Backends, tile: u32, scheduling: Scheduling) -> Bench {
        let settings = Settings { tile_width: tile, tile_height: tile, levels: Some(2), ..Settings::default() };
        let job = |seed| {
            let picture = picture::Picture::new(Format::by_name("GRAY8").unwrap(), SIZE, Content::Natural, seed);
            let job = Job::new(&picture, Layout::default(), &settings, 0.0, Tune::default());
            (job.clone(), job.encode(&CpuBackend::new(1)))
        };
        let jobs: Vec<_> = (0..7).map(job).collect();
        let (sender, outcomes) = unbounded();
        let output =
            Collector { outcomes: sender, notices: Mutex::default(), gate: Mutex::default(), panics: false.into() };
        let engine = Engine::new(backends, output).unwrap();
        let limits = engine.configure(Setup { plan: jobs[0].0.plan.clone(), scheduling, capped: false }).unwrap();
        Bench { engine, outcomes, limits, jobs }
    }

    pub fn plan(&self) -> Arc<Plan> {
        self.jobs[0].0.plan.clone()
    }

    pub fn picture(&self, number: usize) -> Picture {
        let job = &self.jobs[number % self.jobs.len()].0;
        Picture {
            pixels: job.pixels.clone(),
            quantisation: gsthtj2k::codec::Quantisation::Fixed(job.steps.clone()),
            profile_stages: false,
        }
    }

    pub fn submit(&self, numbers: Range<usize>) {
        numbers.for_each(|number| self.engine.submit(self.picture(number), number).unwrap());
    }

    pub fn next(&self) -> (usize, Outcome) {
        self.outcomes.recv_timeout(PATIENCE).unwrap()
    }

    /// The next outcomes are these pictures, with the bytes that one plain encode gives.
    pub fn expect(&self, numbers: Range<usize>) -> Vec<Work> {
        let check = |number: usize| {
            let (tag, Outcome::Finished(finished)) = self.next() else { panic!("picture {number} has failed") };
            assert_eq!(tag, number);
            assert!(finished.codestream.as_ref() == self.jobs[number % self.jobs.len()].1, "picture {number} differs");
            finished.work
        };
        numbers.map(check).collect()
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.engine.output().notices.lock().unwrap().clone()
    }
}

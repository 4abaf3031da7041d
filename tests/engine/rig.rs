//! An engine between a back end that the test steers and an output that it reads.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use gsthtj2k::clock::Clock;
use gsthtj2k::codec::Format;
use gsthtj2k::codec::encode::{Body, EncodePlan, Settings, Tune};
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::engine::*;
use gsthtj2k::error::Error;
use gsthtj2k::task::encode::{Batch, Encode, Picture};

use crate::common::encode::Job;
use crate::common::frame::Layout;
use crate::common::picture::{self, Content};

pub const TIMEOUT: Duration = Duration::from_secs(30);
pub const TILE_BYTES: u64 = 1 << 20;

pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < TIMEOUT, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

type HeldBatch = (Vec<Range<usize>>, Sender<()>);
type Hook = dyn Fn(&Batch) -> Result<(), Error> + Send + Sync;

/// Stands in for a GPU: it runs a hook, and then encodes on the CPU.
#[derive(Clone)]
pub struct FakeGpu {
    hook: Arc<Hook>,
    /// Each live slot holds a clone.
    slots: Arc<()>,
    pub is_host: bool,
}

impl FakeGpu {
    pub fn new(hook: impl Fn(&Batch) -> Result<(), Error> + Send + Sync + 'static) -> FakeGpu {
        FakeGpu { hook: Arc::new(hook), slots: Arc::default(), is_host: false }
    }

    /// Each batch reports its parts' tiles, and waits until the test drops the sender that comes with them.
    pub fn stepwise() -> (FakeGpu, Receiver<HeldBatch>) {
        let (report, batches) = unbounded();
        let hook = move |batch: &Batch| {
            let (hold, released) = unbounded();
            report.send((batch.parts.iter().map(|part| part.tiles.clone()).collect(), hold)).ok();
            released.recv_timeout(TIMEOUT).ok();
            Ok(())
        };
        (FakeGpu::new(hook), batches)
    }

    pub fn alone(&self) -> Backends<Encode> {
        Backends::only(Arc::new(self.clone()))
    }

    pub fn with_failover(&self) -> Backends<Encode> {
        let gpu = self.clone();
        Backends::with_failover(Arc::new(move || Ok(Arc::new(gpu.clone()) as _)), Arc::new(CpuBackend::new(0)))
    }

    pub fn live_slots(&self) -> usize {
        Arc::weak_count(&self.slots)
    }
}

struct FakeGpuSlot {
    hook: Arc<Hook>,
    cpu: Box<dyn Slot<Encode>>,
    _counted: std::sync::Weak<()>,
}

impl Hardware for FakeGpu {
    fn name(&self) -> &'static str {
        "cuda"
    }

    fn is_host(&self) -> bool {
        self.is_host
    }

    fn device(&self) -> String {
        "a stand-in".into()
    }

    fn default_budget(&self) -> u64 {
        4096 << 20
    }

    fn samples_to_fill(&self) -> usize {
        4 * SIZE.area()
    }

    fn memory_use(&self) -> MemoryUse {
        MemoryUse::default()
    }
}

impl Backend<Encode> for FakeGpu {
    fn bytes_per_tile(&self, _: &EncodePlan, _: bool) -> u64 {
        TILE_BYTES
    }

    fn prepare(&self, plan: &Arc<EncodePlan>, demand: Demand) -> Result<Arc<dyn Prepared<Encode>>, Error> {
        assert_eq!(std::thread::current().name(), Some("htj2k-engine"), "the caller never prepares");
        Ok(Arc::new(FakeGpuPlan(self.clone(), CpuBackend::new(0).prepare(plan, demand)?)))
    }
}

struct FakeGpuPlan(FakeGpu, Arc<dyn Prepared<Encode>>);

impl Prepared<Encode> for FakeGpuPlan {
    fn new_slot(self: Arc<Self>) -> Result<Box<dyn Slot<Encode>>, Error> {
        let FakeGpuPlan(FakeGpu { hook, slots, .. }, cpu) = &*self;
        Ok(Box::new(FakeGpuSlot { hook: hook.clone(), cpu: cpu.clone().new_slot()?, _counted: Arc::downgrade(slots) }))
    }
}

impl Slot<Encode> for FakeGpuSlot {
    fn run(&mut self, batch: &Batch) -> Result<(Vec<Body>, Cost), Error> {
        (self.hook)(batch)?;
        let (bodies, cost) = self.cpu.run(batch)?;
        Ok((bodies, Cost { dispatches: 7, ..cost }))
    }
}

pub struct Collector {
    outcomes: Sender<(usize, Outcome<Encode>)>,
    pub notices: Mutex<Vec<Notice>>,
    /// Holding it blocks the output.
    pub gate: Mutex<()>,
    pub panics: AtomicBool,
}

impl Output<Encode> for Collector {
    type Tag = usize;

    fn deliver(&self, tag: usize, outcome: Outcome<Encode>) -> ControlFlow<()> {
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

pub struct Rig {
    pub engine: Engine<Encode, Collector>,
    /// It stands still until the test moves it.
    pub clock: Clock,
    pub outcomes: Receiver<(usize, Outcome<Encode>)>,
    pub limits: Limits,
    jobs: Vec<(Job, Vec<u8>)>,
}

impl Rig {
    /// With a `tile` side of 16, a picture has two rows of three tiles.
    pub fn new(backends: Backends<Encode>, tile: u32, scheduling: Scheduling) -> Rig {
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
        let clock = Clock::default();
        clock.advance(Duration::ZERO);
        let engine = Engine::new(backends, output, clock.clone()).unwrap();
        let limits =
            engine.configure(Setup { plan: jobs[0].0.plan.clone(), scheduling, whole_pictures: false }).unwrap();
        Rig { engine, clock, outcomes, limits, jobs }
    }

    pub fn plan(&self) -> Arc<EncodePlan> {
        self.jobs[0].0.plan.clone()
    }

    pub fn picture(&self, number: usize) -> Picture {
        self.jobs[number % self.jobs.len()].0.input()
    }

    pub fn submit(&self, numbers: Range<usize>) {
        numbers.for_each(|number| self.engine.submit(self.picture(number), number).unwrap());
    }

    pub fn next(&self) -> (usize, Outcome<Encode>) {
        self.outcomes.recv_timeout(TIMEOUT).unwrap()
    }

    /// The next outcomes are these pictures, with the bytes that one plain encode gives.
    pub fn expect(&self, numbers: Range<usize>) -> Vec<Finished<Encode>> {
        let check = |number: usize| {
            let (tag, Outcome::Finished(finished)) = self.next() else { panic!("picture {number} has failed") };
            assert_eq!(tag, number);
            assert!(
                finished.output.codestream.as_ref() == self.jobs[number % self.jobs.len()].1,
                "picture {number} differs"
            );
            finished
        };
        numbers.map(check).collect()
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.engine.output().notices.lock().unwrap().clone()
    }
}

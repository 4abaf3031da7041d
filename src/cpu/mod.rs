//! The CPU back end. docs/cpu.md has its design.

mod buffers;
mod clock;
mod coder;
mod coding;
mod coefficient;
mod header;
mod packets;
mod patches;
mod schedule;
mod segments;
mod simd;
mod stuffed_bits;
mod transform;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use self::buffers::{Pool, lock};
use self::clock::Clock;
use self::coding::Coding;
use self::packets::Packetiser;
use self::patches::Patches;
pub use self::simd::InstructionSet;
use crate::codec::Plan;
use crate::codec::rate::StepSearch;
use crate::engine::{Backend, Batch, EncodeError, Encoded, HostTimes, Measurements, MemoryUse, Slot};
use crate::metrics::{Stage, StageTimes};
use crate::workers;

/// Enough for the wait at a batch's end, where the last levels leave workers idle, to matter little.
const SAMPLES_A_WORKER: usize = 1 << 20;
const MOST_FREE_OUTPUTS: usize = 8;

pub struct CpuBackend {
    threads: usize,
    instruction_set: Result<InstructionSet, EncodeError>,
    shared: Arc<Shared>,
}

/// What the slots of one encoder share.
struct Shared {
    /// With fewer workers than the pool has, batches take turns.
    turn: Mutex<()>,
    working_bytes: Arc<AtomicU64>,
    band_pool: Arc<Pool>,
    output_pool: Arc<Pool>,
}

impl CpuBackend {
    /// `threads` is the most workers that all its slots together keep busy. 0 is all of the pool's.
    ///
    /// It uses the machine's best instruction set, up to the one that `HTJ2K_SIMD` names.
    pub fn new(threads: usize) -> CpuBackend {
        let cap = std::env::var_os("HTJ2K_SIMD").unwrap_or_default();
        let working_bytes = Arc::<AtomicU64>::default();
        let band_pool = Pool::new(usize::MAX, working_bytes.clone());
        let output_pool = Pool::new(MOST_FREE_OUTPUTS, Arc::default());
        let shared = Arc::new(Shared { turn: Mutex::default(), working_bytes, band_pool, output_pool });
        CpuBackend { threads, instruction_set: InstructionSet::capped(&cap.to_string_lossy()), shared }
    }

    pub fn with_instruction_set(self, instruction_set: InstructionSet) -> CpuBackend {
        CpuBackend { instruction_set: Ok(instruction_set), ..self }
    }

    fn most_workers(&self) -> usize {
        let all = workers::pool().map_or(1, ThreadPool::current_num_threads);
        if self.threads == 0 { all } else { self.threads.min(all) }
    }
}

impl Backend for CpuBackend {
    fn name(&self) -> &'static str {
        "cpu"
    }

    fn device(&self) -> String {
        let instruction_set = self.instruction_set.as_ref().map_or("no instruction set", |set| set.name);
        format!("{} CPU, {instruction_set}, threads={}", std::env::consts::ARCH, self.most_workers())
    }

    /// The longest segments, and every level's LL band.
    fn bytes_per_tile(&self, plan: &Plan) -> u64 {
        let samples = plan.samples_of(&(0..1)) as u64;
        samples * u64::from(plan.max_bit_planes() + 6) * 2 / 15 + samples * plan.precision().bytes() as u64 / 3 + 1
    }

    fn samples_to_fill(&self) -> usize {
        self.most_workers() * SAMPLES_A_WORKER
    }

    fn memory_use(&self) -> MemoryUse {
        MemoryUse { device: 0, host: self.shared.working_bytes.load(Ordering::Relaxed) }
    }

    fn new_slot(&self) -> Result<Box<dyn Slot>, EncodeError> {
        Ok(Box::new(CpuSlot {
            workers: workers::pool()?,
            most_workers: self.most_workers(),
            instruction_set: self.instruction_set.clone()?,
            shared: self.shared.clone(),
            segment_pool: Pool::new(usize::MAX, self.shared.working_bytes.clone()),
            patches: None,
        }))
    }
}

struct CpuSlot {
    workers: &'static ThreadPool,
    most_workers: usize,
    instruction_set: InstructionSet,
    shared: Arc<Shared>,
    segment_pool: Arc<Pool>,
    patches: Option<Patches>,
}

impl Slot for CpuSlot {
    fn encode(&mut self, batch: &Batch) -> Result<Encoded, EncodeError> {
        let called = Instant::now();
        let pictures: Vec<_> = batch.parts.iter().map(|part| part.pixels.on_host()).collect::<Result<_, _>>()?;
        let mapped = Instant::now();
        let cached = self.patches.take().filter(|patches| Arc::ptr_eq(&patches.plan, &batch.plan));
        let cache_hit = cached.is_some();
        let patches = self.patches.insert(cached.unwrap_or_else(|| Patches::new(batch.plan.clone())));
        let submit = Instant::now();

        let takes_turns = self.most_workers < self.workers.current_num_threads();
        let _turn = takes_turns.then(|| lock(&self.shared.turn));
        let (level, band_pool, segment_pool) = (self.instruction_set.level, &self.shared.band_pool, &self.segment_pool);
        let steps: Vec<_> =
            batch.parts.iter().map(|part| StepSearch::new(&batch.plan, &part.quantisation).steps().clone()).collect();
        let coding = Coding { level, batch, patches, pictures: &pictures, steps: &steps, band_pool, segment_pool };
        let coded = schedule::run(self.workers, self.most_workers, patches, &batch.parts, &coding)?;
        let all_coded = Instant::now();

        // Helpers would queue behind another batch's patches, and that batch keeps the workers busy anyway.
        let helpers = if batch.alone || takes_turns { self.most_workers - 1 } else { 0 };
        let output_pool = &self.shared.output_pool;
        let packetiser = Packetiser { workers: self.workers, helpers, output_pool, helped: Mutex::default() };
        let bodies = packetiser.bodies(batch, &steps, coded.iter().map(|coded| &coded.segments))?;
        let end = Instant::now();

        let mut stages = StageTimes::default();
        for stage in [Stage::Deinterleave, Stage::Mct, Stage::Dwt, Stage::Quantize, Stage::HtEncode] {
            stages[stage] = coded.iter().map(|coded| coded.times[stage]).sum();
        }
        stages[Stage::Packetize] = end - all_coded + *lock(&packetiser.helped);
        let (staging, table_building, waiting) = (mapped - called, submit - mapped, all_coded - submit);
        let measurements = Measurements {
            submit,
            start: coded.iter().filter_map(|coded| coded.started).min().unwrap_or(submit),
            end,
            stages,
            rate_control: Duration::ZERO,
            fused_stages: if batch.profile_stages { "" } else { Clock::FUSED_STAGES },
            timed_on_gpu: false,
            host: HostTimes { staging, table_building, waiting, ..HostTimes::default() },
            dispatches: 0,
            barriers: 0,
            bytes_uploaded: 0,
            bytes_downloaded: 0,
            cache_hit,
        };
        Ok(Encoded { bodies, measurements })
    }
}

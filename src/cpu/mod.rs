//! The CPU back end. docs/cpu.md has its design.

mod buffers;
mod clock;
mod coder;
mod coding;
mod coefficient;
mod kept;
mod packets;
mod patches;
mod schedule;
mod segments;
mod simd;
mod slot;
mod transform;
mod trials;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rayon::ThreadPool;

use self::buffers::Pool;
use self::patches::Patches;
pub use self::simd::InstructionSet;
use self::slot::{CpuPlan, CpuSlot};
use crate::codec::Plan;
use crate::engine::{Backend, Demand, EncodeError, Hardware, MemoryUse, Prepared, Slot};
use crate::task::encode::Encode;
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
    /// Each running batch holds a clone.
    running: Arc<()>,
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
        let shared =
            Arc::new(Shared { turn: Mutex::default(), running: Arc::default(), working_bytes, band_pool, output_pool });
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

impl Hardware for CpuBackend {
    fn name(&self) -> &'static str {
        "cpu"
    }

    fn is_host(&self) -> bool {
        true
    }

    fn device(&self) -> String {
        let instruction_set = self.instruction_set.as_ref().map_or("no instruction set", |set| set.name);
        format!("{} CPU, {instruction_set}, threads={}", std::env::consts::ARCH, self.most_workers())
    }

    /// More slots gain nothing once one batch keeps the workers busy for long.
    fn default_budget(&self) -> u64 {
        256 << 20
    }

    fn samples_to_fill(&self) -> usize {
        self.most_workers() * SAMPLES_A_WORKER
    }

    fn memory_use(&self) -> MemoryUse {
        MemoryUse { device: 0, host: self.shared.working_bytes.load(Ordering::Relaxed) }
    }
}

impl Backend<Encode> for CpuBackend {
    /// The longest segments, and every level's LL band. With a cap also every block's coefficients, in chunks whose ends stay empty.
    fn bytes_per_tile(&self, plan: &Plan, capped: bool) -> u64 {
        let (samples, precision) = (plan.samples_of(&(0..1)) as u64, plan.precision());
        let kept = || plan.blocks.iter().map(|block| kept::kept_bytes(block.area.size(), precision)).sum();
        let kept: usize = if capped { kept() } else { 0 };
        let coding =
            samples * u64::from(plan.max_bit_planes() + 6) * 2 / 15 + samples * precision.bytes() as u64 / 3 + 1;
        coding + (kept + kept / 15).div_ceil(plan.tiles.len()) as u64
    }

    fn prepare(&self, plan: &Arc<Plan>, _: Demand) -> Result<Arc<dyn Prepared<Encode>>, EncodeError> {
        Ok(Arc::new(CpuPlan {
            workers: workers::pool()?,
            most_workers: self.most_workers(),
            instruction_set: self.instruction_set.clone()?,
            shared: self.shared.clone(),
            patches: Patches::new(plan.clone()),
        }))
    }
}

impl Prepared<Encode> for CpuPlan {
    fn new_slot(self: Arc<Self>) -> Result<Box<dyn Slot<Encode>>, EncodeError> {
        Ok(Box::new(CpuSlot { segment_pool: Pool::new(usize::MAX, self.shared.working_bytes.clone()), plan: self }))
    }
}

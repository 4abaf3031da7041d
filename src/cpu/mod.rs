//! The CPU back end. docs/cpu.md has its design.

mod buffers;
mod clock;
mod coder;
mod coding;
mod coefficient;
mod header;
mod kept;
mod packets;
mod patches;
mod schedule;
mod segments;
mod simd;
mod slot;
mod stuffed_bits;
mod transform;
mod trials;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rayon::ThreadPool;

use self::buffers::Pool;
pub use self::simd::InstructionSet;
use self::slot::CpuSlot;
use crate::codec::Plan;
use crate::engine::{Backend, EncodeError, MemoryUse, Slot};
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

    fn is_host(&self) -> bool {
        true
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

    /// Also every block's coefficients, in chunks whose ends stay empty.
    fn bytes_per_capped_tile(&self, plan: &Plan) -> u64 {
        let kept: usize = plan.blocks.iter().map(|block| kept::kept_bytes(block.area.size(), plan.precision())).sum();
        self.bytes_per_tile(plan) + (kept + kept / 15).div_ceil(plan.tiles.len()) as u64
    }

    /// More slots gain nothing once one batch keeps the workers busy for long.
    fn ample_memory(&self) -> u64 {
        256 << 20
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

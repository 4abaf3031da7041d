//! The CPU as the engine sees it, and one element's share of the workers.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use fearless_simd::Level;
use rayon::ThreadPool;

use super::buffers::BufferPool;
use super::simd::InstructionSet;
use crate::engine::{Hardware, MemoryUse};
use crate::error::Error;
use crate::workers::{self, lock};

/// A batch this large hides the idle time at its end, where the last levels have few patches.
const SAMPLES_PER_WORKER: usize = 1 << 20;
const MAX_FREE_OUTPUTS: usize = 8;

pub struct CpuBackend {
    threads: usize,
    instruction_set: Result<InstructionSet, Error>,
    shared: Arc<Shared>,
}

/// What the slots of one element share.
pub(super) struct Shared {
    /// With fewer workers than the pool has, a batch holds this while it runs.
    one_batch: Mutex<()>,
    /// Each running batch holds a clone.
    running: Arc<()>,
    pub working_bytes: Arc<AtomicU64>,
    pub band_pool: Arc<BufferPool>,
    pub output_pool: Arc<BufferPool>,
}

/// The threads, instruction set and memory that an element's batches run with.
pub(super) struct Workers {
    pub pool: &'static ThreadPool,
    pub max_workers: usize,
    pub level: Level,
    pub shared: Arc<Shared>,
}

/// Held for as long as a batch runs.
pub(super) struct BatchPermit<'a> {
    /// How many workers may join in the work of the batch's own thread.
    pub helpers: usize,
    _running: Arc<()>,
    _one_batch: Option<MutexGuard<'a, ()>>,
}

impl Workers {
    /// Waits for the element's other batches if `threads` is below the pool's size.
    pub fn begin_batch(&self) -> BatchPermit<'_> {
        let running = self.shared.running.clone();
        let one_batch = (self.max_workers < self.pool.current_num_threads()).then(|| lock(&self.shared.one_batch));
        // Helpers would queue behind another batch's patches, and that batch keeps the workers busy anyway.
        let is_alone = Arc::strong_count(&running) == 2 || one_batch.is_some();
        BatchPermit {
            helpers: if is_alone { self.max_workers - 1 } else { 0 },
            _running: running,
            _one_batch: one_batch,
        }
    }

    /// Calls `work` on as many workers as may help, which take the tasks in order. Returns each worker's result.
    pub fn share_out<T: Send, R: Default + Send>(
        &self,
        tasks: Vec<T>,
        work: impl Fn(&mut dyn Iterator<Item = T>) -> Result<R, Error> + Sync,
    ) -> Result<Vec<R>, Error> {
        let mut results: Vec<_> = (0..self.max_workers.min(tasks.len())).map(|_| Ok(R::default())).collect();
        let tasks = Mutex::new(tasks.into_iter());
        self.pool.in_place_scope(|scope| {
            for result in &mut results {
                scope.spawn(|_| *result = work(&mut std::iter::from_fn(|| lock(&tasks).next())));
            }
        });
        results.into_iter().collect()
    }
}

impl CpuBackend {
    /// `threads` is the most workers that all its slots together keep busy. 0 is all of the pool's.
    ///
    /// It uses the machine's best instruction set, up to the one that `HTJ2K_SIMD` names.
    pub fn new(threads: usize) -> CpuBackend {
        let cap = std::env::var_os("HTJ2K_SIMD").unwrap_or_default();
        let working_bytes = Arc::<AtomicU64>::default();
        let band_pool = BufferPool::new(usize::MAX, working_bytes.clone());
        let output_pool = BufferPool::new(MAX_FREE_OUTPUTS, Arc::default());
        let shared = Arc::new(Shared {
            one_batch: Mutex::default(),
            running: Arc::default(),
            working_bytes,
            band_pool,
            output_pool,
        });
        CpuBackend { threads, instruction_set: InstructionSet::capped(&cap.to_string_lossy()), shared }
    }

    #[cfg(feature = "internals")]
    pub fn with_instruction_set(self, instruction_set: InstructionSet) -> CpuBackend {
        CpuBackend { instruction_set: Ok(instruction_set), ..self }
    }

    pub(super) fn workers(&self) -> Result<Workers, Error> {
        let (pool, level) = (workers::pool()?, self.instruction_set.clone()?.level);
        Ok(Workers { pool, max_workers: self.max_workers(), level, shared: self.shared.clone() })
    }

    fn max_workers(&self) -> usize {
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
        format!("{} CPU, {instruction_set}, threads={}", std::env::consts::ARCH, self.max_workers())
    }

    /// More slots gain nothing once one batch keeps the workers busy for long.
    fn default_budget(&self) -> u64 {
        256 << 20
    }

    fn samples_to_fill(&self) -> usize {
        self.max_workers() * SAMPLES_PER_WORKER
    }

    fn memory_use(&self) -> MemoryUse {
        MemoryUse { device: 0, host: self.shared.working_bytes.load(Ordering::Relaxed) }
    }
}

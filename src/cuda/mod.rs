//! The CUDA back end. It turns a plan into tables, and the kernels in kernels/ carry them out.

mod abi;
mod cache;
mod codes;
mod driver;
mod forecast;
mod gate;
mod graphs;
mod layout;
mod link;
mod mailbox;
mod output;
mod packing;
mod program;
mod run;
mod script;
mod slot;
mod sources;
mod staging;
mod timeline;
mod upload;
mod wait;
mod workspace;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

pub use driver::{Gpu, Pinned};

use crate::codec::Plan;
use crate::engine::{Backend, Batch, Demand, EncodeError, Hardware, MemoryUse, Prepared, Slot};
use crate::task::encode::Encode;
use crate::workers::lock;
use driver::Stream;
use gate::Gate;
use layout::Layout;
use link::Link;
use output::OutputPool;
use program::Program;

/// A batch of this many samples for each multiprocessor is long beside its launches and its serial kernels.
const SAMPLES_A_MULTIPROCESSOR: usize = 250_000;

pub struct CudaBackend(Arc<Shared>);

/// What an encoder's slots have in common.
struct Shared {
    gpu: Arc<Gpu>,
    /// The most threads that stage ordinary memory, or 0 for no limit.
    threads: usize,
    programs: Mutex<Vec<CachedProgram>>,
    output: OutputPool,
    gate: Arc<Gate>,
    uplink: Link,
    downlink: Link,
    slots: AtomicUsize,
    device_bytes: AtomicU64,
    host_bytes: AtomicU64,
}

struct CachedProgram {
    plan: Weak<Plan>,
    counts_cycles: bool,
    program: Arc<Program>,
}

impl CudaBackend {
    pub fn new(gpu: Arc<Gpu>, threads: usize) -> CudaBackend {
        let (programs, output, uplink, downlink, slots, device_bytes, host_bytes) = Default::default();
        let gate = Gate::of_gpu(gpu.ordinal());
        CudaBackend(Arc::new(Shared {
            gpu,
            threads,
            programs,
            output,
            gate,
            uplink,
            downlink,
            slots,
            device_bytes,
            host_bytes,
        }))
    }
}

impl Shared {
    /// The batch's program, and whether it had to be built.
    fn program(&self, stream: &Stream, batch: &Batch) -> Result<(Arc<Program>, bool), EncodeError> {
        let (plan, counts_cycles) = (Arc::downgrade(&batch.plan), batch.profile_stages);
        let mut programs = lock(&self.programs);
        if let Some(cached) =
            programs.iter().find(|cached| cached.plan.ptr_eq(&plan) && cached.counts_cycles == counts_cycles)
        {
            return Ok((cached.program.clone(), false));
        }
        // Built before the old ones go, which keeps the kernels loaded.
        let program = Arc::new(Program::new(&self.gpu, stream, &batch.plan, counts_cycles)?);
        self.device_bytes.fetch_add(program.device_bytes() as u64, Ordering::Relaxed);
        for stale in programs.extract_if(.., |cached| cached.plan.strong_count() == 0) {
            self.device_bytes.fetch_sub(stale.program.device_bytes() as u64, Ordering::Relaxed);
        }
        programs.push(CachedProgram { plan, counts_cycles, program: program.clone() });
        Ok((program, true))
    }
}

impl Hardware for CudaBackend {
    fn name(&self) -> &'static str {
        "cuda"
    }

    fn is_host(&self) -> bool {
        false
    }

    fn device(&self) -> String {
        self.0.gpu.name().into()
    }

    fn default_budget(&self) -> u64 {
        self.0.gpu.memory_bytes() / 4
    }

    fn samples_to_fill(&self) -> usize {
        self.0.gpu.multiprocessors() as usize * SAMPLES_A_MULTIPROCESSOR
    }

    fn memory_use(&self) -> MemoryUse {
        let Shared { device_bytes, host_bytes, output, .. } = &*self.0;
        let host = host_bytes.load(Ordering::Relaxed) + output.pinned_bytes() as u64;
        MemoryUse { device: device_bytes.load(Ordering::Relaxed), host }
    }
}

impl Backend<Encode> for CudaBackend {
    fn bytes_per_tile(&self, plan: &Plan, _: bool) -> u64 {
        workspace::bytes_per_tile(plan, &Layout::new(plan).0)
    }

    fn prepare(&self, _: &Arc<Plan>, _: Demand) -> Result<Arc<dyn Prepared<Encode>>, EncodeError> {
        Ok(self.0.clone())
    }
}

impl Prepared<Encode> for Shared {
    fn new_slot(self: Arc<Self>) -> Result<Box<dyn Slot<Encode>>, EncodeError> {
        Ok(Box::new(slot::CudaSlot::new(self)?))
    }
}

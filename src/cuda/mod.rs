//! The CUDA back end. docs/contributing/gpu.md explains its design.
//!
//! `encode` and `decode` turn a plan into tables and kernel launches. All else here is independent of the direction.

mod capacity;
mod decode;
mod device;
mod driver;
mod encode;
mod job;
mod launch;
mod merge;
mod registry;
mod timeline;
mod transfer;
mod workspace;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use capacity::Reservation;
use device::Device;
pub use driver::{Gpu, Pinned, Registered};
use workspace::WorkspaceSize;

use crate::engine::{Hardware, MemoryUse};
use crate::workers::lock;

type Result<T> = std::result::Result<T, crate::error::Error>;

/// The bytes of a kernel's widest load. Rows and tables are aligned to it.
const UNIT: u64 = 16;

/// A batch of this many samples for each multiprocessor is long beside its launches and its serial kernels.
const SAMPLES_PER_MULTIPROCESSOR: usize = 250_000;

/// A channel starts with room for this many batches. Only a source that outruns the GPU needs more.
const FIRST_SLOTS: usize = 2;

/// Asserts the sizes of structures that kernels read. The kernels' sources assert the same numbers.
macro_rules! assert_sizes {
    ($($type:ty = $bytes:literal),+ $(,)?) => { $(const _: () = assert!(size_of::<$type>() == $bytes);)+ };
}
use assert_sizes;

/// One element's use of a GPU.
pub struct CudaBackend(Arc<Channel>);

/// What an element's batches have in common.
pub struct Channel {
    device: Arc<Device>,
    /// The most threads that stage pageable memory, or 0 for no limit.
    threads: usize,
    /// The pinned bytes in this channel's output buffers.
    output_bytes: Arc<AtomicUsize>,
    reservation: Mutex<Reservation>,
    /// Each batch in flight holds a clone.
    in_flight: Arc<()>,
}

impl CudaBackend {
    pub fn new(gpu: Arc<Gpu>, threads: usize) -> CudaBackend {
        let device = Device::of(gpu);
        device.channels.fetch_add(1, Relaxed);
        let (output_bytes, reservation, in_flight) = Default::default();
        CudaBackend(Arc::new(Channel { device, threads, output_bytes, reservation, in_flight }))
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
        self.0.device.gpu.name().into()
    }

    fn samples_to_fill(&self) -> usize {
        self.0.device.gpu.multiprocessors as usize * SAMPLES_PER_MULTIPROCESSOR
    }

    fn default_budget(&self) -> u64 {
        self.0.device.gpu.memory_bytes / 4
    }

    fn gpu_channels(&self) -> usize {
        self.0.device.channels.load(Relaxed)
    }

    /// An equal share of what all channels hold, so that their figures add up to the total.
    fn memory_use(&self) -> MemoryUse {
        let Device { gpu, channels, .. } = &*self.0.device;
        let share = |total: &AtomicUsize| total.load(Relaxed).div_ceil(channels.load(Relaxed)) as u64;
        MemoryUse { device: share(&gpu.device_bytes), host: share(&gpu.pinned_bytes) }
    }
}

impl Channel {
    /// Makes room for batches of `size`, in place of the plan before. An engine runs one plan at a time.
    fn reserve(&self, size: WorkspaceSize, max_slots: usize) -> Result<()> {
        let wanted = Reservation { size, slots: max_slots.min(FIRST_SLOTS), max_slots };
        self.device.capacity.reserve(self, &mut lock(&self.reservation), wanted)
    }

    /// Enlarges the reservation for a batch that exceeds it, and returns whether it had to. Only batches show whether
    /// the input is pageable, how large codestreams are, and how many are `in_flight` at once.
    fn make_room(&self, batch: WorkspaceSize, in_flight: usize) -> Result<bool> {
        let mut held = lock(&self.reservation);
        let (mut size, slots) = (held.size, in_flight.min(held.max_slots).max(held.slots));
        if size.holds(batch) && slots == held.slots {
            return Ok(false);
        }
        if batch.memory > size.memory {
            size.memory = batch.memory + batch.memory / 4;
        }
        if batch.staging > size.staging {
            size.staging = (batch.staging * (size.memory / batch.memory)).max(2 * size.staging);
        }
        let wanted = Reservation { size: size.max(batch), slots, ..*held };
        self.device.capacity.reserve(self, &mut held, wanted).map(|()| true)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.device.capacity.set(self, Reservation::default());
        self.device.channels.fetch_sub(1, Relaxed);
    }
}

//! What the engine asks of a back end.

use std::sync::Arc;

use super::task::{Batch, Task};
use crate::error::Error;
use crate::metrics::cost::Cost;

/// Working memory held, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryUse {
    pub device: u64,
    pub host: u64,
}

/// What a back end should reserve memory for. No batch is larger, but those of a live stream can be more.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub slots: usize,
    pub batch_tiles: usize,
}

/// The CPU or a GPU, whichever task it does. No method may wait for the hardware.
pub trait Hardware: Send + Sync {
    /// `cuda` or `cpu`.
    fn name(&self) -> &'static str;

    /// Whether it works on the host, where it must be able to reach every picture.
    fn is_host(&self) -> bool;

    /// The hardware, in words.
    fn device(&self) -> String;

    /// The samples that a batch needs to keep the hardware busy.
    fn samples_to_fill(&self) -> usize;

    /// The most working memory to use where the user sets no budget, in bytes.
    fn default_budget(&self) -> u64;

    /// What it holds for this element now.
    fn memory_use(&self) -> MemoryUse;

    /// The elements that share this GPU.
    fn gpu_channels(&self) -> usize {
        0
    }
}

pub trait Backend<T: Task>: Hardware {
    /// The working memory that a slot needs for each tile of a batch: the most, or the mean for `whole_pictures`.
    fn bytes_per_tile(&self, plan: &T::Plan, whole_pictures: bool) -> u64;

    /// Whether [`Backend::prepare`] would wait for a compiler.
    fn must_compile(&self, _plan: &T::Plan) -> bool {
        false
    }

    /// Builds what all slots share for a plan, such as tables and kernels. An engine thread calls it, with no lock held.
    fn prepare(&self, plan: &Arc<T::Plan>, demand: Demand) -> Result<Arc<dyn Prepared<T>>, Error>;
}

/// A back end that is ready for one plan.
pub trait Prepared<T: Task>: Send + Sync {
    fn new_slot(self: Arc<Self>) -> Result<Box<dyn Slot<T>>, Error>;
}

/// Runs one batch at a time. Slots overlap by running on different threads.
pub trait Slot<T: Task>: Send {
    /// Gives a piece for each part. When it returns, the hardware no longer uses the batch's memory.
    fn run(&mut self, batch: &Batch<T>) -> Result<(Vec<T::Piece>, Cost), Error>;
}

//! What the engine asks of a back end.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::codec::{Body, MAX_COMPONENTS, Plan, Quantisation};
use crate::metrics::StageTimes;

/// The most frames, or parts of frames, in one batch.
pub const MAX_BATCH_PARTS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The frame cannot be read.
    #[error("{0}")]
    Input(String),
    /// The host is out of memory or threads.
    #[error("{0}")]
    Resources(String),
    /// The GPU is missing or has failed. The CPU can do the same work.
    #[error("{cause}")]
    Device {
        cause: String,
        /// Whether CUDA can work again in this process.
        recoverable: bool,
    },
}

/// A plane in host memory. `bytes` starts at its first row and covers `Format::plane_extent`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plane<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
}

/// Planes in the memory of the back end's own CUDA context, each covering `Format::plane_extent`.
#[derive(Clone, Copy, Debug, Default)]
pub struct DevicePlanes {
    pub addresses: [u64; MAX_COMPONENTS],
    pub strides: [usize; MAX_COMPONENTS],
    /// The `CUstream` that may still be writing them, where 0 is the default stream.
    pub stream: usize,
}

/// A picture's samples, which stay unchanged for as long as this lives.
pub trait Pixels: Send + Sync {
    /// Downloads the picture first if it lies on a GPU.
    fn on_host(&self) -> Result<[Plane<'_>; MAX_COMPONENTS], EncodeError>;

    fn on_device(&self) -> Option<DevicePlanes> {
        None
    }
}

/// A run of one picture's tiles: whole tile rows, or some tiles of one row.
#[derive(Clone)]
pub struct Part {
    pub pixels: Arc<dyn Pixels>,
    pub quantisation: Quantisation,
    pub tiles: Range<usize>,
}

/// What goes through a back end in one set of launches.
#[derive(Clone)]
pub struct Batch {
    pub plan: Arc<Plan>,
    /// From 1 to [`MAX_BATCH_PARTS`].
    pub parts: Vec<Part>,
    /// Whether to time fused stages apart.
    pub profile_stages: bool,
    /// No other batch was in flight when this one was formed, so nothing hides its waits.
    pub alone: bool,
}

impl Batch {
    /// The groups of stages that are timed as one, which are the same on both back ends.
    pub fn fused_stages(&self) -> &'static str {
        if self.profile_stages { "" } else { "deinterleave+mct+dwt,quantize+ht-encode" }
    }
}

/// Host time, by what it was spent on.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostTimes {
    pub staging: Duration,
    pub table_building: Duration,
    pub allocation: Duration,
    pub launching: Duration,
    pub waiting: Duration,
}

/// What a back end measured of one batch.
#[derive(Clone, Debug)]
pub struct Measurements {
    /// Handed to the device, first work there, last work there; in that order.
    pub submit: Instant,
    pub start: Instant,
    pub end: Instant,
    pub stages: StageTimes,
    /// In sizing samples. Coding a picture again counts in the stages.
    pub rate_control: Duration,
    /// As in `deinterleave+mct+dwt,quantize+ht-encode`. The last of a group carries its time.
    pub fused_stages: &'static str,
    pub timed_on_gpu: bool,
    pub host: HostTimes,
    pub dispatches: u64,
    pub barriers: u64,
    pub bytes_uploaded: u64,
    pub bytes_downloaded: u64,
    /// Whether tables and buffers were all reused.
    pub cache_hit: bool,
}

pub struct Encoded {
    /// One for each part.
    pub bodies: Vec<Body>,
    pub measurements: Measurements,
}

/// Working memory held, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryUse {
    pub device: u64,
    pub host: u64,
}

pub trait Backend: Send + Sync {
    /// `cuda` or `cpu`.
    fn name(&self) -> &'static str;

    /// Whether it works on the host, where it must be able to read every picture.
    fn is_host(&self) -> bool;

    /// The hardware, in words.
    fn device(&self) -> String;

    /// The most working memory that a slot needs for each tile of a batch.
    fn bytes_per_tile(&self, plan: &Plan) -> u64;

    /// The same for a picture with a cap, whose coefficients wait for their step. It is never split, so a mean will do.
    fn bytes_per_capped_tile(&self, plan: &Plan) -> u64 {
        self.bytes_per_tile(plan)
    }

    /// The samples that a batch needs to keep the hardware busy.
    fn samples_to_fill(&self) -> usize;

    /// The most working memory to use where the user sets no budget.
    fn ample_memory(&self) -> u64;

    /// What all its slots hold now.
    fn memory_use(&self) -> MemoryUse;

    /// A slot allocates on first use, and keeps what its largest batch needed until it is dropped.
    fn new_slot(&self) -> Result<Box<dyn Slot>, EncodeError>;
}

/// Encodes one batch at a time. Slots overlap by running on different threads.
pub trait Slot: Send {
    /// May set the device going on the batch that [`Slot::encode`] gets next, if that takes only microseconds.
    fn start(&mut self, _batch: &Batch) -> Result<(), EncodeError> {
        Ok(())
    }

    /// Returns when the packets are in host memory. Any thread may call it.
    fn encode(&mut self, batch: &Batch) -> Result<Encoded, EncodeError>;
}

//! What an element supplies to run on the shared stream code.

use std::borrow::BorrowMut;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gst::{ClockTime, FlowError, FlowSuccess};

use super::base_class::BaseClass;
use super::logging::Log;
use super::settings::CodecSettings;
use crate::cuda::Gpu;
use crate::engine::{Backend, Task};
use crate::metrics::{FrameReport, StatsReport};

/// One direction of the codec, as an element. A value lives as long as a stream, and the engine's threads share it.
pub trait Codec: Default + Send + Sync + 'static {
    type Element: BaseClass;
    type Settings: CodecSettings;
    type Task: Task;
    /// What the element keeps with each picture until it is pushed.
    type Tag: Send;
    type FrameReport: From<FrameReport> + BorrowMut<FrameReport> + Debug + Send;

    /// Starts messages, as in "Encoding on the CPU".
    const ACTIVITY: &str;

    fn log() -> &'static Log;

    fn cpu_backend(threads: usize) -> Arc<dyn Backend<Self::Task>>;

    fn cuda_backend(gpu: Arc<Gpu>, threads: usize) -> Arc<dyn Backend<Self::Task>>;

    /// Sends a picture downstream, and fills in the fields of its report that only this codec knows.
    fn push(
        &self,
        element: &Self::Element,
        info: &PictureInfo,
        tag: Self::Tag,
        output: <Self::Task as Task>::Output,
        report: &mut Self::FrameReport,
    ) -> Result<FlowSuccess, FlowError>;

    /// The structures of the element's two messages.
    fn frame_structure(report: &Self::FrameReport) -> gst::Structure;

    fn stats_structure(&self, report: StatsReport) -> gst::Structure;
}

/// What goes with each picture through the engine, in either direction.
#[derive(Clone)]
pub struct PictureInfo {
    /// The base class's frame. The second field of a split frame has none.
    pub frame_number: Option<u32>,
    pub pts: Option<ClockTime>,
    pub duration: Option<ClockTime>,
    /// The time since the previous timestamp, which stands in for a missing duration in the measured bit rate.
    pub since_last: Option<Duration>,
    pub running_time: Option<ClockTime>,
    pub queued: Instant,
    pub timecode: Option<String>,
    pub input_bytes: usize,
    pub post_message: bool,
}

//! The back-end, scheduling and message properties that the encoder and the decoder share.

use gst::glib;

use super::property::{Boolean, Enumeration, PLAYING, Property, READY, field_property};
use crate::engine::Scheduling;
use crate::error::SettingError;

pub const DEFAULT_STATS_INTERVAL_MS: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHtj2kBackend")]
pub enum BackendKind {
    #[enum_value(name = "The GPU whenever it works, and else the CPU", nick = "auto")]
    Auto,
    #[enum_value(name = "The GPU, or an error", nick = "cuda")]
    Cuda,
    #[enum_value(name = "The CPU", nick = "cpu")]
    Cpu,
}

#[derive(Clone, Copy, Debug)]
pub struct BackendSettings {
    pub kind: BackendKind,
    /// -1 leaves the choice to the pipeline.
    pub cuda_device_id: i32,
    pub threads: u32,
}

/// An element's own properties.
pub trait CodecSettings: Clone + Default + Send + Sync + 'static {
    /// The default of `post-messages`.
    const POST_MESSAGES: bool;

    fn properties() -> Vec<Property<Settings<Self>>>;

    /// Checks the combinations that need no picture.
    fn check(&self) -> Result<(), SettingError>;
}

/// All that the user has asked of an element.
#[derive(Clone, Debug)]
pub struct Settings<C> {
    pub backend: BackendSettings,
    pub scheduling: Scheduling,
    /// -1 is one frame.
    pub latency_ms: i32,
    pub post_messages: bool,
    pub stats_interval_ms: u32,
    pub profile_stages: bool,
    pub codec: C,
}

impl<C: CodecSettings> Default for Settings<C> {
    fn default() -> Self {
        Settings {
            backend: BackendSettings { kind: BackendKind::Auto, cuda_device_id: -1, threads: 0 },
            scheduling: Scheduling::default(),
            latency_ms: -1,
            post_messages: C::POST_MESSAGES,
            stats_interval_ms: DEFAULT_STATS_INTERVAL_MS,
            profile_stages: false,
            codec: C::default(),
        }
    }
}

impl<C: CodecSettings> Settings<C> {
    /// The shared properties, and then the element's own.
    #[rustfmt::skip]
    pub fn properties() -> Vec<Property<Self>> {
        let shared = [
            field_property!("backend": BackendKind, READY, Enumeration, Self: backend.kind,
                "What does the work. Every choice gives the same output"),
            field_property!("cuda-device-id": i32, READY, -1..=i32::MAX, Self: backend.cuda_device_id,
                "The GPU. -1 is that of the pipeline's CUDA context, or else the first"),
            field_property!("threads": u32, READY, 0..=u32::MAX, Self: backend.threads,
                "Most workers that this element keeps busy in the process's pool. 0 is one for each core"),
            field_property!("pipeline-depth": u32, READY, 0..=32, Self: scheduling.depth,
                "Most batches in flight at once. 1 is no overlap, and 0 is enough to fill the hardware"),
            field_property!("row-batch-target-tiles": u32, READY, 0..=u32::MAX, Self: scheduling.target_tiles,
                "Tiles wanted in a batch, rounded up to whole tile rows. 0 is enough to fill the hardware"),
            field_property!("row-batch-rows-max": u32, READY, 0..=u32::MAX, Self: scheduling.rows_max,
                "Most tile rows in a batch. 0 is no limit"),
            field_property!("inflight-tiles": u32, READY, 0..=u32::MAX, Self: scheduling.inflight_tiles,
                "Most tiles in flight. 0 derives it from memory-budget"),
            field_property!("memory-budget": u32, READY, 0..=u32::MAX, Self: scheduling.memory_mib,
                "Working memory in MiB. 0 derives it, and always admits a whole frame"),
            field_property!("latency": i32, READY, -1..=i32::MAX, Self: latency_ms,
                "Milliseconds of latency to declare. A frame that takes longer counts as late. -1 is one frame"),
            field_property!("post-messages": bool, PLAYING, Boolean, Self: post_messages,
                "Post an element message for each frame"),
            field_property!("stats-interval": u32, PLAYING, 0..=u32::MAX, Self: stats_interval_ms,
                "Milliseconds between statistics messages. 0 posts none"),
            field_property!("profile-stages": bool, PLAYING, Boolean, Self: profile_stages,
                "Time fused stages apart, at some cost in speed. The output stays the same"),
        ];
        shared.into_iter().chain(C::properties()).collect()
    }
}

//! The `htj2k-stats` message.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use super::bottleneck::Bottleneck;
use super::fields::{from_micros, report};
use super::state::State;

report! {
    /// The state of a stream. Counters and times add up from its start, but those from `fps` on cover the last interval.
    pub struct StatsReport {
        /// The wall clock, since 1970.
        pub utc_ns: u64,
        pub state: State,
        /// GStreamer's name of the raw format. It is empty, and the size is 0, until the caps are known.
        pub format: Cow<'static, str>,
        pub width: u64,
        pub height: u64,
        /// That of the last frame that had one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub timecode: Option<String>,
        /// `cuda` or `cpu`, and empty until the stream's format is known.
        pub backend: Cow<'static, str>,
        /// The hardware, in words.
        pub device: Cow<'static, str>,
        /// Empty unless `backend=auto` had to take the CPU.
        pub fallback_reason: Cow<'static, str>,
        pub configured_inflight_tiles: u64,
        pub effective_inflight_tiles: u64,
        pub max_observed_inflight_tiles: u64,
        pub configured_memory_mib: u64,
        pub effective_memory_mib: u64,
        /// This and the next two are the values in effect, after the memory budget.
        pub pipeline_depth: u64,
        pub row_batch_rows_max: u64,
        pub row_batch_target_tiles: u64,
        /// Time during which at least one batch was in flight.
        pub wall_us: f64,
        /// The sum of each batch's time from its first work to its last.
        pub hardware_us: f64,
        /// `hardware_us` over `wall_us`. Above 1, encodes overlap.
        pub effective_parallelism: f64,
        /// The sum of each batch's time from submit to complete, less its hardware time.
        pub dispatch_overhead_us: f64,
        pub plan_us: f64,
        /// Staging input for the upload.
        pub prepare_submit_us: f64,
        pub ht_table_build_us: f64,
        pub ht_buffer_allocation_us: f64,
        /// Issuing launches.
        pub ht_command_encode_us: f64,
        pub codestream_wait_us: f64,
        pub frame_count: u64,
        /// Batches.
        pub chunk_count: u64,
        pub tile_count: u64,
        pub code_block_count: u64,
        pub codestream_bytes: u64,
        /// Frames with `plan_cache_hit`, and frames without.
        pub plan_cache_hits: u64,
        pub plan_cache_misses: u64,
        pub gpu_faults: u64,
        /// The process's encoders and decoders that share this one's GPU, itself included. 0 on the CPU.
        pub gpu_channels: u64,
        /// The sum of each batch's wait for its turn on that GPU.
        pub gpu_wait_us: f64,
        /// Frames whose `total_us` exceeds the latency that the element reports.
        pub late_frames: u64,
        /// Frames with `capped`.
        pub capped_frames: u64,
        /// Messages not posted because too many were unread.
        pub messages_dropped: u64,
        pub last_input_age_us: f64,
        pub last_output_age_us: f64,
        pub upstream_blocked_us: f64,
        /// Counted from gaps in the timestamps.
        pub frames_missing: u64,
        pub fps: f64,
        /// In kbit/s of media time.
        pub bitrate: f64,
        /// Of the frames' `estimated_psnr`, or 0 if there was no frame.
        pub mean_psnr: f64,
        pub min_psnr: f64,
        /// The share of the interval during which a batch was in flight.
        pub load: f64,
        pub latency_p50_us: f64,
        pub latency_p99_us: f64,
        pub latency_max_us: f64,
        pub bottleneck: Bottleneck,
    }
}

impl StatsReport {
    /// The name of the message's structure.
    pub const NAME: &str = "htj2k-stats";

    pub fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.utc_ns)
    }

    /// Time during which at least one batch was in flight.
    pub fn wall_time(&self) -> Duration {
        from_micros(self.wall_us)
    }

    /// The batches' summed time on the GPU, or on the workers.
    pub fn hardware_time(&self) -> Duration {
        from_micros(self.hardware_us)
    }

    /// The busy time that a frame has cost on average, with overlap and batching.
    pub fn frame_time(&self) -> Option<Duration> {
        (self.frame_count > 0).then(|| from_micros(self.wall_us / self.frame_count as f64))
    }
}

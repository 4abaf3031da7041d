//! The `htj2k-frame` message.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use super::bottleneck::Bottleneck;
use super::fields::{from_micros, report};
use super::stage::Stage;

report! {
    /// What one codestream cost: that of a frame, or of a field where fields are coded apart.
    ///
    /// A frame gets its share of a batch's times and counts, by samples, or the sum over its batches.
    pub struct FrameReport {
        /// Counted from 0.
        pub frame_index: u64,
        pub pts: Option<u64>,
        /// `cuda` or `cpu`, whichever did the work.
        pub backend: Cow<'static, str>,
        pub running_time: Option<u64>,
        /// The wall clock at `queued_ns`, since 1970.
        pub utc_ns: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub timecode: Option<String>,
        pub input_bytes: u64,
        /// The size of the output buffer.
        pub codestream_bytes: u64,
        /// The cap that `bitrate` set on that size, or 0.
        pub target_bytes: u64,
        /// The step size that the bands' steps derive from, in sample units. 0 if lossless.
        pub base_step: f64,
        /// Whether that cap has kept the picture from the quality that was wanted.
        pub capped: bool,
        /// What a decoder will get, in dB, over all samples. 100 if lossless, and otherwise at most 99.
        pub estimated_psnr: f64,
        pub estimated_luma_psnr: f64,
        /// The mean of the luma, from 0 for black to 1 for white.
        pub mean_level: f64,
        /// The same for the brightest cell of the lowest band.
        pub peak_level: f64,
        /// The mean difference of those cells from the picture before, on the same scale. 1 for the first picture.
        pub picture_change: f64,
        pub tile_count: u64,
        pub block_count: u64,
        /// Taken from upstream. This and the next four are on GStreamer's monotonic clock.
        pub queued_ns: u64,
        /// Handed to the device.
        pub submit_ns: u64,
        /// First work on the device.
        pub start_ns: u64,
        /// Last work on the device.
        pub end_ns: u64,
        /// The codestream is ready on the host.
        pub complete_ns: u64,
        pub upload_us: f64,
        pub deinterleave_us: f64,
        pub mct_us: f64,
        pub dwt_us: f64,
        pub quantize_us: f64,
        pub ht_encode_us: f64,
        pub packetize_us: f64,
        pub download_us: f64,
        /// In finding the step for `bitrate`. Coding a picture again counts in the stages.
        pub rate_control_us: f64,
        /// Stages that ran as one, as in `deinterleave+mct+dwt,quantize+ht-encode`. The last of a group carries its time.
        pub fused_stages: Cow<'static, str>,
        /// From queued to complete.
        pub total_us: f64,
        /// Host time to prepare the submission.
        pub cpu_build_us: f64,
        /// The time that downstream took to accept the frame.
        pub push_us: f64,
        /// Whether the stage times came from a GPU.
        pub actual_gpu_timing: bool,
        /// The slot that ran the batch. This and the next three describe the frame's last batch.
        pub slot: u64,
        /// Counted from 0.
        pub batch_index: u64,
        pub batch_frames: u64,
        pub batch_rows: u64,
        /// Kernel launches.
        pub dispatch_count: u64,
        /// Waits between streams.
        pub barrier_count: u64,
        pub bytes_uploaded: u64,
        pub bytes_downloaded: u64,
        /// Working memory that the encoder holds.
        pub device_memory_bytes: u64,
        pub host_memory_bytes: u64,
        /// Whether the plan's tables and all buffers were reused.
        pub plan_cache_hit: bool,
        /// The longest of upload, compute, download and host.
        pub bottleneck: Bottleneck,
    }
}

/// A frame's five timestamps on the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamps {
    pub queued: SystemTime,
    pub submit: SystemTime,
    pub start: SystemTime,
    pub end: SystemTime,
    pub complete: SystemTime,
}

impl FrameReport {
    /// The name of the message's structure.
    pub const NAME: &str = "htj2k-frame";

    /// From the first work on the device to the last.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.end_ns.saturating_sub(self.start_ns))
    }

    /// From queued to complete.
    pub fn frame_time(&self) -> Duration {
        from_micros(self.total_us)
    }

    /// The rate if such frames went through one at a time. Overlap and batching give more.
    pub fn fps(&self) -> f64 {
        if self.total_us > 0.0 { 1e6 / self.total_us } else { 0.0 }
    }

    /// The sum of the stages, if a GPU timed them.
    pub fn gpu_time(&self) -> Option<Duration> {
        self.actual_gpu_timing.then(|| self.stages().map(|(_, time)| time).sum())
    }

    pub fn timestamps(&self) -> Timestamps {
        let queued = SystemTime::UNIX_EPOCH + Duration::from_nanos(self.utc_ns);
        let at = |ns: u64| queued + Duration::from_nanos(ns.saturating_sub(self.queued_ns));
        let (submit, start, end) = (at(self.submit_ns), at(self.start_ns), at(self.end_ns));
        Timestamps { queued, submit, start, end, complete: at(self.complete_ns) }
    }

    pub fn stage(&self, stage: Stage) -> Duration {
        from_micros(match stage {
            Stage::Upload => self.upload_us,
            Stage::Deinterleave => self.deinterleave_us,
            Stage::Mct => self.mct_us,
            Stage::Dwt => self.dwt_us,
            Stage::Quantize => self.quantize_us,
            Stage::HtEncode => self.ht_encode_us,
            Stage::Packetize => self.packetize_us,
            Stage::Download => self.download_us,
        })
    }

    /// By a name such as `ht-encode`.
    pub fn stage_by_name(&self, name: &str) -> Option<Duration> {
        Stage::by_name(name).map(|stage| self.stage(stage))
    }

    /// Every stage, in the order in which a frame passes them.
    pub fn stages(&self) -> impl Iterator<Item = (Stage, Duration)> {
        Stage::ALL.into_iter().map(|stage| (stage, self.stage(stage)))
    }

    /// The stages that took time, longest first.
    pub fn longest_stages(&self) -> Vec<(Stage, Duration)> {
        let mut stages: Vec<_> = self.stages().filter(|(_, time)| !time.is_zero()).collect();
        stages.sort_by_key(|&(_, time)| Reverse(time));
        stages
    }
}

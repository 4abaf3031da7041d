//! From what the engine measured of a picture to its `htj2k-frame` report.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use gst::ClockTime;

use super::output::Label;
use crate::engine::Work;
use crate::metrics::{FrameReport, Stage, micros};

/// A picture that has gone downstream.
pub struct Sent {
    pub label: Label,
    pub work: Work,
    pub base_step: f64,
    pub complete: Instant,
    pub bytes: usize,
    pub push_time: Duration,
    /// From the end of the push before to the end of its own.
    pub since_last_push: Duration,
}

impl Sent {
    pub fn total_time(&self) -> Duration {
        self.complete - self.label.queued
    }

    pub fn into_report(self, frame_index: u64) -> FrameReport {
        let total_us = micros(self.total_time());
        let Sent { label, work, base_step, complete, bytes, push_time, .. } = self;
        let stage = |stage| micros(work.stages[stage]);
        FrameReport {
            frame_index,
            pts: label.pts.map(ClockTime::nseconds),
            backend: work.last_batch.backend.into(),
            running_time: label.running_time.map(ClockTime::nseconds),
            utc_ns: utc_ns(label.queued),
            timecode: label.timecode,
            input_bytes: label.input_bytes as u64,
            codestream_bytes: bytes as u64,
            target_bytes: label.target_bytes,
            base_step,
            tile_count: label.plan.tiles.len() as u64,
            block_count: label.plan.blocks.len() as u64,
            queued_ns: monotonic_ns(label.queued),
            submit_ns: monotonic_ns(work.submit),
            start_ns: monotonic_ns(work.start),
            end_ns: monotonic_ns(work.end),
            complete_ns: monotonic_ns(complete),
            upload_us: stage(Stage::Upload),
            deinterleave_us: stage(Stage::Deinterleave),
            mct_us: stage(Stage::Mct),
            dwt_us: stage(Stage::Dwt),
            quantize_us: stage(Stage::Quantize),
            ht_encode_us: stage(Stage::HtEncode),
            packetize_us: stage(Stage::Packetize),
            download_us: stage(Stage::Download),
            rate_control_us: micros(work.rate_control),
            fused_stages: work.fused_stages.into(),
            total_us,
            cpu_build_us: micros(work.preparation),
            push_us: micros(push_time),
            actual_gpu_timing: work.timed_on_gpu,
            slot: work.last_batch.slot as u64,
            batch_index: work.last_batch.index,
            batch_frames: work.last_batch.pictures as u64,
            batch_rows: work.last_batch.rows as u64,
            dispatch_count: work.dispatches,
            barrier_count: work.barriers,
            bytes_uploaded: work.bytes_uploaded,
            bytes_downloaded: work.bytes_downloaded,
            device_memory_bytes: work.memory.device,
            host_memory_bytes: work.memory.host,
            plan_cache_hit: work.cache_hit,
            bottleneck: work.bottleneck(),
        }
    }
}

/// The wall clock at an instant that has passed.
pub fn utc_ns(instant: Instant) -> u64 {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    now.saturating_sub(instant.elapsed()).as_nanos() as u64
}

/// `Instant` reads the same clock as GStreamer's system clock, but hides its origin.
fn monotonic_ns(instant: Instant) -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(|| {
        let estimate = || {
            let since_origin = Duration::from_micros(gst::glib::monotonic_time() as u64);
            Instant::now() - since_origin
        };
        // A pause between the two readings can only make an estimate late.
        estimate().min(estimate()).min(estimate())
    });
    (instant - *ORIGIN).as_nanos() as u64
}

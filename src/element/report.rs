//! From what the engine measured of a picture to its `htj2k-frame` report.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use gst::ClockTime;

use super::output::Label;
use crate::engine::{BatchInfo, Cost};
use crate::metrics::{FrameReport, Stage, micros};

/// A picture that has gone downstream.
pub struct Sent {
    pub label: Label,
    pub cost: Cost,
    pub last_batch: BatchInfo,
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
        let Sent { label, cost, last_batch, base_step, complete, bytes, push_time, .. } = self;
        let stage = |stage| micros(cost.stages[stage]);
        FrameReport {
            frame_index,
            pts: label.pts.map(ClockTime::nseconds),
            backend: last_batch.backend.into(),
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
            submit_ns: monotonic_ns(cost.submit),
            start_ns: monotonic_ns(cost.start),
            end_ns: monotonic_ns(cost.end),
            complete_ns: monotonic_ns(complete),
            upload_us: stage(Stage::Upload),
            deinterleave_us: stage(Stage::Deinterleave),
            mct_us: stage(Stage::Mct),
            dwt_us: stage(Stage::Dwt),
            quantize_us: stage(Stage::Quantize),
            ht_encode_us: stage(Stage::HtEncode),
            packetize_us: stage(Stage::Packetize),
            download_us: stage(Stage::Download),
            rate_control_us: micros(cost.rate_control),
            fused_stages: cost.fused_stages.into(),
            total_us,
            cpu_build_us: micros(cost.host.preparation()),
            push_us: micros(push_time),
            actual_gpu_timing: cost.timed_on_gpu,
            slot: last_batch.slot as u64,
            batch_index: last_batch.index,
            batch_frames: last_batch.pictures as u64,
            batch_rows: last_batch.rows as u64,
            dispatch_count: cost.dispatches,
            barrier_count: cost.barriers,
            bytes_uploaded: cost.bytes_uploaded,
            bytes_downloaded: cost.bytes_downloaded,
            device_memory_bytes: last_batch.memory.device,
            host_memory_bytes: last_batch.memory.host,
            plan_cache_hit: cost.cache_hit,
            bottleneck: cost.bottleneck(),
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

//! Fills the bus reports with what the engine has measured.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use gst::ClockTime;

use super::codec::PictureInfo;
use crate::engine::{Finished, Status, Task};
use crate::metrics::meter::Reading;
use crate::metrics::{FrameReport, Stage, StatsReport, micros};

/// Leaves the index, the push's time and the codec's own fields at their defaults.
pub fn frame_report<T: Task>(info: &PictureInfo, finished: &Finished<T>) -> FrameReport {
    let Finished { complete, cost, last_batch: batch, .. } = finished;
    let stage = |stage| micros(cost.stages[stage]);
    FrameReport {
        pts: info.pts.map(ClockTime::nseconds),
        backend: batch.backend.into(),
        running_time: info.running_time.map(ClockTime::nseconds),
        utc_ns: utc_ns(info.queued),
        timecode: info.timecode.clone(),
        input_bytes: info.input_bytes as u64,
        queued_ns: monotonic_ns(info.queued),
        submit_ns: monotonic_ns(cost.submit),
        start_ns: monotonic_ns(cost.start),
        end_ns: monotonic_ns(cost.end),
        complete_ns: monotonic_ns(*complete),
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
        total_us: micros(*complete - info.queued),
        cpu_build_us: micros(cost.host.preparation()),
        actual_gpu_timing: cost.timed_on_gpu,
        slot: batch.slot as u64,
        batch_index: batch.index,
        batch_frames: batch.pictures as u64,
        batch_rows: batch.rows as u64,
        dispatch_count: cost.dispatches,
        barrier_count: cost.barriers,
        bytes_uploaded: cost.bytes_uploaded,
        bytes_downloaded: cost.bytes_downloaded,
        device_memory_bytes: batch.memory.device,
        host_memory_bytes: batch.memory.host,
        plan_cache_hit: cost.cache_hit,
        bottleneck: cost.bottleneck(),
        ..FrameReport::default()
    }
}

/// Adds the engine's figures to those that `read_meter` gives.
pub fn stats_report(status: Status, read_meter: impl FnOnce(Reading) -> StatsReport) -> StatsReport {
    let (Status { backend, fallback_reason, scheduling, limits, totals }, at) = (status, Instant::now());
    let (busy, blocked) = (totals.busy.read(at), totals.blocked.read(at));
    StatsReport {
        utc_ns: utc_ns(at),
        backend: backend.as_ref().map_or("", |backend| backend.name()).into(),
        gpu_channels: backend.as_ref().map_or(0, |backend| backend.gpu_channels() as u64),
        gpu_wait_us: micros(totals.host.queueing),
        device: backend.map(|backend| backend.device()).unwrap_or_default().into(),
        fallback_reason: fallback_reason.unwrap_or_default().into(),
        configured_inflight_tiles: scheduling.inflight_tiles.into(),
        effective_inflight_tiles: limits.inflight_tiles() as u64,
        max_observed_inflight_tiles: totals.most_inflight_tiles as u64,
        configured_memory_mib: scheduling.memory_mib.into(),
        effective_memory_mib: limits.memory_mib,
        pipeline_depth: limits.slots as u64,
        row_batch_rows_max: limits.batch_rows as u64,
        row_batch_target_tiles: limits.batch_tiles as u64,
        wall_us: micros(busy),
        hardware_us: micros(totals.hardware),
        effective_parallelism: if busy.is_zero() { 0.0 } else { totals.hardware.div_duration_f64(busy) },
        dispatch_overhead_us: micros(totals.dispatch_overhead),
        prepare_submit_us: micros(totals.host.staging),
        ht_table_build_us: micros(totals.host.table_building),
        ht_buffer_allocation_us: micros(totals.host.allocation),
        ht_command_encode_us: micros(totals.host.launching),
        codestream_wait_us: micros(totals.host.waiting),
        chunk_count: totals.batches,
        gpu_faults: totals.gpu_faults,
        upstream_blocked_us: micros(blocked),
        ..read_meter(Reading { at, busy, is_busy: totals.busy.is_running(), blocked, parts: totals.part_times() })
    }
}

/// The wall clock at an instant that has passed.
fn utc_ns(instant: Instant) -> u64 {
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

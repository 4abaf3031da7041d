//! The decoder as the shared stream code sees it: its back ends, and the way from written samples to a pushed buffer.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use gst::{ClockTime, FlowError, FlowSuccess};
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoCodecFrameFlags, VideoDecoder};
use itertools::Itertools;

use super::frame::OutputFrame;
use super::settings::DecoderSettings;
use crate::clock::Clock;
use crate::cpu::CpuBackend;
use crate::cuda::{CudaBackend, Gpu};
use crate::engine::Backend;
use crate::metrics::{DecFrameReport, DecStatsReport, Stage, StatsReport};
use crate::plugin::common::codec::{Codec, PictureInfo};
use crate::plugin::common::logging::Log;
use crate::task::decode::{Decode, Decoded};

/// A bad link damages many frames a second, and the statistics count them all.
const TIME_BETWEEN_WARNINGS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Decoder {
    damaged: AtomicU64,
    skipped: AtomicU64,
    last_warning: Mutex<Option<Instant>>,
}

/// What a frame's pictures share on their way through the engine.
pub struct PendingFrame {
    pub output: Arc<OutputFrame>,
    pub pts: Option<ClockTime>,
    pub duration: Option<ClockTime>,
    pub flags: VideoBufferFlags,
    /// The first field's buffer, whose metas the base class does not know of.
    pub first_field: Option<gst::Buffer>,
    pub is_damaged: AtomicBool,
    /// Set if a picture has left its lines unwritten.
    pub is_refused: AtomicBool,
}

impl Decoder {
    /// Drops a frame that would come too late. The base class posts a QoS message.
    pub fn skip(&self, element: &VideoDecoder, number: u32) {
        self.skipped.fetch_add(1, Relaxed);
        if let Some(mut frame) = element.frame(number as i32) {
            // Otherwise the base class takes the frames still in flight to be out of order, and changes their times.
            frame.set_flags(VideoCodecFrameFlags::DECODE_ONLY);
            element.drop_frame(frame).ok();
        }
    }

    /// Drops a frame that cannot be decoded. If all are, the base class posts an error at the end.
    pub fn discard(&self, element: &VideoDecoder, number: u32) {
        self.damaged.fetch_add(1, Relaxed);
        element.frame(number as i32).into_iter().for_each(|frame| element.release_frame(frame));
    }

    pub fn warn(&self, element: &VideoDecoder, pts: Option<ClockTime>, what: impl Display) {
        let (mut last, now) = (self.last_warning.lock().unwrap(), Clock::global().now());
        if last.is_none_or(|last| now - last >= TIME_BETWEEN_WARNINGS) {
            *last = Some(now);
            drop(last);
            let time = pts.map(|pts| format!(" at {pts:.3}")).unwrap_or_default();
            gst::element_warning!(element, gst::StreamError::Decode, ("A frame{time} {what}"));
        }
    }

    #[allow(unsafe_code)]
    fn finish(&self, element: &VideoDecoder, number: u32, pending: &PendingFrame) -> Result<FlowSuccess, FlowError> {
        if pending.is_refused.load(Relaxed) {
            self.discard(element, number);
            return Ok(FlowSuccess::Ok);
        }
        // SAFETY: Pictures are delivered in order, and only a frame's last one has its number.
        let mut buffer = unsafe { pending.output.take() }.ok_or(FlowError::Error)?;
        let writable = buffer.make_mut();
        if pending.output.format.info.is_interlaced() {
            writable.set_video_flags(pending.flags);
        }
        if pending.is_damaged.load(Relaxed) || pending.output.may_lack_a_field() {
            self.damaged.fetch_add(1, Relaxed);
            writable.set_flags(gst::BufferFlags::CORRUPTED);
        }
        if let Some(first_field) = &pending.first_field {
            first_field.copy_into(writable, gst::BufferCopyFlags::META, ..).ok();
        }
        let mut frame = element.frame(number as i32).ok_or(FlowError::Flushing)?;
        frame.set_output_buffer(buffer);
        frame.set_pts(pending.pts);
        frame.set_duration(pending.duration);
        element.finish_frame(frame)
    }
}

impl Codec for Decoder {
    type Element = VideoDecoder;
    type Settings = DecoderSettings;
    type Task = Decode;
    type Tag = Arc<PendingFrame>;
    type FrameReport = DecFrameReport;

    const ACTIVITY: &str = "Decoding";

    fn log() -> &'static Log {
        static LOG: LazyLock<Log> = LazyLock::new(|| Log::new("htj2kdec", "High-Throughput JPEG 2000 decoder"));
        &LOG
    }

    fn cpu_backend(threads: usize) -> Arc<dyn Backend<Decode>> {
        Arc::new(CpuBackend::new(threads))
    }

    fn cuda_backend(gpu: Arc<Gpu>, threads: usize) -> Arc<dyn Backend<Decode>> {
        Arc::new(CudaBackend::new(gpu, threads))
    }

    fn push(
        &self,
        element: &VideoDecoder,
        info: &PictureInfo,
        pending: Arc<PendingFrame>,
        decoded: Decoded,
        report: &mut DecFrameReport,
    ) -> Result<FlowSuccess, FlowError> {
        let (format, common) = (&pending.output.format, &mut report.common);
        common.codestream_bytes = info.input_bytes as u64;
        (common.tile_count, common.block_count) = (format.plan.tiles.len() as u64, format.plan.blocks.len() as u64);
        report.output_bytes = format.info.size() as u64 >> u32::from(format.has_fields);
        report.reduce = format.plan.reduce.into();
        match decoded {
            Decoded::Written { faults: 0 } => {}
            Decoded::Written { faults } => {
                report.faults = faults.into();
                pending.is_damaged.store(true, Relaxed);
                self.warn(element, info.pts, format_args!("is damaged in {faults} of its code-blocks or tiles"));
            }
            Decoded::Refused(error) => {
                report.faults = common.tile_count;
                pending.is_refused.store(true, Relaxed);
                self.warn(element, info.pts, format_args!("is dropped: {error}"));
            }
        }
        info.frame_number.map_or(Ok(FlowSuccess::Ok), |number| self.finish(element, number, &pending))
    }

    fn frame_structure(report: &DecFrameReport) -> gst::Structure {
        let rename = |name| Stage::by_name(name).map_or(name, |stage| stage.inverse_name());
        let mut groups = report.common.fused_stages.split(',').map(|group| group.split('+').map(rename).join("+"));
        let mut structure = report.to_structure();
        structure.set("fused-stages", groups.join(","));
        structure
    }

    fn stats_structure(&self, common: StatsReport) -> gst::Structure {
        let (frames_damaged, frames_skipped) = (self.damaged.load(Relaxed), self.skipped.load(Relaxed));
        DecStatsReport { common, frames_damaged, frames_skipped }.to_structure()
    }
}

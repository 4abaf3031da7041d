//! The encoder as the shared stream code sees it: its back ends, and the way from a codestream to a buffer.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};

use gst::{FlowError, FlowSuccess};
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoCodecFrameFlags, VideoEncoder};

use super::levels::LevelMeter;
use super::negotiation::OutputFormat;
use super::settings::EncoderSettings;
use crate::codec::encode::EncodePlan;
use crate::cpu::CpuBackend;
use crate::cuda::{CudaBackend, Gpu};
use crate::engine::Backend;
use crate::metrics::{FrameReport, StatsReport};
use crate::plugin::common::codec::{Codec, PictureInfo};
use crate::plugin::common::logging::Log;
use crate::task::encode::{Encode, Encoded};

#[derive(Default)]
pub struct Encoder {
    format: Mutex<Option<Arc<OutputFormat>>>,
    /// Whether downstream takes each codestream in a `jp2c` box.
    boxed: AtomicBool,
    levels: Mutex<LevelMeter>,
}

pub struct Tag {
    pub plan: Arc<EncodePlan>,
    /// The cap on the output buffer, or 0.
    pub target_bytes: u64,
    pub flags: VideoBufferFlags,
}

impl Encoder {
    pub fn set_format(&self, element: &VideoEncoder, format: OutputFormat, levels: LevelMeter) {
        *self.levels.lock().unwrap() = levels;
        *self.format.lock().unwrap() = Some(Arc::new(format));
        self.negotiate(element);
    }

    fn negotiate(&self, element: &VideoEncoder) {
        let format = self.format.lock().unwrap().clone();
        if let Some(Ok(boxed)) = format.map(|format| format.negotiate(element)) {
            self.boxed.store(boxed, SeqCst);
        }
    }
}

impl Codec for Encoder {
    type Element = VideoEncoder;
    type Settings = EncoderSettings;
    type Task = Encode;
    type Tag = Tag;
    type FrameReport = FrameReport;

    const ACTIVITY: &str = "Encoding";

    fn log() -> &'static Log {
        static LOG: LazyLock<Log> = LazyLock::new(|| Log::new("htj2kenc", "High-Throughput JPEG 2000 encoder"));
        &LOG
    }

    fn cpu_backend(threads: usize) -> Arc<dyn Backend<Encode>> {
        Arc::new(CpuBackend::new(threads))
    }

    fn cuda_backend(gpu: Arc<Gpu>, threads: usize) -> Arc<dyn Backend<Encode>> {
        Arc::new(CudaBackend::new(gpu, threads))
    }

    fn push(
        &self,
        element: &VideoEncoder,
        info: &PictureInfo,
        tag: Tag,
        Encoded { codestream, base_step, is_capped, psnr, thumbnail }: Encoded,
        report: &mut FrameReport,
    ) -> Result<FlowSuccess, FlowError> {
        if element.src_pad().needs_reconfigure() {
            self.negotiate(element);
        }
        let mut buffer =
            gst::Buffer::from_mut_slice(if self.boxed.load(SeqCst) { codestream.boxed() } else { codestream });
        (report.codestream_bytes, report.target_bytes, report.base_step) =
            (buffer.size() as u64, tag.target_bytes, base_step);
        (report.tile_count, report.block_count) = (tag.plan.tiles.len() as u64, tag.plan.blocks.len() as u64);
        (report.capped, report.estimated_psnr, report.estimated_luma_psnr) = (is_capped, psnr.all, psnr.luma);
        self.levels.lock().unwrap().measure(thumbnail, tag.flags, report);

        let writable = buffer.make_mut();
        writable.set_video_flags(tag.flags);
        let Some(number) = info.frame_number else {
            writable.set_pts(info.pts);
            writable.set_dts(info.pts);
            writable.set_duration(info.duration);
            writable.set_flags(gst::BufferFlags::MARKER);
            return element.src_pad().push(buffer);
        };
        let mut frame = element.frame(number as i32).ok_or(FlowError::Flushing)?;
        frame.set_output_buffer(buffer);
        frame.set_duration(info.duration);
        frame.set_flags(VideoCodecFrameFlags::SYNC_POINT);
        element.finish_frame(frame)
    }

    fn frame_structure(report: &FrameReport) -> gst::Structure {
        report.to_structure()
    }

    fn stats_structure(&self, report: StatsReport) -> gst::Structure {
        report.to_structure()
    }
}

//! The streaming thread's side of the encoder: from caps to plans, and from buffers to pictures in the engine.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gst::ClockTime;
use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoEncoder};

use super::layout::{Layout, Scan};
use super::levels::LevelMeter;
use super::negotiation::OutputFormat;
use super::output::{Encoder, Tag};
use super::pixels::Reader;
use super::quality::{Quality, RateControl};
use super::settings::EncoderSettings;
use crate::codec::encode::{EncodePlan, Quantisation};
use crate::error::SettingError;
use crate::plugin::common::codec::{Codec, PictureInfo};
use crate::plugin::common::cuda_memory::CUDA_MEMORY;
use crate::plugin::common::failure::Failure;
use crate::plugin::common::flow::Flow;
use crate::plugin::common::reused_memory::ReusedMemory;
use crate::plugin::common::settings::Settings;
use crate::plugin::common::stream::Stream;
use crate::task::encode::Picture;

/// The least that a clipped frame's cap goes by where nothing tells the frame rate.
const SHORTEST_COMMON_FRAME: ClockTime = ClockTime::from_nseconds(1_000_000_000 / 60);

#[derive(Default)]
pub struct Input {
    /// `None` until caps have been accepted.
    layout: Option<Arc<Layout>>,
    /// The quality in effect, with its plan.
    rate_control: Option<RateControl>,
    last_unclipped_duration: Option<ClockTime>,
    reader: Reader,
    reused: ReusedMemory,
}

impl Input {
    /// The engine must be drained.
    pub fn set_caps(
        &mut self,
        element: &VideoEncoder,
        stream: &Stream<Encoder>,
        caps: &gst::CapsRef,
    ) -> Result<(), SettingError> {
        self.layout = None;
        let layout = Layout::new(caps, stream.settings.codec.coding.preset)?;
        stream
            .pixels_are_on_device
            .store(caps.features(0).is_some_and(|features| features.contains(CUDA_MEMORY)), Relaxed);
        stream.choose_backends(element)?;
        // This finds errors in the settings before any frame comes.
        let [last, first] = self.fallback_qualities(stream);
        let mut apply = |quality| self.apply(element, stream, &layout, self.rate_control(stream, &layout, quality)?);
        apply(last).or_else(|_| apply(first))?;
        stream.report_latency(element, layout.frame_duration(), layout.pictures_per_frame());
        stream.output().codec.set_format(element, OutputFormat::new(&layout, caps), LevelMeter::new(&layout));
        stream.output().meter().format = (layout.format.name, layout.info.width(), layout.info.height());
        self.layout = Some(Arc::new(layout));
        Ok(())
    }

    /// Gives the quality that the frame got. That is the one in `settings`, unless it cannot be kept.
    pub fn submit(
        &mut self,
        element: &VideoEncoder,
        flow: &Flow<Encoder>,
        buffer: &gst::Buffer,
        mut info: PictureInfo,
        settings: &Settings<EncoderSettings>,
    ) -> Result<Quality, Failure> {
        let (layout, stream) = (self.layout.clone().ok_or(gst::FlowError::NotNegotiated)?, &*flow.stream);
        stream.follow_buffer(element, buffer)?;
        let nominal = layout.buffer_duration();
        info.duration = info.duration.or(nominal);
        let [pts, duration, nominal] = [info.pts, info.duration, nominal].map(|time| time.map(Duration::from));
        info.since_last = stream.output().meter().count_input(info.queued, pts, duration, nominal);

        let duration = self.cap_duration(element, &layout, buffer);
        let (control, quantisation, target_bytes) =
            self.choose_quality(element, stream, &layout, settings.codec.quality, duration)?;
        let device = stream.device();
        if let Some(gpu) = device.gpu.get() {
            self.reused.count_use(element.upcast_ref(), gpu, buffer);
        }
        for (first_line, info, flags) in pictures(&layout, buffer, info) {
            let pixels = Arc::new(self.reader.picture(buffer, &layout, first_line, device.context.as_ref())?);
            let picture =
                Picture { pixels, quantisation: quantisation.clone(), profile_stages: settings.profile_stages };
            flow.submit(element, picture, info, Tag { plan: control.plan.clone(), target_bytes, flags })?;
        }
        Ok(control.quality)
    }

    /// The time that the cap of each of a buffer's pictures goes by.
    fn cap_duration(&mut self, element: &VideoEncoder, layout: &Layout, buffer: &gst::BufferRef) -> Option<ClockTime> {
        let nominal = layout.buffer_duration();
        let duration = match buffer.duration().filter(|duration| !duration.is_zero()) {
            Some(own) if touches_segment_end(element.sink_pad(), buffer) => {
                own.max(nominal.or(self.last_unclipped_duration).unwrap_or(SHORTEST_COMMON_FRAME))
            }
            Some(own) => *self.last_unclipped_duration.insert(own),
            None => nominal?,
        };
        Some(if layout.scan == Scan::SplitFrames { duration / 2 } else { duration })
    }

    /// A value set while playing must not end the stream. So if `wanted` is refused, an earlier quality holds.
    fn choose_quality(
        &mut self,
        element: &VideoEncoder,
        stream: &Stream<Encoder>,
        layout: &Layout,
        wanted: Quality,
        duration: Option<ClockTime>,
    ) -> Result<(RateControl, Quantisation, u64), SettingError> {
        let fallbacks = self.fallback_qualities(stream);
        let mut attempt = |quality| {
            let control = self.rate_control(stream, layout, quality)?;
            // A single buffer that is too short for its headers gets a whole frame's cap.
            let (quantisation, target_bytes) = control
                .quantisation(duration)
                .or_else(|error| control.quantisation(layout.picture_duration()).or(Err(error)))?;
            self.apply(element, stream, layout, control.clone())?;
            Ok((control, quantisation, target_bytes))
        };
        attempt(wanted).or_else(|error: SettingError| {
            let Some(chosen) = fallbacks.into_iter().find_map(|quality| attempt(quality).ok()) else {
                return Err(error);
            };
            gst::element_warning!(element, gst::LibraryError::Settings, ("{error}. The change is ignored"));
            Ok(chosen)
        })
    }

    /// The quality in effect, and the one that the stream started with.
    fn fallback_qualities(&self, stream: &Stream<Encoder>) -> [Quality; 2] {
        let first = stream.settings.codec.quality;
        [self.rate_control.as_ref().map_or(first, |control| control.quality), first]
    }

    /// Keeps the plan where it can, since a new one costs the back end its tables and memory.
    fn rate_control(
        &self,
        stream: &Stream<Encoder>,
        layout: &Layout,
        quality: Quality,
    ) -> Result<RateControl, SettingError> {
        let mode = quality.mode(layout.sample_rate())?;
        let suits =
            |plan: &EncodePlan| (plan.format, plan.size) == (layout.format, layout.picture) && plan.serves(mode);
        match self.rate_control.as_ref().filter(|control| suits(&control.plan)) {
            Some(control) if control.quality == quality => Ok(control.clone()),
            Some(control) => Ok(RateControl::new(control.plan.clone(), quality)),
            None => {
                let began = Instant::now();
                let plan = EncodePlan::new(layout.format, layout.picture, &stream.settings.codec.coding, mode)?;
                stream.output().meter().planning += began.elapsed();
                Ok(RateControl::new(Arc::new(plan), quality))
            }
        }
    }

    fn apply(
        &mut self,
        element: &VideoEncoder,
        stream: &Stream<Encoder>,
        layout: &Layout,
        control: RateControl,
    ) -> Result<(), SettingError> {
        if let Some(limits) = stream.configure(&control.plan, control.quality.is_searched())? {
            gst::info!(Encoder::log().category, obj = element, "{:?} with {limits:?}", control.plan.coding);
            stream.report_latency(element, layout.frame_duration(), layout.pictures_per_frame());
        }
        self.rate_control = Some(control);
        Ok(())
    }
}

/// Whether a buffer lies at either end of its segment, where a decoder may have clipped its duration.
fn touches_segment_end(sink: &gst::Pad, buffer: &gst::BufferRef) -> bool {
    let event = sink.sticky_event::<gst::event::Segment>(0);
    let segment = event.as_ref().and_then(|event| event.segment().downcast_ref::<ClockTime>());
    segment.zip(buffer.pts()).is_some_and(|(segment, pts)| {
        let at_start = segment.start().is_some_and(|start| !start.is_zero() && pts <= start);
        at_start || buffer.duration().opt_saturating_add(pts).opt_ge(segment.stop()) == Some(true)
    })
}

/// A buffer's pictures in the order of time, each with its first line and its output flags.
fn pictures(
    layout: &Layout,
    buffer: &gst::BufferRef,
    info: PictureInfo,
) -> Vec<(usize, PictureInfo, VideoBufferFlags)> {
    use VideoBufferFlags as Flags;
    if layout.scan != Scan::SplitFrames {
        return vec![(0, info, buffer.video_flags() & (Flags::INTERLACED | Flags::TFF | Flags::RFF | Flags::ONEFIELD))];
    }
    let half = info.duration.map(|whole| whole / 2);
    let second = PictureInfo {
        frame_number: None,
        since_last: None,
        pts: info.pts.opt_saturating_add(half),
        duration: info.duration.opt_sub(half),
        running_time: info.running_time.opt_saturating_add(half),
        input_bytes: info.input_bytes / 2,
        ..info.clone()
    };
    let first = PictureInfo { duration: half, input_bytes: info.input_bytes.div_ceil(2), ..info };
    let fields = layout.field_lines(buffer).into_iter().zip([first, second]);
    fields.map(|(line, info)| (line, info, [Flags::TOP_FIELD, Flags::BOTTOM_FIELD][line])).collect()
}

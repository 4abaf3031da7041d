//! The streaming thread's side: from caps and frames to plans and pictures in the engine.

use std::sync::Arc;
use std::time::Instant;

use gst::ClockTime;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoCodecFrame, VideoTimeCodeMeta};

use super::Htj2kEnc;
use super::backends::{Choice, OpenedGpu};
use super::cuda_memory::CudaContext;
use super::description::Description;
use super::layout::{Layout, Scan};
use super::logging::CAT;
use super::output::{Downstream, Failure, Label};
use super::pixels::Reader;
use super::properties::{Live, Properties};
use super::quality::{Coder, Quality};
use crate::codec::{Plan, SettingError, Settings};
use crate::cuda::Gpu;
use crate::engine::{Engine, Picture, Scheduling, Setup};

/// The frame duration that latency is reckoned with where the caps have no rate, as in other encoders.
const ASSUMED_DURATION: ClockTime = ClockTime::from_mseconds(40);

/// What is kept of a `VideoCodecFrame`, which holds the stream lock for as long as it lives.
pub struct Frame {
    number: u32,
    buffer: gst::Buffer,
    pts: Option<ClockTime>,
    duration: Option<ClockTime>,
    running_time: Option<ClockTime>,
    queued: Instant,
}

impl Frame {
    pub fn new(frame: VideoCodecFrame) -> Option<Frame> {
        Some(Frame {
            queued: Instant::now(),
            number: frame.system_frame_number(),
            buffer: frame.input_buffer_owned()?,
            pts: frame.pts(),
            duration: frame.duration(),
            running_time: frame.deadline(),
        })
    }
}

#[derive(Default)]
pub struct Feed {
    backends: Option<(Choice, OpenedGpu)>,
    video: Option<Video>,
    reader: Reader,
}

/// What holds from one caps event to the next.
struct Video {
    layout: Layout,
    settings: Settings,
    scheduling: Scheduling,
    /// What the engine is configured for.
    coder: Option<Coder>,
}

/// What the feed works on.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub element: &'a Htj2kEnc,
    pub engine: &'a Engine<Downstream>,
}

impl Feed {
    pub fn gpu(&self) -> Option<Arc<Gpu>> {
        self.backends.as_ref()?.1.get().cloned()
    }

    /// Says whether they have changed, and so need the plan anew.
    pub fn choose_backends(&mut self, target: Target, choice: Choice) -> Result<bool, SettingError> {
        if self.backends.as_ref().is_some_and(|(current, _)| *current == choice) {
            return Ok(false);
        }
        let (backends, gpu) = choice.open()?;
        match backends.fallback_reason() {
            Some(reason) if choice.names_a_device() || backends.will_retry() => {
                target.engine.output().warn_of_fallback(reason, backends.will_retry());
            }
            Some(reason) => {
                gst::element_info!(target.element, gst::ResourceError::NotFound, ("Encoding on the CPU: {reason}"))
            }
            None => {}
        }
        target.engine.replace_backends(backends);
        self.backends = Some((choice, gpu));
        Ok(true)
    }

    /// The engine must be drained.
    pub fn set_caps(
        &mut self,
        target: Target,
        caps: &gst::CapsRef,
        properties: &Properties,
    ) -> Result<(), SettingError> {
        let before = self.video.take();
        let layout = Layout::new(caps, properties.coding.preset)?;
        let (settings, scheduling) = (properties.coding.clone(), properties.scheduling);
        // New colour fields or a new rate must not cost the slots their memory and tables.
        let coder = before
            .filter(|before| (before.layout.format, before.layout.picture) == (layout.format, layout.picture))
            .filter(|before| before.settings == settings && before.scheduling == scheduling)
            .and_then(|before| before.coder);
        let mut video = Video { layout, settings, scheduling, coder };

        let (choice, in_use) =
            (Choice::new(properties), self.backends.as_ref().and_then(|(choice, _)| choice.context.clone()));
        let kept = in_use.and_then(|context| choice.sharing(context));
        if self.choose_backends(target, kept.unwrap_or_else(|| choice.sharing_with_pipeline(target.element)))? {
            video.coder = None;
        }
        video.coder_for(target, properties.live.quality)?;
        video.report_latency(target);
        if let Some(fields) = caps.structure(0) {
            target.engine.output().describe(target.element, Description::new(&video.layout, fields));
        }
        self.video = Some(video);
        Ok(())
    }

    pub fn submit(&mut self, target: Target, frame: Frame, live: Live) -> Result<(), Failure> {
        self.follow_context(target, &frame.buffer)?;
        let (Some((choice, _)), Some(video)) = (&self.backends, &mut self.video) else {
            return Err(Failure::Flow(gst::FlowError::NotNegotiated));
        };
        let (layout, coder) = video.coder_for(target, live.quality)?;
        let mut label = label(&frame, layout, coder.plan.clone(), live);
        label.since_last = target.engine.output().meter().note_input(frame.queued, frame.pts, label.duration);

        let mut picture = |first_line, label: Label| -> Result<(Picture, Label), Failure> {
            let duration = label.duration.filter(|duration| !duration.is_zero()).or_else(|| layout.picture_duration());
            let (quantisation, target_bytes) = coder.quantisation(duration)?;
            let pixels = Arc::new(self.reader.picture(&frame.buffer, layout, first_line, choice.context.as_ref())?);
            Ok((Picture { pixels, quantisation, profile_stages: live.profile_stages }, Label { target_bytes, ..label }))
        };
        let submit = |(picture, label)| Ok(target.engine.submit(picture, label)?);
        if layout.scan != Scan::SplitFrames {
            return submit(picture(0, label)?);
        }
        let lines = layout.field_lines(&frame.buffer);
        let [first, second] = label.into_fields(lines);
        [picture(lines[0], first)?, picture(lines[1], second)?].into_iter().try_for_each(submit)
    }

    /// CUDA memory can be read in place only in its own context.
    fn follow_context(&mut self, target: Target, buffer: &gst::BufferRef) -> Result<(), SettingError> {
        let (Some(context), Some((current, _))) = (CudaContext::of(buffer), &self.backends) else { return Ok(()) };
        if current.context.as_ref() != Some(&context)
            && let Some(choice) = current.sharing(context)
            && self.choose_backends(target, choice)?
            && let Some(video) = &mut self.video
        {
            video.coder = None;
        }
        Ok(())
    }
}

impl Video {
    fn coder_for(&mut self, target: Target, quality: Quality) -> Result<(&Layout, &Coder), SettingError> {
        let mode = quality.mode()?;
        let (plan, is_configured) = match self.coder.take().filter(|coder| coder.plan.mode == mode) {
            Some(coder) if coder.quality == quality => return Ok((&self.layout, self.coder.insert(coder))),
            Some(coder) => (coder.plan, coder.quality.is_capped() == quality.is_capped()),
            None => {
                let began = Instant::now();
                let plan = Plan::new(self.layout.format, self.layout.picture, &self.settings, mode)?;
                target.engine.output().meter().note_planning(began.elapsed());
                (Arc::new(plan), false)
            }
        };
        if !is_configured {
            let setup = Setup { plan: plan.clone(), scheduling: self.scheduling, capped: quality.is_capped() };
            let limits = target.engine.configure(setup)?;
            gst::info!(CAT, obj = target.element, "{:?} with {limits:?}", plan.coding);
            self.report_latency(target);
        }
        Ok((&self.layout, self.coder.insert(Coder::new(plan, quality))))
    }

    fn report_latency(&self, target: Target) {
        let queued_pictures = target.engine.status().limits.queue_capacity();
        let frame = self.layout.frame_duration().unwrap_or(ASSUMED_DURATION);
        target.engine.output().meter().latency = frame.into();
        target
            .element
            .set_latency(frame, frame.saturating_mul(queued_pictures as u64 / self.layout.pictures_a_frame()));
    }
}

fn label(frame: &Frame, layout: &Layout, plan: Arc<Plan>, live: Live) -> Label {
    let buffers_a_frame = if layout.scan == Scan::Fields { 2 } else { 1 };
    let scan_flags =
        VideoBufferFlags::INTERLACED | VideoBufferFlags::TFF | VideoBufferFlags::RFF | VideoBufferFlags::ONEFIELD;
    Label {
        frame_number: Some(frame.number),
        plan,
        pts: frame.pts,
        duration: frame.duration.or_else(|| Some(layout.frame_duration()? / buffers_a_frame)),
        since_last: None,
        running_time: frame.running_time,
        queued: frame.queued,
        timecode: frame.buffer.meta::<VideoTimeCodeMeta>().map(|meta| meta.tc().to_string()),
        target_bytes: 0,
        input_bytes: frame.buffer.size(),
        flags: frame.buffer.video_flags() & scan_flags,
        post_message: live.post_messages,
    }
}

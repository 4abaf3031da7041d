//! The streaming thread's side: from caps and frames to plans and pictures in the engine.

use std::sync::Arc;
use std::time::Instant;

use gst::ClockTime;
use gst::subclass::prelude::*;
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
use crate::engine::{Engine, Scheduling, Setup};
use crate::task::encode::{Encode, Picture};

/// The frame duration that latency is reckoned with where the caps have no rate, as in other encoders.
const ASSUMED_DURATION: ClockTime = ClockTime::from_mseconds(40);

/// What is kept of a `VideoCodecFrame`, which holds the stream lock for as long as it lives.
pub struct Frame {
    pub number: u32,
    buffer: gst::Buffer,
    pts: Option<ClockTime>,
    duration: Option<ClockTime>,
    /// Whether it touches an end of the segment, where upstream may have cut its duration.
    may_be_clipped: bool,
    running_time: Option<ClockTime>,
    queued: Instant,
}

impl Frame {
    pub fn new(frame: VideoCodecFrame, sink: &gst::Pad) -> Option<Frame> {
        let buffer = frame.input_buffer_owned()?;
        let segment = sink.sticky_event::<gst::event::Segment>(0);
        let segment = segment.as_ref().and_then(|event| event.segment().downcast_ref::<ClockTime>());
        let may_be_clipped = segment.zip(buffer.pts()).is_some_and(|(segment, pts)| {
            let at_start = segment.start().is_some_and(|start| !start.is_zero() && pts <= start);
            at_start || buffer.duration().opt_saturating_add(pts).opt_ge(segment.stop()) == Some(true)
        });
        Some(Frame {
            queued: Instant::now(),
            number: frame.system_frame_number(),
            pts: frame.pts(),
            // Where the buffer has none, the base class gives the time to the segment's end.
            duration: buffer.duration().and(frame.duration()),
            buffer,
            may_be_clipped,
            running_time: frame.deadline(),
        })
    }
}

#[derive(Default)]
pub struct Feed {
    backends: Option<(Choice, OpenedGpu)>,
    video: Option<Video>,
    reader: Reader,
    /// The quality in effect, and the one that the stream started with.
    quality: Quality,
    first_quality: Quality,
    last_whole_duration: Option<ClockTime>,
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
    pub engine: &'a Engine<Encode, Downstream>,
}

impl Feed {
    pub fn new(quality: Quality) -> Feed {
        Feed { quality, first_quality: quality, ..Feed::default() }
    }

    /// The time that a buffer's share of the bit rate goes by.
    fn budget_duration(&mut self, frame: &Frame, nominal: Option<ClockTime>) -> Option<ClockTime> {
        const SHORTEST_COMMON_FRAME: ClockTime = ClockTime::from_nseconds(1_000_000_000 / 60);
        let Some(own) = frame.buffer.duration().filter(|own| !own.is_zero()) else { return nominal };
        if frame.may_be_clipped {
            return Some(own.max(nominal.or(self.last_whole_duration).unwrap_or(SHORTEST_COMMON_FRAME)));
        }
        self.last_whole_duration.replace(own);
        Some(own)
    }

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
        if video.coder_for(target, self.quality).is_err() {
            video.coder_for(target, self.first_quality)?;
        }
        video.report_latency(target);
        if let Some(fields) = caps.structure(0) {
            target.engine.output().describe(target.element, Description::new(&video.layout, fields));
        }
        self.video = Some(video);
        Ok(())
    }

    pub fn submit(&mut self, target: Target, frame: Frame, live: Live) -> Result<(), Failure> {
        self.follow_context(target, &frame.buffer)?;
        let nominal = self.video.as_ref().and_then(|video| video.layout.buffer_duration());
        let duration = self.budget_duration(&frame, nominal);
        let (Some((choice, _)), Some(video)) = (&self.backends, &mut self.video) else {
            return Err(Failure::Flow(gst::FlowError::NotNegotiated));
        };
        let duration = duration.map(|whole| if video.layout.scan == Scan::SplitFrames { whole / 2 } else { whole });
        let mut apply = |quality| {
            let (layout, coder) = video.coder_for(target, quality)?;
            // One buffer too short for its headers must not end the stream.
            let coded = coder
                .quantisation(duration)
                .or_else(|error| coder.quantisation(layout.picture_duration()).or(Err(error)))?;
            Ok::<_, SettingError>((quality, coder.plan.clone(), coded))
        };
        // A value set while playing must not end the stream.
        let (quality, plan, (quantisation, target_bytes)) = apply(live.quality).or_else(|error| {
            let kept = apply(self.quality).or_else(|_| apply(self.first_quality)).or(Err(error.clone()))?;
            let mut properties = target.element.imp().properties();
            if properties.live.quality == live.quality {
                properties.live.quality = kept.0;
            }
            drop(properties);
            gst::element_warning!(
                target.element,
                gst::LibraryError::Settings,
                ("{error}. The quality stays as it was")
            );
            Ok::<_, SettingError>(kept)
        })?;
        self.quality = quality;
        let layout = &video.layout;
        let mut label = label(&frame, layout, plan, live);
        label.since_last = target.engine.output().meter().note_input(frame.queued, frame.pts, label.duration, nominal);

        let mut picture = |first_line, label: Label| -> Result<(Picture, Label), Failure> {
            let quantisation = quantisation.clone();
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
            let setup = Setup { plan: plan.clone(), scheduling: self.scheduling, whole_pictures: quality.is_capped() };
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
    let scan_flags =
        VideoBufferFlags::INTERLACED | VideoBufferFlags::TFF | VideoBufferFlags::RFF | VideoBufferFlags::ONEFIELD;
    Label {
        frame_number: Some(frame.number),
        plan,
        pts: frame.pts,
        duration: frame.duration.or_else(|| layout.buffer_duration()),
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

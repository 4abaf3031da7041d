//! The streaming thread's side of the decoder: from buffers to plans, and to pictures in the engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoDecoder, VideoInfo};

use super::coded::{CodedFrame, CodedPicture};
use super::fields::FieldPairs;
use super::frame::{Lines, OutputFrame};
use super::negotiation::{Choice, InputState, OutputFormat, choose};
use super::output::{Decoder, PendingFrame};
use crate::codec::Format;
use crate::codec::decode::{self, DecodeError, DecodePlan};
use crate::plugin::common::codec::{Codec, PictureInfo};
use crate::plugin::common::codestream_caps::{BARE, is_one_field};
use crate::plugin::common::failure::Failure;
use crate::plugin::common::flow::Flow;
use crate::plugin::common::maps::SharedMaps;
use crate::plugin::common::raw_caps::frame_duration;
use crate::plugin::common::reused_memory::ReusedMemory;
use crate::task::decode::Picture;

/// Damage can make a header ask for anything. So a running stream ends only after this many such frames in a row.
const MAX_UNSUPPORTED_FRAMES: u32 = 25;

/// What other threads tell the streaming thread.
#[derive(Default)]
pub struct Signals {
    /// Downstream's last QoS event said that a frame came late.
    pub is_late: AtomicBool,
    /// The caps on either side have changed.
    pub must_negotiate: AtomicBool,
    /// The streaming thread is negotiating, with no frame in flight.
    pub is_negotiating: AtomicBool,
}

/// What each call needs of the element.
pub struct Context<'a> {
    pub element: &'a VideoDecoder,
    pub flow: &'a Flow<Decoder>,
    pub signals: &'a Signals,
    /// The property. A value that downstream refuses is taken back.
    pub reduce: u32,
    pub profile_stages: bool,
}

/// Why a frame is not decoded. The texts complete the sentence "Cannot decode a frame: …".
enum Refusal {
    Damaged(String),
    Unsupported(String),
    Fatal(Failure),
}

impl From<DecodeError> for Refusal {
    fn from(error: DecodeError) -> Refusal {
        (if error.is_unsupported() { Refusal::Unsupported } else { Refusal::Damaged })(error.to_string())
    }
}

fn fatal(failure: impl Into<Failure>) -> Refusal {
    Refusal::Fatal(failure.into())
}

pub struct Input {
    /// The fields of the input caps.
    labels: gst::Structure,
    pub state: Option<InputState>,
    /// `None` until a frame has been accepted.
    format: Option<Arc<OutputFormat>>,
    fields: FieldPairs,
    maps: SharedMaps,
    reused: ReusedMemory,
    refused_in_a_row: u32,
}

impl Default for Input {
    fn default() -> Input {
        let (state, format, fields, maps, reused, refused_in_a_row) = Default::default();
        Input { labels: gst::Structure::new_empty(BARE), state, format, fields, maps, reused, refused_in_a_row }
    }
}

impl Input {
    pub fn has_labels(&self, labels: &gst::StructureRef) -> bool {
        *self.labels == *labels
    }

    pub fn set_labels(&mut self, labels: &gst::StructureRef) {
        labels.clone_into(&mut self.labels);
    }

    pub fn flush(&mut self) {
        self.fields = FieldPairs::default();
    }

    pub fn submit(
        &mut self,
        context: &mut Context,
        buffer: &gst::Buffer,
        mut info: PictureInfo,
    ) -> Result<(), Failure> {
        let (number, pts) = (info.frame_number.expect("a buffer has a frame"), info.pts);
        let height = self.format.as_ref().map_or(0, |format| format.plan.parameters.size(0).height);
        let period = self.labels.get("framerate").ok().and_then(frame_duration);
        let nominal = period.opt_div(if is_one_field(&self.labels, height) { 2u64 } else { 1 });
        info.duration = info.duration.or(nominal);
        let [start, duration, nominal] = [pts, info.duration, nominal].map(|time| time.map(Duration::from));
        info.since_last = context.flow.stream.output().meter().count_input(info.queued, start, duration, nominal);

        match CodedFrame::read(buffer, info, &self.labels, &mut self.maps) {
            Ok(coded) => {
                let frames = self.fields.add(context.element, &self.labels, coded);
                frames.into_iter().try_for_each(|frame| self.decode(context, frame))
            }
            Err(error) => self.refuse(context, number, pts, error.into()),
        }
    }

    /// Decodes a first field whose second can no longer come.
    pub fn submit_unpaired_field(&mut self, context: &mut Context) -> Result<(), Failure> {
        self.fields.take_unpaired().map_or(Ok(()), |frame| self.decode(context, frame))
    }

    fn decode(&mut self, context: &mut Context, frame: CodedFrame) -> Result<(), Failure> {
        let (element, flow) = (context.element, context.flow);
        if is_late(context, frame.number) {
            flow.stream.output().codec.skip(element, frame.number);
            return Ok(());
        }
        let format = match self.output_format(context, &frame) {
            Ok(format) => format,
            Err(refusal) => return self.refuse(context, frame.number, frame.pts, refusal),
        };
        self.refused_in_a_row = 0;
        let pooled = element.buffer_pool().and_then(|pool| pool.acquire_buffer(None).ok());
        if let Some((gpu, buffer)) = flow.stream.device().gpu.get().zip(pooled.as_ref()) {
            self.reused.count_use(element.upcast_ref(), gpu, buffer);
        }
        let buffers: Vec<_> = frame.pictures.iter().map(|picture| &picture.codestream.buffer).collect();
        let pending = Arc::new(PendingFrame {
            output: Arc::new(OutputFrame::new(format, pooled)?),
            pts: frame.pts,
            duration: frame.duration,
            flags: frame.flags,
            first_field: buffers
                .get(1)
                .filter(|second| second.as_ptr() != buffers[0].as_ptr())
                .map(|_| buffers[0].clone()),
            is_damaged: frame.is_damaged.into(),
            is_refused: false.into(),
        });
        let last = frame.pictures.len() - 1;
        for (index, CodedPicture { codestream, info, field }) in frame.pictures.into_iter().enumerate() {
            let picture = Picture {
                codestream: Box::new(codestream),
                destination: Box::new(Lines { frame: pending.output.clone(), field }),
                profile_stages: context.profile_stages,
            };
            let info = PictureInfo { frame_number: (index == last).then_some(frame.number), ..info };
            flow.submit(element, picture, info, pending.clone())?;
        }
        Ok(())
    }

    fn refuse(
        &mut self,
        Context { element, flow, .. }: &Context,
        number: u32,
        pts: Option<gst::ClockTime>,
        refusal: Refusal,
    ) -> Result<(), Failure> {
        self.refused_in_a_row = self.refused_in_a_row.saturating_add(1);
        let is_too_many = u32::try_from(element.max_errors()).is_ok_and(|most| self.refused_in_a_row > most);
        let is_lasting = self.format.is_none() || self.refused_in_a_row >= MAX_UNSUPPORTED_FRAMES;
        let (code, cause) = match refusal {
            Refusal::Fatal(failure) => return Err(failure),
            Refusal::Unsupported(cause) if is_lasting => (gst::StreamError::Format, cause),
            Refusal::Unsupported(cause) | Refusal::Damaged(cause) if is_too_many => (gst::StreamError::Decode, cause),
            Refusal::Unsupported(cause) | Refusal::Damaged(cause) => {
                let decoder = &flow.stream.output().codec;
                decoder.warn(element, pts, format_args!("is dropped: {cause}"));
                decoder.discard(element, number);
                return Ok(());
            }
        };
        Err(Failure::Stream(code, format!("Cannot decode a frame: {cause}")))
    }

    /// The format in effect, or a new one if anything that it depends on has changed.
    fn output_format(&mut self, context: &mut Context, frame: &CodedFrame) -> Result<Arc<OutputFormat>, Refusal> {
        let (element, signals) = (context.element, context.signals);
        let is_stale = signals.must_negotiate.swap(false, SeqCst) | element.src_pad().check_reconfigure();
        let current = self.format.clone();
        if let Some(current) = current.as_ref().filter(|current| !is_stale && current.suits(frame, context.reduce)) {
            return Ok(current.clone());
        }
        let result = match (self.negotiate(context, frame), current) {
            // A value set while playing must not end the stream.
            (Err(Refusal::Unsupported(cause)), Some(old))
                if old.reduce != context.reduce && old.suits(frame, old.reduce) =>
            {
                let refused = std::mem::replace(&mut context.reduce, old.reduce);
                let warning = format!("reduce={refused} is not allowed: {cause}. The change is ignored");
                gst::element_warning!(element, gst::LibraryError::Settings, ("{warning}"));
                self.negotiate(context, frame)
            }
            (result, _) => result,
        };
        result.inspect_err(|_| signals.must_negotiate.store(true, SeqCst))
    }

    fn negotiate(&mut self, context: &Context, frame: &CodedFrame) -> Result<Arc<OutputFormat>, Refusal> {
        let &Context { element, flow, signals, reduce, .. } = context;
        let (stream, downstream) = (&flow.stream, element.src_pad().peer_query_caps(None));
        let choose = |cuda| choose(&downstream, &self.labels, frame, reduce, cuda).map_err(Refusal::Unsupported);
        let choice = choose(true)?;
        let cuda = if choice.is_cuda { stream.share_context(element).map_err(fatal)? } else { None };
        let Choice { format, caps, .. } = if choice.is_cuda && cuda.is_none() { choose(false)? } else { choice };
        let info = VideoInfo::from_caps(&caps).map_err(|error| Refusal::Unsupported(error.to_string()))?;
        let plan = self.plan(context, frame, format)?;
        let format =
            OutputFormat { plan, info, caps, has_fields: frame.has_fields(), cuda, colour: frame.colour, reduce };

        flow.drain();
        stream.choose_backends(element).map_err(fatal)?;
        stream.pixels_are_on_device.store(format.cuda.is_some(), SeqCst);
        if let Some(limits) = stream.configure(&format.plan, true).map_err(fatal)? {
            gst::info!(Decoder::log().category, obj = element, "{:?} with {limits:?}", frame.parameters.coding);
        }
        signals.is_negotiating.store(true, SeqCst);
        let announced = format.announce(element, self.state.as_ref());
        signals.is_negotiating.store(false, SeqCst);
        announced.map_err(|flow| match element.src_pad().pad_flags().contains(gst::PadFlags::FLUSHING) {
            true => fatal(gst::FlowError::Flushing),
            false => fatal(flow),
        })?;
        let name = format.info.format().to_str().as_str();
        stream.output().meter().format = (name, format.info.width(), format.info.height());
        stream.report_latency(element, frame_duration(format.info.fps()), frame.pictures.len() as u64);
        Ok(self.format.insert(Arc::new(format)).clone())
    }

    /// Keeps the plan where it can, since a new one costs the back end its tables and memory.
    fn plan(&self, context: &Context, frame: &CodedFrame, format: &'static Format) -> Result<Arc<DecodePlan>, Refusal> {
        let known = self.format.as_ref().map(|known| &known.plan);
        let is_same_stream = known.is_some_and(|plan| plan.parameters == frame.parameters);
        let reduce = context.reduce.min(frame.parameters.levels());
        if let Some(plan) = known.filter(|plan| is_same_stream && (plan.format, plan.reduce) == (format, reduce)) {
            return Ok(plan.clone());
        }
        let began = Instant::now();
        let plan = DecodePlan::new(frame.parameters.clone(), format, reduce)?;
        if !is_same_stream {
            // A damaged header must not change a running stream's size, or make it allocate for a huge one.
            let faults = decode::CodedPicture::read(&plan, frame.pictures[0].codestream.as_ref())?.faults;
            let is_labelled = |plan: &DecodePlan| self.labels.get("width") == Ok(plan.parameters.size(0).width as i32);
            if known.is_some_and(|known| faults > 0 || (is_labelled(known) && !is_labelled(&plan))) {
                return Err(Refusal::Damaged(
                    "its header differs from the stream's, and does not fit its packets or caps".into(),
                ));
            }
        }
        context.flow.stream.output().meter().planning += began.elapsed();
        Ok(Arc::new(plan))
    }
}

/// Whether downstream has said that it can no longer use a frame of this time.
fn is_late(Context { element, flow, signals, .. }: &Context, number: u32) -> bool {
    // Finding the frame walks all that are in flight, which is slow in a flood.
    if !signals.is_late.load(SeqCst) || !element.is_qos() {
        return false;
    }
    // Behind a full queue every frame would be late. So while frames are late, they go through one at a time.
    flow.wait_until_idle();
    element.frame(number as i32).is_some_and(|frame| element.max_decode_time(&frame) < 0)
}

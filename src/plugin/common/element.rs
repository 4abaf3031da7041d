//! The virtual methods that the codec elements share. Each element holds an [`ElementCore`], and forwards to it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use gst::prelude::*;
use gst::{EventType, FlowError, FlowSuccess, QueryViewMut, StateChange, StateChangeError, StateChangeSuccess, glib};
use gst_video::{VideoCodecFrame, VideoTimeCodeMeta};

use super::base_class::without_stream_lock;
use super::codec::{Codec, PictureInfo};
use super::cuda_memory::CONTEXT_TYPE;
use super::failure::Failure;
use super::flow::Flow;
use super::property::Property;
use super::reporter::UnreadMessages;
use super::settings::{CodecSettings, Settings};
use super::stream::Stream;
use crate::metrics::StatsReport;

pub struct ElementCore<C: Codec> {
    properties: Vec<Property<Settings<C::Settings>>>,
    /// Shared with a deferred EOS.
    settings: Arc<Mutex<Settings<C::Settings>>>,
    flow: Mutex<Option<Arc<Flow<C>>>>,
    /// The statistics of the stream that has stopped.
    last_stats: Mutex<Option<gst::Structure>>,
    unread: UnreadMessages,
}

impl<C: Codec> Default for ElementCore<C> {
    fn default() -> Self {
        // The debug category exists from here on, so that it can be listed and set.
        C::log();
        let (settings, flow, last_stats, unread) = Default::default();
        ElementCore { properties: Settings::properties(), settings, flow, last_stats, unread }
    }
}

impl<C: Codec> ElementCore<C> {
    /// In the order of the ids that GObject passes, which count from 1.
    pub fn param_specs() -> Vec<glib::ParamSpec> {
        let stats = glib::ParamSpecBoxed::builder::<gst::Structure>("stats").read_only();
        let stats = stats.blurb("The structure of the statistics message, as of now").build();
        Settings::<C::Settings>::properties().into_iter().map(|property| property.spec).chain([stats]).collect()
    }

    pub fn property(&self, id: usize) -> glib::Value {
        if let Some(property) = self.properties.get(id - 1) {
            return (property.get)(&self.settings());
        }
        let stats = self.flow().map(|flow| flow.stream.stats()).or_else(|| self.last_stats.lock().unwrap().clone());
        stats.unwrap_or_else(|| C::default().stats_structure(StatsReport::default())).into()
    }

    /// No value that is set while the stream runs may end it.
    pub fn set_property(&self, element: &C::Element, id: usize, value: &glib::Value) {
        let (Property { spec, set, .. }, mut settings) = (&self.properties[id - 1], self.settings());
        let before = settings.clone();
        set(&mut settings, value);
        let Some(flow) = self.flow() else { return };
        flow.stream.output().reporter.set_interval(settings.stats_interval_ms);
        let warning = match (before.codec.check(), settings.codec.check()) {
            _ if spec.flags().contains(gst::PARAM_FLAG_MUTABLE_READY) => {
                format!("A change of {} holds only from the next start", spec.name())
            }
            (Ok(()), Err(error)) => {
                *settings = before;
                format!("{error}. The change is ignored")
            }
            _ => return,
        };
        drop(settings);
        gst::element_warning!(element, gst::LibraryError::Settings, ("{warning}"));
    }

    /// The settings as the user last set them.
    pub fn settings(&self) -> MutexGuard<'_, Settings<C::Settings>> {
        self.settings.lock().unwrap()
    }

    /// The settings that the running stream started with, or else those that the next will start with.
    pub fn stream_settings(&self) -> Settings<C::Settings> {
        self.flow().map_or_else(|| self.settings().clone(), |flow| flow.stream.settings.clone())
    }

    /// `None` below PAUSED.
    pub fn flow(&self) -> Option<Arc<Flow<C>>> {
        self.flow.lock().unwrap().clone()
    }

    /// The stream starts here and not in `start`, whose failure the base class follows with a second, vague error.
    pub fn change_state(
        &self,
        element: &C::Element,
        transition: StateChange,
        parent: impl FnOnce() -> Result<StateChangeSuccess, StateChangeError>,
    ) -> Result<StateChangeSuccess, StateChangeError> {
        match (transition, self.flow()) {
            (StateChange::ReadyToPaused, _) => {
                self.start(element).inspect_err(|failure| failure.post(element)).or(Err(StateChangeError))?;
                return parent().inspect_err(|_| self.stop());
            }
            (StateChange::PausedToReady, Some(flow)) => flow.start_flush(),
            _ => {}
        }
        parent()
    }

    fn start(&self, element: &C::Element) -> Result<(), Failure> {
        let settings = self.settings().clone();
        settings.codec.check()?;
        let stream = Stream::start(element, settings, self.unread.clone())?;
        *self.flow.lock().unwrap() = Some(Arc::new(Flow::new(stream)));
        Ok(())
    }

    pub fn stop(&self) {
        let Some(flow) = self.flow() else { return };
        flow.close();
        *self.last_stats.lock().unwrap() = Some(flow.stream.stats());
        *self.flow.lock().unwrap() = None;
    }

    /// Calls `submit` with the stream lock released, to hand the buffer's pictures to [`Flow::submit`].
    ///
    /// # Safety
    /// Only the element's `handle_frame` calls this, with the frame that it was given and holding no other.
    #[allow(unsafe_code)]
    pub unsafe fn handle_frame(
        &self,
        element: &C::Element,
        frame: VideoCodecFrame,
        submit: impl FnOnce(&Flow<C>, &gst::Buffer, PictureInfo) -> Result<(), Failure>,
    ) -> Result<FlowSuccess, FlowError> {
        let (queued, number) = (Instant::now(), frame.system_frame_number());
        let (flow, buffer) =
            (self.flow().ok_or(FlowError::Flushing)?, frame.input_buffer_owned().ok_or(FlowError::Error)?);
        let info = PictureInfo {
            frame_number: Some(number),
            pts: frame.pts(),
            // Where the buffer has no duration, the base class gives the time to the segment's end.
            duration: buffer.duration().and(frame.duration()),
            since_last: None,
            running_time: frame.deadline(),
            queued,
            timecode: buffer.meta::<VideoTimeCodeMeta>().map(|meta| meta.tc().to_string()),
            input_bytes: buffer.size(),
            post_message: self.settings().post_messages,
        };
        drop(frame);
        // SAFETY: The base class holds the lock once around `handle_frame`. The frame held it too, and is gone.
        unsafe { without_stream_lock(element, || flow.handle_frame(element, number, || submit(&flow, &buffer, info))) }
    }

    /// Orders an event among the frames, and then passes it to `forward`. The base class's stream lock is not yet held.
    pub fn sink_event<E: IsA<C::Element> + IsA<gst::Element>>(
        &self,
        element: &E,
        event: gst::Event,
        forward: fn(&E, gst::Event) -> bool,
    ) -> bool {
        let Some(flow) = self.flow() else { return forward(element, event) };
        let send_eos = {
            let (flow, settings) = (flow.clone(), self.settings.clone());
            move |element: &E, eos: gst::Event| {
                let post_stats = settings.lock().unwrap().stats_interval_ms > 0;
                flow.finish(element.upcast_ref(), post_stats);
                forward(element, eos)
            }
        };
        match event.type_() {
            EventType::FlushStart => flow.start_flush(),
            EventType::FlushStop => flow.stop_flush(),
            // The only other event that a pad takes after EOS.
            EventType::StreamStart => drop(flow.take_deferred_eos().map(|eos| send_eos(element, eos))),
            EventType::Segment => flow.start_segment(),
            EventType::Caps | EventType::Gap | EventType::SegmentDone | EventType::StreamGroupDone => flow.drain(),
            EventType::Eos => {
                if let Some(eos) = flow.drain_or_defer(event) {
                    return send_eos(element, eos);
                }
                element.call_async(move |element| {
                    flow.drain();
                    let sink = element.static_pad("sink").expect("the base class has a sink pad");
                    let _serialised = sink.stream_lock();
                    flow.take_deferred_eos().map(|eos| send_eos(element, eos));
                });
                return true;
            }
            _ => {}
        }
        forward(element, event)
    }

    /// Takes the queries of either pad. Says whether it has answered, so that the base class need not.
    pub fn query(&self, element: &C::Element, query: &mut gst::QueryRef) -> bool {
        match query.view_mut() {
            QueryViewMut::Drain(_) => self.flow().into_iter().for_each(|flow| flow.drain()),
            QueryViewMut::Context(query) if query.context_type() == CONTEXT_TYPE => {
                let context = self.stream_settings().backend.offered_context(element);
                return context.inspect(|context| query.set_context(context)).is_some();
            }
            _ => {}
        }
        false
    }
}

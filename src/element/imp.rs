//! The element's virtual methods.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use gst::subclass::prelude::*;
use gst::{EventView, QueryViewMut, glib};
use gst_video::prelude::*;
use gst_video::subclass::prelude::*;

use super::backends::Choice;
use super::caps;
use super::cuda_memory::CONTEXT_TYPE;
use super::feed::Frame;
use super::logging::CAT;
use super::properties::{self, Properties};
use super::stream::{Stream, release_held_events};
use crate::codec::Mode;
use crate::factory;
use crate::metrics::StatsReport;

#[derive(Default)]
pub struct Htj2kEnc {
    properties: Mutex<Properties>,
    stream: Mutex<Option<Arc<Stream>>>,
    /// Of the stream that has stopped.
    last_stats: Mutex<StatsReport>,
    /// Each unread message holds a clone. Messages outlast the stream that posted them.
    unread: Arc<()>,
}

impl Htj2kEnc {
    pub(super) fn properties(&self) -> MutexGuard<'_, Properties> {
        self.properties.lock().unwrap()
    }

    pub(super) fn stream(&self) -> Option<Arc<Stream>> {
        self.stream.lock().unwrap().clone()
    }

    /// The running stream's properties, or else those that the next will start with.
    fn properties_in_effect(&self) -> Properties {
        self.stream().map_or_else(|| self.properties().clone(), |stream| stream.properties.clone())
    }

    fn start_stream(&self) -> Result<(), gst::StateChangeError> {
        let properties = self.properties().clone();
        let stream = Stream::start(&self.obj(), &properties, self.unread.clone())
            .inspect_err(|failure| failure.post(&self.obj()));
        *self.stream.lock().unwrap() = Some(Arc::new(stream.or(Err(gst::StateChangeError))?));
        Ok(())
    }

    fn stop_stream(&self) {
        let Some(stream) = self.stream() else { return };
        stream.stop(&self.obj());
        *self.last_stats.lock().unwrap() = stream.stats();
        *self.stream.lock().unwrap() = None;
    }

    /// The base class holds the stream lock around `handle_frame`, and the engine's threads need it to finish frames.
    #[allow(unsafe_code)]
    fn without_stream_lock<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Released(*mut glib::ffi::GRecMutex);
        impl Drop for Released {
            fn drop(&mut self) {
                // SAFETY: The element, and so its lock, outlives the call that made this.
                unsafe { glib::ffi::g_rec_mutex_lock(self.0) }
            }
        }
        let encoder = self.obj().upcast_ref::<gst_video::VideoEncoder>().as_ptr();
        // SAFETY: `stream_lock` is a public field, and this thread holds it exactly once.
        let _released = unsafe {
            let lock = &raw mut (*encoder).stream_lock;
            glib::ffi::g_rec_mutex_unlock(lock);
            Released(lock)
        };
        work()
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Htj2kEnc {
    const NAME: &'static str = "GstHtj2kEnc";
    type Type = super::Htj2kEnc;
    type ParentType = gst_video::VideoEncoder;
}

impl ObjectImpl for Htj2kEnc {
    fn properties() -> &'static [glib::ParamSpec] {
        static SPECS: LazyLock<Vec<glib::ParamSpec>> = LazyLock::new(properties::specs);
        &SPECS
    }

    fn set_property(&self, _id: usize, value: &glib::Value, spec: &glib::ParamSpec) {
        match (self.stream(), spec.name()) {
            // A slip of the hand must not take a channel off the air.
            (Some(_), "qfactor") => {
                if let Ok(Err(error)) = value.get().map(Mode::for_qfactor) {
                    gst::element_imp_warning!(
                        self,
                        gst::LibraryError::Settings,
                        ("{error}. The quality stays as it was")
                    );
                    return;
                }
            }
            (Some(stream), "stats-interval") => stream.set_stats_interval(value.get().unwrap_or_default()),
            (Some(_), name) if spec.flags().contains(gst::PARAM_FLAG_MUTABLE_READY) => {
                gst::element_imp_warning!(
                    self,
                    gst::LibraryError::Settings,
                    ("A change of {name} holds only from the next start")
                );
            }
            _ => {}
        }
        self.properties().set(spec.name(), value);
    }

    fn property(&self, _id: usize, spec: &glib::ParamSpec) -> glib::Value {
        if spec.name() != "stats" {
            return self.properties().get(spec.name());
        }
        let stats = self.stream().map_or_else(|| self.last_stats.lock().unwrap().clone(), |stream| stream.stats());
        stats.to_structure().into()
    }

    fn constructed(&self) {
        self.parent_constructed();
        LazyLock::force(&CAT);
    }
}

impl GstObjectImpl for Htj2kEnc {}

impl ElementImpl for Htj2kEnc {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "High-Throughput JPEG 2000 encoder",
                "Codec/Encoder/Video",
                "Encodes video to HTJ2K (ISO/IEC 15444-15) on an NVIDIA GPU or the CPU. Lossless unless told otherwise",
                factory::AUTHOR,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> =
            LazyLock::new(|| factory::pad_templates(caps::sink_template(), caps::src_template()));
        &*TEMPLATES
    }

    /// The stream starts here and not in `start`, whose failure the base class follows with a second, vague error.
    fn change_state(&self, transition: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        match (transition, self.stream()) {
            (gst::StateChange::ReadyToPaused, _) => {
                self.start_stream()?;
                return self.parent_change_state(transition).inspect_err(|_| self.stop_stream());
            }
            (gst::StateChange::PausedToReady, Some(stream)) => stream.halt(),
            _ => {}
        }
        self.parent_change_state(transition)
    }
}

impl VideoEncoderImpl for Htj2kEnc {
    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        self.stop_stream();
        Ok(())
    }

    fn handle_frame(&self, frame: gst_video::VideoCodecFrame) -> Result<gst::FlowSuccess, gst::FlowError> {
        let frame = Frame::new(frame, self.obj().sink_pad()).ok_or(gst::FlowError::Error)?;
        self.without_stream_lock(|| {
            let live = self.properties().live;
            self.stream().ok_or(gst::FlowError::Flushing)?.encode(&self.obj(), frame, live)
        })
    }

    fn caps(&self, filter: Option<&gst::Caps>) -> gst::Caps {
        caps::acceptable(&self.obj(), &self.properties_in_effect(), filter)
    }

    fn propose_allocation(&self, query: &mut gst::query::Allocation) -> Result<(), gst::LoggableError> {
        let stream = self.stream().ok_or_else(|| gst::loggable_error!(CAT, "not started"))?;
        Ok(stream.propose_allocation(query)?)
    }

    /// Every wait for the engine is here, before the base class takes the stream lock.
    fn sink_event(&self, event: gst::Event) -> bool {
        let (Some(stream), element) = (self.stream(), self.obj()) else { return self.parent_sink_event(event) };
        match event.view() {
            EventView::Caps(caps) => {
                stream.set_caps(&element, caps.caps());
            }
            EventView::Segment(_) => stream.note_segment(&element),
            EventView::Eos(_) => stream.finish(&element),
            EventView::FlushStart(_) => stream.halt(),
            EventView::FlushStop(_) => stream.end_flush(),
            // The base class would hold these until another frame comes, which stalls muxers.
            EventView::Gap(_) | EventView::SegmentDone(_) | EventView::StreamGroupDone(_) => {
                stream.drain(&element);
                release_held_events(&element);
                return element.src_pad().push_event(event);
            }
            _ => {}
        }
        self.parent_sink_event(event)
    }

    fn sink_query(&self, query: &mut gst::QueryRef) -> bool {
        match query.view_mut() {
            QueryViewMut::Drain(_) => self.stream().into_iter().for_each(|stream| stream.drain(&self.obj())),
            QueryViewMut::Context(query) if query.context_type() == CONTEXT_TYPE => {
                let choice = Choice::new(&self.properties_in_effect());
                if let Some(context) = choice.context_for_upstream(&self.obj()) {
                    query.set_context(&context);
                    return true;
                }
            }
            _ => {}
        }
        self.parent_sink_query(query)
    }
}

//! The encoder's virtual methods.

use std::sync::{LazyLock, Mutex};

use gst::subclass::prelude::*;
use gst::{EventView, glib};
use gst_video::VideoEncoder;
use gst_video::prelude::*;
use gst_video::subclass::prelude::*;

use super::caps;
use super::input::Input;
use super::output::Encoder;
use crate::plugin::common::element::ElementCore;
use crate::plugin::common::{factory, pool};

#[derive(Default)]
pub struct Htj2kEnc {
    core: ElementCore<Encoder>,
    /// Only the streaming thread takes it while the stream runs.
    input: Mutex<Input>,
}

impl Htj2kEnc {
    fn encoder(&self) -> VideoEncoder {
        self.obj().clone().upcast()
    }

    /// Handles an event once the frames before it are out of its way.
    fn forward_event(&self, event: gst::Event) -> bool {
        let element = self.encoder();
        match (event.view(), self.core.flow()) {
            (EventView::Caps(caps), Some(flow)) => {
                let result = self.input.lock().unwrap().set_caps(&element, &flow.stream, caps.caps());
                result.unwrap_or_else(|error| flow.fail(&element, &error.into()));
            }
            // The base class would hold these until another frame comes, which stalls muxers.
            (EventView::Gap(_) | EventView::SegmentDone(_) | EventView::StreamGroupDone(_), Some(_)) => {
                push_held_events(&element);
                return element.src_pad().push_event(event);
            }
            _ => {}
        }
        self.parent_sink_event(event)
    }
}

/// Pushes the stream-start and segment that the base class holds for the next frame, which can be far off.
fn push_held_events(element: &VideoEncoder) {
    use gst::event::{Segment, StreamStart};
    let (sink, src) = (element.sink_pad(), element.src_pad());
    if let Some(start) = sink.sticky_event::<StreamStart>(0)
        && src.sticky_event::<StreamStart>(0).is_none_or(|sent| sent.stream_id() != start.stream_id())
    {
        src.push_event(start.event().to_owned());
    }
    if let Some(segment) = sink.sticky_event::<Segment>(0)
        && src.sticky_event::<Segment>(0).is_none_or(|sent| sent.segment() != segment.segment())
    {
        src.push_event(segment.event().to_owned());
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Htj2kEnc {
    const NAME: &'static str = "GstHtj2kEnc";
    type Type = super::Htj2kEnc;
    type ParentType = VideoEncoder;
}

impl ObjectImpl for Htj2kEnc {
    fn properties() -> &'static [glib::ParamSpec] {
        static SPECS: LazyLock<Vec<glib::ParamSpec>> = LazyLock::new(ElementCore::<Encoder>::param_specs);
        &SPECS
    }

    fn set_property(&self, id: usize, value: &glib::Value, _: &glib::ParamSpec) {
        self.core.set_property(self.obj().upcast_ref(), id, value);
    }

    fn property(&self, id: usize, _: &glib::ParamSpec) -> glib::Value {
        self.core.property(id)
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

    fn change_state(&self, transition: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        self.core.change_state(&self.encoder(), transition, || self.parent_change_state(transition))
    }
}

impl VideoEncoderImpl for Htj2kEnc {
    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        self.core.stop();
        *self.input.lock().unwrap() = Input::default();
        Ok(())
    }

    #[allow(unsafe_code)]
    fn handle_frame(&self, frame: gst_video::VideoCodecFrame) -> Result<gst::FlowSuccess, gst::FlowError> {
        let (element, settings) = (self.encoder(), self.core.settings().clone());
        let submit = |flow: &_, buffer: &_, info| {
            let used = self.input.lock().unwrap().submit(&element, flow, buffer, info, &settings)?;
            // A quality that was refused is taken back, so that the properties show what is in effect.
            let quality = &mut self.core.settings().codec.quality;
            if *quality == settings.codec.quality {
                *quality = used;
            }
            Ok(())
        };
        // SAFETY: This is `handle_frame`, and it holds no other frame.
        unsafe { self.core.handle_frame(&element, frame, submit) }
    }

    fn caps(&self, filter: Option<&gst::Caps>) -> gst::Caps {
        caps::acceptable(&self.encoder(), &self.core.stream_settings(), filter)
    }

    fn propose_allocation(&self, query: &mut gst::query::Allocation) -> Result<(), gst::LoggableError> {
        let flow = self.core.flow().ok_or_else(|| glib::bool_error!("the stream has not started"))?;
        Ok(pool::propose(query, flow.stream.device().gpu.get().cloned())?)
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        self.core.sink_event(&*self.obj(), event, |element, event| element.imp().forward_event(event))
    }

    fn sink_query(&self, query: &mut gst::QueryRef) -> bool {
        self.core.query(&self.encoder(), query) || self.parent_sink_query(query)
    }
}

//! The decoder's virtual methods.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{LazyLock, Mutex};

use gst::subclass::prelude::*;
use gst::{EventView, FlowError, FlowSuccess, glib};
use gst_video::VideoDecoder;
use gst_video::prelude::*;
use gst_video::subclass::prelude::*;

use super::input::{Context, Input, Signals};
use super::negotiation::InputState;
use super::output::Decoder;
use super::{allocation, caps};
use crate::plugin::common::base_class::without_stream_lock;
use crate::plugin::common::codestream_caps::with_fields;
use crate::plugin::common::element::ElementCore;
use crate::plugin::common::factory;
use crate::plugin::common::failure::Failure;
use crate::plugin::common::flow::Flow;

#[derive(Default)]
pub struct Htj2kDec {
    core: ElementCore<Decoder>,
    /// Only the streaming thread takes it while the stream runs.
    input: Mutex<Input>,
    signals: Signals,
}

impl Htj2kDec {
    fn decoder(&self) -> VideoDecoder {
        self.obj().clone().upcast()
    }

    /// The stream lock is not held.
    fn with_input(
        &self,
        flow: &Flow<Decoder>,
        work: impl FnOnce(&mut Input, &mut Context) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (element, settings) = (&self.decoder(), self.core.settings().clone());
        let (reduce, profile_stages) = (settings.codec.reduce, settings.profile_stages);
        let mut context = Context { element, flow, signals: &self.signals, reduce, profile_stages };
        let result = work(&mut self.input.lock().unwrap(), &mut context);
        // The property shows what is in effect, unless it has been set again meanwhile.
        let property = &mut self.core.settings().codec.reduce;
        if *property == reduce {
            *property = context.reduce;
        }
        result
    }

    fn submit_unpaired_field(&self) {
        let Some(flow) = self.core.flow() else { return };
        match self.with_input(&flow, Input::submit_unpaired_field) {
            Ok(()) | Err(Failure::Flow(_)) => {}
            Err(failure) => flow.fail(&self.decoder(), &failure),
        }
    }

    fn set_labels(&self, labels: &gst::StructureRef) {
        if !self.input.lock().unwrap().has_labels(labels) {
            self.submit_unpaired_field();
            self.input.lock().unwrap().set_labels(labels);
            self.signals.must_negotiate.store(true, SeqCst);
        }
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Htj2kDec {
    const NAME: &'static str = "GstHtj2kDec";
    type Type = super::Htj2kDec;
    type ParentType = VideoDecoder;
}

impl ObjectImpl for Htj2kDec {
    fn properties() -> &'static [glib::ParamSpec] {
        static SPECS: LazyLock<Vec<glib::ParamSpec>> = LazyLock::new(ElementCore::<Decoder>::param_specs);
        &SPECS
    }

    fn set_property(&self, id: usize, value: &glib::Value, _: &glib::ParamSpec) {
        self.core.set_property(self.obj().upcast_ref(), id, value);
    }

    fn property(&self, id: usize, _: &glib::ParamSpec) -> glib::Value {
        self.core.property(id)
    }
}

impl GstObjectImpl for Htj2kDec {}

impl ElementImpl for Htj2kDec {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "High-Throughput JPEG 2000 decoder",
                "Codec/Decoder/Video",
                "Decodes HTJ2K (ISO/IEC 15444-15) on an NVIDIA GPU or the CPU",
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
        self.core.change_state(&self.decoder(), transition, || self.parent_change_state(transition))
    }
}

impl VideoDecoderImpl for Htj2kDec {
    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        self.core.stop();
        *self.input.lock().unwrap() = Input::default();
        self.signals.is_late.store(false, SeqCst);
        Ok(())
    }

    fn set_format(&self, state: &InputState) -> Result<(), gst::LoggableError> {
        self.input.lock().unwrap().state = Some(state.clone());
        Ok(())
    }

    #[allow(unsafe_code)]
    fn handle_frame(&self, frame: gst_video::VideoCodecFrame) -> Result<FlowSuccess, FlowError> {
        let submit =
            |flow: &_, buffer: &_, info| self.with_input(flow, |input, context| input.submit(context, buffer, info));
        // SAFETY: This is `handle_frame`, and it holds no other frame.
        unsafe { self.core.handle_frame(&self.decoder(), frame, submit) }
    }

    /// In reverse playback and trick modes the base class needs each frame before it goes on.
    #[allow(unsafe_code)]
    fn drain(&self) -> Result<FlowSuccess, FlowError> {
        let drain = || {
            self.submit_unpaired_field();
            self.core.flow().inspect(|flow| flow.drain());
        };
        // SAFETY: The base class holds the lock once around each call of `drain`.
        unsafe { without_stream_lock(&self.decoder(), drain) };
        Ok(FlowSuccess::Ok)
    }

    /// The base class also calls this as it pushes a frame. Others are then in flight, so a change must wait for them.
    fn negotiate(&self) -> Result<(), gst::LoggableError> {
        if self.signals.is_negotiating.load(SeqCst) || !self.decoder().src_pad().has_current_caps() {
            return self.parent_negotiate();
        }
        self.signals.must_negotiate.store(true, SeqCst);
        Ok(())
    }

    fn decide_allocation(&self, query: &mut gst::query::Allocation) -> Result<(), gst::LoggableError> {
        let device = self.core.flow().map(|flow| flow.stream.device()).unwrap_or_default();
        allocation::decide(query, device.gpu.get().cloned(), device.context, |query| {
            self.parent_decide_allocation(query)
        })
    }

    /// Downstream's size and format say nothing of the codestream's.
    fn caps(&self, filter: Option<&gst::Caps>) -> gst::Caps {
        with_fields(caps::sink_template(), filter)
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        match event.view() {
            EventView::Caps(caps) => caps.caps().structure(0).into_iter().for_each(|labels| self.set_labels(labels)),
            EventView::Eos(_) | EventView::Segment(_) | EventView::SegmentDone(_) | EventView::Gap(_) => {
                self.submit_unpaired_field();
            }
            EventView::FlushStop(_) => {
                self.input.lock().unwrap().flush();
                self.signals.is_late.store(false, SeqCst);
            }
            _ => {}
        }
        self.core.sink_event(&*self.obj(), event, |element, event| element.imp().parent_sink_event(event))
    }

    fn src_event(&self, event: gst::Event) -> bool {
        if let EventView::Qos(qos) = event.view() {
            let (kind, _, lateness, _) = qos.get();
            self.signals.is_late.store(kind != gst::QOSType::Throttle && lateness > 0, SeqCst);
        }
        self.parent_src_event(event)
    }

    fn sink_query(&self, query: &mut gst::QueryRef) -> bool {
        self.core.query(&self.decoder(), query) || self.parent_sink_query(query)
    }

    fn src_query(&self, query: &mut gst::QueryRef) -> bool {
        self.core.query(&self.decoder(), query) || self.parent_src_query(query)
    }
}

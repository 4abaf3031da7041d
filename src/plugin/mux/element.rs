//! A muxer's pads, events and life cycle.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use gst::{FlowError, FlowSuccess};
use gst_base::prelude::*;
use gst_base::{Aggregator, AggregatorPad};
use gst_video::gst_base;

use super::file::{File, Stop};
use super::input::Input;
use crate::container::{Output, Refusal, Streams, Writer};
use crate::plugin::common::codestream_caps::{BARE, BOXED};

pub const VIDEO_PAD: &str = "video";
const AUDIO_PADS: &str = "audio_%u";

/// What is particular to one muxer.
pub trait Container {
    /// Starts a file when the first frame is there. Returns its writer and the source pad's caps.
    fn open(&self, streams: Streams, out: &mut Output) -> Result<(Box<dyn Writer>, gst::Caps), Refusal>;
}

/// `audio_formats` are little-endian and packed, such as `S24LE` and `F32LE`.
pub fn pad_templates(src: gst::Caps, audio_formats: &[&str]) -> [gst::PadTemplate; 3] {
    // Naming `alternate` makes the encoder send fields as what they are, and not as progressive pictures.
    let fields = gst::Structure::builder(BARE).field("interlace-mode", "alternate").build();
    let video = [gst::Structure::new_empty(BARE), gst::Structure::new_empty(BOXED), fields].into_iter().collect();
    let audio = gst::Caps::builder("audio/x-raw")
        .field("format", gst::List::new(audio_formats.iter().copied()))
        .field("layout", "interleaved")
        .field("rate", gst::IntRange::new(1, i32::MAX))
        .field("channels", gst::IntRange::new(1, i32::from(u16::MAX)))
        .build();
    let (sink, request) = (gst::PadDirection::Sink, gst::PadPresence::Request);
    let source = ("src", gst::PadDirection::Src, gst::PadPresence::Always, src);
    [(VIDEO_PAD, sink, request, video), (AUDIO_PADS, sink, request, audio), source].map(
        |(name, direction, presence, caps)| {
            gst::PadTemplate::with_gtype(name, direction, presence, &caps, AggregatorPad::static_type())
                .expect("a legal template")
        },
    )
}

#[derive(Default)]
pub struct Muxer {
    state: Mutex<State>,
    /// Apart from `state`, which is held while downstream blocks.
    is_writing: AtomicBool,
}

#[derive(Default)]
struct State {
    inputs: Vec<Input>,
    file: Option<File>,
}

impl State {
    fn input(&mut self, pad: &AggregatorPad) -> &mut Input {
        let index = self.inputs.iter().position(|input| input.pad == *pad).unwrap_or_else(|| {
            self.inputs.push(Input::new(pad));
            self.inputs.len() - 1
        });
        &mut self.inputs[index]
    }

    fn open(&mut self, container: &impl Container, element: &Aggregator) -> Result<File, Stop> {
        for pad in element.sink_pads().iter().filter_map(|pad| pad.downcast_ref()) {
            self.input(pad);
        }
        self.inputs.retain(|input| input.pad.parent().is_some());
        self.inputs.sort_by_key(|input| audio_number(&input.pad.name()));
        File::open(container, element, &self.inputs)
    }
}

fn audio_number(pad: &str) -> Option<u32> {
    pad.strip_prefix("audio_")?.parse().ok()
}

impl Muxer {
    pub fn create_pad(
        &self,
        element: &Aggregator,
        template: &gst::PadTemplate,
        name: Option<&str>,
    ) -> Option<AggregatorPad> {
        if self.is_writing.load(SeqCst) {
            gst::element_warning!(element, gst::StreamError::Mux, ("A file that has begun cannot take a new stream"));
            return None;
        }
        let is_free = |name: &String| element.static_pad(name).is_none();
        let name = match (template.name_template(), name.and_then(audio_number)) {
            (VIDEO_PAD, _) => Some(VIDEO_PAD.to_owned()).filter(is_free),
            (_, Some(number)) => Some(format!("audio_{number}")).filter(is_free),
            (_, None) => (0..u32::MAX).map(|number| format!("audio_{number}")).find(is_free),
        };
        Some(gst::PadBuilder::<AggregatorPad>::from_template(template).name(name?).build())
    }

    pub fn note(&self, pad: &AggregatorPad, event: &gst::Event) {
        if matches!(event.type_(), gst::EventType::Caps | gst::EventType::Tag) {
            self.state.lock().unwrap().input(pad).note(event);
        }
    }

    fn step(&self, state: &mut State, container: &impl Container, element: &Aggregator) -> Result<(), Stop> {
        if state.file.is_none() {
            state.file = Some(state.open(container, element)?);
            self.is_writing.store(true, SeqCst);
        }
        state.file.as_mut().map_or(Ok(()), |file| file.step(element, &state.inputs))
    }

    pub fn aggregate(&self, container: &impl Container, element: &Aggregator) -> Result<FlowSuccess, FlowError> {
        let mut state = self.state.lock().unwrap();
        let stop = match self.step(&mut state, container, element) {
            Ok(()) => return Ok(FlowSuccess::Ok),
            Err(stop @ (Stop::Flow(FlowError::Eos) | Stop::Refused(_))) => stop,
            Err(Stop::Flow(flow)) => return Err(flow),
        };
        let finished = state.file.take().map_or(Ok(()), |file| file.finish(element));
        drop(state);
        match (stop, finished) {
            (Stop::Refused(refusal), _) | (_, Err(Stop::Refused(refusal))) => {
                // Programs stop the pipeline at an error, so the file's end must first pass any queue downstream.
                element.src_pad().peer_query(&mut gst::query::Drain::new());
                gst::element_error!(element, gst::StreamError::Mux, ("{refusal}"));
                Err(FlowError::Error)
            }
            (_, Err(Stop::Flow(flow))) | (Stop::Flow(flow), Ok(())) => Err(flow),
        }
    }

    /// A flush empties the file downstream, so the next frame starts a new one.
    pub fn flush(&self) {
        self.state.lock().unwrap().file = None;
        self.is_writing.store(false, SeqCst);
    }

    pub fn stop(&self) {
        self.flush();
        self.state.lock().unwrap().inputs.clear();
    }
}

/// Implements `AggregatorImpl` for a [`Container`] that has a [`Muxer`] in its field `muxer`.
macro_rules! impl_aggregator {
    ($container:ty) => {
        const _: () = {
            use gst_video::gst_base::AggregatorPad;
            use gst_video::gst_base::prelude::*;
            use gst_video::gst_base::subclass::prelude::*;

            impl AggregatorImpl for $container {
                fn create_new_pad(
                    &self,
                    template: &gst::PadTemplate,
                    name: Option<&str>,
                    _: Option<&gst::Caps>,
                ) -> Option<AggregatorPad> {
                    self.muxer.create_pad(self.obj().upcast_ref(), template, name)
                }

                fn sink_event(&self, pad: &AggregatorPad, event: gst::Event) -> bool {
                    self.muxer.note(pad, &event);
                    self.parent_sink_event(pad, event)
                }

                fn src_event(&self, event: gst::Event) -> bool {
                    event.type_() != gst::EventType::Seek && self.parent_src_event(event)
                }

                /// The caps are set when the file is opened.
                fn negotiate(&self) -> bool {
                    true
                }

                fn aggregate(&self, _timeout: bool) -> Result<gst::FlowSuccess, gst::FlowError> {
                    self.muxer.aggregate(self, self.obj().upcast_ref())
                }

                fn flush(&self) -> Result<gst::FlowSuccess, gst::FlowError> {
                    self.muxer.flush();
                    self.parent_flush()
                }

                fn stop(&self) -> Result<(), gst::ErrorMessage> {
                    self.muxer.stop();
                    self.parent_stop()
                }
            }
        };
    };
}

pub(super) use impl_aggregator;

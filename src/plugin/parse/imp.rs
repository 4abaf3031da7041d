//! The parser's pads.

use std::sync::{LazyLock, Mutex};

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst::{EventView, FlowError, QueryViewMut, glib};

use super::caps;
use super::outlet::Outlet;
use super::stream::{Pads, Stream};
use crate::plugin::common::codestream_caps::{knows_fields, with_fields};
use crate::plugin::common::factory::{AUTHOR, pad_templates};

pub struct Htj2kParse {
    sink: gst::Pad,
    outlet: Outlet,
    /// Only the streaming thread takes it while the stream runs.
    stream: Mutex<Stream>,
}

impl Htj2kParse {
    fn with_stream<T>(&self, work: impl FnOnce(&mut Stream, &Pads) -> T) -> T {
        let element = self.obj();
        work(
            &mut self.stream.lock().unwrap(),
            &Pads { element: element.upcast_ref(), sink: &self.sink, src: &self.outlet.pad, outlet: &self.outlet },
        )
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        if !event.is_serialized() {
            return self.outlet.pad.push_event(event);
        }
        let event = self.with_stream(|stream, pads| {
            match event.view() {
                EventView::Caps(caps) => {
                    if let Some(labels) = caps.caps().structure(0).filter(|labels| !stream.has_labels(labels)) {
                        stream.push_rest(pads).ok();
                        *stream = Stream::new(labels.to_owned());
                    }
                    return None;
                }
                EventView::Eos(_) => self.end(stream, pads),
                EventView::FlushStop(_) => stream.flush(),
                EventView::StreamStart(_) => drop(stream.push_rest(pads)),
                // The sink pad keeps those that matter.
                _ if !stream.passes_events() => return None,
                _ => {}
            }
            Some(stream.translate(event))
        });
        event.is_none_or(|event| self.outlet.pad.push_event(event))
    }

    fn end(&self, stream: &mut Stream, pads: &Pads) {
        let element = pads.element;
        if let Err(flow @ (FlowError::NotLinked | FlowError::NotNegotiated)) = stream.push_rest(pads) {
            gst::element_error!(element, gst::StreamError::Failed, ("Downstream has refused the last frame: {flow}"));
        }
        match (pads.src.has_current_caps(), stream.has_had_input()) {
            (true, _) => {}
            (false, true) => {
                gst::element_error!(element, gst::StreamError::WrongType, ("The stream holds no codestream"))
            }
            (false, false) => stream.pass_through(pads),
        }
    }

    fn sink_query(&self, query: &mut gst::QueryRef) -> bool {
        let QueryViewMut::Caps(asked) = query.view_mut() else {
            return gst::Pad::query_default(&self.sink, Some(&*self.obj()), query);
        };
        let (downstream, all) = (self.outlet.ghost.peer_query_caps(None), caps::sink_template());
        let takes_fields = knows_fields(&downstream, caps::media_type(&downstream));
        let filter = asked.filter_owned().or((!takes_fields).then(gst::Caps::new_any));
        asked.set_result(&with_fields(all, filter.as_ref()));
        true
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Htj2kParse {
    const NAME: &'static str = "GstHtj2kParse";
    type Type = super::Htj2kParse;
    type ParentType = gst::Bin;

    fn with_class(class: &Self::Class) -> Self {
        let template = |name| class.pad_template(name).expect("both pads have templates");
        let sink = gst::Pad::builder_from_template(&template("sink"))
            .chain_function(|_, parent, buffer| {
                let chain = |this: &Self| this.with_stream(|stream, pads| stream.chain(pads, buffer));
                Self::catch_panic_pad_function(parent, || Err(FlowError::Error), chain)
            })
            .event_function(|_, parent, event| {
                Self::catch_panic_pad_function(parent, || false, |this| this.sink_event(event))
            })
            .query_function(|_, parent, query| {
                Self::catch_panic_pad_function(parent, || false, |this| this.sink_query(query))
            })
            .flags(gst::PadFlags::ACCEPT_TEMPLATE)
            .build();
        Htj2kParse { outlet: Outlet::new(&template("src"), &sink), sink, stream: Mutex::default() }
    }
}

impl ObjectImpl for Htj2kParse {
    fn constructed(&self) {
        self.parent_constructed();
        [&self.sink, self.outlet.ghost.upcast_ref()]
            .into_iter()
            .for_each(|pad| self.obj().add_pad(pad).expect("the pads' names differ"));
    }
}

impl GstObjectImpl for Htj2kParse {}

impl BinImpl for Htj2kParse {}

impl ElementImpl for Htj2kParse {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "High-Throughput JPEG 2000 parser",
                "Codec/Parser/Video/Image",
                "Frames and labels HTJ2K codestreams, and hands other JPEG 2000 to jpeg2000parse",
                AUTHOR,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> =
            LazyLock::new(|| pad_templates(caps::sink_template(), caps::src_template()));
        &*TEMPLATES
    }

    fn change_state(&self, transition: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        if transition == gst::StateChange::ReadyToPaused {
            self.outlet.pad.set_active(true).or(Err(gst::StateChangeError))?;
        }
        let result = self.parent_change_state(transition);
        if transition == gst::StateChange::PausedToReady {
            self.outlet.pad.set_active(false).or(Err(gst::StateChangeError))?;
            *self.stream.lock().unwrap() = Stream::default();
        }
        result
    }
}

//! The way out of the parser: straight for HT, and through `jpeg2000parse` for other JPEG 2000.
//!
//! `parsebin` plugs only one parser into a stream. Since ours ranks first, it must bring the other along.

use std::sync::Mutex;

use gst::prelude::*;

pub struct Outlet {
    /// The element's source pad.
    pub ghost: gst::GhostPad,
    /// What the parser pushes to. It belongs to no element.
    pub pad: gst::Pad,
    part_1_parser: Mutex<Option<gst::Element>>,
}

impl Outlet {
    /// Events and queries from downstream go on to the peer of `sink`.
    pub fn new(template: &gst::PadTemplate, sink: &gst::Pad) -> Outlet {
        let (for_events, for_queries) = (sink.clone(), sink.clone());
        let pad = gst::Pad::builder_from_template(template)
            .event_function(move |_, _, event| for_events.push_event(event))
            .query_function(move |pad, parent, query| match query.view() {
                gst::QueryView::Caps(_) | gst::QueryView::AcceptCaps(_) => gst::Pad::query_default(pad, parent, query),
                gst::QueryView::Scheduling(_) => false,
                _ => for_queries.peer_query(query),
            })
            .flags(gst::PadFlags::FIXED_CAPS)
            .build();
        let ghost = gst::GhostPad::from_template_with_target(template, &pad).expect("both have one template");
        Outlet { ghost, pad, part_1_parser: Mutex::default() }
    }

    /// Where `jpeg2000parse` is not installed, other JPEG 2000 goes straight out too. No data may be flowing.
    pub fn route(&self, bin: &gst::Bin, is_ht: bool) -> Result<(), gst::glib::BoolError> {
        let mut parser = self.part_1_parser.lock().unwrap();
        if let Some(old) = parser.take_if(|_| is_ht) {
            bin.remove(&old)?;
            old.set_state(gst::State::Null).ok();
            self.ghost.set_target(Some(&self.pad))?;
        } else if !is_ht
            && parser.is_none()
            && let Ok(new) = gst::ElementFactory::make("jpeg2000parse").build()
        {
            bin.add(&new)?;
            self.ghost.set_target(new.static_pad("src").as_ref())?;
            let sink = new.static_pad("sink").expect("a parser has a sink pad");
            self.pad.link_full(&sink, gst::PadLinkCheck::empty()).map_err(|error| gst::glib::bool_error!("{error}"))?;
            parser.insert(new).sync_state_with_parent()?;
        }
        Ok(())
    }
}

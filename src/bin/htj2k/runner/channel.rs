//! An encoder or a decoder that is being watched.

use gst::prelude::*;

use crate::advice::Neighbours;
use crate::text;
use crate::totals::Totals;

pub struct Channel {
    pub element: gst::Object,
    pub name: String,
    pub totals: Totals,
    /// Found while the pipeline plays, since bins undo their links when it stops.
    pub neighbours: Option<Neighbours>,
}

impl Channel {
    pub fn new(element: &gst::Object) -> Channel {
        Channel { element: element.clone(), name: text::name_of(element), totals: Totals::new(), neighbours: None }
    }

    pub fn find_neighbours(&mut self) {
        if let (None, Some(element)) = (&self.neighbours, self.element.downcast_ref()) {
            self.neighbours = Some(Neighbours::of(element));
        }
    }
}

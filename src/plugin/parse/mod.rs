//! The `htj2kparse` element, and the typefinder for files of HT codestreams.
//!
//! Containers give HT and Part 1 streams the same caps. So the parser comes before `jpeg2000parse` in `decodebin`, and
//! gives HT streams a media type that only `htj2kdec` takes. Any other stream goes on to `jpeg2000parse`.

mod caps;
mod imp;
mod outlet;
mod stream;
mod typefind;

use gst::glib;
use gst::prelude::*;

glib::wrapper! {
    pub struct Htj2kParse(ObjectSubclass<imp::Htj2kParse>) @extends gst::Bin, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(Some(plugin), "htj2kparse", gst::Rank::PRIMARY + 1, Htj2kParse::static_type())?;
    typefind::register(plugin)
}

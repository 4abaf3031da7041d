//! Lets `decodebin` open a file of raw HTJ2K codestreams.
//!
//! GStreamer's own typefinder gives up at their CAP marker. And `jpeg2000parse`, straight after a
//! typefinder, pulls its data, sees no caps, and calls every picture RGB. So the typefinder here gives
//! a type of its own, and `htj2kfile` passes that on as `image/x-jpc`, in push mode.

mod imp;
mod typefind;

use gst::glib;
use gst::prelude::*;
use gst_video::gst_base;

glib::wrapper! {
    pub struct Htj2kFile(ObjectSubclass<imp::Htj2kFile>) @extends gst_base::BaseTransform, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(Some(plugin), "htj2kfile", gst::Rank::PRIMARY, Htj2kFile::static_type())?;
    typefind::register(plugin)
}

//! The `htj2kmxfmux` element.

mod imp;

use gst::glib;
use gst::prelude::*;
use gst_video::gst_base;

use crate::container::mxf::write::Notify;

glib::wrapper! {
    pub struct Htj2kMxfMux(ObjectSubclass<imp::Htj2kMxfMux>) @extends gst_base::Aggregator, gst::Element, gst::Object;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHtj2kMxfMuxCaptions")]
pub enum Captions {
    #[default]
    #[enum_value(name = "If the first frame has captions", nick = "auto")]
    Auto,
    #[enum_value(name = "Also for captions that begin later", nick = "always")]
    Always,
    #[enum_value(name = "Leave captions out", nick = "never")]
    Never,
}

/// Posts a writer's notices as the element's warnings.
pub fn warnings_of(element: &impl IsA<gst::Element>) -> Notify {
    let element = element.upcast_ref().downgrade();
    Box::new(move |text| {
        if let Some(element) = element.upgrade() {
            gst::element_warning!(element, gst::StreamError::Mux, ("{text}"));
        }
    })
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    // Above `mxfmux`, so that `encodebin` picks this one. It takes nothing but JPEG 2000, so other profiles pass it by.
    gst::Element::register(Some(plugin), "htj2kmxfmux", gst::Rank::PRIMARY + 1, Htj2kMxfMux::static_type())
}

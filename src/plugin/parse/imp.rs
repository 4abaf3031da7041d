//! `htj2kfile`: changes the media type, and passes the bytes through.

use std::sync::LazyLock;

use gst::{PadDirection, glib};
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;
use gst_video::gst_base;

use super::typefind::RAW_FILE;
use crate::plugin::common::codestream_caps::BARE;
use crate::plugin::common::factory::{AUTHOR, pad_templates};

#[derive(Default)]
pub struct Htj2kFile;

#[glib::object_subclass]
impl ObjectSubclass for Htj2kFile {
    const NAME: &'static str = "GstHtj2kFile";
    type Type = super::Htj2kFile;
    type ParentType = gst_base::BaseTransform;
}

impl ObjectImpl for Htj2kFile {}

impl GstObjectImpl for Htj2kFile {}

impl ElementImpl for Htj2kFile {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            let description = "Passes raw HTJ2K codestreams to jpeg2000parse with their colour space, for decodebin";
            gst::subclass::ElementMetadata::new(
                "Raw HTJ2K file reader",
                "Codec/Parser/Video/Image",
                description,
                AUTHOR,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> =
            LazyLock::new(|| pad_templates(gst::Caps::new_empty_simple(RAW_FILE), gst::Caps::new_empty_simple(BARE)));
        &*TEMPLATES
    }
}

impl BaseTransformImpl for Htj2kFile {
    const MODE: gst_base::subclass::BaseTransformMode = gst_base::subclass::BaseTransformMode::AlwaysInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

    fn transform_caps(&self, from: PadDirection, caps: &gst::Caps, filter: Option<&gst::Caps>) -> Option<gst::Caps> {
        let mut other = caps.clone();
        other
            .make_mut()
            .iter_mut()
            .for_each(|fields| fields.set_name(if from == PadDirection::Sink { BARE } else { RAW_FILE }));
        Some(filter.map_or(other.clone(), |filter| filter.intersect(&other)))
    }

    fn set_caps(&self, _: &gst::Caps, _: &gst::Caps) -> Result<(), gst::LoggableError> {
        self.obj().set_passthrough(true);
        Ok(())
    }

    fn query(&self, direction: PadDirection, query: &mut gst::QueryRef) -> bool {
        !matches!(query.view(), gst::QueryView::Scheduling(_))
            && BaseTransformImplExt::parent_query(self, direction, query)
    }
}

//! `htj2kimfsink`: its properties, and its pads, which stand for those of the packager inside it.

use std::sync::{LazyLock, Mutex};

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;

use super::packager::{Packager, PackagerImpl};
use crate::plugin::common::factory::AUTHOR;

#[derive(glib::Properties)]
#[properties(wrapper_type = super::Htj2kImfSink)]
pub struct Htj2kImfSink {
    packager: Packager,
    #[property(get, set, mutable_ready, nick = "Location", blurb = "The package's folder")]
    location: Mutex<Option<String>>,
    #[property(
        get,
        set,
        mutable_ready,
        nick = "Title",
        blurb = "The composition's title. Unset, it is the folder's name"
    )]
    title: Mutex<Option<String>>,
    #[property(
        get,
        set,
        mutable_ready,
        nick = "Content kind",
        blurb = "Such as episode or trailer. Unset, it is feature"
    )]
    content_kind: Mutex<Option<String>>,
    #[property(
        get,
        set,
        mutable_ready,
        nick = "Language",
        blurb = "The RFC 5646 tag of audio that has no language tag"
    )]
    language: Mutex<Option<String>>,
}

#[glib::object_subclass]
impl ObjectSubclass for Htj2kImfSink {
    const NAME: &'static str = "GstHtj2kImfSink";
    type Type = super::Htj2kImfSink;
    type ParentType = gst::Bin;

    fn new() -> Htj2kImfSink {
        let [location, title, content_kind, language] = Default::default();
        let packager = glib::Object::builder().property("name", "packager").build();
        Htj2kImfSink { packager, location, title, content_kind, language }
    }
}

#[glib::derived_properties]
impl ObjectImpl for Htj2kImfSink {
    fn constructed(&self) {
        self.parent_constructed();
        // It posts the EOS. No buffer ever reaches it, so it must not wait for one.
        let end = gst::ElementFactory::make("fakesink").property("async", false).build().expect("a core element");
        self.obj().add_many([self.packager.upcast_ref(), &end]).expect("an empty bin");
        self.packager.link(&end).expect("a sink that takes anything");
    }
}

impl GstObjectImpl for Htj2kImfSink {}

impl BinImpl for Htj2kImfSink {}

impl ElementImpl for Htj2kImfSink {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            let description = "Writes HTJ2K and PCM to a folder, as a package of IMF Application 2E";
            gst::subclass::ElementMetadata::new("HTJ2K IMF package sink", "Sink/File/Muxer", description, AUTHOR)
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> = LazyLock::new(|| {
            let inputs =
                PackagerImpl::pad_templates().iter().filter(|inner| inner.direction() == gst::PadDirection::Sink);
            let outer = |inner: &gst::PadTemplate| {
                gst::PadTemplate::new(inner.name_template(), inner.direction(), inner.presence(), inner.caps())
            };
            inputs.map(|inner| outer(inner).expect("a legal template")).collect()
        });
        &TEMPLATES
    }

    fn request_new_pad(
        &self,
        template: &gst::PadTemplate,
        name: Option<&str>,
        _: Option<&gst::Caps>,
    ) -> Option<gst::Pad> {
        let target = self.packager.request_pad(&self.packager.pad_template(template.name_template())?, name, None)?;
        let pad = gst::GhostPad::builder_from_template(template).name(target.name()).with_target(&target).ok()?.build();
        self.obj().add_pad(&pad).ok()?;
        Some(pad.upcast())
    }

    fn release_pad(&self, pad: &gst::Pad) {
        if let Some(target) = self.packager.static_pad(&pad.name()) {
            self.packager.release_request_pad(&target);
        }
        self.obj().remove_pad(pad).ok();
    }
}

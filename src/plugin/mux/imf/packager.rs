//! The muxer inside `htj2kimfsink`. It pushes no data, only the EOS that follows the finished package.

use std::path::PathBuf;
use std::sync::LazyLock;

use gst::glib;
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;
use gst_video::gst_base;

use super::Htj2kImfSink;
use crate::container::imf::{Package, Settings};
use crate::container::mxf::write::Sequencer;
use crate::container::{Output, Refusal, Streams, Writer};
use crate::plugin::mux::element::{Container, Muxer, impl_aggregator, pad_templates};
use crate::plugin::mux::mxf::warnings_of;

const MEDIA_TYPE: &str = "application/x-imf";

glib::wrapper! {
    pub struct Packager(ObjectSubclass<PackagerImpl>) @extends gst_base::Aggregator, gst::Element, gst::Object;
}

#[derive(Default)]
pub struct PackagerImpl {
    muxer: Muxer,
}

#[glib::object_subclass]
impl ObjectSubclass for PackagerImpl {
    const NAME: &'static str = "GstHtj2kImfPackager";
    type Type = Packager;
    type ParentType = gst_base::Aggregator;
}

impl ObjectImpl for PackagerImpl {}

impl GstObjectImpl for PackagerImpl {}

impl ElementImpl for PackagerImpl {
    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 3]> = LazyLock::new(|| {
            let mut templates = pad_templates(gst::Caps::new_empty_simple(MEDIA_TYPE), &["S24LE"]);
            // With the rates in its caps, `audioresample` upstream knows what to do.
            let mut audio = templates[1].caps().clone();
            audio.make_mut().set("rate", gst::List::new([48_000, 96_000]));
            let (name, pad_type) = (templates[1].name_template(), gst_base::AggregatorPad::static_type());
            templates[1] = gst::PadTemplate::with_gtype(
                name,
                gst::PadDirection::Sink,
                gst::PadPresence::Request,
                &audio,
                pad_type,
            )
            .expect("a legal template");
            templates
        });
        &*TEMPLATES
    }
}

impl_aggregator!(PackagerImpl);

impl Container for PackagerImpl {
    fn open(&self, streams: Streams, _: &mut Output) -> Result<(Box<dyn Writer>, gst::Caps), Refusal> {
        let sink = self.obj().parent().and_downcast::<Htj2kImfSink>().expect("a running element has its parent");
        let folder = PathBuf::from(sink.location().ok_or_else(|| Refusal("The location is not set".into()))?);
        let folder_name = || folder.file_name().map_or("Untitled".into(), |name| name.to_string_lossy().into());
        let settings = Settings {
            title: sink.title().unwrap_or_else(folder_name),
            content_kind: sink.content_kind().unwrap_or_else(|| "feature".into()),
            language: sink.language().unwrap_or_else(|| "und".into()),
            folder,
        };
        let writer = Sequencer::new(Package::new(&streams, settings)?, &streams, warnings_of(&sink))?;
        Ok((Box::new(writer), gst::Caps::new_empty_simple(MEDIA_TYPE)))
    }
}

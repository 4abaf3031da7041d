//! `htj2kmxfmux`: opens the writer of an OP1a file, or of an IMF track file.

use std::sync::{LazyLock, Mutex};

use gst::glib;
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;
use gst_video::gst_base;

use super::{Captions, warnings_of};
use crate::container::imf::PictureFile;
use crate::container::mxf::write::{self, Op1a, Sequencer};
use crate::container::{Output, Refusal, Streams, Writer};
use crate::plugin::common::factory::AUTHOR;
use crate::plugin::mux::element::{Container, Muxer, impl_aggregator, pad_templates};

const MEDIA_TYPE: &str = "application/mxf";

#[derive(Default, glib::Properties)]
#[properties(wrapper_type = super::Htj2kMxfMux)]
pub struct Htj2kMxfMux {
    muxer: Muxer,
    #[property(get, set, mutable_ready, nick = "IMF", blurb = "Write a picture track file of IMF Application 2E")]
    imf: Mutex<bool>,
    #[property(
        get,
        set,
        mutable_ready,
        nick = "Captions",
        blurb = "When to write a caption track",
        builder(Captions::Auto)
    )]
    captions: Mutex<Captions>,
}

#[glib::object_subclass]
impl ObjectSubclass for Htj2kMxfMux {
    const NAME: &'static str = "GstHtj2kMxfMux";
    type Type = super::Htj2kMxfMux;
    type ParentType = gst_base::Aggregator;
}

#[glib::derived_properties]
impl ObjectImpl for Htj2kMxfMux {}

impl GstObjectImpl for Htj2kMxfMux {}

impl ElementImpl for Htj2kMxfMux {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            let description = "Writes HTJ2K, PCM and captions to MXF, with colour, HDR and timecode";
            gst::subclass::ElementMetadata::new("HTJ2K MXF muxer", "Codec/Muxer", description, AUTHOR)
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 3]> =
            LazyLock::new(|| pad_templates(gst::Caps::new_empty_simple(MEDIA_TYPE), &["S24LE", "S16LE", "S32LE"]));
        &*TEMPLATES
    }
}

impl_aggregator!(Htj2kMxfMux);

impl Container for Htj2kMxfMux {
    fn open(&self, streams: Streams, out: &mut Output) -> Result<(Box<dyn Writer>, gst::Caps), Refusal> {
        let (is_imf, captions) = (*self.imf.lock().unwrap(), *self.captions.lock().unwrap());
        let notify = warnings_of(&*self.obj());
        let writer: Box<dyn Writer> = if !is_imf {
            let captions = match captions {
                Captions::Auto => write::Captions::Auto,
                Captions::Always => write::Captions::Always,
                Captions::Never => write::Captions::Never,
            };
            Box::new(Sequencer::new(Op1a::new(&streams, captions)?, &streams, notify)?)
        } else if !streams.audio.is_empty() {
            return Err(Refusal("An IMF track file holds one track: htj2kimfsink writes one for each".into()));
        } else if !out.is_seekable() {
            return Err(Refusal("An IMF track file needs a closed header, so its sink must be able to seek".into()));
        } else {
            Box::new(Sequencer::new(PictureFile::new(&streams, captions == Captions::Never)?, &streams, notify)?)
        };
        Ok((writer, gst::Caps::new_empty_simple(MEDIA_TYPE)))
    }
}

//! `htj2kmovmux`: picks the variant, and opens the writer.

use std::sync::{LazyLock, Mutex};

use gst::glib;
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;
use gst_tag::language_codes::language_code_iso_639_2t;
use gst_video::gst_base;

use super::Variant;
use crate::container::mov::{self, MovWriter};
use crate::container::{Output, Refusal, Streams, Writer};
use crate::plugin::common::factory::AUTHOR;
use crate::plugin::mux::element::{Container, Muxer, impl_aggregator, pad_templates};

/// Each variant with its caps and its files' extension.
const VARIANTS: [(Variant, mov::Variant, &str, &str); 3] = [
    (Variant::Mov, mov::Variant::Mov, "video/quicktime, variant=apple", ".mov"),
    (Variant::Mp4, mov::Variant::Mp4, "video/quicktime, variant=iso", ".mp4"),
    (Variant::Mj2, mov::Variant::Mj2, "video/mj2", ".mj2"),
];

fn parse(caps: &str) -> gst::Caps {
    caps.parse().expect("legal caps")
}

#[derive(Default, glib::Properties)]
#[properties(wrapper_type = super::Htj2kMovMux)]
pub struct Htj2kMovMux {
    muxer: Muxer,
    #[property(get, set, mutable_ready, nick = "Variant", blurb = "The kind of file", builder(Variant::Auto))]
    variant: Mutex<Variant>,
}

#[glib::object_subclass]
impl ObjectSubclass for Htj2kMovMux {
    const NAME: &'static str = "GstHtj2kMovMux";
    type Type = super::Htj2kMovMux;
    type ParentType = gst_base::Aggregator;
}

#[glib::derived_properties]
impl ObjectImpl for Htj2kMovMux {}

impl GstObjectImpl for Htj2kMovMux {}

impl ElementImpl for Htj2kMovMux {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            let description = "Writes HTJ2K and PCM to MOV, MP4 or MJ2, with colour, HDR and timecode";
            gst::subclass::ElementMetadata::new("HTJ2K MOV, MP4 and MJ2 muxer", "Codec/Muxer", description, AUTHOR)
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 3]> = LazyLock::new(|| {
            // `encodebin` needs a profile's caps to be a subset, and a profile often names no variant.
            let files = VARIANTS.iter().map(|&(_, _, caps, _)| caps).chain(["video/quicktime"]).map(parse).collect();
            pad_templates(files, &["S24LE", "S16LE", "S32LE", "F32LE", "F64LE"])
        });
        &*TEMPLATES
    }
}

impl_aggregator!(Htj2kMovMux);

impl Container for Htj2kMovMux {
    fn open(&self, mut streams: Streams, out: &mut Output) -> Result<(Box<dyn Writer>, gst::Caps), Refusal> {
        let (element, wanted) = (self.obj(), *self.variant.lock().unwrap());
        let downstream = element.src_pad().peer_query_caps(None);
        let mut query = gst::query::Uri::new();
        let uri = element.src_pad().peer_query(&mut query).then(|| query.uri()).flatten().unwrap_or_default();
        let (_, variant, caps, _) = VARIANTS
            .into_iter()
            .filter(|&(name, _, caps, _)| {
                [Variant::Auto, name].contains(&wanted) && downstream.can_intersect(&parse(caps))
            })
            .min_by_key(|(.., extension)| !uri.to_lowercase().ends_with(extension))
            .ok_or_else(|| Refusal(format!("Downstream does not take this variant of file, only {downstream}")))?;
        if streams.has_captions {
            gst::element_imp_warning!(
                self,
                gst::StreamError::Mux,
                ("The captions are left out. htj2kmxfmux keeps them")
            );
        }
        for audio in &mut streams.audio {
            let three_letters = audio.language.as_deref().and_then(language_code_iso_639_2t);
            audio.language = three_letters.map(|code| code.to_string());
        }
        Ok((Box::new(MovWriter::new(streams, variant, out)?), parse(caps)))
    }
}

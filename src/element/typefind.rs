//! Lets `decodebin` open a file of raw HTJ2K codestreams.
//!
//! GStreamer's own typefinder gives up at their CAP marker. And `jpeg2000parse`, straight after a
//! typefinder, pulls its data, sees no caps, and calls every picture RGB. So the typefinder here gives
//! a type of its own, and `htj2kfile` passes that on as `image/x-jpc`, in push mode.

use gst::glib;
use gst::prelude::*;
use gst_video::gst_base;

use super::caps::{BARE, colour_fields};
use crate::codec::Colour;
use crate::codec::geometry::Size;
use crate::codec::markers::{CAP, COD, SIGNATURE};

const RAW_FILE: &str = "image/x-jphc";

/// COD is among the first few segments of any real header.
const MOST_SEGMENTS: usize = 16;

glib::wrapper! {
    pub struct Relabel(ObjectSubclass<imp::Relabel>) @extends gst_base::BaseTransform, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(Some(plugin), "htj2kfile", gst::Rank::PRIMARY, Relabel::static_type())?;
    let any = gst::Caps::new_empty_simple(RAW_FILE);
    gst::TypeFind::register(
        Some(plugin),
        "htj2k_typefind",
        gst::Rank::PRIMARY,
        Some("j2c,jhc,jpc"),
        Some(&any),
        |find| {
            if let Some(caps) = recognise(find) {
                find.suggest(gst::TypeFindProbability::Maximum, &caps);
            }
        },
    )
}

fn recognise(find: &mut gst::TypeFind) -> Option<gst::Caps> {
    let start = find.peek(0, 48).filter(|start| start.starts_with(SIGNATURE))?;
    let components = usize::from(u16::from_be_bytes([start[40], start[41]]));
    let chroma = Size::new(start[46].into(), start[47].into());
    segment(find, CAP)?;
    let has_colour_transform = segment(find, COD)?[8] == 1;
    let colour = match components {
        1 => Colour::Grey,
        3 | 4 if has_colour_transform => Colour::Rgb,
        3 | 4 if matches!((chroma.width, chroma.height), (1, 1) | (2, 1) | (2, 2)) => Colour::YCbCr,
        _ => return Some(gst::Caps::new_empty_simple(RAW_FILE)),
    };
    let (samplings, colorspace) = colour_fields(colour, components, chroma);
    Some(gst::Caps::builder(RAW_FILE).field("sampling", samplings[0]).field("colorspace", colorspace).build())
}

/// The first bytes of the main header's segment with this marker.
fn segment(find: &mut gst::TypeFind, marker: u16) -> Option<[u8; 9]> {
    let mut offset = 2;
    for _ in 0..MOST_SEGMENTS {
        let head: [u8; 9] = find.peek(offset, 9)?.try_into().ok()?;
        if head.starts_with(&marker.to_be_bytes()) {
            return Some(head);
        }
        offset += 2 + i64::from(u16::from_be_bytes([head[2], head[3]]));
    }
    None
}

mod imp {
    use std::sync::LazyLock;

    use gst::PadDirection;
    use gst_base::prelude::*;
    use gst_base::subclass::prelude::*;

    use super::*;
    use crate::factory::{AUTHOR, pad_templates};

    #[derive(Default)]
    pub struct Relabel;

    #[glib::object_subclass]
    impl ObjectSubclass for Relabel {
        const NAME: &'static str = "GstHtj2kFile";
        type Type = super::Relabel;
        type ParentType = gst_base::BaseTransform;
    }

    impl ObjectImpl for Relabel {}

    impl GstObjectImpl for Relabel {}

    impl ElementImpl for Relabel {
        fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
            static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
                let description =
                    "Passes raw HTJ2K codestreams to jpeg2000parse with their colour space, for decodebin";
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
            static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> = LazyLock::new(|| {
                pad_templates(gst::Caps::new_empty_simple(RAW_FILE), gst::Caps::new_empty_simple(BARE))
            });
            &*TEMPLATES
        }
    }

    impl BaseTransformImpl for Relabel {
        const MODE: gst_base::subclass::BaseTransformMode = gst_base::subclass::BaseTransformMode::AlwaysInPlace;
        const PASSTHROUGH_ON_SAME_CAPS: bool = false;
        const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

        fn transform_caps(
            &self,
            from: PadDirection,
            caps: &gst::Caps,
            filter: Option<&gst::Caps>,
        ) -> Option<gst::Caps> {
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
}

//! The caps that a stream leaves with.

use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoFieldOrder, VideoInfo};

use super::Htj2kEnc;
use super::layout::{Layout, Scan};
use super::logging::CAT;
use crate::plugin::common::codestream_caps::{self, BOXED, field_rate_and_aspect};

const INTERLACE_MODE: &str = "interlace-mode";

pub struct Description {
    labels: gst::Caps,
    /// The base class adds its size, rate, scan, aspect ratio and colorimetry to the label.
    info: VideoInfo,
    /// Fields as pictures in their own right. Under `alternate`, `openjpegdec` fails, and `mxfmux` gives each a frame's time.
    fields_as_pictures: Option<VideoInfo>,
}

impl Description {
    pub fn new(layout: &Layout, input: &gst::StructureRef) -> Description {
        let (mut labels, info) = (codestream_caps::labels(layout.format), layout.info.clone());
        for name in ["mastering-display-info", "content-light-level"] {
            if let Ok(value) = input.value(name) {
                labels.make_mut().set_value(name, value.clone());
            }
        }
        if layout.scan == Scan::Frames {
            return Description { labels, info, fields_as_pictures: None };
        }
        if info.field_order() != VideoFieldOrder::Unknown {
            labels.make_mut().set("field-order", info.field_order().to_str());
        }
        let mut alternate = gst::Caps::from(input.to_owned());
        alternate.make_mut().set(INTERLACE_MODE, "alternate");
        alternate
            .make_mut()
            .set_features_simple(Some(gst::CapsFeatures::new([gst_video::CAPS_FEATURE_FORMAT_INTERLACED])));
        Description {
            labels,
            info: VideoInfo::from_caps(&alternate).unwrap_or(info),
            fields_as_pictures: fields_as_pictures(layout),
        }
    }

    /// Agrees on caps with downstream, and says whether its buffers are boxes.
    pub fn negotiate(&self, element: &Htj2kEnc) -> Result<bool, gst::FlowError> {
        // Downstream's order decides: `mj2mux` lists the bare codestream too, last, and fails on it.
        let downstream = element.src_pad().peer_query_caps(None);
        let wanted = downstream.iter().find_map(|offer| self.labels.iter().find(|label| label.can_intersect(offer)));
        let label = wanted.or(self.labels.structure(0)).ok_or(gst::FlowError::NotNegotiated)?;

        let knows_fields = codestream_caps::knows_fields(&downstream, label.name());
        let mut state = element.set_output_state(label.to_owned().into(), None)?;
        state.set_info(self.fields_as_pictures.as_ref().filter(|_| !knows_fields).unwrap_or(&self.info).clone());
        // If downstream refuses, the base class asks again at the next frame, and fails that.
        if element.negotiate(state).is_err() {
            gst::debug!(CAT, obj = element, "downstream has not taken {label}");
        }
        Ok(label.has_name(BOXED))
    }
}

/// Half the height at twice the rate, in the frame's shape.
fn fields_as_pictures(Layout { info, picture, .. }: &Layout) -> Option<VideoInfo> {
    let (fps, par) = field_rate_and_aspect(info.fps(), info.par())?;
    VideoInfo::builder(info.format(), picture.width, picture.height)
        .fps(fps)
        .par(par)
        .colorimetry(&info.colorimetry())
        .chroma_site(info.chroma_site())
        .build()
        .ok()
}

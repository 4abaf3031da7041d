//! The encoder's output caps, and their negotiation with downstream.

use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoEncoder, VideoFieldOrder, VideoInfo};

use super::layout::{Layout, Scan};
use crate::plugin::common::codestream_caps::{self, BOXED, field_rate_and_aspect};

pub struct OutputFormat {
    labels: gst::Caps,
    /// The base class adds its size, rate, scan, aspect ratio and colorimetry to the label.
    info: VideoInfo,
    /// Replaces `info` for a downstream that knows nothing of fields.
    fields_as_pictures: Option<VideoInfo>,
}

impl OutputFormat {
    pub fn new(layout: &Layout, input: &gst::CapsRef) -> OutputFormat {
        let (mut labels, info) = (codestream_caps::labels(layout.format), layout.info.clone());
        for name in ["mastering-display-info", "content-light-level"] {
            if let Some(value) = input.structure(0).and_then(|fields| fields.value(name).ok()) {
                labels.make_mut().set_value(name, value.clone());
            }
        }
        if layout.scan == Scan::Frames {
            return OutputFormat { labels, info, fields_as_pictures: None };
        }
        if info.field_order() != VideoFieldOrder::Unknown {
            labels.make_mut().set("field-order", info.field_order().to_str());
        }
        let mut alternate = input.to_owned();
        alternate.make_mut().set("interlace-mode", "alternate");
        alternate
            .make_mut()
            .set_features_simple(Some(gst::CapsFeatures::new([gst_video::CAPS_FEATURE_FORMAT_INTERLACED])));
        OutputFormat {
            labels,
            info: VideoInfo::from_caps(&alternate).unwrap_or(info),
            fields_as_pictures: fields_as_pictures(layout),
        }
    }

    /// Agrees on caps with downstream, and says whether its buffers are boxes.
    pub fn negotiate(&self, element: &VideoEncoder) -> Result<bool, gst::FlowError> {
        // Downstream's order decides: `mj2mux` lists the bare codestream too, last, and fails on it.
        let downstream = element.src_pad().peer_query_caps(None);
        let wanted = downstream.iter().find_map(|offer| self.labels.iter().find(|label| label.can_intersect(offer)));
        let label = wanted.or(self.labels.structure(0)).ok_or(gst::FlowError::NotNegotiated)?;

        let knows_fields = codestream_caps::knows_fields(&downstream, label.name());
        let mut state = element.set_output_state(label.to_owned().into(), None)?;
        state.set_info(self.fields_as_pictures.as_ref().filter(|_| !knows_fields).unwrap_or(&self.info).clone());
        // If downstream refuses, the base class asks again at the next frame, and fails that.
        element.negotiate(state).ok();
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

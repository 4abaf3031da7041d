//! Chooses the output format among those that hold a stream's samples.

use std::sync::Arc;

use gst_video::prelude::*;
use gst_video::video_codec_state::{Readable, VideoCodecState};
use gst_video::{VideoDecoder, VideoInfo};
use itertools::{Itertools, iproduct};

use super::caps::{self, Shape};
use super::coded::CodedFrame;
use crate::codec::decode::DecodePlan;
use crate::codec::{Colour, FORMATS, Format};
use crate::plugin::common::cuda_memory::{CUDA_MEMORY, CudaContext, cuda_caps};
use crate::plugin::common::raw_caps::KNOWN_FORMATS;

pub type InputState = VideoCodecState<'static, Readable>;

/// What was agreed with downstream.
pub struct OutputFormat {
    pub plan: Arc<DecodePlan>,
    pub info: VideoInfo,
    pub caps: gst::Caps,
    pub has_fields: bool,
    /// The back end's context, if the buffers are CUDA memory.
    pub cuda: Option<CudaContext>,
    /// The stream's colour space and the `reduce` property, for which this was chosen.
    pub colour: Colour,
    pub reduce: u32,
}

impl OutputFormat {
    pub fn suits(&self, frame: &CodedFrame, reduce: u32) -> bool {
        (self.colour, self.reduce, self.has_fields) == (frame.colour, reduce, frame.has_fields())
            && self.plan.parameters == frame.parameters
    }

    /// Sends the caps and sets up the pool. No frame is in flight. QoS takes the frame rate from `input`.
    pub fn announce(&self, element: &VideoDecoder, input: Option<&InputState>) -> Result<(), gst::FlowError> {
        let mut state = element.set_output_state(self.info.format(), self.info.width(), self.info.height(), input)?;
        state.set_info(self.info.clone());
        state.set_caps(&self.caps);
        element.negotiate(state)
    }
}

pub struct Choice {
    /// What the back ends write. It is the format of the caps unless the codestream has blue first.
    pub format: &'static Format,
    pub caps: gst::Caps,
    pub is_cuda: bool,
}

/// The error completes the sentence "Cannot decode a frame: …".
pub fn choose(
    downstream: &gst::CapsRef,
    labels: &gst::StructureRef,
    frame: &CodedFrame,
    reduce: u32,
    allow_cuda: bool,
) -> Result<Choice, String> {
    let parameters = &frame.parameters;
    let shape = Shape { whole: parameters.size(0), reduced: parameters.size(reduce), has_fields: frame.has_fields() };
    let is_bgr =
        frame.colour == Colour::Rgb && labels.get::<&str>("sampling").is_ok_and(|name| name.starts_with("BGR"));
    let fitting =
        KNOWN_FORMATS.iter().filter(|format| format.colour == frame.colour && parameters.fits(format, reduce));
    let fitting: Vec<(&Format, gst::Caps)> = fitting
        .filter_map(|&format| {
            Some((if is_bgr { with_blue_first(format)? } else { format }, caps::raw(labels, format, shape)?))
        })
        .collect();
    if fitting.is_empty() {
        let sizes = (0..parameters.image.components.len()).map(|index| {
            let size = parameters.component_area(parameters.image.area, index, reduce).size();
            format!("{}x{}", size.width, size.height)
        });
        return Err(format!("no raw video format has components of {} samples", sizes.format(", ")));
    }
    let cuda = if allow_cuda { cuda_caps() } else { gst::Caps::new_empty() };
    let choices = iproduct!(&fitting, [false, true]).filter_map(|((format, caps), is_cuda)| {
        let mut choice = Choice { format, caps: caps.clone(), is_cuda };
        if is_cuda {
            choice.caps.make_mut().set_features_simple(Some(gst::CapsFeatures::new([CUDA_MEMORY])));
            position(&cuda, &choice).filter(|_| !has_overlapping_planes(format, shape))?;
        }
        Some((position(downstream, &choice)?, choice))
    });
    // The stream's own depth comes first, then CUDA memory, downstream's order, and the stream's own planar layout.
    // An element that takes both kinds of memory may list the host's first, and would upload what was just downloaded.
    let best = choices.min_by_key(|&(position, Choice { format, is_cuda, .. })| {
        let components = format.components.len();
        let loses_alpha = parameters.image.components.len() == 4 && format.components[3].has_two_bits;
        (loses_alpha, format.depth, !is_cuda, position, components, format.plane_count() != components)
    });
    best.map(|(_, choice)| choice).ok_or_else(|| {
        let names = fitting.iter().filter_map(|(_, caps)| caps.structure(0)?.get::<&str>("format").ok());
        let (names, first) = (names.format(", "), &fitting[0].1);
        format!("downstream does not take {first}, in any of the formats {names}. Add videoconvert or videoscale")
    })
}

/// The first of the `offers` that takes the choice. Only one that names CUDA memory gets it.
fn position(offers: &gst::CapsRef, choice: &Choice) -> Option<usize> {
    if offers.is_any() {
        return (!choice.is_cuda).then_some(0);
    }
    let ours = choice.caps.structure(0)?;
    let memory = if choice.is_cuda { CUDA_MEMORY } else { gst::CAPS_FEATURE_MEMORY_SYSTEM_MEMORY.as_str() };
    offers.iter_with_features().position(|(offer, features)| {
        let has_memory =
            if features.is_any() { !choice.is_cuda } else { features.size() == 1 && features.contains(memory) };
        has_memory && offer.can_intersect(ours)
    })
}

/// The format whose red lies where this one's blue does, and the reverse.
fn with_blue_first(format: &Format) -> Option<&'static Format> {
    let mut swapped = format.components.to_vec();
    swapped.swap(0, 2);
    let kind = |format: &Format| (format.colour, format.depth, format.big_endian);
    FORMATS.iter().find(|other| other.components == swapped && kind(other) == kind(format))
}

/// GStreamer's CUDA allocator gives subsampled chroma half the frame's rows, which is too few for an odd picture.
fn has_overlapping_planes(format: &Format, shape: Shape) -> bool {
    format.components.iter().any(|component| !shape.reduced.height.is_multiple_of(component.subsampling.height))
}

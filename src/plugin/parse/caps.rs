//! The parser's pad templates, and the caps that it gives HT codestreams.

use crate::codec::Colour;
use crate::codec::syntax::Headers;
use crate::plugin::common::codestream_caps::{
    BARE, BOXED, HIGH_THROUGHPUT, JP2_FILE, JPH_FILE, Sampling, colour_label, is_one_field,
};

pub fn sink_template() -> gst::Caps {
    [BARE, BOXED, HIGH_THROUGHPUT, JP2_FILE, JPH_FILE].map(gst::Structure::new_empty).into()
}

pub fn src_template() -> gst::Caps {
    [HIGH_THROUGHPUT, BARE, BOXED, JP2_FILE].map(gst::Structure::new_empty).into()
}

/// Our own name wherever downstream takes it, and else the first of the usual two that it lists.
pub fn media_type(downstream: &gst::CapsRef) -> &'static str {
    if downstream.can_intersect(&gst::Caps::new_empty_simple(HIGH_THROUGHPUT)) {
        return HIGH_THROUGHPUT;
    }
    downstream.iter().find_map(|offer| [BARE, BOXED].into_iter().find(|&name| offer.has_name(name))).unwrap_or(BARE)
}

/// The input's fields, with what the codestream says in place of those that it knows better.
pub fn describe(input: &gst::StructureRef, headers: &Headers, boxed_colour: Option<Colour>) -> gst::Structure {
    let (image, mut fields) = (&headers.image, input.to_owned());
    let sampling = Sampling::of_codestream(image, headers.has_colour_transform(), colour_label(input).or(boxed_colour));
    let is_bgr =
        sampling.colour == Colour::Rgb && input.get::<&str>("sampling").is_ok_and(|name| name.starts_with("BGR"));
    for (name, value) in sampling.structure(BARE).iter().filter(|(name, _)| !(is_bgr && *name == "sampling")) {
        fields.set_value(name, value.clone());
    }
    if !sampling.has_name() {
        fields.remove_field("sampling");
    }
    let size = image.area.subsampled(image.components[0].subsampling).size();
    // Caps give the height of a frame, and a codestream can be one of its fields.
    let height = u64::from(size.height) << u32::from(is_one_field(input, size.height));
    fields.set("width", i32::try_from(size.width).unwrap_or(i32::MAX));
    fields.set("height", i32::try_from(height).unwrap_or(i32::MAX));
    fields.set("depth", image.components[0].depth as i32);
    fields.set("framerate", input.get("framerate").unwrap_or(gst::Fraction::new(0, 1)));
    fields
}

//! The caps of the raw video that the codec reads and writes.

use std::sync::LazyLock;

use gst_video::VideoFormat;

use super::cuda_memory::CUDA_MEMORY;
use crate::codec::plan::MAX_SIDE;
use crate::codec::{FORMATS, Format};

/// The formats that this GStreamer knows.
pub static KNOWN_FORMATS: LazyLock<Vec<&Format>> = LazyLock::new(|| {
    FORMATS.iter().filter(|format| VideoFormat::from_string(format.name) != VideoFormat::Unknown).collect()
});

/// `None` for the rate 0/1, which caps have where it is unknown or varies.
pub fn frame_duration(rate: gst::Fraction) -> Option<gst::ClockTime> {
    (rate.numer() > 0).then(|| gst::ClockTime::SECOND * rate.denom() as u64 / rate.numer() as u64)
}

/// Frames in CUDA memory, frames in system memory, and fields. CUDA memory comes last unless it is preferred.
pub fn raw_caps(formats: &[&Format], prefer_cuda: bool) -> gst::Caps {
    let side = gst::IntRange::new(1, MAX_SIDE as i32);
    let frames = gst::Structure::builder("video/x-raw")
        .field("format", gst::List::new(formats.iter().map(|format| format.name)))
        .field("width", side)
        .field("height", side)
        .field("framerate", gst::FractionRange::new(0, i32::MAX))
        .build();
    let mut fields = frames.clone();
    fields.set("interlace-mode", "alternate");
    let mut kinds = [
        (frames.clone(), gst::CapsFeatures::new([CUDA_MEMORY])),
        (frames, gst::CapsFeatures::new([gst::CAPS_FEATURE_MEMORY_SYSTEM_MEMORY])),
        (fields, gst::CapsFeatures::new([gst_video::CAPS_FEATURE_FORMAT_INTERLACED])),
    ];
    kinds.rotate_left(usize::from(!prefer_cuda));
    kinds.into()
}

//! Where a picture lies in a buffer of raw video, with every plane checked to be inside it.

use std::ops::Range;

use gst_video::{VideoInfo, VideoMeta};

use crate::codec::geometry::Size;
use crate::codec::{Format, MAX_COMPONENTS};

/// A plane's place in its buffer. It is empty for a plane that the format does not have.
#[derive(Default)]
pub struct PlaneRange {
    pub bytes: Range<usize>,
    pub stride: usize,
}

/// `field` is the first line of a picture that is one of two woven fields.
pub fn plane_ranges(
    buffer: &gst::BufferRef,
    info: &VideoInfo,
    format: &Format,
    picture: Size,
    field: Option<usize>,
) -> Result<[PlaneRange; MAX_COMPONENTS], String> {
    let (size, meta) = (buffer.size(), buffer.meta::<VideoMeta>());
    let (offsets, strides) = match &meta {
        Some(meta) => check_meta(meta, info).map(|()| (meta.offset(), meta.stride()))?,
        None if size < info.size() => {
            return Err(format!("the buffer has {size} bytes, and its caps need {}", info.size()));
        }
        None => (info.offset(), info.stride()),
    };
    let (first_line, line_step) = field.map_or((0, 1), |line| (line, 2));
    let mut spans: [PlaneRange; MAX_COMPONENTS] = Default::default();
    for (plane, (&offset, &stride)) in offsets.iter().zip(strides).enumerate() {
        let (row_bytes, rows) = format.plane_extent(plane, picture);
        let Some(stride) = usize::try_from(stride).ok().filter(|&stride| stride >= row_bytes) else {
            return Err(format!("plane {plane} has a stride of {stride}, and its rows have {row_bytes} bytes"));
        };
        let start = offset.saturating_add(first_line * stride);
        let end = start.saturating_add((rows - 1) * line_step * stride + row_bytes);
        if end > size {
            return Err(format!("plane {plane} ends at byte {end}, and the buffer has {size} bytes"));
        }
        spans[plane] = PlaneRange { bytes: start..end, stride: line_step * stride };
    }
    Ok(spans)
}

fn check_meta(meta: &VideoMeta, info: &VideoInfo) -> Result<(), String> {
    let lines = info.field_height();
    let same_format = meta.format() == info.format() && meta.n_planes() == info.n_planes();
    if same_format && meta.width() >= info.width() && meta.height() >= lines {
        return Ok(());
    }
    Err(format!(
        "the video meta says {:?} of {}x{} in {} planes, and the caps say {:?} of {}x{lines}",
        meta.format(),
        meta.width(),
        meta.height(),
        meta.n_planes(),
        info.format(),
        info.width(),
    ))
}

//! Where the pictures lie in a buffer, with every plane checked to be inside it.

use std::ops::Range;

use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoFieldOrder, VideoInfo, VideoInterlaceMode, VideoMeta};

use crate::codec::encode::Preset;
use crate::codec::geometry::Size;
use crate::codec::{Format, MAX_COMPONENTS};
use crate::error::SettingError;

/// What a buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scan {
    /// One picture, progressive or woven.
    Frames,
    /// One field.
    Fields,
    /// Two woven fields that are coded apart.
    SplitFrames,
}

/// What the caps say of each buffer.
pub struct Layout {
    pub info: VideoInfo,
    pub format: &'static Format,
    pub scan: Scan,
    pub picture: Size,
}

impl Layout {
    pub fn new(caps: &gst::CapsRef, preset: Preset) -> Result<Layout, SettingError> {
        let refuse = |allowed: &str| SettingError::new(format!("Input of {caps}"), allowed);
        let info = VideoInfo::from_caps(caps).map_err(|_| refuse("it must be raw video of under 4 GiB a frame"))?;
        let format = Format::by_name(info.name()).ok_or_else(|| refuse("the sink pad lists the formats"))?;
        let scan = match info.interlace_mode() {
            VideoInterlaceMode::Progressive => Scan::Frames,
            VideoInterlaceMode::Alternate => Scan::Fields,
            VideoInterlaceMode::Fields => return Err(refuse("fields must be woven, or come in alternate buffers")),
            _ if preset == Preset::None => Scan::Frames,
            _ if info.height() % 2 == 0 => Scan::SplitFrames,
            _ => return Err(refuse("a preset codes fields apart, and needs an even height for that")),
        };
        let mut picture = Size::new(info.width(), info.height());
        if scan != Scan::Frames {
            preset.check_interlaced(format, picture)?;
            picture.height = picture.height.div_ceil(2);
        }
        Ok(Layout { info, format, scan, picture })
    }

    pub fn frame_duration(&self) -> Option<gst::ClockTime> {
        let fps = self.info.fps();
        (fps.numer() > 0).then(|| gst::ClockTime::SECOND * fps.denom() as u64 / fps.numer() as u64)
    }

    pub fn pictures_per_frame(&self) -> u64 {
        if self.scan == Scan::Frames { 1 } else { 2 }
    }

    pub fn buffer_duration(&self) -> Option<gst::ClockTime> {
        Some(self.frame_duration()? / if self.scan == Scan::Fields { 2 } else { 1 })
    }

    pub fn picture_duration(&self) -> Option<gst::ClockTime> {
        Some(self.frame_duration()? / self.pictures_per_frame())
    }

    /// For a woven buffer, the first line of each field, in the order of time.
    pub fn field_lines(&self, buffer: &gst::BufferRef) -> [usize; 2] {
        let top_first = match self.info.field_order() {
            VideoFieldOrder::Unknown => buffer.video_flags().contains(VideoBufferFlags::TFF),
            order => order == VideoFieldOrder::TopFieldFirst,
        };
        if top_first { [0, 1] } else { [1, 0] }
    }

    /// `first_line` picks a field of a split frame.
    pub fn planes(&self, buffer: &gst::BufferRef, first_line: usize) -> Result<[PlaneRange; MAX_COMPONENTS], String> {
        let (size, meta) = (buffer.size(), buffer.meta::<VideoMeta>());
        let (offsets, strides) = match &meta {
            Some(meta) => self.check_meta(meta).map(|()| (meta.offset(), meta.stride()))?,
            None if size < self.info.size() => {
                return Err(format!("the buffer has {size} bytes, and its caps need {}", self.info.size()));
            }
            None => (self.info.offset(), self.info.stride()),
        };
        let line_step = if self.scan == Scan::SplitFrames { 2 } else { 1 };
        let mut spans: [PlaneRange; MAX_COMPONENTS] = Default::default();
        for (plane, (&offset, &stride)) in offsets.iter().zip(strides).enumerate() {
            let (row_bytes, rows) = self.format.plane_extent(plane, self.picture);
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

    fn check_meta(&self, meta: &VideoMeta) -> Result<(), String> {
        let (info, lines) = (&self.info, self.info.field_height());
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
}

/// A plane's place in its buffer. It is empty for a plane that the format does not have.
#[derive(Default)]
pub struct PlaneRange {
    pub bytes: Range<usize>,
    pub stride: usize,
}

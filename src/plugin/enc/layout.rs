//! The pictures that each of the encoder's input buffers holds.

use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoFieldOrder, VideoInfo, VideoInterlaceMode};

use crate::codec::encode::Preset;
use crate::codec::geometry::Size;
use crate::codec::{Format, MAX_COMPONENTS};
use crate::error::SettingError;
use crate::plugin::common::planes::{PlaneRange, plane_ranges};
use crate::plugin::common::raw_caps::frame_duration;

/// A caps field for what the frames really hold, where the running GStreamer is too old to know that format.
const CODED_FORMAT: &str = "coded-format";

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
        let format = match caps.structure(0).and_then(|fields| fields.get::<&str>(CODED_FORMAT).ok()) {
            Some(name) => Format::by_name(name)
                .filter(|coded| coded.components == format.components)
                .ok_or_else(|| refuse("coded-format must name a format with the same planes as format"))?,
            None => format,
        };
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
        frame_duration(self.info.fps())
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

    /// The samples of all components in a second.
    pub fn sample_rate(&self) -> Option<f64> {
        let samples: usize = self.format.components.iter().map(|c| self.picture.div_ceil(c.subsampling).area()).sum();
        Some(samples as f64 / self.picture_duration()?.seconds_f64())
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
        let field = (self.scan == Scan::SplitFrames).then_some(first_line);
        plane_ranges(buffer, &self.info, self.format, self.picture, field)
    }
}

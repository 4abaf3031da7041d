//! Each picture's brightness and its change from the last, from the encoder's thumbnail of its luma.

use gst_video::{VideoBufferFlags, VideoColorRange};

use super::layout::Layout;
use crate::codec::encode::Thumbnail;
use crate::metrics::FrameReport;

#[derive(Default)]
pub struct LevelMeter {
    /// In sample units.
    black: f32,
    white: f32,
    /// The last frame or bottom field, and the last top field. The two fields of a still picture differ.
    last: [Option<Thumbnail>; 2],
}

impl LevelMeter {
    pub fn new(layout: &Layout) -> LevelMeter {
        let range = (1u32 << layout.format.depth) as f32;
        let (black, white) = match layout.info.colorimetry().range() {
            VideoColorRange::Range16_235 => (range * 16.0 / 256.0, range * 235.0 / 256.0),
            _ => (0.0, range - 1.0),
        };
        LevelMeter { black, white, ..LevelMeter::default() }
    }

    pub fn measure(&mut self, thumbnail: Thumbnail, flags: VideoBufferFlags, report: &mut FrameReport) {
        let (luma, last) = (&thumbnail.0, &mut self.last[usize::from(flags.contains(VideoBufferFlags::TOP_FIELD))]);
        let (count, scale) = (luma.len() as f64, f64::from(self.white - self.black));
        let level = |value: f64| ((value - f64::from(self.black)) / scale).clamp(0.0, 1.0);
        report.mean_level = level(luma.iter().copied().map(f64::from).sum::<f64>() / count);
        report.peak_level = level(luma.iter().copied().fold(f32::MIN, f32::max).into());
        let difference = |last: &Thumbnail| luma.iter().zip(&last.0).map(|(a, b)| (a - b).abs()).sum::<f32>();
        report.picture_change =
            last.as_ref().map_or(1.0, |last| (f64::from(difference(last)) / count / scale).min(1.0));
        *last = Some(thumbnail);
    }
}

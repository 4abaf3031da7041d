//! Estimates of a frame's work, from its format and settings. `docs/metrics.md` states the model.

use gst_video::VideoInfo;
use serde::Serialize;

const UNPACK_OPS: f64 = 2.0;
const COLOUR_OPS: f64 = 3.0;
const CODER_OPS: f64 = 12.0;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Estimates {
    estimated_ops_per_pixel: f64,
    estimated_reads_per_pixel: f64,
    estimated_writes_per_pixel: f64,
    estimated_memory_traffic_megabytes: f64,
}

impl Estimates {
    pub fn new(info: &VideoInfo, levels: u32, is_lossless: bool, codestream_bytes: f64) -> Estimates {
        let pixels = f64::from(info.width()) * f64::from(info.height());
        let component_samples = |index| f64::from(info.comp_width(index)) * f64::from(info.comp_height(index));
        let samples: f64 = (0..info.n_components() as u8).map(component_samples).sum();
        // Each level works on a quarter of the one before.
        let lifted: f64 = (0..levels).map(|level| 0.25f64.powi(level as i32)).sum();
        let stored = lifted.max(1.0);
        let (lifting_ops, quantising_ops) = if is_lossless { (7.0, 0.0) } else { (10.0, 2.0) };
        let colour_ops = if info.is_rgb() { COLOUR_OPS } else { 0.0 };
        let ops = UNPACK_OPS + colour_ops + lifting_ops * lifted + quantising_ops + CODER_OPS;
        let input_bytes = info.size() as f64;
        let coefficient_bytes = samples * stored * if info.comp_depth(0) <= 10 { 2.0 } else { 4.0 };
        Estimates {
            estimated_ops_per_pixel: ops * samples / pixels,
            estimated_reads_per_pixel: (1.0 + stored) * samples / pixels,
            estimated_writes_per_pixel: stored * samples / pixels,
            estimated_memory_traffic_megabytes: (input_bytes + 2.0 * coefficient_bytes + 3.0 * codestream_bytes) / 1e6,
        }
    }
}

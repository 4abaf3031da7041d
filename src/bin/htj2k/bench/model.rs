//! Estimates of a frame's work, counted from its plan. `docs/metrics.md` states the model.

use gsthtj2k::codec::{Plan, Wavelet};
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
    pub fn new(plan: &Plan, codestream_bytes: f64) -> Estimates {
        let (pixels, samples) = (plan.size.area() as f64, plan.samples_of(&(0..plan.tiles.len())) as f64);
        // Each level works on a quarter of the one before.
        let lifted: f64 = (0..plan.coding.levels).map(|level| 0.25f64.powi(level as i32)).sum();
        let stored = lifted.max(1.0);
        let (lifting_ops, quantising_ops) = if plan.wavelet == Wavelet::Reversible { (7.0, 0.0) } else { (10.0, 2.0) };
        let colour_ops = if plan.has_colour_transform() { COLOUR_OPS } else { 0.0 };
        let ops = UNPACK_OPS + colour_ops + lifting_ops * lifted + quantising_ops + CODER_OPS;
        let planes = (0..plan.format.plane_count()).map(|plane| plan.format.plane_extent(plane, plan.size));
        let input_bytes = planes.map(|(row_bytes, rows)| row_bytes * rows).sum::<usize>() as f64;
        let coefficient_bytes = samples * stored * plan.precision().bytes() as f64;
        Estimates {
            estimated_ops_per_pixel: ops * samples / pixels,
            estimated_reads_per_pixel: (1.0 + stored) * samples / pixels,
            estimated_writes_per_pixel: stored * samples / pixels,
            estimated_memory_traffic_megabytes: (input_bytes + 2.0 * coefficient_bytes + 3.0 * codestream_bytes) / 1e6,
        }
    }
}

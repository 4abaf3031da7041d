//! A small copy of the luma, taken from its lowest band, by which a stream is seen to be black or frozen.

use std::ops::Range;

use super::plan::EncodePlan;
use crate::codec::geometry::Orientation;
use crate::codec::plan::{Block, Plan};
use crate::codec::transform::Wavelet;

/// A larger LL band gives only every second, fourth and so on of its rows and columns.
const MAX_POINTS: usize = 4096;

/// A coefficient of the LL band of component 0.
#[derive(Clone, Copy, Debug)]
pub struct ThumbnailPoint {
    /// The index in the plan.
    pub block: usize,
    /// From the block's top left corner.
    pub x: u32,
    pub y: u32,
}

/// The coefficients that a back end copies, in the order of their blocks.
#[derive(Debug)]
pub struct ThumbnailPoints(pub Vec<ThumbnailPoint>);

impl ThumbnailPoints {
    pub(super) fn new(plan: &Plan) -> ThumbnailPoints {
        let band = plan.image.area.reduced(plan.style.components.get(0).levels());
        let halvings = (0..).find(|&halvings| band.reduced(halvings).size().area() <= MAX_POINTS).unwrap_or(0);
        let blocks = plan.blocks.iter().enumerate();
        let lowest = blocks.filter(|(_, block)| block.component == 0 && block.band.orientation == Orientation::LL);
        let points = lowest.flat_map(|(block, &Block { area, .. })| {
            let point = move |(x, y): (u32, u32)| ((x << halvings) - area.x0, (y << halvings) - area.y0);
            area.reduced(halvings).points().map(point).map(move |(x, y)| ThumbnailPoint { block, x, y })
        });
        ThumbnailPoints(points.collect())
    }

    /// The indices of the points that lie in these blocks.
    pub fn of_blocks(&self, blocks: Range<usize>) -> Range<usize> {
        let before = |block: usize| self.0.partition_point(|point| point.block < block);
        before(blocks.start)..before(blocks.end)
    }
}

/// The luma at a plan's thumbnail points, in sample units.
pub struct Thumbnail(pub Vec<f32>);

impl Thumbnail {
    /// Takes each body's coefficients, as the back end has stored them.
    pub fn new<'a>(plan: &EncodePlan, bodies: impl Iterator<Item = &'a [i32]>) -> Thumbnail {
        let fraction_bits = if plan.wavelet == Wavelet::Irreversible { plan.fraction_bits() } else { 0 };
        let (unit, centre) = (1.0 / (1 << fraction_bits) as f32, (1 << (plan.format.depth - 1)) as f32);
        let mut luma = Vec::with_capacity(plan.thumbnail.0.len());
        bodies.for_each(|body| luma.extend(body.iter().map(|&coefficient| coefficient as f32 * unit + centre)));
        Thumbnail(luma)
    }
}

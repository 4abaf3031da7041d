//! Encoding: from a raw picture, through the packets of its tiles, to a codestream.

use std::ops::Range;
use std::sync::Arc;

use super::pixels::Pixels;
use crate::codec::encode::{Body, Codestream, EncodePlan, ErrorSums, Psnr, Quantisation, Thumbnail};
use crate::engine::{self, Task, Tiling};
use crate::error::Error;

pub struct Encode;

pub type Batch = engine::task::Batch<Encode>;
pub type Part = engine::task::Part<Encode>;

/// What one codestream is made from.
#[derive(Clone)]
pub struct Picture {
    pub pixels: Arc<dyn Pixels>,
    pub quantisation: Quantisation,
    /// Whether to time fused stages apart.
    pub profile_stages: bool,
}

pub struct Encoded {
    pub codestream: Codestream,
    /// The step size that the bands' steps derive from, in sample units. 0 if lossless.
    pub base_step: f64,
    /// Whether the cap has kept the picture from the quality that was wanted.
    pub is_capped: bool,
    pub psnr: Psnr,
    pub thumbnail: Thumbnail,
}

impl Task for Encode {
    type Plan = EncodePlan;
    type Input = Picture;
    type Piece = Body;
    type Output = Encoded;

    const WHY_WHOLE: &str = "with a bitrate or a target-psnr a frame is coded whole";

    fn tiling(plan: &EncodePlan) -> Tiling {
        Tiling { picture: plan.size, tile: plan.coding.tile, grid: plan.tile_grid() }
    }

    fn samples(plan: &EncodePlan, tiles: &Range<usize>) -> usize {
        plan.samples_of(tiles)
    }

    fn profiles_stages(picture: &Picture) -> bool {
        picture.profile_stages
    }

    fn check_on_host(picture: &Picture) -> Result<(), Error> {
        picture.pixels.on_host().map(drop)
    }

    fn join(plan: &EncodePlan, _: &Picture, bodies: Vec<Body>) -> Encoded {
        let (steps, mut errors) = (&bodies[0].steps, vec![ErrorSums::default(); plan.band_count()]);
        bodies.iter().for_each(|body| ErrorSums::add_all(&mut errors, &body.errors));
        Encoded {
            base_step: steps.base_step,
            is_capped: steps.is_capped,
            psnr: Psnr::estimate(plan, steps, &errors),
            thumbnail: Thumbnail::new(plan, bodies.iter().map(|body| &body.thumbnail[..])),
            codestream: Codestream::assemble(plan, bodies),
        }
    }
}

impl Batch {
    /// The groups of stages that are timed as one, which are the same on both back ends.
    pub fn fused_stages(&self) -> &'static str {
        if self.profile_stages { "" } else { "deinterleave+mct+dwt,quantize+ht-encode" }
    }
}

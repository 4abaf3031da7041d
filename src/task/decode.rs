//! Decoding: from a codestream to the samples of a raw picture.

use std::ops::Range;

use super::pixels::Destination;
use crate::codec::decode::{CodedPicture, DecodePlan};
use crate::engine::{self, Task, Tiling};
use crate::error::Error;

/// Its setups have `whole_pictures`: a packed format's bytes can belong to two tiles, so one batch writes all of them.
///
/// Its costs use the encoder's stages for their inverses: `Packetize` reads packets, `HtEncode` decodes blocks,
/// `Quantize` dequantises and `Deinterleave` packs the output.
pub struct Decode;

pub type Batch = engine::task::Batch<Decode>;

/// One codestream, and where its samples go.
pub struct Picture {
    /// It has the plan's parameters.
    pub codestream: Box<dyn AsRef<[u8]> + Send + Sync>,
    pub destination: Box<dyn Destination>,
    /// Whether to time fused stages apart.
    pub profile_stages: bool,
}

/// What came of a picture. Damage in one picture never fails its batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decoded {
    /// Every sample is written. `faults` counts the blocks and tiles whose damage left zeros in place of coefficients.
    Written { faults: u32 },
    /// The headers cannot be read, and the destination may hold anything.
    Refused(crate::codec::decode::DecodeError),
}

impl Picture {
    /// Reads the packets, or gives what the picture comes to if that fails.
    pub fn read(&self, plan: &DecodePlan) -> Result<CodedPicture<'_>, Decoded> {
        CodedPicture::read(plan, (*self.codestream).as_ref()).map_err(Decoded::Refused)
    }
}

impl Task for Decode {
    type Plan = DecodePlan;
    type Input = Picture;
    type Piece = Decoded;
    type Output = Decoded;

    const WHY_WHOLE: &str = "a frame is decoded whole";

    fn tiling(plan: &DecodePlan) -> Tiling {
        let image = &plan.parameters.image;
        Tiling { picture: plan.size, tile: image.tile_size, grid: image.tile_grid() }
    }

    fn samples(plan: &DecodePlan, tiles: &Range<usize>) -> usize {
        plan.samples_of(tiles)
    }

    fn profiles_stages(picture: &Picture) -> bool {
        picture.profile_stages
    }

    fn check_on_host(picture: &Picture) -> Result<(), Error> {
        picture.destination.on_host().map(drop)
    }

    fn join(_: &DecodePlan, _: &Picture, mut pieces: Vec<Decoded>) -> Decoded {
        pieces.pop().expect("a picture is decoded whole")
    }
}

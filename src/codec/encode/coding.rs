//! The encoder's coding parameters, once the preset and the properties are combined.

use crate::codec::geometry::{Log2Size, Size};
use crate::codec::syntax::Progression;

/// Legal coding parameters for pictures of one size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coding {
    pub levels: u32,
    pub block: Log2Size,
    /// One size for each resolution, from the lowest up.
    pub precincts: Vec<Log2Size>,
    pub progression: Progression,
    pub tile: Size,
    pub tile_part_for_each_resolution: bool,
    /// Whether to write TLM.
    pub tile_part_lengths: bool,
    /// Whether to write PLT.
    pub packet_lengths: bool,
    /// Whether lossy steps stay coarse enough for ST 2067-21's bound on magnitudes.
    pub imf_magnitude_bound: bool,
}

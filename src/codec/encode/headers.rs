//! What the encoder writes in the main header, and in the header of each tile-part.

use super::plan::EncodePlan;
use super::steps::{BandStep, Steps};
use crate::codec::syntax::markers::{COM, find_eoc};
use crate::codec::syntax::{
    Capabilities, MainHeader, PerComponent, QuantisationStyle, StepKind, StepSize, StepSizes, TILE_PART_HEADER_BYTES,
    TilePartId, write_plt, write_segment, write_tile_part_header, write_tlm,
};
use crate::codec::transform::Wavelet;

/// The smallest COM segment.
const MIN_PADDING: usize = 7;
/// Enough to move a length off FF D9 in its middle bytes.
const MAX_PADDING: usize = MIN_PADDING + 256;

/// `jpeg2000parse` ends a frame at the first FF D9, even inside a marker segment.
fn contains_eoc(bytes: &[u8]) -> bool {
    find_eoc(bytes).is_some()
}

/// The header of one tile-part, from SOT to SOD.
pub struct TilePartHeader {
    pub bytes: Vec<u8>,
    tile: u16,
    /// Psot: the header and its packets.
    pub length: u32,
}

impl TilePartHeader {
    pub fn new(plan: &EncodePlan, id: TilePartId, packet_lengths: &[u32]) -> TilePartHeader {
        let mut plt = Vec::new();
        if plan.coding.packet_lengths {
            write_plt(&mut plt, packet_lengths);
        }
        // PLT is optional, so it can be left out in this rare case.
        if contains_eoc(&plt) {
            plt.clear();
        }
        let unpadded = (TILE_PART_HEADER_BYTES + plt.len()) as u32 + packet_lengths.iter().sum::<u32>();
        let mut padding = 0;
        while contains_eoc(&(unpadded + padding as u32).to_be_bytes()) {
            padding = MIN_PADDING.max(padding + 1);
        }
        let length = unpadded + padding as u32;

        let mut segments = Vec::new();
        if padding > 0 {
            write_segment(&mut segments, COM, |out| out.resize(out.len() + padding - 4, 0));
        }
        segments.extend(plt);
        let mut bytes = Vec::with_capacity(TILE_PART_HEADER_BYTES + segments.len());
        write_tile_part_header(&mut bytes, id, length, &segments);
        TilePartHeader { bytes, tile: id.tile, length }
    }
}

/// The most that the main header and the first tile-part's header can take.
pub fn max_leading_bytes(plan: &EncodePlan) -> usize {
    let resolutions = plan.coding.levels as usize + 1;
    let fixed = 128 + resolutions + plan.format.components.len() * (16 + 6 * resolutions);
    let tile_parts = if plan.coding.tile_part_lengths { 7 * plan.tiles.len() * resolutions } else { 0 };
    let packets = if plan.coding.packet_lengths { 6 * plan.tiles[0].packets.len() } else { 0 };
    fixed + tile_parts + packets + MAX_PADDING
}

pub fn write_main_header(out: &mut Vec<u8>, plan: &EncodePlan, steps: &Steps, tile_parts: &[TilePartHeader]) {
    let header = MainHeader {
        image: plan.image.clone(),
        capabilities: Some(capabilities(plan, steps)),
        coding: (*plan.style).clone(),
        quantisation: quantisation(plan.wavelet, steps),
    };
    header.write(out);
    if plan.coding.tile_part_lengths {
        write_tlm(out, &Vec::from_iter(tile_parts.iter().map(|part| (part.tile, part.length))));
    }
}

fn capabilities(plan: &EncodePlan, steps: &Steps) -> Capabilities {
    let magnitude_bound = steps.magnitude_bound;
    Capabilities { irreversible: plan.wavelet == Wavelet::Irreversible, magnitude_bound, ..Capabilities::default() }
}

/// QCD has the first component's steps, and each component with other steps has a QCC.
fn quantisation(wavelet: Wavelet, steps: &Steps) -> QuantisationStyle {
    let signalled = |bands: &[BandStep]| StepSizes {
        kind: if wavelet == Wavelet::Reversible { StepKind::Unquantised } else { StepKind::Expounded },
        guard_bits: steps.guard_bits,
        listed: bands.iter().map(|band| StepSize { exponent: band.exponent, mantissa: band.mantissa }).collect(),
    };
    let first = &steps.components[0];
    let others = steps.components.iter().enumerate().filter(|(_, bands)| *bands != first);
    let overrides = others.map(|(component, bands)| (component, signalled(bands))).collect();
    QuantisationStyle {
        components: PerComponent { default: signalled(first), overrides },
        roi_shifts: Default::default(),
    }
}

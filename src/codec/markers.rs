//! Marker segments: the main header, and the header of each tile-part.

use super::geometry::Band;
use super::settings::WHOLE_RESOLUTION;
use super::{BandStep, Plan, Steps, TILE_PART_HEADER_BYTES, Wavelet};

pub const SOC: u16 = 0xFF4F;
pub const CAP: u16 = 0xFF50;
pub const SIZ: u16 = 0xFF51;
pub const COD: u16 = 0xFF52;
pub const COC: u16 = 0xFF53;
pub const TLM: u16 = 0xFF55;
pub const PLM: u16 = 0xFF57;
pub const PLT: u16 = 0xFF58;
const QCD: u16 = 0xFF5C;
const QCC: u16 = 0xFF5D;
pub const POC: u16 = 0xFF5F;
pub const PPM: u16 = 0xFF60;
pub const PPT: u16 = 0xFF61;
const COM: u16 = 0xFF64;
pub const SOT: u16 = 0xFF90;
pub const SOP: u16 = 0xFF91;
pub const EPH: u16 = 0xFF92;
pub const SOD: u16 = 0xFF93;
pub const EOC: [u8; 2] = [0xFF, 0xD9];
/// What every codestream starts with.
pub const SIGNATURE: &[u8] = [SOC.to_be_bytes(), SIZ.to_be_bytes()].as_flattened();

/// The smallest COM segment.
const LEAST_PADDING: usize = 7;
/// Enough to move a length off FF D9 in its middle bytes.
const MOST_PADDING: usize = LEAST_PADDING + 256;
const TLM_ENTRIES_A_SEGMENT: usize = 10_000;
/// At five bytes each, these keep the segment's own length below FF D9.
const PLT_ENTRIES_A_SEGMENT: usize = 13_000;

fn segment(out: &mut Vec<u8>, marker: u16, fields: impl FnOnce(&mut Vec<u8>)) {
    out.extend(marker.to_be_bytes());
    let start = out.len();
    out.extend([0, 0]);
    fields(out);
    let length = (out.len() - start) as u16;
    out[start..start + 2].copy_from_slice(&length.to_be_bytes());
}

/// `jpeg2000parse` ends a frame at the first FF D9, even inside a marker segment.
fn looks_like_the_end(bytes: &[u8]) -> bool {
    bytes.windows(2).any(|pair| pair == EOC)
}

/// The header of one tile-part, from SOT to SOD.
pub struct TilePartHeader {
    pub bytes: Vec<u8>,
    tile: u16,
    /// Psot: the header and its packets.
    pub length: u32,
}

impl TilePartHeader {
    pub fn new(plan: &Plan, tile: u16, index: u8, count: u8, packet_lengths: &[u32]) -> TilePartHeader {
        let listed = if plan.coding.packet_lengths { packet_length_segments(packet_lengths) } else { Vec::new() };
        let unpadded = (TILE_PART_HEADER_BYTES + listed.len()) as u32 + packet_lengths.iter().sum::<u32>();
        let mut padding = 0;
        while looks_like_the_end(&(unpadded + padding as u32).to_be_bytes()) {
            padding = LEAST_PADDING.max(padding + 1);
        }
        let length = unpadded + padding as u32;

        let mut bytes = Vec::with_capacity(TILE_PART_HEADER_BYTES + listed.len() + padding);
        segment(&mut bytes, SOT, |out| {
            out.extend(tile.to_be_bytes());
            out.extend(length.to_be_bytes());
            out.extend([index, count]);
        });
        if padding > 0 {
            segment(&mut bytes, COM, |out| out.resize(out.len() + padding - 4, 0));
        }
        bytes.extend(listed);
        bytes.extend(SOD.to_be_bytes());
        TilePartHeader { bytes, tile, length }
    }
}

/// PLT, or nothing in the rare case that it would hold FF D9: the marker is optional.
fn packet_length_segments(lengths: &[u32]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (lengths, index) in lengths.chunks(PLT_ENTRIES_A_SEGMENT).zip(0..=u8::MAX) {
        segment(&mut bytes, PLT, |out| {
            out.push(index);
            for &length in lengths {
                let groups = (0..=length.ilog2() / 7).rev();
                out.extend(groups.map(|group| (length >> (7 * group)) as u8 & 0x7F | u8::from(group > 0) << 7));
            }
        });
    }
    let all_listed = lengths.len() <= 256 * PLT_ENTRIES_A_SEGMENT;
    if all_listed && !looks_like_the_end(&bytes) { bytes } else { Vec::new() }
}

/// The most that the main header and the first tile-part's header can take.
pub fn most_leading_bytes(plan: &Plan) -> usize {
    let resolutions = plan.coding.levels as usize + 1;
    let fixed = 128 + resolutions + plan.format.components.len() * (16 + 6 * resolutions);
    let tile_parts = if plan.coding.tile_part_lengths { 7 * plan.tiles.len() * resolutions } else { 0 };
    let packets = if plan.coding.packet_lengths { 6 * plan.tiles[0].packets.len() } else { 0 };
    fixed + tile_parts + packets + MOST_PADDING
}

pub fn write_main_header(out: &mut Vec<u8>, plan: &Plan, steps: &Steps, tile_parts: &[TilePartHeader]) {
    out.extend(SOC.to_be_bytes());
    segment(out, SIZ, |out| image_size(out, plan));
    segment(out, CAP, |out| capabilities(out, plan, steps));
    segment(out, COD, |out| coding_style(out, plan));
    let default = &steps.components[0];
    segment(out, QCD, |out| quantisation(out, plan.wavelet, steps.guard_bits, default));
    for (bands, component) in steps.components.iter().zip(0..).filter(|(bands, _)| *bands != default) {
        segment(out, QCC, |out| {
            out.push(component);
            quantisation(out, plan.wavelet, steps.guard_bits, bands);
        });
    }
    if plan.coding.tile_part_lengths {
        for (tile_parts, index) in tile_parts.chunks(TLM_ENTRIES_A_SEGMENT).zip(0..) {
            segment(out, TLM, |out| tile_part_lengths(out, index, tile_parts));
        }
    }
}

fn image_size(out: &mut Vec<u8>, plan: &Plan) {
    const NEEDS_CAP: u16 = 0x4000;
    let (image, tile) = (plan.size, plan.coding.tile);
    out.extend(NEEDS_CAP.to_be_bytes());
    out.extend([image.width, image.height, 0, 0, tile.width, tile.height, 0, 0].into_iter().flat_map(u32::to_be_bytes));
    out.extend((plan.format.components.len() as u16).to_be_bytes());
    for component in plan.format.components {
        out.extend([plan.format.depth - 1, component.subsampling.width, component.subsampling.height].map(|v| v as u8));
    }
}

fn capabilities(out: &mut Vec<u8>, plan: &Plan, steps: &Steps) {
    const PART_15: u32 = 0x0002_0000;
    let (irreversible, magnitude_bound) = match plan.wavelet {
        Wavelet::Reversible => (0, plan.max_bit_planes()),
        Wavelet::Irreversible => {
            let bands = steps.components.iter().flat_map(|bands| bands.iter().zip(Band::all(plan.coding.levels)));
            (0x20, bands.map(|(step, band)| (step.exponent + 1).saturating_sub(band.level)).max().unwrap_or(0))
        }
    };
    out.extend(PART_15.to_be_bytes());
    out.extend((irreversible | magnitude_bound.saturating_sub(8) as u16).to_be_bytes());
}

fn coding_style(out: &mut Vec<u8>, plan: &Plan) {
    const ONE_LAYER: [u8; 2] = [0, 1];
    const HT_BLOCKS: u8 = 0x40;
    let coding = &plan.coding;
    let lists_precincts = coding.precincts.iter().any(|&size| size != WHOLE_RESOLUTION);
    out.extend([lists_precincts.into(), coding.progression as u8]);
    out.extend(ONE_LAYER);
    out.extend([plan.has_colour_transform().into(), coding.levels as u8]);
    out.extend([coding.block.x as u8 - 2, coding.block.y as u8 - 2, HT_BLOCKS]);
    out.push((plan.wavelet == Wavelet::Reversible).into());
    if lists_precincts {
        out.extend(coding.precincts.iter().map(|size| (size.y << 4 | size.x) as u8));
    }
}

fn quantisation(out: &mut Vec<u8>, wavelet: Wavelet, guard_bits: u32, bands: &[BandStep]) {
    const EXPOUNDED: u8 = 2;
    let guard_bits = (guard_bits << 5) as u8;
    match wavelet {
        Wavelet::Reversible => {
            out.push(guard_bits);
            out.extend(bands.iter().map(|band| (band.exponent << 3) as u8));
        }
        Wavelet::Irreversible => {
            out.push(guard_bits | EXPOUNDED);
            out.extend(bands.iter().flat_map(|band| ((band.exponent << 11 | band.mantissa) as u16).to_be_bytes()));
        }
    }
}

fn tile_part_lengths(out: &mut Vec<u8>, index: u8, tile_parts: &[TilePartHeader]) {
    const TWO_AND_FOUR_BYTES: u8 = 0x60;
    out.extend([index, TWO_AND_FOUR_BYTES]);
    for tile_part in tile_parts {
        out.extend(tile_part.tile.to_be_bytes());
        out.extend(tile_part.length.to_be_bytes());
    }
}

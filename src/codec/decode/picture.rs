//! Reads one codestream by its plan: its tile-parts, its step sizes, and through them its packets.

use std::borrow::Cow;

use super::arithmetic::band_gain;
use super::error::DecodeError;
use super::packets::{BandCoding, CodedBlock, Collector, TileData};
use super::plan::DecodePlan;
use crate::codec::geometry::Band;
use crate::codec::syntax::markers::{PPM, PPT, QCC, QCD};
use crate::codec::syntax::{Headers, MainHeader, QuantisationStyle, Segments};

/// With half a step added, the largest magnitude then still fits an `i32`.
const MAX_BIT_PLANES: u32 = 29;
/// Offsets into the codestream and its joined segments then fit a `u32`.
const MAX_CODESTREAM_BYTES: usize = u32::MAX as usize;

/// All that a back end needs of one codestream.
pub struct CodedPicture<'a> {
    /// The codestream itself, unless segments that were split over layers had to be joined.
    pub bytes: Cow<'a, [u8]>,
    /// One for each of the plan's blocks. Their segments lie inside `bytes`.
    pub blocks: Vec<CodedBlock>,
    /// The blocks with illegal lengths or planes, and the tiles with missing or damaged packets. What is lost reads as zeros.
    pub faults: u32,
}

impl<'a> CodedPicture<'a> {
    /// `codestream` has the plan's parameters.
    pub fn read(plan: &DecodePlan, codestream: &'a [u8]) -> Result<CodedPicture<'a>, DecodeError> {
        if codestream.len() > MAX_CODESTREAM_BYTES {
            return Err(DecodeError::unsupported("4 GiB or more"));
        }
        let quantisation = MainHeader::parse(codestream)?.quantisation;
        let (mut collector, mut bands, mut broken_tiles) =
            (Collector::new(codestream, plan.blocks.len()), Vec::new(), 0);
        for (index, (data, header)) in tiles(plan, codestream)?.iter().enumerate() {
            let own = header.map(|header| quantisation.for_tile(header, plan.components.len())).transpose()?;
            band_codings(plan, index, own.as_ref().unwrap_or(&quantisation), &mut bands)?;
            broken_tiles += u32::from(collector.read_tile(plan, &plan.coded.tiles[index], data, &bands).is_err());
        }
        Ok(CodedPicture {
            faults: broken_tiles + collector.faulty_blocks,
            bytes: collector.bytes,
            blocks: collector.blocks,
        })
    }
}

/// Each tile's packets, and its header if that has step sizes.
fn tiles<'a>(plan: &DecodePlan, codestream: &'a [u8]) -> Result<Vec<(TileData, Option<Segments<'a>>)>, DecodeError> {
    let headers = Headers::parse(codestream)?;
    let mut tiles = vec![(TileData::default(), None); plan.tiles.len()];
    let in_main_header = packed_headers(headers.main, PPM);
    let mut unassigned = in_main_header.as_deref();
    for (part, end) in headers.tile_parts(codestream) {
        let Some((data, header)) = tiles.get_mut(usize::from(part.id.tile)) else { continue };
        data.parts.push(part.header.end..end);
        if part.segments.contains(QCD) || part.segments.contains(QCC) {
            header.get_or_insert(part.segments);
        }
        // In PPM each tile-part's headers follow their length.
        let from_main = unassigned.as_mut().map(|rest| {
            let length = rest
                .split_off(..4)
                .map_or(0, |length| length.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)));
            rest.split_off(..length).unwrap_or_default().to_vec()
        });
        if let Some(packed) = from_main.or_else(|| packed_headers(part.segments, PPT)) {
            data.packed_headers.get_or_insert_default().extend(packed);
        }
    }
    Ok(tiles)
}

/// The data of a header's PPM or PPT segments, joined in the order of their indices.
fn packed_headers(header: Segments, marker: u16) -> Option<Vec<u8>> {
    let mut segments: Vec<(&u8, &[u8])> = header.fields_of(marker).filter_map(<[u8]>::split_first).collect();
    segments.sort_by_key(|&(index, _)| index);
    (!segments.is_empty()).then(|| segments.iter().flat_map(|&(_, data)| data).copied().collect())
}

/// Fills `bands` for the levels that remain of a tile, by component and then in the order of `Band::all`.
fn band_codings(
    plan: &DecodePlan,
    tile: usize,
    quantisation: &QuantisationStyle,
    bands: &mut Vec<BandCoding>,
) -> Result<(), DecodeError> {
    let (style, all_levels) = (&plan.coded.tiles[tile].style, plan.levels + plan.reduce);
    quantisation.check(style, plan.components.len())?;
    bands.clear();
    for (component, area) in plan.tiles[tile].components.iter().enumerate() {
        let steps = quantisation.components.get(component);
        for band in Band::all(plan.levels) {
            let coded = Band { level: band.level + plan.reduce, ..band };
            let (bit_planes, step) = (steps.bit_planes(coded, all_levels), steps.band(coded, all_levels));
            if bit_planes > MAX_BIT_PLANES {
                return Err(DecodeError::unsupported("more than 29 bit-planes in a band"));
            }
            let exponent = (plan.depth() + band.orientation.gain_bits()) as i32 - step.exponent as i32;
            let half_step = 2f32.powi(exponent - 12) * (2048 + step.mantissa) as f32;
            let gain =
                band.level.checked_sub(1).map_or(1.0, |finer| band_gain(area.reduced(finer).size(), band.orientation));
            let is_causal = style.components.get(component).block_style.is_causal();
            bands.push(BandCoding { bit_planes, step: half_step * gain, is_causal });
        }
    }
    Ok(())
}

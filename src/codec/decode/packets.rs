//! Reads one tile's packets, and finds the HT set of each code-block that is to be decoded.

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};

use bytemuck::{Pod, Zeroable};

use super::plan::DecodePlan;
use crate::codec::plan::Tile;
use crate::codec::syntax::markers::{SOP_BYTES, starts_with_sop};
use crate::codec::syntax::{Contribution, PacketReader};

const CLEANUP_BYTES: Range<usize> = 2..65_535;
const MAX_REFINEMENT_BYTES: usize = 2046;

/// A code-block's last HT set. All fields are 0 where the block has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct CodedBlock {
    /// Of the cleanup segment in the picture's bytes. The refinement segment follows it.
    pub offset: u32,
    /// Lcup, which is at least 2.
    pub cleanup_bytes: u16,
    pub refinement_bytes: u16,
    /// For 9/7: half of the band's step size, times its gain.
    pub step: f32,
    /// 1 for the cleanup alone, 2 with SigProp, and 3 with MagRef too. Above 1, `refinement_bytes` is not 0.
    pub passes: u8,
    /// The lowest bit-plane of the cleanup. The refinement gives the one below, so with that it is not 0.
    pub lowest_plane: u8,
    /// The largest bound U that a quad may have. With `lowest_plane` it is at most 30.
    pub max_exponent: u8,
    /// 1 if SigProp ignores the stripe below.
    pub is_causal: u8,
}

/// What the code-blocks of one band of one tile have in common.
#[derive(Clone, Copy)]
pub(super) struct BandCoding {
    pub bit_planes: u32,
    pub step: f32,
    pub is_causal: bool,
}

/// Where a tile's packets lie.
#[derive(Clone, Default)]
pub(super) struct TileData {
    /// The packets of each tile-part, in the codestream.
    pub parts: Vec<Range<usize>>,
    /// The packet headers, where PPM or PPT keeps them apart.
    pub packed_headers: Option<Vec<u8>>,
}

/// A packet is damaged or missing, so none behind it in its tile can be found.
pub(super) struct BrokenPacket;

/// The code-blocks of a picture, as its packets arrive.
pub(super) struct Collector<'a> {
    codestream: &'a [u8],
    /// The codestream, and behind it the segments that had to be joined.
    pub bytes: Cow<'a, [u8]>,
    pub blocks: Vec<CodedBlock>,
    pub faulty_blocks: u32,
    readers: Vec<PacketReader>,
    contributions: Vec<Contribution>,
}

impl<'a> Collector<'a> {
    pub fn new(codestream: &'a [u8], blocks: usize) -> Self {
        let (blocks, readers, contributions) = (vec![CodedBlock::default(); blocks], Vec::new(), Vec::new());
        Collector { codestream, bytes: codestream.into(), blocks, faulty_blocks: 0, readers, contributions }
    }

    /// `bands` are by component, and then in the order of `Band::all`.
    pub fn read_tile(
        &mut self,
        plan: &DecodePlan,
        tile: &Tile,
        data: &TileData,
        bands: &[BandCoding],
    ) -> Result<(), BrokenPacket> {
        let (packets, first_blocks) =
            (&plan.coded.packets[tile.packets.clone()], &plan.first_blocks[tile.packets.clone()]);
        // With one layer, one reader serves all precincts in turn.
        let readers = if tile.style.layers == 1 { 1 } else { packets.len() };
        self.readers.resize_with(readers, PacketReader::default);
        let mut packets_wanted = first_blocks.iter().flatten().count() * usize::from(tile.style.layers);
        let (mut parts, mut rest, mut packed) = (data.parts.iter(), 0..0, data.packed_headers.as_deref());

        let mut read_packet = |index: usize, layer: u16| -> Option<()> {
            let reader = &mut self.readers[index.min(readers - 1)];
            if layer == 0 {
                reader.start(plan.coded.grids[packets[index].grids.clone()].iter().map(|grid| grid.size));
            }
            while rest.is_empty()
                && let Some(next) = parts.next()
            {
                rest = next.clone();
            }
            rest.start += if starts_with_sop(&self.codestream[rest.clone()]) { SOP_BYTES } else { 0 };
            self.contributions.clear();
            let header = packed.unwrap_or(&self.codestream[rest.clone()]);
            let header_bytes = reader.read(header, |found| self.contributions.push(found)).ok()?;
            match &mut packed {
                Some(packed) => *packed = &packed[header_bytes..],
                None => rest.start += header_bytes,
            }
            // The blocks of a grid share their band.
            let (packet, mut grid_end, mut band) = (&packets[index], 0, None);
            let mut grids = plan.coded.grids[packet.grids.clone()].iter();
            for at in 0..self.contributions.len() {
                let contribution = self.contributions[at];
                let segment = rest.start..rest.start + contribution.bytes as usize;
                rest.start = Some(segment.end).filter(|&end| end <= rest.end)?;
                let Some(index) = first_blocks[index].map(|first| first as usize + contribution.block) else {
                    continue;
                };
                while contribution.block >= grid_end {
                    grid_end += grids.next()?.size.area();
                    let block = &plan.blocks[index];
                    band = bands.get(
                        usize::from(block.component) * (3 * plan.levels as usize + 1) + block.band.index(plan.levels),
                    );
                }
                if self.add(index, contribution, segment, *band?).is_none() {
                    self.blocks[index] = CodedBlock::default();
                    self.faulty_blocks += 1;
                }
            }
            Some(())
        };
        // The packets of levels that are left out need no reading once all others have come.
        let mut visit = |index: usize, layer: u16| {
            if packets_wanted == 0 {
                return ControlFlow::Break(Ok(()));
            }
            packets_wanted -= usize::from(first_blocks[index].is_some());
            read_packet(index, layer).map_or(ControlFlow::Break(Err(BrokenPacket)), ControlFlow::Continue)
        };
        let flow = if tile.style.layers == 1 && tile.style.progression_changes.is_empty() {
            (0..packets.len()).try_for_each(|index| visit(index, 0))
        } else {
            tile.style.for_each_packet(packets.iter().map(|packet| &packet.precinct), visit)
        };
        if let ControlFlow::Break(result) = flow {
            return result;
        }
        // Bytes that no packet claims mean that the header does not describe this tile. Zeros are padding.
        let mut unclaimed = parts.cloned().chain([rest]).flat_map(|range| &self.codestream[range]);
        if unclaimed.all(|&byte| byte == 0) { Ok(()) } else { Err(BrokenPacket) }
    }

    /// `None` if the contribution is illegal.
    #[inline(always)]
    fn add(&mut self, index: usize, contribution: Contribution, segment: Range<usize>, band: BandCoding) -> Option<()> {
        let (block, pass) = (&mut self.blocks[index], contribution.first_pass % 3);
        let skipped_planes = contribution.missing_planes + contribution.first_pass / 3;
        if pass == 0 && !segment.is_empty() {
            *block = CodedBlock {
                offset: segment.start as u32,
                cleanup_bytes: CLEANUP_BYTES.contains(&segment.len()).then_some(segment.len() as u16)?,
                refinement_bytes: 0,
                step: band.step,
                passes: 1,
                lowest_plane: band.bit_planes.checked_sub(1 + skipped_planes)? as u8,
                max_exponent: skipped_planes as u8 + 2,
                is_causal: band.is_causal.into(),
            };
        }
        // A set whose cleanup has no bytes is not decoded, and passes with no bytes at all add nothing.
        let (held, refinement) = (usize::from(block.cleanup_bytes), usize::from(block.refinement_bytes));
        if pass == 0 || u32::from(block.max_exponent) != skipped_planes + 2 || refinement + segment.len() == 0 {
            return Some(());
        }
        if block.lowest_plane == 0 || refinement + segment.len() > MAX_REFINEMENT_BYTES {
            return None;
        }
        block.passes = (pass + contribution.passes) as u8;
        block.refinement_bytes += segment.len() as u16;
        let earlier = block.offset as usize..block.offset as usize + held + refinement;
        if earlier.end != segment.start && !segment.is_empty() {
            let bytes = self.bytes.to_mut();
            block.offset = bytes.len().try_into().ok()?;
            bytes.extend_from_within(earlier);
            bytes.extend_from_within(segment);
        }
        Some(())
    }
}

//! Tile-parts: SOT, SOD, and the lengths in PLT and TLM. None of this depends on the coding parameters.

use std::iter;
use std::ops::Range;

use super::coding_style::CodingStyle;
use super::error::SyntaxError;
use super::image::Image;
use super::markers::{EOC, PLT, SIGNATURE, SOD, SOT, TLM, find_eoc};
use super::segment::{Fields, Segments, u16_at, write_segment};

/// The whole SOT segment, with its marker and length.
const SOT_BYTES: usize = 12;
/// SOT and SOD.
pub const TILE_PART_HEADER_BYTES: usize = SOT_BYTES + 2;
const TLM_ENTRIES_PER_SEGMENT: usize = 10_000;
/// At five bytes each, these keep the segment's own length below FF D9.
const PLT_ENTRIES_PER_SEGMENT: usize = 13_000;

/// The fields of SOT, but for the length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TilePartId {
    pub tile: u16,
    /// Counts the tile's parts from 0.
    pub index: u8,
    /// The tile's count of parts, or 0 if it is not stated.
    pub count: u8,
}

#[derive(Clone)]
pub struct TilePart<'a> {
    pub id: TilePartId,
    /// From SOT through SOD.
    pub header: Range<usize>,
    /// Those between SOT and SOD.
    pub segments: Segments<'a>,
    /// Psot, where 0 runs to EOC.
    length: u32,
}

impl<'a> TilePart<'a> {
    /// `start` is the offset of an SOT marker.
    fn parse(bytes: &'a [u8], start: usize) -> Result<TilePart<'a>, SyntaxError> {
        let (segments, sod) = Segments::read(bytes, start + SOT_BYTES, SOD)?;
        let mut fields = Fields::new("SOT", &bytes[start + 4..]);
        let (tile, length) = (fields.uint(2)? as u16, fields.uint(4)?);
        let id = TilePartId { tile, index: fields.uint(1)? as u8, count: fields.uint(1)? as u8 };
        Ok(TilePart { id, header: start..sod + 2, segments, length })
    }

    /// The offset behind its packets, if a marker's two bytes follow there.
    fn end(&self, bytes: &[u8]) -> Option<usize> {
        let end = if self.length == 0 { find_eoc(bytes)? } else { self.header.start + self.length as usize };
        (end >= self.header.end && u16_at(bytes, end).is_some()).then_some(end)
    }

    /// The lengths of its packets, as far as PLT lists them.
    pub fn packet_lengths(&self) -> impl Iterator<Item = usize> + use<'a> {
        let mut groups = self.segments.fields_of(PLT).flat_map(|fields| fields.iter().skip(1));
        iter::from_fn(move || {
            let mut length = 0u32;
            loop {
                let group = groups.next()?;
                length = length.checked_mul(128)? | u32::from(group % 128);
                if *group < 128 {
                    return Some(length as usize);
                }
            }
        })
    }
}

/// The main header's segments, and the offset of the first SOT.
pub(super) fn main_segments(bytes: &[u8]) -> Result<(Segments<'_>, usize), SyntaxError> {
    if bytes.starts_with(SIGNATURE) { Segments::read(bytes, 2, SOT) } else { Err(SyntaxError::Start) }
}

/// Everything from SOC through the first SOD. Only SIZ is interpreted, so this also reads Part 2.
pub struct Headers<'a> {
    pub image: Image,
    pub main: Segments<'a>,
    pub first: TilePart<'a>,
}

impl<'a> Headers<'a> {
    /// `bytes` may go on behind the headers.
    pub fn parse(bytes: &'a [u8]) -> Result<Headers<'a>, SyntaxError> {
        let (main, first) = main_segments(bytes)?;
        Ok(Headers { image: Image::read(main)?, main, first: TilePart::parse(bytes, first)? })
    }

    pub fn length(&self) -> usize {
        self.first.header.end
    }

    pub fn has_colour_transform(&self) -> bool {
        CodingStyle::peek_colour_transform(self.main)
    }

    /// Each tile-part and the offset behind it, up to the first that is damaged or cut short.
    pub fn tile_parts(&self, bytes: &'a [u8]) -> impl Iterator<Item = (TilePart<'a>, usize)> + use<'a> {
        let with_end = move |part: TilePart<'a>| part.end(bytes).map(|end| (part, end));
        iter::successors(with_end(self.first.clone()), move |&(_, end)| {
            (u16_at(bytes, end)? == SOT).then(|| TilePart::parse(bytes, end).ok()).flatten().and_then(with_end)
        })
    }

    /// The offset behind EOC.
    pub fn codestream_length(&self, bytes: &'a [u8]) -> Result<usize, SyntaxError> {
        let end = self.tile_parts(bytes).last().map(|(_, end)| end).filter(|&end| bytes[end..].starts_with(&EOC));
        end.map(|end| end + EOC.len()).ok_or(SyntaxError::End)
    }
}

/// Appends SOT, the bytes of other `segments`, and SOD. `length` counts all these and the packets.
pub fn write_tile_part_header(out: &mut Vec<u8>, id: TilePartId, length: u32, segments: &[u8]) {
    write_segment(out, SOT, |out| {
        out.extend(id.tile.to_be_bytes());
        out.extend(length.to_be_bytes());
        out.extend([id.index, id.count]);
    });
    out.extend(segments);
    out.extend(SOD.to_be_bytes());
}

/// Appends PLT for packets of these lengths, or nothing if there are more than it can list.
pub fn write_plt(out: &mut Vec<u8>, lengths: &[u32]) {
    if lengths.len() > 256 * PLT_ENTRIES_PER_SEGMENT {
        return;
    }
    for (lengths, index) in lengths.chunks(PLT_ENTRIES_PER_SEGMENT).zip(0..=u8::MAX) {
        write_segment(out, PLT, |out| {
            out.push(index);
            for &length in lengths {
                let groups = (0..=length.ilog2() / 7).rev();
                out.extend(groups.map(|group| (length >> (7 * group)) as u8 & 0x7F | u8::from(group > 0) << 7));
            }
        });
    }
}

/// Appends TLM, given each tile-part's tile and length.
pub fn write_tlm(out: &mut Vec<u8>, tile_parts: &[(u16, u32)]) {
    const TWO_AND_FOUR_BYTES: u8 = 0x60;
    for (tile_parts, index) in tile_parts.chunks(TLM_ENTRIES_PER_SEGMENT).zip(0..=u8::MAX) {
        write_segment(out, TLM, |out| {
            out.extend([index, TWO_AND_FOUR_BYTES]);
            for (tile, length) in tile_parts {
                out.extend(tile.to_be_bytes());
                out.extend(length.to_be_bytes());
            }
        });
    }
}

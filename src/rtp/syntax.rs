//! Reads the markers of any JPEG 2000 codestream, and trusts none of them.

use std::iter;
use std::ops::Range;

use crate::codec::geometry::{Rect, Size};
use crate::codec::markers::{COD, EOC, PLT, SIGNATURE, SIZ, SOD, SOP, SOT};

/// With its marker and length.
pub const SOT_BYTES: usize = 12;
pub const SOP_BYTES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it does not start with SOC and SIZ")]
    Start,
    #[error("its SIZ describes no picture")]
    Size,
    #[error("a header is cut short or holds something that is no marker")]
    Header,
    #[error("its tile-parts do not lead to EOC")]
    End,
    #[error("more data follows its EOC")]
    Surplus,
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn long_word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub fn starts_codestream(bytes: &[u8]) -> bool {
    bytes.starts_with(SIGNATURE)
}

pub fn starts_with_sop(bytes: &[u8]) -> bool {
    bytes.len() >= SOP_BYTES && (word(bytes, 0), word(bytes, 2)) == (Some(SOP), Some(4))
}

/// The offset of the last EOC.
pub fn find_end(bytes: &[u8]) -> Option<usize> {
    bytes.windows(EOC.len()).rposition(|pair| pair == EOC)
}

#[derive(Clone, Copy)]
pub struct Segment<'a> {
    pub marker: u16,
    /// From the marker on.
    pub bytes: &'a [u8],
}

impl<'a> Segment<'a> {
    fn first_of(bytes: &'a [u8]) -> Option<Segment<'a>> {
        let marker = word(bytes, 0)?;
        let length = match marker {
            ..0xFF30 => return None,
            // T.800 reserves these for markers without a segment.
            0xFF30..=0xFF3F => 0,
            _ => word(bytes, 2).filter(|&length| length >= 2)?,
        };
        Some(Segment { marker, bytes: bytes.get(..2 + usize::from(length))? })
    }

    pub fn fields(self) -> &'a [u8] {
        self.bytes.get(4..).unwrap_or_default()
    }
}

/// The marker segments of one header.
#[derive(Clone, Copy)]
pub struct Segments<'a>(&'a [u8]);

impl<'a> Segments<'a> {
    /// Those from `start` up to the marker `until`, and that marker's offset.
    fn read(bytes: &'a [u8], start: usize, until: u16) -> Result<(Segments<'a>, usize), Malformed> {
        let mut at = start;
        while word(bytes, at).ok_or(Malformed::Header)? != until {
            at += Segment::first_of(&bytes[at..]).ok_or(Malformed::Header)?.bytes.len();
        }
        Ok((Segments(&bytes[start..at]), at))
    }

    pub fn iter(self) -> impl Iterator<Item = Segment<'a>> {
        let mut rest = self.0;
        iter::from_fn(move || Segment::first_of(rest).inspect(|segment| rest = &rest[segment.bytes.len()..]))
    }

    pub fn fields_of(self, marker: u16) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(move |segment| segment.marker == marker).map(Segment::fields)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Component {
    pub depth: u8,
    pub signed: bool,
    /// Never 0.
    pub subsampling: Size,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Never empty.
    pub area: Rect,
    pub is_one_tile: bool,
    /// Whether it uses Part 2, which can change the geometry.
    pub has_extensions: bool,
    pub has_colour_transform: bool,
    /// Never empty.
    pub components: Vec<Component>,
}

impl Image {
    fn parse(main: Segments) -> Option<Image> {
        let size = main.fields_of(SIZ).next()?;
        let (fixed, components) = size.split_at_checked(36)?;
        let [x1, y1, x0, y0, tile_width, tile_height, tile_x, tile_y] =
            std::array::from_fn(|index| long_word(fixed, 2 + 4 * index).unwrap_or_default());
        let component = |&[sample, across, down]: &[u8; 3]| {
            let subsampling = Size::new(across.into(), down.into());
            (across > 0 && down > 0).then_some(Component {
                depth: sample % 128 + 1,
                signed: sample >= 128,
                subsampling,
            })
        };
        let components: Vec<_> = components.as_chunks().0.iter().map(component).collect::<Option<_>>()?;
        let is_sound =
            x0 < x1 && y0 < y1 && !components.is_empty() && components.len() == usize::from(word(fixed, 34)?);
        is_sound.then(|| Image {
            area: Rect { x0, y0, x1, y1 },
            is_one_tile: tile_x.saturating_add(tile_width) >= x1 && tile_y.saturating_add(tile_height) >= y1,
            has_extensions: fixed[0] >= 0x80,
            has_colour_transform: main.fields_of(COD).any(|style| style.get(4) == Some(&1)),
            components,
        })
    }
}

#[derive(Clone)]
pub struct TilePart<'a> {
    /// From SOT through SOD.
    pub header: Range<usize>,
    /// Those between SOT and SOD.
    pub segments: Segments<'a>,
    /// TNsot: the tile's count of parts, or 0 if it is not stated.
    pub count: u8,
    /// Psot, where 0 runs to EOC.
    length: u32,
}

impl<'a> TilePart<'a> {
    fn parse(bytes: &'a [u8], start: usize) -> Result<TilePart<'a>, Malformed> {
        let (segments, data) = Segments::read(bytes, start + SOT_BYTES, SOD)?;
        let length = long_word(bytes, start + 6).ok_or(Malformed::Header)?;
        Ok(TilePart { header: start..data + 2, segments, count: bytes[start + SOT_BYTES - 1], length })
    }

    /// The offset behind its packets, which is at most `bytes.len() - 2`.
    fn end(&self, bytes: &[u8]) -> Option<usize> {
        let end = if self.length == 0 { find_end(bytes)? } else { self.header.start + self.length as usize };
        (end >= self.header.end && word(bytes, end).is_some()).then_some(end)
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

/// Everything from SOC through the first SOD, which the RFC calls the Extended Header.
pub struct Headers<'a> {
    pub image: Image,
    pub main: Segments<'a>,
    pub first: TilePart<'a>,
}

impl<'a> Headers<'a> {
    /// `bytes` may go on behind the headers.
    pub fn parse(bytes: &'a [u8]) -> Result<Headers<'a>, Malformed> {
        if !starts_codestream(bytes) {
            return Err(Malformed::Start);
        }
        let (main, first) = Segments::read(bytes, 2, SOT)?;
        Ok(Headers { image: Image::parse(main).ok_or(Malformed::Size)?, main, first: TilePart::parse(bytes, first)? })
    }

    pub fn length(&self) -> usize {
        self.first.header.end
    }

    /// Each tile-part and the offset behind it, for as long as they are sound.
    pub fn tile_parts(&self, bytes: &'a [u8]) -> impl Iterator<Item = (TilePart<'a>, usize)> + use<'a> {
        let with_end = move |part: TilePart<'a>| part.end(bytes).map(|end| (part, end));
        iter::successors(with_end(self.first.clone()), move |&(_, end)| {
            (word(bytes, end)? == SOT).then(|| TilePart::parse(bytes, end).ok()).flatten().and_then(with_end)
        })
    }

    /// The offset behind EOC.
    pub fn codestream_length(&self, bytes: &'a [u8]) -> Result<usize, Malformed> {
        let end = self.tile_parts(bytes).last().map(|(_, end)| end).filter(|&end| bytes[end..].starts_with(&EOC));
        end.map(|end| end + EOC.len()).ok_or(Malformed::End)
    }
}

//! Finds a codestream among the boxes of a JP2 or JPH file (T.800 Annex I), or of a sample in a MOV file.

use super::Colour;
use super::syntax::Image;
use super::syntax::markers::SIGNATURE;

/// Far more than any file has. It bounds the work on bytes that only look like boxes.
const MAX_BOXES: usize = 1024;

/// What the boxes before a codestream say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Prefix {
    /// The offset of SOC.
    pub length: usize,
    pub colour: Option<Colour>,
    /// A feature without which the samples are not the picture.
    pub unsupported: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotFound {
    /// More bytes could still lead to a codestream.
    CutShort,
    /// The bytes are neither boxes nor a codestream.
    Other,
}

/// `bytes` start with a codestream or with a box.
pub fn find_codestream(bytes: &[u8]) -> Result<Prefix, NotFound> {
    let mut prefix = Prefix::default();
    for _ in 0..MAX_BOXES {
        let rest = &bytes[prefix.length..];
        if rest.len() >= 8 && rest.starts_with(SIGNATURE) {
            return Ok(prefix);
        }
        let (kind, header, length) = box_header(rest)?;
        if kind == b"jp2c" {
            prefix.length += header;
            continue;
        }
        let body = rest.get(..length).ok_or(NotFound::CutShort)?.get(header..).ok_or(NotFound::Other)?;
        prefix.length += length;
        match (kind, body) {
            // The boxes inside it come next.
            (b"jp2h", _) => prefix.length -= body.len(),
            (b"colr", [1, _, _, 0, 0, 0, space, ..]) if prefix.colour.is_none() => match space {
                16 | 20 | 21 => prefix.colour = Some(Colour::Rgb),
                17 => prefix.colour = Some(Colour::Grey),
                18 | 22..=24 | 1 | 3 | 4 => prefix.colour = Some(Colour::YCbCr),
                _ => prefix.unsupported = Some("a colour space other than grey, RGB and YCbCr"),
            },
            // An ICC profile of JP2's restricted kind is for grey or RGB.
            (b"colr", [2, ..]) => _ = prefix.colour.get_or_insert(Colour::Rgb),
            // H.273's codes for primaries, transfer and matrix.
            (b"colr", [5, _, _, _, _, _, _, 0, matrix, ..]) if *matrix != 2 => {
                prefix.colour.get_or_insert(if *matrix == 0 { Colour::Rgb } else { Colour::YCbCr });
            }
            (b"pclr", _) => prefix.unsupported = Some("a palette"),
            (b"cdef", [_, _, channels @ ..]) if !channels.as_chunks().0.iter().all(is_in_usual_order) => {
                prefix.unsupported = Some("components in an unusual order");
            }
            _ => {}
        }
    }
    Err(NotFound::Other)
}

/// Whether Rsiz announces CAP, as that of every codestream with HT code-blocks does.
pub fn is_high_throughput(codestream: &[u8]) -> bool {
    let profile = codestream.get(6..8).map_or(0, |bytes| u16::from_be_bytes([bytes[0], bytes[1]]));
    codestream.starts_with(SIGNATURE) && profile & Image::NEEDS_CAP != 0
}

/// A box's type, the length of its header, and its whole length.
fn box_header(bytes: &[u8]) -> Result<(&[u8; 4], usize, usize), NotFound> {
    let [length, kind, rest @ ..] = bytes.as_chunks().0 else { return Err(NotFound::CutShort) };
    if !kind.iter().all(|&letter| letter == b' ' || letter.is_ascii_alphanumeric()) {
        return Err(NotFound::Other);
    }
    match (u32::from_be_bytes(*length), rest.as_flattened().first_chunk()) {
        (1, Some(long)) => Ok((kind, 16, u64::from_be_bytes(*long).try_into().unwrap_or(usize::MAX))),
        (1, None) => Err(NotFound::CutShort),
        (length, _) => Ok((kind, 8, length as usize)),
    }
}

/// An entry of `cdef`: a component, its type, and the colour that it holds, counted from 1. Alpha must come last.
fn is_in_usual_order(&[_, component, _, kind, _, colour]: &[u8; 6]) -> bool {
    if kind == 0 { colour.checked_sub(1) == Some(component) } else { component == 3 || component == 1 }
}

//! The few facts of a codestream's main header that caps do not carry.

use anyhow::{Context, Result};

use super::pixels::{Colour, PixelFormat, Sampling};

/// SOC and SIZ.
const START: [u8; 4] = [0xFF, 0x4F, 0xFF, 0x51];
const COD: [u8; 2] = [0xFF, 0x52];
const JP2_SIGNATURE: &[u8] = b"\0\0\0\x0cjP  \r\n\x87\n";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub size: [u32; 2],
    /// Each one's Ssiz, XRsiz and YRsiz.
    components: Vec<[u8; 3]>,
    has_colour_transform: bool,
    pub is_reversible: bool,
}

/// From SOC on, past any boxes.
fn codestream(mut bytes: &[u8]) -> Option<&[u8]> {
    let is_boxed = bytes.starts_with(JP2_SIGNATURE) || bytes.get(4..8)? == b"jp2c";
    while is_boxed && !bytes.starts_with(&START) {
        let length = if bytes.get(4..8)? == b"jp2c" { 8 } else { u32::from_be_bytes(*bytes.first_chunk()?) };
        bytes = bytes.get(length.max(8) as usize..)?;
    }
    bytes.starts_with(&START).then_some(bytes)
}

impl Header {
    /// By the bit of Rsiz that announces a CAP marker.
    pub fn is_ht(bytes: &[u8]) -> bool {
        codestream(bytes).and_then(|codestream| codestream.get(6)).is_some_and(|rsiz| rsiz & 0x40 != 0)
    }

    pub fn read(bytes: &[u8]) -> Result<Header> {
        let parse = || {
            let siz = codestream(bytes)?.get(2..)?;
            let word = |at: usize| siz.get(at..)?.first_chunk().copied().map(u32::from_be_bytes);
            let end = |segment: &[u8]| Some(2 + usize::from(u16::from_be_bytes(*segment.get(2..)?.first_chunk()?)));
            let mut cod = siz;
            while !cod.starts_with(&COD) {
                cod = cod.get(end(cod)?..)?;
            }
            Some(Header {
                size: [word(6)?.checked_sub(word(14)?)?, word(10)?.checked_sub(word(18)?)?],
                components: siz.get(40..end(siz)?)?.as_chunks().0.into(),
                has_colour_transform: *cod.get(8)? == 1,
                is_reversible: *cod.get(13)? == 1,
            })
        };
        let is_in_range = |header: &Header| header.size.iter().all(|side| (1..=16_384).contains(side));
        parse().filter(is_in_range).context("a codestream's header is damaged, or its picture is too large")
    }

    /// By the decoder's rule, where `is_rgb` is the container's label.
    pub fn format(&self, is_rgb: Option<bool>) -> Result<PixelFormat> {
        let format = || {
            let &[depth, 1, 1] = self.components.first()? else { return None };
            let chroma = self.components.get(1).map_or([1, 1], |&[_, across, down]| [across.into(), down.into()]);
            let colour = match self.components.len() {
                1 => Colour::Grey,
                3 | 4 if chroma == [1, 1] && is_rgb.unwrap_or(self.has_colour_transform) => Colour::Rgb,
                3 | 4 => Colour::YCbCr,
                _ => return None,
            };
            self.components.iter().all(|component| component[0] == depth).then_some(())?;
            Sampling { colour, depth: u32::from(depth) + 1, chroma, has_alpha: self.components.len() == 4 }.planar()
        };
        format().context("its components fit no video format; htj2k decode may still write them")
    }
}

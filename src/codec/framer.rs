//! Cuts a stream of bytes into codestreams, by their lengths. Each byte is looked at a bounded number of times.

use bytes::{Buf, Bytes, BytesMut};

use super::boxes::{NotFound, Prefix, find_codestream};
use super::syntax::TILE_PART_HEADER_BYTES;
use super::syntax::markers::{EOC, SIGNATURE, SOC, SOD, SOT};

/// The most bytes of boxes before a codestream, and of headers in one.
const MAX_HEADER_BYTES: usize = 16 << 20;
/// Four components of 16 bits that do not compress take less. This bounds what a damaged length can make us hold.
const MAX_BYTES_PER_PIXEL: u64 = 12;
const MAX_CODESTREAM_BYTES: u64 = 2 << 30;
/// SOC, SIZ and its length.
const START_BYTES: usize = 6;

pub enum Piece {
    Codestream {
        bytes: Bytes,
        prefix: Prefix,
        is_whole: bool,
    },
    /// Bytes that are neither boxes, a codestream nor padding.
    Skipped(usize),
}

#[derive(Default)]
pub struct Framer {
    bytes: BytesMut,
    /// Set once `bytes` start with a codestream.
    current: Option<(Prefix, Search)>,
}

/// How the end of the current codestream is sought, and the offset to go on from.
#[derive(Clone, Copy)]
enum Search {
    /// From marker to marker. It says whether a tile-part without a length has begun.
    Markers(usize, bool),
    /// Through the packets of such a tile-part.
    Eoc(usize),
    /// After damage, for the next codestream.
    Start(usize),
}

impl Framer {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// `at_end` says that no more bytes will come.
    pub fn next(&mut self, at_end: bool) -> Option<Piece> {
        while self.current.is_none() {
            match find_codestream(&self.bytes) {
                Ok(prefix) => {
                    self.bytes.advance(prefix.length);
                    self.current = Some((prefix, Search::Markers(2, false)));
                }
                Err(NotFound::CutShort) if !at_end && self.bytes.len() < MAX_HEADER_BYTES => return None,
                Err(reason) => {
                    let next = find_start(&self.bytes, 1);
                    let kept = if at_end { 0 } else { START_BYTES };
                    let skipped = self.bytes.split_to(next.unwrap_or(self.bytes.len().saturating_sub(kept)));
                    // A file can end with more boxes.
                    let is_trailer = at_end && next.is_none() && reason == NotFound::CutShort;
                    if skipped.is_empty() {
                        return None;
                    } else if !is_trailer && skipped.iter().any(|&byte| byte != 0) {
                        return Some(Piece::Skipped(skipped.len()));
                    }
                }
            }
        }
        let (prefix, search) = self.current.as_mut()?;
        let (end, is_whole) = find_end(&self.bytes, search, at_end || self.bytes.len() > limit(&self.bytes))?;
        let piece = Piece::Codestream { bytes: self.bytes.split_to(end).freeze(), prefix: *prefix, is_whole };
        self.current = None;
        Some(piece)
    }
}

/// The offset behind the codestream, and whether it ends as it should. Without `must_end` it can wait for more bytes.
fn find_end(bytes: &[u8], search: &mut Search, must_end: bool) -> Option<(usize, bool)> {
    const DAMAGED: Search = Search::Start(SIGNATURE.len());
    let resume = bytes.len().saturating_sub(START_BYTES);
    loop {
        *search = match *search {
            Search::Markers(at, _) if bytes.get(at..at + 2) == Some(&EOC) => return Some((at + 2, true)),
            Search::Markers(at, is_open) => match after_marker(bytes, at, is_open) {
                Some(next) => next.unwrap_or(DAMAGED),
                None if must_end => DAMAGED,
                None => return None,
            },
            Search::Eoc(from) => {
                let is_end = |at: &usize| bytes[*at..].starts_with(&EOC) || is_start(&bytes[*at..]);
                match (from..bytes.len()).find(is_end) {
                    Some(at) if bytes[at..].starts_with(&EOC) => return Some((at + 2, true)),
                    Some(at) => return Some((at, false)),
                    None => return wait(search, Search::Eoc(from.max(resume)), must_end.then_some(bytes.len())),
                }
            }
            Search::Start(from) => {
                let end = find_start(bytes, from).or(must_end.then_some(bytes.len()));
                return wait(search, Search::Start(from.max(resume)), end);
            }
        }
    }
}

fn wait(search: &mut Search, later: Search, damaged_end: Option<usize>) -> Option<(usize, bool)> {
    *search = later;
    damaged_end.map(|end| (end, false))
}

/// `None` if the marker's fields have not come yet, and `Some(None)` if there is no marker.
fn after_marker(bytes: &[u8], at: usize, is_open: bool) -> Option<Option<Search>> {
    let marker = u16::from_be_bytes(field(bytes, at)?);
    let length = match marker {
        SOD if is_open => return Some(Some(Search::Eoc(at + 2))),
        ..0xFF30 | SOC | SOD => return Some(None),
        SOT => match u32::from_be_bytes(field(bytes, at + 6)?) as usize {
            0 => return Some(Some(Search::Markers(at + TILE_PART_HEADER_BYTES - 2, true))),
            length => length.max(TILE_PART_HEADER_BYTES),
        },
        0xFF30..=0xFF3F => 2,
        _ => 2 + usize::from(u16::from_be_bytes(field(bytes, at + 2)?)),
    };
    Some(Some(Search::Markers(at + length, is_open)))
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// The most bytes that a codestream of the size in its SIZ may have.
fn limit(codestream: &[u8]) -> usize {
    let [width, height] = [8, 12].map(|at| field(codestream, at).map_or(0, u32::from_be_bytes));
    let pixels = u64::from(width) * u64::from(height);
    MAX_HEADER_BYTES + pixels.saturating_mul(MAX_BYTES_PER_PIXEL).min(MAX_CODESTREAM_BYTES) as usize
}

pub fn find_start(bytes: &[u8], from: usize) -> Option<usize> {
    (from..bytes.len()).find(|&at| is_start(&bytes[at..]))
}

/// The two markers alone turn up in packets too often, so SIZ must also have the length for one to four components.
fn is_start(bytes: &[u8]) -> bool {
    bytes.starts_with(SIGNATURE) && matches!(field(bytes, SIGNATURE.len()), Some([0, 41 | 44 | 47 | 50]))
}

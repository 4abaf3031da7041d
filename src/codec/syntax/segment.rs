//! Marker segments: finding them in a header, reading their fields, and writing them.

use std::iter;
use std::ops::RangeInclusive;

use super::error::SyntaxError;

pub fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Walks the segments from `start`, and returns the offset of the marker `until`.
fn find_marker(bytes: &[u8], start: usize, until: u16) -> Option<usize> {
    let mut at = start;
    loop {
        match u16_at(bytes, at)? {
            marker if marker == until => return Some(at),
            marker => at += segment_bytes(marker, || u16_at(bytes, at + 2))?,
        }
    }
}

/// The size of a marker and its segment.
fn segment_bytes(marker: u16, length: impl FnOnce() -> Option<u16>) -> Option<usize> {
    match marker {
        ..0xFF30 => None,
        // T.800 reserves these for markers without a segment.
        0xFF30..=0xFF3F => Some(2),
        _ => length().filter(|&length| length >= 2).map(|length| 2 + usize::from(length)),
    }
}

/// Appends a marker, its length, and what `fields` appends.
pub fn write_segment(out: &mut Vec<u8>, marker: u16, fields: impl FnOnce(&mut Vec<u8>)) {
    out.extend(marker.to_be_bytes());
    let start = out.len();
    out.extend([0, 0]);
    fields(out);
    let length = (out.len() - start) as u16;
    out[start..start + 2].copy_from_slice(&length.to_be_bytes());
}

#[derive(Clone, Copy)]
pub struct Segment<'a> {
    pub marker: u16,
    /// From the marker on.
    pub bytes: &'a [u8],
}

/// The marker segments of one header.
#[derive(Clone, Copy)]
pub struct Segments<'a>(&'a [u8]);

impl<'a> Segments<'a> {
    /// The segments from `start` up to the marker `until`, and that marker's offset.
    pub(super) fn read(bytes: &'a [u8], start: usize, until: u16) -> Result<(Segments<'a>, usize), SyntaxError> {
        let end = find_marker(bytes, start, until).ok_or(SyntaxError::Header)?;
        Ok((Segments(&bytes[start..end]), end))
    }

    pub fn iter(self) -> impl Iterator<Item = Segment<'a>> {
        let mut rest = self.0;
        iter::from_fn(move || {
            let marker = u16_at(rest, 0)?;
            let length = segment_bytes(marker, || u16_at(rest, 2))?;
            Some(Segment { marker, bytes: rest.split_off(..length)? })
        })
    }

    pub fn contains(self, marker: u16) -> bool {
        self.iter().any(|segment| segment.marker == marker)
    }

    /// What follows the length in each segment with this marker.
    pub fn fields_of(self, marker: u16) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(move |segment| segment.marker == marker).filter_map(|segment| segment.bytes.get(4..))
    }
}

/// Reads one segment's big-endian fields in order. Its errors name the marker.
pub struct Fields<'a> {
    marker: &'static str,
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    pub fn new(marker: &'static str, bytes: &'a [u8]) -> Fields<'a> {
        Fields { marker, rest: bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn take(&mut self, count: usize) -> Result<&'a [u8], SyntaxError> {
        self.rest.split_off(..count).ok_or(SyntaxError::TooShort(self.marker))
    }

    /// An unsigned number of up to four bytes.
    pub fn uint(&mut self, bytes: usize) -> Result<u32, SyntaxError> {
        Ok(self.take(bytes)?.iter().fold(0, |value, &byte| value << 8 | u32::from(byte)))
    }

    pub fn uint_in(
        &mut self,
        bytes: usize,
        field: &'static str,
        range: RangeInclusive<u32>,
    ) -> Result<u32, SyntaxError> {
        let value = self.uint(bytes)?;
        self.check(field, value, range)
    }

    /// An index among this many `components`.
    pub fn component(&mut self, components: usize) -> Result<usize, SyntaxError> {
        Ok(self.uint_in(component_index_bytes(components), "a component", 0..=components as u32 - 1)? as usize)
    }

    pub fn check<T>(&self, field: &'static str, value: T, range: RangeInclusive<T>) -> Result<T, SyntaxError>
    where
        T: Copy + PartialOrd + Into<u64>,
    {
        if range.contains(&value) {
            return Ok(value);
        }
        let (min, max) = range.into_inner();
        Err(SyntaxError::OutOfRange {
            marker: self.marker,
            field,
            value: value.into(),
            min: min.into(),
            max: max.into(),
        })
    }
}

pub fn component_index_bytes(components: usize) -> usize {
    if components <= 256 { 1 } else { 2 }
}

pub fn write_component_index(out: &mut Vec<u8>, index: usize, components: usize) {
    out.extend(&(index as u16).to_be_bytes()[2 - component_index_bytes(components)..]);
}

//! Index table segments, which give each edit unit's offset in the essence stream.

use bytes::BufMut;
use uuid::Uuid;

use super::{keys, klv};
use crate::container::Ratio;

const INSTANCE_ID: u16 = 0x3c0a;
const UNIT_BYTES: u16 = 0x3f05;
const INDEX_STREAM: u16 = 0x3f06;
const BODY_STREAM: u16 = 0x3f07;
const SLICE_COUNT: u16 = 0x3f08;
const ELEMENTS: u16 = 0x3f09;
const ENTRIES: u16 = 0x3f0a;
const EDIT_RATE: u16 = 0x3f0b;
const FIRST_UNIT: u16 = 0x3f0c;
const UNIT_COUNT: u16 = 0x3f0d;
const POSITION_TABLE_COUNT: u16 = 0x3f0e;

/// An entry starts with no reordering, no distance to a key frame, and the flag for random access.
const KEY_FRAME: [u8; 3] = [0, 0, 0x80];

/// A segment that is being written.
pub struct Segment {
    first_unit: u64,
    /// The KLVs in each edit unit. Each varies in size, so each starts a slice.
    elements: usize,
    entries: Vec<u8>,
}

impl Segment {
    pub fn new(first_unit: u64, elements: usize) -> Segment {
        Segment { first_unit, elements, entries: Vec::new() }
    }

    fn entry_bytes(&self) -> usize {
        KEY_FRAME.len() + 8 + 4 * (self.elements - 1)
    }

    pub fn units(&self) -> u64 {
        (self.entries.len() / self.entry_bytes()) as u64
    }

    /// Whether one more entry would pass the limit on an item's size.
    pub fn is_full(&self) -> bool {
        8 + self.entries.len() + self.entry_bytes() > usize::from(u16::MAX)
    }

    /// Adds a unit, given the offset in the stream of each of its elements.
    pub fn push(&mut self, offsets: &[u64]) {
        self.entries.extend(KEY_FRAME);
        self.entries.put_u64(offsets[0]);
        offsets[1..].iter().for_each(|offset| self.entries.put_u32((offset - offsets[0]) as u32));
    }

    pub fn write(&self, edit_rate: Ratio) -> Vec<u8> {
        let elements = Vec::from_iter((0..self.elements as u8).flat_map(|slice| [0, slice, 0, 0, 0, 0]));
        let mut tables = Vec::new();
        klv::write_item(&mut tables, SLICE_COUNT, &[self.elements as u8 - 1]);
        klv::write_item(&mut tables, POSITION_TABLE_COUNT, &[0]);
        klv::write_item(&mut tables, ELEMENTS, &klv::batch(6, &elements));
        klv::write_item(&mut tables, ENTRIES, &klv::batch(self.entry_bytes(), &self.entries));
        write(edit_rate, self.first_unit, self.units(), 0, &tables)
    }
}

/// The whole index of a stream whose units all have `unit_bytes` bytes.
pub fn write_constant(edit_rate: Ratio, units: u64, unit_bytes: u32) -> Vec<u8> {
    write(edit_rate, 0, units, unit_bytes, &[])
}

fn write(edit_rate: Ratio, first_unit: u64, units: u64, unit_bytes: u32, tables: &[u8]) -> Vec<u8> {
    let (mut items, mut segment) = (Vec::new(), Vec::new());
    klv::write_item(&mut items, INSTANCE_ID, Uuid::new_v4().as_bytes());
    klv::write_item(&mut items, EDIT_RATE, [edit_rate.numer, edit_rate.denom].map(u32::to_be_bytes).as_flattened());
    klv::write_item(&mut items, FIRST_UNIT, &first_unit.to_be_bytes());
    klv::write_item(&mut items, UNIT_COUNT, &units.to_be_bytes());
    klv::write_item(&mut items, UNIT_BYTES, &unit_bytes.to_be_bytes());
    klv::write_item(&mut items, INDEX_STREAM, &keys::INDEX_STREAM.to_be_bytes());
    klv::write_item(&mut items, BODY_STREAM, &keys::BODY_STREAM.to_be_bytes());
    items.extend(tables);
    klv::write(&mut segment, keys::INDEX_SEGMENT, &items);
    segment
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub unit: u64,
    pub offset: u64,
}

/// The last entry of a segment that is not after `unit`.
pub fn find(segment: &[u8], unit: u64) -> Option<Entry> {
    let item = |wanted| klv::split_items(segment).find_map(|(tag, value)| (tag == wanted).then_some(value));
    let (first_unit, mut entries) = (klv::number(item(FIRST_UNIT)?)?, klv::split_batch(item(ENTRIES)?));
    let place = unit.checked_sub(first_unit)?.min(entries.len().checked_sub(1)? as u64);
    let offset = entries.nth(place as usize)?.get(KEY_FRAME.len()..)?.first_chunk()?;
    Some(Entry { unit: first_unit + place, offset: u64::from_be_bytes(*offset) })
}

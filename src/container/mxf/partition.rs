//! The pack that opens each partition, and the list of partitions that ends a file.

use bytes::{Buf, BufMut};

use super::keys::{self, Ul};
use super::klv;

/// The values are byte 13 of the key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Header = 2,
    #[default]
    Body = 3,
    Footer = 4,
}

impl Kind {
    /// `None` unless `key` is that of a partition pack.
    pub fn of(key: Ul) -> Option<Kind> {
        let kinds = [Kind::Header, Kind::Body, Kind::Footer];
        kinds.into_iter().find(|&kind| key.starts_as(keys::PARTITION, 13) && key.bytes()[13] == kind as u8)
    }
}

const OPEN_AND_INCOMPLETE: u8 = 1;
const CLOSED_AND_COMPLETE: u8 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Partition {
    pub kind: Kind,
    /// Whether its header metadata, if it has any, is final.
    pub is_final: bool,
    pub offset: u64,
    pub previous: u64,
    /// 0 if it is not known.
    pub footer: u64,
    pub metadata_bytes: u64,
    pub index_bytes: u64,
    /// The bytes of essence in the partitions before this one.
    pub essence_offset: u64,
    /// The id of its essence stream, or 0 if it has no essence.
    pub body_stream: u32,
}

impl Partition {
    /// The bytes that [`Partition::parse`] reads.
    pub const FIXED_BYTES: usize = 64;

    pub fn parse(key: Ul, value: &[u8]) -> Option<Partition> {
        let mut fields = value.get(8..Partition::FIXED_BYTES)?;
        let [offset, previous, footer, metadata_bytes, index_bytes] = [(); 5].map(|()| fields.get_u64());
        let (_index_stream, essence_offset, body_stream) = (fields.get_u32(), fields.get_u64(), fields.get_u32());
        Some(Partition {
            kind: Kind::of(key)?,
            is_final: key.bytes()[14] == CLOSED_AND_COMPLETE,
            offset,
            previous,
            footer,
            metadata_bytes,
            index_bytes,
            essence_offset,
            body_stream,
        })
    }

    pub fn write(&self, pattern: Ul, containers: &[Ul]) -> Vec<u8> {
        // Version 1.3, and no alignment grid.
        let mut value = vec![0, 1, 0, 3, 0, 0, 0, 1];
        for field in [self.offset, self.previous, self.footer, self.metadata_bytes, self.index_bytes] {
            value.put_u64(field);
        }
        value.put_u32(if self.index_bytes > 0 { keys::INDEX_STREAM } else { 0 });
        value.put_u64(self.essence_offset);
        value.put_u32(self.body_stream);
        value.put_u128(pattern.0);
        value.extend(klv::batch(16, &Vec::from_iter(containers.iter().flat_map(|label| label.bytes()))));

        let status = if self.is_final { CLOSED_AND_COMPLETE } else { OPEN_AND_INCOMPLETE };
        let mut pack = Vec::new();
        klv::write(&mut pack, Ul(keys::PARTITION.0 | (self.kind as u128) << 16 | u128::from(status) << 8), &value);
        pack
    }
}

/// An entry of the random index pack.
#[derive(Clone, Copy, Debug)]
pub struct Listed {
    pub body_stream: u32,
    pub offset: u64,
}

const LISTED_BYTES: usize = 12;

/// The random index pack, which ends with its own size.
pub fn write_list(partitions: &[Listed]) -> Vec<u8> {
    let mut pack = klv::head(keys::RANDOM_INDEX, (LISTED_BYTES * partitions.len() + 4) as u64);
    for partition in partitions {
        pack.put_u32(partition.body_stream);
        pack.put_u64(partition.offset);
    }
    pack.put_u32(pack.len() as u32 + 4);
    pack
}

pub fn parse_list(pack: &[u8]) -> Option<Vec<Listed>> {
    let (_, value) = klv::split(pack).next().filter(|(key, _)| key.is(keys::RANDOM_INDEX))?;
    let entry = |mut entry: &[u8]| Listed { body_stream: entry.get_u32(), offset: entry.get_u64() };
    Some(value.chunks_exact(LISTED_BYTES).map(entry).collect())
}

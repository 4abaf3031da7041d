//! Key, length and value: the framing of everything in a file.

use bytes::{Buf, BufMut};

use super::keys::Ul;

/// The longest key and length.
pub const MAX_HEAD_BYTES: usize = 16 + 9;
/// The key and length of a value under 16 MiB, as written here.
pub const SHORT_HEAD_BYTES: usize = 16 + 4;

/// Where a KLV lies.
#[derive(Clone, Copy, Debug)]
pub struct Klv {
    pub key: Ul,
    /// The offsets of its value, and of the byte behind that.
    pub start: u64,
    pub end: u64,
}

impl Klv {
    /// Reads the key and length at the start of `bytes`, which lie at `offset`.
    pub fn parse(mut bytes: &[u8], offset: u64) -> Option<Klv> {
        let key = Ul(bytes.starts_with(&Ul::PREFIX).then(|| bytes.try_get_u128().ok())??);
        let (length, extra) = match bytes.try_get_u8().ok()? {
            short @ ..=0x7F => (short.into(), 0),
            long @ 0x81..=0x88 => (bytes.try_get_uint((long - 0x80).into()).ok()?, long - 0x80),
            _ => return None,
        };
        let start = offset + 17 + u64::from(extra);
        Some(Klv { key, start, end: start.checked_add(length).filter(|&end| end < 1 << 62)? })
    }

    pub fn length(&self) -> u64 {
        self.end - self.start
    }
}

/// The whole KLVs at the start of `bytes`.
pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = (Ul, &[u8])> {
    std::iter::from_fn(move || {
        let klv = Klv::parse(bytes, 0)?;
        Some((klv.key, &bytes.split_off(..klv.end.try_into().ok()?)?[klv.start as usize..]))
    })
}

pub fn head(key: Ul, length: u64) -> Vec<u8> {
    sized_head(key, length, if length < 1 << 24 { 3 } else { 7 })
}

/// A key, and a length of `length_bytes` bytes.
pub fn sized_head(key: Ul, length: u64, length_bytes: u8) -> Vec<u8> {
    let mut head = Vec::with_capacity(MAX_HEAD_BYTES);
    head.put_u128(key.0);
    head.put_u8(0x80 + length_bytes);
    head.put_uint(length, length_bytes.into());
    head
}

pub fn write(out: &mut Vec<u8>, key: Ul, value: &[u8]) {
    out.extend(head(key, value.len() as u64));
    out.extend(value);
}

/// Appends one item of a set. `value` has at most 65,535 bytes.
pub fn write_item(out: &mut Vec<u8>, tag: u16, value: &[u8]) {
    out.put_u16(tag);
    out.put_u16(value.len() as u16);
    out.extend(value);
}

/// The tags and values of a set's whole items.
pub fn split_items(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (tag, length) = (bytes.try_get_u16().ok()?, bytes.try_get_u16().ok()?);
        Some((tag, bytes.split_off(..length.into())?))
    })
}

/// A count, the size of an entry, and the entries.
pub fn batch(entry_bytes: usize, entries: &[u8]) -> Vec<u8> {
    let [count, size] = [entries.len() / entry_bytes, entry_bytes].map(|number| (number as u32).to_be_bytes());
    [&count, &size, entries].concat()
}

/// The whole entries of a batch.
pub fn split_batch(mut bytes: &[u8]) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
    let (count, size) = (bytes.try_get_u32().unwrap_or(0), bytes.try_get_u32().unwrap_or(0));
    bytes.chunks_exact(size.max(1) as usize).take(count as usize)
}

/// A big-endian number of up to eight bytes.
pub fn number(mut bytes: &[u8]) -> Option<u64> {
    (1..=8).contains(&bytes.len()).then(|| bytes.get_uint(bytes.len()))
}

//! Where a file's bytes come from, and the two ways to find a KLV in them.

use bytes::Bytes;

use crate::container::mxf::keys::Ul;
use crate::container::mxf::klv::{Klv, MAX_HEAD_BYTES};

/// The source knows why: the bytes have not come yet, or the read has failed.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("The file's bytes cannot be read")]
pub struct Unavailable;

pub trait Source {
    /// What the reader asks for at each KLV. A source saves a read if it fetches this much beyond each request.
    const LOOK_AHEAD: usize = MAX_HEAD_BYTES + 4;

    /// Gives fewer than `length` bytes only at the file's end.
    fn read(&mut self, offset: u64, length: usize) -> Result<Bytes, Unavailable>;

    /// `None` for a source that can only be read in order.
    fn size(&self) -> Option<u64>;
}

/// A file in memory.
impl Source for Bytes {
    fn read(&mut self, offset: u64, length: usize) -> Result<Bytes, Unavailable> {
        let start = offset.min(self.len() as u64) as usize;
        Ok(self.slice(start..start + length.min(self.len() - start)))
    }

    fn size(&self) -> Option<u64> {
        Some(self.len() as u64)
    }
}

/// The KLV at `offset`, and the four or more bytes that follow its length.
pub fn read_klv<S: Source>(source: &mut S, offset: u64) -> Result<Option<(Klv, Bytes)>, Unavailable> {
    let head = source.read(offset, S::LOOK_AHEAD)?;
    Ok(Klv::parse(&head, offset).map(|klv| (klv, head.slice((klv.start - offset) as usize..))))
}

pub enum Search {
    Found(u64),
    NotBefore(u64),
    End,
}

/// Looks a short way ahead of `offset` for a key that is `wanted`.
pub fn find_key(source: &mut impl Source, offset: u64, wanted: impl Fn(Ul) -> bool) -> Result<Search, Unavailable> {
    const STEP: usize = 16 << 10;
    let bytes = source.read(offset, STEP + 15)?;
    let is_wanted = |at: &usize| bytes[*at..].first_chunk().is_some_and(|&key| wanted(Ul(u128::from_be_bytes(key))));
    Ok(match memchr::memmem::find_iter(&bytes, &Ul::PREFIX).find(is_wanted) {
        Some(at) => Search::Found(offset + at as u64),
        None if bytes.len() == STEP + 15 => Search::NotBefore(offset + STEP as u64),
        None => Search::End,
    })
}

//! Finds an edit unit by bisecting the file's partitions, so that a seek reads only a few of them.

use super::source::{Search, Source, Unavailable, find_key, read_klv};
use crate::container::mxf::index::{self, Entry};
use crate::container::mxf::keys::{self, Ul};
use crate::container::mxf::klv::{self, Klv};
use crate::container::mxf::partition::{self, Kind, Listed, Partition};

/// Two months of our own files.
const MAX_PARTITIONS: usize = 1 << 20;
/// A segment has three long items at most.
const MAX_SEGMENT_BYTES: u64 = 4 << 16;

/// The partition whose pack is at `offset`, and the offset of its contents.
pub fn read_partition(source: &mut impl Source, offset: u64) -> Result<Option<(Partition, u64)>, Unavailable> {
    let Some((pack, _)) = read_klv(source, offset)? else { return Ok(None) };
    let Some(partition) = Partition::parse(pack.key, &source.read(pack.start, Partition::FIXED_BYTES)?) else {
        return Ok(None);
    };
    let fill = read_klv(source, pack.end)?.filter(|(next, _)| next.key.is(keys::FILL));
    Ok(Some((partition, fill.map_or(pack.end, |(fill, _)| fill.end))))
}

pub struct Locator {
    body_stream: u32,
    /// Read at the first use.
    partitions: Option<Partitions>,
}

/// Offsets in the file.
struct Partitions {
    /// All but those that have been found to hold no index.
    indexed: Vec<u64>,
    essence: Vec<u64>,
}

impl Locator {
    pub fn new(body_stream: u32) -> Locator {
        Locator { body_stream, partitions: None }
    }

    /// The last indexed unit that is not after `unit`, with its offset in the file.
    pub fn find(&mut self, source: &mut impl Source, unit: u64) -> Result<Option<Entry>, Unavailable> {
        let Some(size) = source.size() else { return Ok(None) };
        let partitions = match &mut self.partitions {
            Some(partitions) => partitions,
            empty => {
                let all = list_partitions(source, size)?;
                let essence = all.iter().filter(|one| one.body_stream == self.body_stream).map(|one| one.offset);
                empty.insert(Partitions {
                    indexed: all.iter().map(|one| one.offset).collect(),
                    essence: essence.collect(),
                })
            }
        };
        // Each unit has a key, so a damaged index cannot lead to numbers that overflow.
        let Some(entry) = find_entry(source, &mut partitions.indexed, unit.min(size / 16))? else { return Ok(None) };
        let Some(offset) = find_offset(source, &partitions.essence, entry.offset)? else { return Ok(None) };
        Ok((offset < size).then_some(Entry { offset, ..entry }))
    }

    /// The unit whose first element is at `offset`, which is `lowest` or later. With no index it is taken for `lowest`.
    pub fn unit_at(&mut self, source: &mut impl Source, offset: u64, lowest: u64) -> Result<u64, Unavailable> {
        let mut starts_by_then =
            |unit| Ok(self.find(source, unit)?.is_some_and(|entry| entry.unit == unit && entry.offset <= offset));
        let (mut unit, mut step) = (lowest, 1);
        while starts_by_then(unit + step)? {
            (unit, step) = (unit + step, 2 * step);
        }
        while step > 1 {
            step /= 2;
            unit += if starts_by_then(unit + step)? { step } else { 0 };
        }
        Ok(unit)
    }
}

/// As [`Locator::find`], with the offset in the essence stream. It drops the `partitions` that hold no index.
fn find_entry(source: &mut impl Source, partitions: &mut Vec<u64>, unit: u64) -> Result<Option<Entry>, Unavailable> {
    let (mut range, mut best) = (0..partitions.len(), None::<Entry>);
    while !range.is_empty() && best.is_none_or(|best| best.unit < unit) {
        let middle = range.start.midpoint(range.end);
        let mut probed = middle;
        let mut index = None;
        while index.is_none() && probed < range.end {
            index = read_partition(source, partitions[probed])?.filter(|(partition, _)| partition.index_bytes > 0);
            probed += usize::from(index.is_none());
        }
        partitions.drain(middle..probed);
        range.end -= probed - middle;
        let Some((partition, contents)) = index else { continue };
        match find_in_partition(source, &partition, contents, unit)? {
            Some(entry) => (range.start, best) = (middle + 1, best.max(Some(entry))),
            None => range.end = middle,
        }
    }
    Ok(best)
}

fn find_in_partition(
    source: &mut impl Source,
    partition: &Partition,
    contents: u64,
    unit: u64,
) -> Result<Option<Entry>, Unavailable> {
    let (mut offset, mut best) = (contents.saturating_add(partition.metadata_bytes), None::<Entry>);
    let end = offset.saturating_add(partition.index_bytes).min(source.size().unwrap_or(0));
    let is_index = |klv: &Klv| klv.key.is(keys::INDEX_SEGMENT) && klv.length() <= MAX_SEGMENT_BYTES;
    while offset < end && best.is_none_or(|best| best.unit < unit) {
        let Some((klv, _)) = read_klv(source, offset)? else { break };
        if is_index(&klv) {
            best = best.max(index::find(&source.read(klv.start, klv.length() as usize)?, unit));
        } else if !klv.key.is(keys::FILL) {
            break;
        }
        offset = klv.end;
    }
    Ok(best)
}

/// The offset in the file of this offset in the essence stream.
fn find_offset(source: &mut impl Source, partitions: &[u64], wanted: u64) -> Result<Option<u64>, Unavailable> {
    let (mut range, mut found) = (0..partitions.len(), None);
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        let Some((partition, contents)) = read_partition(source, partitions[middle])? else { return Ok(None) };
        match wanted.checked_sub(partition.essence_offset) {
            Some(within) => {
                found = [partition.metadata_bytes, partition.index_bytes, within]
                    .into_iter()
                    .try_fold(contents, u64::checked_add);
                range.start = middle + 1;
            }
            None => range.end = middle,
        }
    }
    Ok(found)
}

/// From the random index pack, or else from the chain that leads back from the last partition.
fn list_partitions(source: &mut impl Source, size: u64) -> Result<Vec<Listed>, Unavailable> {
    let pack_bytes = klv::number(&source.read(size.saturating_sub(4), 4)?).unwrap_or(0);
    if pack_bytes <= size.min(16 * MAX_PARTITIONS as u64)
        && let Some(listed) = partition::parse_list(&source.read(size - pack_bytes, pack_bytes as usize)?)
    {
        return Ok(listed);
    }
    let (mut listed, mut next) = (Vec::new(), Some(find_last_partition(source, size)?));
    while let Some(offset) = next.filter(|_| listed.len() < MAX_PARTITIONS) {
        let Some((partition, _)) = read_partition(source, offset)? else { break };
        listed.push(Listed { body_stream: partition.body_stream, offset });
        next = Some(partition.previous).filter(|&previous| previous < offset);
    }
    listed.reverse();
    Ok(listed)
}

/// Steps from KLV to KLV through ever longer stretches before the file's end.
fn find_last_partition(source: &mut impl Source, size: u64) -> Result<u64, Unavailable> {
    let is_wanted = |key: Ul| key.starts_as(keys::ESSENCE, 12) || Kind::of(key).is_some();
    let (mut end, mut stretch) = (size, 1u64 << 20);
    while end > 0 {
        let start = end.saturating_sub(stretch);
        let (mut offset, mut last) = (start, None);
        while offset < end {
            offset = match read_klv(source, offset)? {
                Some((klv, _)) => {
                    last = Kind::of(klv.key).map(|_| offset).or(last);
                    klv.end
                }
                None => match find_key(source, offset + 1, is_wanted)? {
                    Search::Found(next) | Search::NotBefore(next) => next,
                    Search::End => end,
                },
            };
        }
        if let Some(last) = last {
            return Ok(last);
        }
        (end, stretch) = (start, stretch.saturating_mul(2));
    }
    Ok(0)
}

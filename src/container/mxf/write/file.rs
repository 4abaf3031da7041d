//! The order of a file's partitions, each of which holds one of metadata, essence and index, as IMF demands.

use std::time::Duration;

use bytes::Bytes;
use uuid::Uuid;

use super::header::{Header, Track};
use super::set::Set;
use crate::container::mxf::index::{self, Segment};
use crate::container::mxf::keys::{self, Ul};
use crate::container::mxf::klv;
use crate::container::mxf::partition::{self, Kind, Listed, Partition};
use crate::container::{Output, Ratio, Timecode, ticks};

/// A file that was never closed has an index of all but this much of its end.
const PARTITION_DURATION: Duration = Duration::from_secs(10);
/// Lets the final metadata, or another tool's edit, replace the first in place.
const HEADER_ROOM: usize = 8192;
/// A clip's length has seven bytes. Until it is known, the clip runs to the end of any file.
const CLIP_LENGTH_BYTES: u8 = 7;
const OPEN_CLIP_LENGTH: u64 = (1 << (8 * CLIP_LENGTH_BYTES)) - 1;

/// Takes either edit units or one clip. It writes nothing before the first of them.
pub struct FileWriter {
    pub(super) header: Header,
    /// The size of the header partition's metadata with its fill.
    metadata_bytes: usize,
    partitions: Vec<Listed>,
    essence_bytes: u64,
    units: u64,
    /// The index of the partition that is being written.
    segment: Option<Segment>,
    clip: Option<Clip>,
}

struct Clip {
    /// The offset of its key.
    offset: u64,
    unit_bytes: u32,
}

impl FileWriter {
    pub(super) fn new(edit_rate: Ratio, timecode: Option<Timecode>, tracks: Vec<Track>) -> FileWriter {
        let header = Header::new(edit_rate, timecode, tracks);
        let (segment, clip) = (None, None);
        FileWriter { header, metadata_bytes: 0, partitions: Vec::new(), essence_bytes: 0, units: 0, segment, clip }
    }

    pub fn id(&self) -> Uuid {
        self.header.id
    }

    pub fn edit_rate(&self) -> Ratio {
        self.header.edit_rate
    }

    pub fn units(&self) -> u64 {
        self.units
    }

    /// The first track's descriptor, as the closed file has it.
    pub fn descriptor(&self) -> Set {
        self.header.descriptor(0, Some(self.units))
    }

    /// Appends an edit unit, given the pieces of one element for each track.
    pub(super) fn unit(&mut self, elements: impl IntoIterator<Item = Vec<Bytes>>, out: &mut Output) {
        let mut segment = self.segment.take().unwrap_or_else(|| {
            self.start_essence(out);
            Segment::new(self.units, self.header.tracks.len())
        });
        let mut offsets = Vec::with_capacity(self.header.tracks.len());
        for (track, pieces) in self.header.tracks.iter().zip(elements) {
            offsets.push(self.essence_bytes);
            let start = out.position();
            out.append(klv::head(essence_key(track), pieces.iter().map(|piece| piece.len() as u64).sum()));
            pieces.into_iter().for_each(|piece| out.append(piece));
            self.essence_bytes += out.position() - start;
        }
        segment.push(&offsets);
        self.units += 1;
        if segment.is_full() || segment.units() >= ticks(PARTITION_DURATION, self.edit_rate()) {
            self.index(segment.write(self.edit_rate()), out);
        } else {
            self.segment = Some(segment);
        }
    }

    /// Appends whole units of `unit_bytes` each to the only track's one KLV. `out` must be seekable.
    pub fn extend_clip(&mut self, units: Bytes, unit_bytes: u32, out: &mut Output) {
        if self.clip.is_none() {
            self.start_essence(out);
            self.clip = Some(Clip { offset: out.position(), unit_bytes });
            out.append(self.clip_head(OPEN_CLIP_LENGTH));
        }
        self.units += units.len() as u64 / u64::from(unit_bytes);
        out.append(units);
    }

    fn clip_head(&self, length: u64) -> Vec<u8> {
        klv::sized_head(essence_key(&self.header.tracks[0]), length, CLIP_LENGTH_BYTES)
    }

    /// The final metadata replaces the header's where `out` is seekable, and goes in the footer where it is not.
    pub fn finish(&mut self, out: &mut Output) {
        if self.partitions.is_empty() {
            return;
        }
        if let Some(segment) = self.segment.take() {
            self.index(segment.write(self.edit_rate()), out);
        }
        if let Some(Clip { offset, unit_bytes }) = self.clip.take() {
            out.overwrite(offset, self.clip_head(self.units * u64::from(unit_bytes)));
            self.index(index::write_constant(self.edit_rate(), self.units, unit_bytes), out);
        }

        let (footer, metadata) = (out.position(), self.header.write(Some(self.units)));
        let in_footer = if out.is_seekable() { Vec::new() } else { metadata.clone() };
        let closing = Partition { kind: Kind::Footer, is_final: true, footer, ..Partition::default() };
        self.start_partition(Partition { metadata_bytes: in_footer.len() as u64, ..closing }, out);
        out.append(in_footer);
        out.append(partition::write_list(&self.partitions));

        if out.is_seekable() {
            let header = Partition { kind: Kind::Header, metadata_bytes: self.metadata_bytes as u64, ..closing };
            out.overwrite(0, [self.pack(header), self.filled(metadata)].concat());
        }
    }

    fn start_essence(&mut self, out: &mut Output) {
        if self.partitions.is_empty() {
            let metadata = self.header.write(None);
            // Each track's descriptor gains its length when the file is closed.
            self.metadata_bytes = metadata.len() + HEADER_ROOM + 12 * self.header.tracks.len();
            let metadata_bytes = self.metadata_bytes as u64;
            self.start_partition(Partition { kind: Kind::Header, metadata_bytes, ..Partition::default() }, out);
            out.append(self.filled(metadata));
        }
        let (body_stream, essence_offset) = (keys::BODY_STREAM, self.essence_bytes);
        self.start_partition(Partition { is_final: true, body_stream, essence_offset, ..Partition::default() }, out);
    }

    fn index(&mut self, segment: Vec<u8>, out: &mut Output) {
        let index_bytes = segment.len() as u64;
        self.start_partition(Partition { is_final: true, index_bytes, ..Partition::default() }, out);
        out.append(segment);
    }

    fn start_partition(&mut self, partition: Partition, out: &mut Output) {
        let (offset, previous) = (out.position(), self.partitions.last().map_or(0, |last| last.offset));
        self.partitions.push(Listed { body_stream: partition.body_stream, offset });
        out.append(self.pack(Partition { offset, previous, ..partition }));
    }

    fn pack(&self, partition: Partition) -> Vec<u8> {
        partition.write(self.header.pattern(), &self.header.containers())
    }

    fn filled(&self, mut metadata: Vec<u8>) -> Vec<u8> {
        let fill = vec![0; self.metadata_bytes - metadata.len() - klv::SHORT_HEAD_BYTES];
        klv::write(&mut metadata, keys::FILL, &fill);
        metadata
    }
}

fn essence_key(track: &Track) -> Ul {
    Ul(keys::ESSENCE.0 | u128::from(track.number))
}

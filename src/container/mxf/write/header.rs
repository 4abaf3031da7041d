//! The header metadata of an OP1a file: one material package that plays one file package whole.

use std::time::SystemTime;

use itertools::Itertools;
use uuid::Uuid;

use super::set::{Set, Value};
use crate::container::mxf::items::*;
use crate::container::mxf::keys::{self, Ul};
use crate::container::{Ratio, Timecode, ticks, time_of};

const PRODUCT_ID: Uuid = Uuid::from_u128(0x7b0f3c52_9d1e_4a66_b1c4_2f8e5a90d317);
/// A UMID whose material number is a UUID starts so.
const UMID_PREFIX: u128 = 0x060a2b34_01010105_01010f20_13000000;
/// GStreamer's `mxfdemux` takes the timecode from no other track.
const TIMECODE_TRACK_ID: u32 = 1;

/// An essence track.
pub struct Track {
    pub(super) kind: Ul,
    /// The last four bytes of its essence's key.
    pub(super) number: u32,
    pub(super) container: Ul,
    /// Without the items that every descriptor has.
    pub(super) descriptor: Set,
    pub(super) sub_descriptors: Vec<Set>,
}

pub struct Header {
    /// The file package's UUID, which is an IMF track file's id.
    pub id: Uuid,
    pub edit_rate: Ratio,
    pub tracks: Vec<Track>,
    timecode: Option<Timecode>,
    created: SystemTime,
    /// The sets' ids count up from this, since readers need the same ones in each copy of the header.
    first_id: Uuid,
}

impl Header {
    pub fn new(edit_rate: Ratio, timecode: Option<Timecode>, tracks: Vec<Track>) -> Header {
        Header { id: Uuid::new_v4(), edit_rate, tracks, timecode, created: SystemTime::now(), first_id: Uuid::new_v4() }
    }

    pub fn pattern(&self) -> Ul {
        if self.tracks.len() == 1 { keys::OP1A_ONE_TRACK } else { keys::OP1A_SEVERAL_TRACKS }
    }

    pub fn containers(&self) -> Vec<Ul> {
        let several = (self.tracks.len() > 1).then_some(keys::SEVERAL_CONTAINERS);
        self.tracks.iter().map(|track| track.container).dedup().chain(several).collect()
    }

    /// `duration` is in edit units, and `None` while the file is open.
    pub fn descriptor(&self, index: usize, duration: Option<u64>) -> Set {
        let Track { descriptor, sub_descriptors, container, .. } = &self.tracks[index];
        let mut descriptor = descriptor.clone();
        descriptor.items.push((LINKED_TRACK_ID, Value::U32(track_id(index))));
        descriptor.items.extend(self.file_items(*container, duration));
        if !sub_descriptors.is_empty() {
            descriptor.items.push((SUB_DESCRIPTORS, Value::Sets(sub_descriptors.clone())));
        }
        descriptor
    }

    fn file_items(&self, container: Ul, duration: Option<u64>) -> impl Iterator<Item = (Item, Value)> {
        let length = duration.map(|duration| (ESSENCE_LENGTH, Value::I64(duration as i64)));
        [(SAMPLE_RATE, Value::Ratio(self.edit_rate)), (CONTAINER_FORMAT, Value::Label(container))]
            .into_iter()
            .chain(length)
    }

    /// The primer and the sets.
    pub fn write(&self, duration: Option<u64>) -> Vec<u8> {
        let preface = Builder { header: self, duration, ids: 0 }.preface();
        // A typefinder in push mode sees only the first few kilobytes, and looks there for the coding label.
        preface.write_with_primer(&[CDCI_DESCRIPTOR, RGBA_DESCRIPTOR])
    }
}

fn track_id(index: usize) -> u32 {
    TIMECODE_TRACK_ID + 1 + index as u32
}

fn umid(id: Uuid) -> Value {
    Value::Bytes([UMID_PREFIX.to_be_bytes(), id.into_bytes()].concat())
}

struct Builder<'a> {
    header: &'a Header,
    duration: Option<u64>,
    /// How many have been given out.
    ids: u128,
}

impl Builder<'_> {
    fn id(&mut self) -> Uuid {
        self.ids += 1;
        Uuid::from_u128(self.header.first_id.as_u128() ^ self.ids)
    }

    fn set(&mut self, class: Class, items: impl IntoIterator<Item = (Item, Value)>) -> Set {
        Set::new(class, self.id(), items)
    }

    fn created(&self) -> Value {
        Value::Time(self.header.created.into())
    }

    fn preface(&mut self) -> Set {
        let (material, file) = (self.package(MATERIAL_PACKAGE), self.package(SOURCE_PACKAGE));
        let primary = file.id;
        let essence = [
            (LINKED_PACKAGE_ID, umid(self.header.id)),
            (INDEX_STREAM_ID, Value::U32(keys::INDEX_STREAM)),
            (ESSENCE_STREAM_ID, Value::U32(keys::BODY_STREAM)),
        ];
        let storage = [
            (PACKAGES, Value::Sets(vec![material, file])),
            (ESSENCE_DATA_OBJECTS, Value::Sets(vec![self.set(ESSENCE_DATA, essence)])),
        ];
        let identification = [
            (GENERATION_ID, Value::Id(self.id())),
            (APPLICATION_SUPPLIER_NAME, Value::Text(env!("CARGO_PKG_NAME").into())),
            (APPLICATION_NAME, Value::Text("htj2kmxfmux".into())),
            (APPLICATION_VERSION_STRING, Value::Text(env!("CARGO_PKG_VERSION").into())),
            (APPLICATION_PRODUCT_ID, Value::Id(PRODUCT_ID)),
            (FILE_MODIFICATION_DATE, self.created()),
        ];
        let containers = self.header.containers().into_iter().map(Value::Label).collect();
        let preface = [
            (FILE_LAST_MODIFIED, self.created()),
            (FORMAT_VERSION, Value::U16(0x0103)),
            (IDENTIFICATION_LIST, Value::Sets(vec![self.set(IDENTIFICATION, identification)])),
            (CONTENT_STORAGE_OBJECT, Value::Set(self.set(CONTENT_STORAGE, storage).into())),
            (PRIMARY_PACKAGE, Value::Id(primary)),
            (OPERATIONAL_PATTERN, Value::Label(self.header.pattern())),
            (ESSENCE_CONTAINERS, Value::Batch("AUID", containers)),
            (DESCRIPTIVE_SCHEMES, Value::Batch("AUID", Vec::new())),
        ];
        self.set(PREFACE, preface)
    }

    fn package(&mut self, class: Class) -> Set {
        let (header, is_file) = (self.header, class == SOURCE_PACKAGE);
        let mut tracks = Vec::from_iter(header.timecode.map(|timecode| self.timecode_track(timecode)));
        for (index, track) in header.tracks.iter().enumerate() {
            // The file package is where the chain of sources ends.
            let (source, source_track, number) = if is_file {
                (Value::Bytes(vec![0; 32]), 0, track.number)
            } else {
                (umid(header.id), track_id(index), 0)
            };
            let clip = [
                (START_POSITION, Value::I64(0)),
                (SOURCE_PACKAGE_ID, source),
                (SOURCE_TRACK_ID, Value::U32(source_track)),
            ];
            let clip = self.set(SOURCE_CLIP, clip);
            tracks.push(self.track(track_id(index), number, track.kind, header.edit_rate, clip));
        }
        let mut items = vec![
            (PACKAGE_ID, umid(if is_file { header.id } else { self.id() })),
            (CREATION_TIME, self.created()),
            (PACKAGE_LAST_MODIFIED, self.created()),
            (PACKAGE_TRACKS, Value::Sets(tracks)),
        ];
        if is_file {
            items.push((ESSENCE_DESCRIPTION, Value::Set(self.description().into())));
        }
        self.set(class, items)
    }

    fn timecode_track(&mut self, timecode: Timecode) -> Set {
        let start = [
            (START_TIMECODE, Value::I64(timecode.frames.into())),
            (FRAMES_PER_SECOND, Value::U16(timecode.rounded_rate().clamp(1, u16::MAX.into()) as u16)),
            (DROP_FRAME, Value::Bool(timecode.drop_frame)),
        ];
        let component = self.set(TIMECODE, start);
        self.track(TIMECODE_TRACK_ID, 0, keys::TIMECODE_TRACK, timecode.rate, component)
    }

    fn track(&mut self, id: u32, number: u32, kind: Ul, rate: Ratio, mut component: Set) -> Set {
        let length = self.duration.map_or(-1, |units| ticks(time_of(units, self.header.edit_rate), rate) as i64);
        let timing = [(COMPONENT_DATA_DEFINITION, Value::Label(kind)), (COMPONENT_LENGTH, Value::I64(length))];
        component.items.extend(timing.clone());
        let sequence =
            self.set(SEQUENCE, timing.into_iter().chain([(COMPONENT_OBJECTS, Value::Sets(vec![component]))]));
        let items = [
            (TRACK_ID, Value::U32(id)),
            (ESSENCE_TRACK_NUMBER, Value::U32(number)),
            (EDIT_RATE, Value::Ratio(rate)),
            (ORIGIN, Value::I64(0)),
            (TRACK_SEGMENT, Value::Set(sequence.into())),
        ];
        self.set(TIMELINE_TRACK, items)
    }

    fn description(&mut self) -> Set {
        let (header, duration) = (self.header, self.duration);
        match (0..header.tracks.len()).map(|index| header.descriptor(index, duration)).exactly_one() {
            Ok(only) => only,
            Err(several) => {
                let list = (FILE_DESCRIPTORS, Value::Sets(several.collect()));
                self.set(MULTIPLE_DESCRIPTOR, header.file_items(keys::SEVERAL_CONTAINERS, duration).chain([list]))
            }
        }
    }
}

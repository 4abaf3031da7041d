//! What the header says of a file's tracks.

use std::time::Duration;

use itertools::Itertools;

use super::OpenError::{self, Damaged, Unsupported};
use super::locate::read_partition;
use super::picture::PictureTrack;
use super::sets::{Set, Sets};
use super::source::Source;
use crate::container::mxf::items::*;
use crate::container::mxf::partition::Kind;
use crate::container::mxf::{channels, keys};
use crate::container::{Audio, Ratio, Timecode};

const MAX_METADATA_BYTES: u64 = 16 << 20;
const MAX_TRACKS: usize = 256;

pub struct Description {
    /// Units a second. A unit is a frame, a field where those are coded apart, or a sample of a clip.
    pub edit_rate: Ratio,
    /// In units. `None` unless the header is final.
    pub duration: Option<u64>,
    /// That of the first unit.
    pub timecode: Option<Timecode>,
    pub picture: Option<PictureTrack>,
    pub sound: Vec<SoundTrack>,
    pub(super) caption_number: Option<u32>,
    /// Whether the only track is sound in one KLV.
    pub(super) is_clip: bool,
    pub(super) body_stream: u32,
    /// The offset behind the header metadata.
    pub(super) header_end: u64,
    /// The footer's offset, or 0 if the header does not give it.
    pub(super) footer: u64,
}

pub struct SoundTrack {
    pub audio: Audio,
    pub is_imf: bool,
    pub(super) number: u32,
}

impl Description {
    pub fn has_captions(&self) -> bool {
        self.caption_number.is_some()
    }

    pub(super) fn first_track_number(&self) -> u32 {
        self.picture.as_ref().map_or_else(|| self.sound[0].number, |picture| picture.number)
    }

    /// The result has a picture or some sound.
    pub(super) fn read(source: &mut impl Source) -> Result<Description, OpenError> {
        let header = read_partition(source, 0)?.filter(|(partition, _)| partition.kind == Kind::Header);
        let (partition, start) = header.ok_or(Damaged("it does not start with a header partition"))?;
        if partition.metadata_bytes > MAX_METADATA_BYTES {
            return Err(Unsupported("a header of over 16 MiB"));
        }
        let metadata = source.read(start, partition.metadata_bytes as usize)?;
        let sets = Sets::parse(&metadata);
        let (essence, material, package) = packages(&sets)?;

        let mut description = Description {
            edit_rate: Ratio::new(1, 1),
            duration: None,
            timecode: timecode(material).or_else(|| timecode(package)),
            picture: None,
            sound: Vec::new(),
            caption_number: None,
            is_clip: false,
            body_stream: essence.number(ESSENCE_STREAM_ID).ok_or(Damaged("its essence has no stream"))?,
            header_end: start + partition.metadata_bytes,
            footer: partition.footer,
        };
        let tracks = essence_tracks(package).collect_vec();
        let (rate, duration) = description.add_tracks(package, &tracks)?;
        description.edit_rate = if description.is_clip { description.sound[0].audio.sample_rate() } else { rate };
        description.duration = duration.filter(|_| partition.is_final && rate == description.edit_rate);
        Ok(description)
    }

    /// Returns the edit rate and the duration.
    fn add_tracks(&mut self, package: Set, tracks: &[Set]) -> Result<(Ratio, Option<u64>), OpenError> {
        let descriptor = package.child(ESSENCE_DESCRIPTION).ok_or(Damaged("its package has no descriptor"))?;
        let mut descriptors = descriptor.children(FILE_DESCRIPTORS).take(MAX_TRACKS + 1).collect_vec();
        if descriptors.len().max(tracks.len()) > MAX_TRACKS {
            return Err(Unsupported("over 256 tracks"));
        }
        descriptors.extend(descriptors.is_empty().then_some(descriptor));

        let mut timing = None;
        for &track in tracks {
            let is_linked = |one: &&Set| tracks.len() == 1 || one.bytes(LINKED_TRACK_ID) == track.bytes(TRACK_ID);
            let descriptor = *descriptors.iter().find(is_linked).ok_or(Damaged("a track has no descriptor"))?;
            let container = descriptor.label(CONTAINER_FORMAT).ok_or(Damaged("a track has no container label"))?;
            let number = track.number(ESSENCE_TRACK_NUMBER).ok_or(Damaged("a track has no number"))?;
            let is = |label| container.starts_as(label, 15);
            if container.starts_as(keys::FRAMES, 14) && self.picture.is_none() {
                self.picture = Some(PictureTrack::read(descriptor, container, number)?);
            } else if is(keys::WAVE_BY_FRAME)
                || is(keys::AES3_BY_FRAME)
                || (is(keys::WAVE_AS_CLIP) && tracks.len() == 1)
            {
                self.is_clip = is(keys::WAVE_AS_CLIP);
                self.sound.push(
                    sound_track(descriptor, number).ok_or(Unsupported("sound that is not PCM of 16, 24 or 32 bits"))?,
                );
            } else if is(keys::ANCILLARY_DATA) && self.caption_number.is_none() {
                self.caption_number = Some(number);
                continue;
            } else {
                return Err(Unsupported(
                    "a track other than one of JPEG 2000, those of PCM, and one of ancillary data",
                ));
            }
            let rate = track.ratio(EDIT_RATE).ok_or(Damaged("a track has no edit rate"))?;
            let duration = track.child(TRACK_SEGMENT).and_then(|sequence| sequence.number::<i64>(COMPONENT_LENGTH));
            if timing.get_or_insert((rate, duration.filter(|&units| units > 0).map(i64::cast_unsigned))).0 != rate {
                return Err(Unsupported("tracks with different edit rates"));
            }
        }
        timing.ok_or(Unsupported("neither pictures nor sound"))
    }
}

/// The essence's set, the material package, and the file package that it plays whole.
fn packages<'a>(sets: &'a Sets) -> Result<(Set<'a>, Set<'a>, Set<'a>), OpenError> {
    let preface = sets.of_class(PREFACE).next().ok_or(Damaged("it has no preface"))?;
    if !preface.label(OPERATIONAL_PATTERN).is_some_and(|pattern| pattern.starts_as(keys::OP1A_ONE_TRACK, 14)) {
        return Err(Unsupported("an operational pattern other than OP1a"));
    }
    let essence =
        sets.of_class(ESSENCE_DATA).exactly_one().map_err(|_| Unsupported("no essence stream, or several"))?;
    let material = sets.of_class(MATERIAL_PACKAGE).next().ok_or(Damaged("it has no material package"))?;
    let id = essence.bytes(LINKED_PACKAGE_ID);
    let package = sets.of_class(SOURCE_PACKAGE).find(|package| package.bytes(PACKAGE_ID) == id);
    let package = package.ok_or(Damaged("it has no file package"))?;
    let is_zero = |set: Set, item| set.number(item).unwrap_or(0u64) == 0;
    let starts_at_zero =
        |track: Set| is_zero(track, ORIGIN) && first_component(track).is_none_or(|clip| is_zero(clip, START_POSITION));
    if !essence_tracks(material).all(starts_at_zero) || !essence_tracks(package).all(|track| is_zero(track, ORIGIN)) {
        return Err(Unsupported("a track that leaves out the start of its essence"));
    }
    Ok((essence, material, package))
}

fn essence_tracks(package: Set) -> impl Iterator<Item = Set> {
    package.children(PACKAGE_TRACKS).filter(|track| {
        let kind = track.child(TRACK_SEGMENT).and_then(|sequence| sequence.label(COMPONENT_DATA_DEFINITION));
        kind.is_some_and(|kind| kind.starts_as(keys::PICTURE_TRACK, 12))
    })
}

fn first_component(track: Set) -> Option<Set> {
    let segment = track.child(TRACK_SEGMENT)?;
    if segment.is(SEQUENCE) { segment.children(COMPONENT_OBJECTS).next() } else { Some(segment) }
}

fn timecode(package: Set) -> Option<Timecode> {
    package.children(PACKAGE_TRACKS).take(MAX_TRACKS).find_map(|track| {
        let component = first_component(track).filter(|component| component.is(TIMECODE))?;
        Some(Timecode {
            frames: component.number(START_TIMECODE)?,
            rate: track.ratio(EDIT_RATE)?,
            drop_frame: component.number::<u8>(DROP_FRAME)? != 0,
        })
    })
}

fn sound_track(descriptor: Set, number: u32) -> Option<SoundTrack> {
    let channels = descriptor.number::<u16>(CHANNEL_COUNT).map(u32::from)?;
    let bits = descriptor.number::<u8>(QUANTIZATION_BITS).map(|bits| u32::from(bits).next_multiple_of(8))?;
    let rate = descriptor.ratio(AUDIO_SAMPLE_RATE).map(|rate| rate.numer / rate.denom).filter(|&rate| rate > 0)?;
    let labels = descriptor.children(SUB_DESCRIPTORS);
    let language = labels.clone().take(MAX_TRACKS).find_map(|label| label.bytes(SPOKEN_LANGUAGE));
    let language = language.and_then(|text| str::from_utf8(text).ok()?.split('\0').next());
    let audio = Audio {
        rate,
        channels,
        bits,
        is_float: false,
        speakers: speakers(labels.take(MAX_TRACKS), channels).unwrap_or(0),
        language: language.filter(|text| !["", "und"].contains(text)).map(String::from),
        start: Duration::ZERO,
    };
    let is_big_endian = descriptor.label(SOUND_COMPRESSION).is_some_and(|label| label.is(keys::BIG_ENDIAN_SOUND));
    let is_packed = descriptor.number::<u16>(BLOCK_ALIGN).map(usize::from) == Some(audio.frame_bytes());
    let is_imf = descriptor.label(CHANNEL_ASSIGNMENT).is_some_and(|label| label.is(keys::IMF_CHANNEL_ASSIGNMENT));
    (channels > 0 && matches!(bits, 16 | 24 | 32) && is_packed && !is_big_endian).then_some(SoundTrack {
        audio,
        is_imf,
        number,
    })
}

/// `None` unless every channel has a position, and they are in the order of WAVE's mask.
fn speakers<'a>(labels: impl Iterator<Item = Set<'a>>, channels: u32) -> Option<u32> {
    let labels = labels.filter(|label| label.is(AUDIO_CHANNEL_LABEL));
    let in_order = labels.sorted_by_key(|label| label.number::<u32>(MCA_CHANNEL_ID));
    let bits: Vec<u32> =
        in_order.map(|label| channels::speaker(label.label(MCA_LABEL_DICTIONARY_ID)?)).collect::<Option<_>>()?;
    (bits.len() == channels as usize && bits.is_sorted_by(|one, next| one < next)).then(|| bits.iter().sum())
}

//! The descriptors of sound tracks, with their channel labels.

use uuid::Uuid;

use super::file::FileWriter;
use super::header::Track;
use super::set::{Set, Value};
use crate::container::mxf::channels::{MAX_NUMBERED, Soundfield, Tag};
use crate::container::mxf::items::*;
use crate::container::mxf::keys;
use crate::container::{Audio, Refusal};

/// A track number counts the sound elements in seven bits.
const MAX_TRACKS: usize = 127;
const FRONT_CENTRE: u32 = 0x4;

/// The frame-wrapped tracks of an OP1a file.
pub fn tracks(all: &[Audio]) -> Result<Vec<Track>, Refusal> {
    if all.len() > MAX_TRACKS {
        return Err(Refusal(format!("MXF holds up to {MAX_TRACKS} audio tracks, and there are {}", all.len())));
    }
    let track = |(audio, number): (&Audio, u8)| {
        let language = audio.language.as_deref().filter(|language| is_language_tag(language));
        // Channels with no position get labels only where those carry a language.
        let soundfield = Soundfield::positioned(audio.speakers).or(language.and(Soundfield::numbered(audio.channels)));
        let language = language.map(|language| (SPOKEN_LANGUAGE, Value::Ascii(language.into())));
        Ok(Track {
            kind: keys::SOUND_TRACK,
            number: u32::from_be_bytes([0x16, all.len() as u8, 0x01, number]),
            container: keys::WAVE_BY_FRAME,
            descriptor: descriptor(audio)?,
            sub_descriptors: soundfield.map_or(Vec::new(), |soundfield| labels(soundfield, language)),
        })
    };
    all.iter().zip(1..).map(track).collect()
}

/// An IMF track file of the primary, final and complete mix of `title`. Its edit units are samples.
pub fn imf_sound(audio: &Audio, title: &str, language: &str) -> Result<FileWriter, Refusal> {
    if !is_language_tag(language) {
        return Err(Refusal(format!("{language:?} is not a language tag such as en or pt-BR")));
    }
    let speakers = if audio.channels == 1 && audio.speakers == 0 { FRONT_CENTRE } else { audio.speakers };
    let soundfield = Soundfield::positioned(speakers).or(Soundfield::numbered(audio.channels));
    let too_many =
        || Refusal(format!("IMF labels up to {MAX_NUMBERED} channels in a track, and this has {}", audio.channels));
    let text = |item, text: &str| (item, Value::Text(text.into()));
    let group = [
        text(MCA_TITLE, title),
        text(MCA_TITLE_VERSION, "1"),
        text(MCA_AUDIO_CONTENT_KIND, "PRM"),
        text(MCA_AUDIO_ELEMENT_KIND, "FCMP"),
        (SPOKEN_LANGUAGE, Value::Ascii(language.into())),
    ];
    let mut descriptor = descriptor(audio)?;
    descriptor.items.push((CHANNEL_ASSIGNMENT, Value::Label(keys::IMF_CHANNEL_ASSIGNMENT)));
    let track = Track {
        kind: keys::SOUND_TRACK,
        number: 0x16_01_02_01,
        container: keys::WAVE_AS_CLIP,
        descriptor,
        sub_descriptors: labels(soundfield.ok_or_else(too_many)?, group),
    };
    Ok(FileWriter::new(audio.sample_rate(), None, vec![track]))
}

/// The shape of a tag of RFC 5646.
fn is_language_tag(text: &str) -> bool {
    let is_subtag = |part: &str| (1..=8).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.len() <= 64 && text.split('-').all(is_subtag)
}

fn descriptor(audio: &Audio) -> Result<Set, Refusal> {
    let Audio { channels, rate, bits, .. } = *audio;
    let frame_bytes = u16::try_from(audio.frame_bytes()).ok();
    let sizes = frame_bytes.and_then(|frame_bytes| Some((frame_bytes, rate.checked_mul(frame_bytes.into())?)));
    let (frame_bytes, second_bytes) =
        sizes.ok_or_else(|| Refusal(format!("MXF cannot hold {channels} channels at {rate} Hz in one track")))?;
    let items = [
        (AUDIO_SAMPLE_RATE, Value::Ratio(audio.sample_rate())),
        (LOCKED, Value::Bool(true)),
        (CHANNEL_COUNT, Value::U32(channels)),
        (QUANTIZATION_BITS, Value::U32(bits)),
        (BLOCK_ALIGN, Value::U16(frame_bytes)),
        (AVERAGE_BYTES_PER_SECOND, Value::U32(second_bytes)),
    ];
    Ok(Set::new(WAVE_DESCRIPTOR, Uuid::new_v4(), items))
}

fn labels(soundfield: Soundfield, group_items: impl IntoIterator<Item = (Item, Value)>) -> Vec<Set> {
    let tag_items = |Tag { label, symbol }, link| {
        [
            (MCA_LABEL_DICTIONARY_ID, Value::Label(label)),
            (MCA_LINK_ID, Value::Id(link)),
            (MCA_TAG_SYMBOL, Value::Text(symbol)),
        ]
    };
    let group_link = Uuid::new_v4();
    let group = tag_items(soundfield.group, group_link).into_iter().chain(group_items);
    let channels = soundfield.channels.into_iter().zip(1..).map(|(tag, number)| {
        let place = [(MCA_CHANNEL_ID, Value::U32(number)), (SOUNDFIELD_GROUP_LINK_ID, Value::Id(group_link))];
        Set::new(AUDIO_CHANNEL_LABEL, Uuid::new_v4(), tag_items(tag, Uuid::new_v4()).into_iter().chain(place))
    });
    [Set::new(SOUNDFIELD_GROUP_LABEL, Uuid::new_v4(), group)].into_iter().chain(channels).collect()
}

//! Reading: the header's [`Description`], and then the essence in the file's order.
//!
//! Nothing in a file is trusted. Damage costs only the units that it touches, and memory is bounded by one picture.

mod description;
mod locate;
mod picture;
mod sets;
mod source;

use bytes::Bytes;
pub use description::Description;
use locate::Locator;
use source::{Search, find_key, read_klv};
pub use source::{Source, Unavailable};

use super::keys::{self, Ul};
use super::klv::Klv;
use super::partition::Kind;
use super::{captions, samples_before};
use crate::codec::syntax::SyntaxError;
use crate::codec::syntax::markers::{EOC, SIGNATURE};

const MAX_DATA_BYTES: u64 = 1 << 20;
const MAX_SOUND_BYTES: u64 = 256 << 20;
/// A clip of sound is given in pieces of a tenth of a second, or of this size if that is less.
const MAX_CLIP_PIECE_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("The file is not MXF, or its header is damaged: {0}")]
    Damaged(&'static str),
    #[error("The file has {0}, which htj2kmxfdemux does not read")]
    Unsupported(&'static str),
}

#[derive(Debug)]
pub enum Item {
    Picture {
        unit: u64,
        codestream: Bytes,
    },
    /// Whole sample frames. `track` indexes [`Description::sound`].
    Sound {
        track: usize,
        first_sample: u64,
        samples: Bytes,
    },
    /// Those of the latest picture, if any. A file with a caption track has one such item in each unit.
    Captions(Vec<Vec<u8>>),
    Damage(Damage),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("The file is damaged at byte {offset}, in edit unit {unit}")]
    At { offset: u64, unit: u64 },
    #[error("The file is cut short or was never closed: it ends after {units} whole edit units")]
    Unfinished { units: u64 },
    #[error("The file holds {units} edit units, where its header says {stated}")]
    Incomplete { units: u64, stated: u64 },
    #[error("The first frame cannot be read: {0}")]
    Unreadable(SyntaxError),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    /// At a KLV.
    #[default]
    Reading,
    /// Looking for the next unit, behind damage that is reported once it is known not to be the file's end.
    Searching(Damage),
    /// Inside a KLV of sound samples that ends here.
    Clip(u64),
    Ended,
}

#[derive(Clone, Default)]
struct Cursor {
    offset: u64,
    phase: Phase,
    /// The number of the next unit to begin.
    unit: u64,
    /// Units before this one are passed over without being read.
    first_wanted: u64,
    /// Each sound track's next sample, where it is known to follow the last.
    next_samples: Vec<Option<u64>>,
    has_met_damage: bool,
    /// `Some` from a search until the next unit: how many pictures it has seen the start of. More can be lost.
    passed_pictures: Option<u64>,
}

pub struct Reader {
    pub description: Description,
    cursor: Cursor,
    locator: Locator,
}

impl Reader {
    pub fn open(source: &mut impl Source) -> Result<Reader, OpenError> {
        let description = Description::read(source)?;
        let locator = Locator::new(description.body_stream);
        let mut reader = Reader { description, cursor: Cursor::default(), locator };
        reader.place(0, reader.description.header_end, 0);
        Ok(reader)
    }

    fn place(&mut self, unit: u64, offset: u64, first_wanted: u64) {
        let next_samples = vec![None; self.description.sound.len()];
        self.cursor = Cursor { offset, unit, first_wanted, next_samples, ..Cursor::default() };
    }

    /// No byte before this offset will be read again, but for a seek.
    pub fn offset(&self) -> u64 {
        self.cursor.offset
    }

    /// Makes `unit` the next to be given. The source must have a size.
    pub fn seek(&mut self, source: &mut impl Source, unit: u64) -> Result<(), Unavailable> {
        match self.locator.find(source, unit)? {
            Some(entry) => self.place(entry.unit, entry.offset, unit),
            None => self.place(0, self.description.header_end, unit),
        }
        Ok(())
    }

    /// The count of whole units: as the header states it, or as found if the file has no footer. The source must have a size.
    pub fn count_units(&mut self, source: &mut impl Source) -> Result<u64, Unavailable> {
        if let Some(stated) = self.description.duration.filter(|_| source.size() > Some(self.description.footer)) {
            return Ok(stated);
        }
        let before = self.cursor.clone();
        let result = self.seek(source, u64::MAX).and_then(|()| {
            while !matches!(self.next(source)?, Item::End) {}
            Ok(self.cursor.unit)
        });
        self.cursor = before;
        result
    }

    /// After an error, the same call can be made again.
    pub fn next(&mut self, source: &mut impl Source) -> Result<Item, Unavailable> {
        loop {
            let item = match self.cursor.phase {
                Phase::Reading => self.read(source)?,
                Phase::Searching(damage) => self.search(source, damage)?,
                Phase::Clip(end) => self.read_clip(source, end)?,
                Phase::Ended => Some(Item::End),
            };
            if let Some(item) = item {
                return Ok(item);
            }
        }
    }

    /// The first track's element begins a unit.
    fn begins_unit(&self, key: Ul) -> bool {
        is_element(key, self.description.first_track_number())
    }

    fn read(&mut self, source: &mut impl Source) -> Result<Option<Item>, Unavailable> {
        let (offset, description) = (self.cursor.offset, &self.description);
        let Some((klv, start)) = read_klv(source, offset)? else { return Ok(self.lose_place()) };
        if Kind::of(klv.key) == Some(Kind::Footer) {
            return Ok(self.end());
        }
        let sound = description.sound.iter().position(|track| is_element(klv.key, track.number));
        if sound.is_some() && description.is_clip {
            (self.cursor.offset, self.cursor.phase) = (klv.start, Phase::Clip(klv.end));
            return Ok(None);
        }
        if source.size().is_some_and(|size| klv.end > size) {
            return Ok(self.lose_place());
        }
        let begins_unit = self.begins_unit(klv.key);
        if let Some(passed) = self.cursor.passed_pictures.filter(|_| begins_unit) {
            let indexed = self.locator.unit_at(source, offset, self.cursor.unit)?;
            (self.cursor.unit, self.cursor.passed_pictures) = (indexed.max(self.cursor.unit + passed), None);
        }

        let description = &self.description;
        let is_captions = description.caption_number.is_some_and(|number| is_element(klv.key, number));
        // A codestream under another key is a picture whose key is damaged.
        let is_stray = !begins_unit && sound.is_none() && start.starts_with(SIGNATURE);
        let unit =
            (self.cursor.unit + u64::from(begins_unit)).checked_sub(1).filter(|&unit| unit >= self.cursor.first_wanted);
        let item = match (unit, sound) {
            _ if is_stray => return Ok(self.lose_place()),
            (Some(unit), Some(track)) => self.read_sound(source, klv, unit, track)?,
            (Some(unit), None) if begins_unit => self.read_picture(source, klv, &start, unit)?,
            (Some(_), None) if is_captions => {
                read_value(source, klv, MAX_DATA_BYTES)?.map(|element| Item::Captions(captions::parse(&element)))
            }
            _ => {
                self.pass(klv, begins_unit);
                return Ok(None);
            }
        };
        if item.is_none() {
            return Ok(self.lose_place());
        }
        self.pass(klv, begins_unit);
        Ok(item)
    }

    fn pass(&mut self, klv: Klv, begins_unit: bool) {
        self.cursor.offset = klv.end;
        self.cursor.unit += u64::from(begins_unit);
    }

    /// `None` if the KLV's length is wrong. `start` is the first few bytes of its value.
    fn read_picture(
        &mut self,
        source: &mut impl Source,
        klv: Klv,
        start: &[u8],
        unit: u64,
    ) -> Result<Option<Item>, Unavailable> {
        let max_bytes = self.description.picture.as_ref().map_or(0, |picture| picture.max_bytes());
        if klv.length() > max_bytes {
            return Ok(None);
        }
        // Many wrong lengths must not each cost a long read.
        let is_worth_reading = start.starts_with(SIGNATURE)
            && (!self.cursor.has_met_damage || source.read(klv.end - 2, 2)? == EOC[..] || is_at_key(source, klv.end)?);
        let value = if is_worth_reading { read_value(source, klv, max_bytes)? } else { None };
        if let Some(codestream) = value.and_then(without_padding) {
            return Ok(Some(Item::Picture { unit, codestream }));
        }
        let is_length_right = is_at_key(source, klv.end)?;
        self.cursor.has_met_damage = true;
        Ok(is_length_right.then_some(Item::Damage(Damage::At { offset: self.cursor.offset, unit })))
    }

    /// `None` if the KLV's length is wrong.
    fn read_sound(
        &mut self,
        source: &mut impl Source,
        klv: Klv,
        unit: u64,
        track: usize,
    ) -> Result<Option<Item>, Unavailable> {
        let (audio, edit_rate) = (&self.description.sound[track].audio, self.description.edit_rate);
        let frame_bytes = audio.frame_bytes() as u64;
        // A file's last element can hold the sound that outlasts the picture.
        let max_samples = samples_before(2, edit_rate, audio.rate).saturating_add(audio.rate.into());
        let max_bytes = max_samples.saturating_mul(frame_bytes).min(MAX_SOUND_BYTES);
        let value = read_value(source, klv, max_bytes)?.filter(|_| klv.length().is_multiple_of(frame_bytes));
        Ok(value.map(|samples| {
            let next = &mut self.cursor.next_samples[track];
            let first_sample = next.unwrap_or(samples_before(unit, edit_rate, audio.rate));
            *next = Some(first_sample.saturating_add(klv.length() / frame_bytes));
            Item::Sound { track, first_sample, samples }
        }))
    }

    /// In a clip, each sample frame is a unit.
    fn read_clip(&mut self, source: &mut impl Source, end: u64) -> Result<Option<Item>, Unavailable> {
        let (cursor, audio) = (&mut self.cursor, &self.description.sound[0].audio);
        let frame_bytes = audio.frame_bytes() as u64;
        let remaining = end.min(source.size().unwrap_or(end)).saturating_sub(cursor.offset) / frame_bytes;
        let unwanted = cursor.first_wanted.saturating_sub(cursor.unit).min(remaining);
        let wanted =
            u64::from(audio.rate.div_ceil(10)).min(MAX_CLIP_PIECE_BYTES / frame_bytes).min(remaining - unwanted);
        let mut samples = source.read(cursor.offset + unwanted * frame_bytes, (wanted * frame_bytes) as usize)?;
        let count = samples.len() as u64 / frame_bytes;
        samples.truncate((count * frame_bytes) as usize);

        let first_sample = cursor.unit + unwanted;
        (cursor.unit, cursor.offset) = (first_sample + count, cursor.offset + (unwanted + count) * frame_bytes);
        if count == 0 {
            (cursor.offset, cursor.phase) = (end, Phase::Reading);
        }
        Ok((count > 0).then_some(Item::Sound { track: 0, first_sample, samples }))
    }

    /// There is no whole KLV at the cursor.
    fn lose_place(&mut self) -> Option<Item> {
        let cursor = &mut self.cursor;
        cursor.phase = Phase::Searching(Damage::At { offset: cursor.offset, unit: cursor.unit });
        cursor.offset += 1;
        None
    }

    fn search(&mut self, source: &mut impl Source, damage: Damage) -> Result<Option<Item>, Unavailable> {
        let found = find_key(source, self.cursor.offset, |key| self.begins_unit(key) || Kind::of(key).is_some())?;
        let cursor = &mut self.cursor;
        if let Search::NotBefore(end) | Search::Found(end) = found {
            let passed = source.read(cursor.offset, (end - cursor.offset) as usize + SIGNATURE.len() - 1)?;
            *cursor.passed_pictures.get_or_insert(0) += memchr::memmem::find_iter(&passed, SIGNATURE).count() as u64;
        }
        Ok(match found {
            Search::NotBefore(offset) => {
                cursor.offset = offset;
                None
            }
            Search::Found(offset) => {
                (cursor.offset, cursor.phase) = (offset, Phase::Reading);
                cursor.has_met_damage = true;
                cursor.next_samples.fill(None);
                Some(Item::Damage(damage)).filter(|_| cursor.unit >= cursor.first_wanted)
            }
            Search::End => {
                cursor.phase = Phase::Ended;
                Some(Item::Damage(Damage::Unfinished { units: cursor.unit }))
            }
        })
    }

    fn end(&mut self) -> Option<Item> {
        self.cursor.phase = Phase::Ended;
        let units = self.cursor.unit;
        let stated = self.description.duration.filter(|&stated| units < stated && !self.cursor.has_met_damage)?;
        Some(Item::Damage(Damage::Incomplete { units, stated }))
    }
}

/// Whether the start of a file, too short for [`Reader::open`], is that of MXF with HTJ2K pictures.
pub fn mentions_ht_coding(start: &[u8]) -> bool {
    let is_header = Klv::parse(start, 0).is_some_and(|first| Kind::of(first.key) == Some(Kind::Header));
    is_header && memchr::memmem::find(start, &keys::HT_CODING.bytes()).is_some()
}

fn is_element(key: Ul, track_number: u32) -> bool {
    key.is(Ul(keys::ESSENCE.0 | u128::from(track_number)))
}

fn is_at_key(source: &mut impl Source, offset: u64) -> Result<bool, Unavailable> {
    Ok(source.read(offset, Ul::PREFIX.len())? == Ul::PREFIX[..])
}

/// `None` if it is longer than `max_bytes`, or the file ends inside it.
fn read_value(source: &mut impl Source, klv: Klv, max_bytes: u64) -> Result<Option<Bytes>, Unavailable> {
    if klv.length() > max_bytes {
        return Ok(None);
    }
    Ok(Some(source.read(klv.start, klv.length() as usize)?).filter(|value| value.len() as u64 == klv.length()))
}

/// `None` unless the value ends with EOC, or with EOC and zeros.
fn without_padding(mut value: Bytes) -> Option<Bytes> {
    value.truncate(value.iter().rposition(|&byte| byte != 0)? + 1);
    value.ends_with(&EOC).then_some(value)
}

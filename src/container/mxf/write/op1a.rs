//! A file with a picture track: OP1a with sound and captions beside it, or an IMF track file with it alone.

use std::iter;

use bytes::Bytes;
use uuid::Uuid;

use super::file::FileWriter;
use super::header::Track;
use super::sequencer::{Unit, UnitWriter, edit_rate, start_timecode};
use super::set::{Set, Value};
use super::{picture, sound};
use crate::codec::syntax::{Headers, Image};
use crate::container::mxf::items::{ANC_DATA_DESCRIPTOR, Item, QUANTIZATION_DEFAULT};
use crate::container::mxf::{captions, keys};
use crate::container::{Frame, Output, Refusal, Scan, Streams};

/// More than any source has in a frame, and few enough to keep the data element small.
const MAX_CAPTION_PACKETS: usize = 255;

/// When a file gets a caption track.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Captions {
    /// If the first frame has captions.
    #[default]
    Auto,
    Always,
    Never,
}

pub struct Op1a {
    pub file: FileWriter,
    image: Image,
    is_imf: bool,
    is_interlaced: bool,
    /// `Auto` only where the file has no caption track.
    captions: Captions,
    /// The items for those of COD, CAP and QCD that have been the same in every frame. `None` before the first.
    constant_markers: Option<Vec<(Item, Value)>>,
}

impl Op1a {
    pub fn new(streams: &Streams, captions: Captions) -> Result<Op1a, Refusal> {
        let captions = if captions == Captions::Auto && streams.has_captions { Captions::Always } else { captions };
        let mut tracks = vec![picture::track(&streams.picture, false)?];
        tracks.extend(sound::tracks(&streams.audio)?);
        tracks.extend((captions == Captions::Always).then(|| Track {
            kind: keys::DATA_TRACK,
            number: 0x17_01_02_01,
            container: keys::ANCILLARY_DATA,
            descriptor: Set::new(ANC_DATA_DESCRIPTOR, Uuid::new_v4(), []),
            sub_descriptors: Vec::new(),
        }));
        Op1a::with_tracks(streams, tracks, captions)
    }

    /// The picture alone, in a file that must keep one COD and one CAP.
    pub fn for_imf(streams: &Streams) -> Result<Op1a, Refusal> {
        let tracks = vec![picture::track(&streams.picture, true)?];
        Ok(Op1a { is_imf: true, ..Op1a::with_tracks(streams, tracks, Captions::Never)? })
    }

    fn with_tracks(streams: &Streams, tracks: Vec<Track>, captions: Captions) -> Result<Op1a, Refusal> {
        Ok(Op1a {
            file: FileWriter::new(edit_rate(&streams.picture)?, Some(start_timecode(streams)?), tracks),
            image: streams.picture.header.image.clone(),
            is_imf: false,
            is_interlaced: streams.picture.scan != Scan::Progressive,
            captions,
            constant_markers: None,
        })
    }

    fn check_captions(&self, packets: &[Vec<u8>]) -> Result<(), Refusal> {
        let fit =
            packets.len() <= MAX_CAPTION_PACKETS && packets.iter().all(|one| one.len() <= captions::MAX_PACKET_BYTES);
        match self.captions {
            Captions::Auto if !packets.is_empty() => Err(Refusal(
                "Captions begin after the first frame, so the file has no track for them: set captions=always or never"
                    .into(),
            )),
            Captions::Always if !fit => Err(Refusal("A frame's captions are too long for ancillary data".into())),
            _ => Ok(()),
        }
    }

    fn check_markers(&mut self, codestream: &[u8]) -> Result<(), Refusal> {
        let headers = Headers::parse(codestream).map_err(|error| Refusal(format!("A frame is damaged: {error}")))?;
        if headers.image != self.image {
            return Err(Refusal("The codestreams' tiles or profile change, and an MXF file has one SIZ marker".into()));
        }
        let markers = picture::marker_items(headers.main);
        let sub_descriptor = &mut self.file.header.tracks[0].sub_descriptors[0].items;
        let Some(constant) = &mut self.constant_markers else {
            // QCD often changes, so only the closed header has it.
            sub_descriptor.extend(markers.iter().filter(|(item, _)| *item != QUANTIZATION_DEFAULT).cloned());
            self.constant_markers = Some(markers);
            return Ok(());
        };
        if self.is_imf && constant.iter().any(|old| old.0 != QUANTIZATION_DEFAULT && !markers.contains(old)) {
            return Err(Refusal("The codestreams' COD or CAP changes, and an IMF track file has one of each".into()));
        }
        for changed in constant.extract_if(.., |old| !markers.contains(old)) {
            sub_descriptor.retain(|item| *item != changed);
        }
        Ok(())
    }
}

impl UnitWriter for Op1a {
    fn accept(&mut self, frame: &Frame) -> Result<(), Refusal> {
        self.check_captions(&frame.captions)?;
        self.check_markers(&frame.codestream)
    }

    fn write(&mut self, unit: Unit, out: &mut Output) -> Result<(), Refusal> {
        let data = (self.captions == Captions::Always)
            .then(|| vec![Bytes::from(captions::write(&unit.captions, self.is_interlaced))]);
        self.file.unit(iter::once(vec![unit.picture]).chain(unit.sound).chain(data), out);
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<(), Refusal> {
        let steps =
            self.constant_markers.take().into_iter().flatten().filter(|(item, _)| *item == QUANTIZATION_DEFAULT);
        self.file.header.tracks[0].sub_descriptors[0].items.extend(steps);
        self.file.finish(out);
        Ok(())
    }
}

//! The codestreams in an input buffer, and the frame that they make.

use std::ops::Range;
use std::sync::Arc;

use gst_video::VideoBufferFlags;
use gst_video::prelude::*;

use crate::codec::Colour;
use crate::codec::boxes::find_codestream;
use crate::codec::decode::{DecodeError, Parameters};
use crate::codec::syntax::{Headers, SyntaxError};
use crate::plugin::common::codec::PictureInfo;
use crate::plugin::common::codestream_caps::{Sampling, colour_label};
use crate::plugin::common::maps::{LazyMap, SharedMaps};

#[derive(Clone)]
pub struct Codestream {
    map: Arc<LazyMap>,
    range: Range<usize>,
    /// Goes back to its pool only after the map is gone.
    pub buffer: gst::Buffer,
}

impl AsRef<[u8]> for Codestream {
    fn as_ref(&self) -> &[u8] {
        self.map.bytes().map_or(&[], |bytes| &bytes[self.range.clone()])
    }
}

#[derive(Clone)]
pub struct CodedPicture {
    pub codestream: Codestream,
    pub info: PictureInfo,
    /// A field's first line in its frame.
    pub field: Option<usize>,
}

/// What becomes one output buffer.
pub struct CodedFrame {
    /// The base class's frame, which the last picture finishes.
    pub number: u32,
    pub parameters: Parameters,
    pub colour: Colour,
    /// One picture, or two fields in the order of time.
    pub pictures: Vec<CodedPicture>,
    pub pts: Option<gst::ClockTime>,
    pub duration: Option<gst::ClockTime>,
    pub flags: VideoBufferFlags,
    /// Whether it is already known not to be what was encoded.
    pub is_damaged: bool,
}

impl CodedFrame {
    /// Takes the buffer as one picture, or as two where a second codestream follows the first.
    pub fn read(
        buffer: &gst::Buffer,
        info: PictureInfo,
        labels: &gst::StructureRef,
        maps: &mut SharedMaps,
    ) -> Result<CodedFrame, DecodeError> {
        let map = maps.of(buffer.all_memory().ok_or(SyntaxError::Start)?);
        let bytes = map.bytes().ok_or(SyntaxError::Start)?;
        let prefix = find_codestream(bytes).or(Err(SyntaxError::Start))?;
        prefix.unsupported.map_or(Ok(()), |feature| Err(SyntaxError::Unsupported(feature)))?;
        let parameters = Parameters::read(&bytes[prefix.length..])?;
        let end = end_of(bytes, prefix.length);
        let mut ranges = Vec::from_iter(Some(prefix.length..end));
        if let Ok(second) = find_codestream(&bytes[end..]) {
            let start = end + second.length;
            let end = end_of(bytes, start);
            let is_interlaced = labels.get::<&str>("interlace-mode").is_ok_and(|mode| mode != "progressive");
            if !(is_interlaced || labels.get("fields") == Ok(2)) || find_codestream(&bytes[end..]).is_ok() {
                return Err(SyntaxError::Unsupported("several frames in a buffer, with no htj2kparse before").into());
            }
            if Parameters::read(&bytes[start..])? != parameters {
                return Err(SyntaxError::Unsupported("two fields that are coded differently").into());
            }
            ranges.push(start..end);
        }
        let label = colour_label(labels).or(prefix.colour);
        let picture = |range: Range<usize>| CodedPicture {
            info: PictureInfo { input_bytes: range.len(), ..info.clone() },
            codestream: Codestream { map: map.clone(), range, buffer: buffer.clone() },
            field: None,
        };
        use VideoBufferFlags as Flags;
        Ok(CodedFrame {
            number: info.frame_number.expect("a buffer has a frame"),
            colour: Sampling::of_codestream(&parameters.image, parameters.coding.has_colour_transform, label).colour,
            parameters,
            pictures: ranges.into_iter().map(picture).collect(),
            pts: info.pts,
            duration: buffer.duration(),
            flags: buffer.video_flags() & (Flags::INTERLACED | Flags::TFF | Flags::RFF | Flags::ONEFIELD),
            is_damaged: buffer.flags().contains(gst::BufferFlags::CORRUPTED),
        })
    }

    pub fn has_fields(&self) -> bool {
        self.pictures.len() == 2
    }
}

/// The offset behind the codestream that begins at `start`. A damaged one takes the rest.
fn end_of(bytes: &[u8], start: usize) -> usize {
    let codestream = &bytes[start..];
    start
        + Headers::parse(codestream)
            .and_then(|headers| headers.codestream_length(codestream))
            .unwrap_or(codestream.len())
}

//! The picture's way from its pad to the writer: timing, and the checks that hold for every container.

use std::time::Duration;

use bytes::Bytes;
use gst_video::{VideoCaptionMeta, VideoCaptionType};

use super::caps;
use super::input::{Input, RunningTime, bytes_of};
use crate::codec::syntax::{Headers, MainHeader, SyntaxError};
use crate::container::{Frame, Picture, Ratio, Refusal, Scan, time_of};

pub struct VideoTrack {
    pub picture: Picture,
    /// The caps that `picture` has been checked against.
    caps: Option<gst::Caps>,
    count: u64,
    last_time: Duration,
    /// A known time and its frame's number, from which frames with no timestamp are counted.
    anchor: Option<(Duration, u64)>,
}

impl VideoTrack {
    pub fn new(input: &Input, first: &gst::Buffer, start: Duration) -> Result<VideoTrack, Refusal> {
        let (_, header) = read(first, 0)?;
        let picture = Picture { start, ..caps::picture(input, first, header)? };
        Ok(VideoTrack { picture, caps: input.caps.clone(), count: 0, last_time: start, anchor: Some((start, 0)) })
    }

    /// The time in the file of the next buffer.
    pub fn time(&self, input: &Input, buffer: &gst::Buffer, origin: RunningTime) -> Result<Duration, Refusal> {
        let number = self.count;
        match (input.running_time(buffer), self.anchor, self.picture_rate()) {
            (Some(time), ..) => Ok(Duration::from_nanos((time - origin).try_into().unwrap_or(0))),
            (None, Some((time, at)), _) if at == number => Ok(time),
            (None, Some((time, at)), Some(rate)) => Ok(time + time_of(number - at, rate)),
            _ => Err(Refusal(format!("Frame {number} has no timestamp, and the caps give no frame rate"))),
        }
    }

    fn picture_rate(&self) -> Option<Ratio> {
        let pictures = if matches!(self.picture.scan, Scan::Fields(_)) { 2 } else { 1 };
        self.picture.rate.map(|rate| Ratio::new(rate.numer * pictures, rate.denom))
    }

    pub fn frame(&mut self, input: &Input, buffer: &gst::Buffer, time: Duration) -> Result<Frame, Refusal> {
        let number = self.count;
        let (codestream, header) = read(buffer, number)?;
        if let Some(change) = self.change(input, buffer, &header)? {
            return Err(Refusal(format!("At frame {number} {change}, and a file cannot hold such a change")));
        }
        if time < self.last_time {
            return Err(Refusal(format!(
                "At frame {number} the time goes back, from {:?} to {time:?}",
                self.last_time
            )));
        }
        let duration = buffer.duration().map(Duration::from);
        if self.picture.rate.is_none() {
            self.anchor = duration.map(|duration| (time + duration, number + 1));
        } else if input.running_time(buffer).is_some() {
            self.anchor = Some((time, number));
        }
        (self.count, self.last_time) = (number + 1, time);
        Ok(Frame { codestream, header, time, duration, captions: captions(buffer) })
    }

    /// How this frame differs from the file's labels. A new rate is not listed, since each frame has its own time.
    fn change(&mut self, input: &Input, buffer: &gst::Buffer, header: &MainHeader) -> Result<Option<String>, Refusal> {
        let old = &self.picture;
        let (from, to) = (old.header.image.area.size(), header.image.area.size());
        if from != to {
            return Ok(Some(format!(
                "the size goes from {}×{} to {}×{}",
                from.width, from.height, to.width, to.height
            )));
        }
        if old.header.image.components != header.image.components {
            return Ok(Some("the depth or the sampling changes".into()));
        }
        if self.caps == input.caps {
            return Ok(None);
        }
        self.caps = input.caps.clone();
        let new = caps::picture(input, buffer, header.clone())?;
        let labels = [
            ("colour space", old.colour != new.colour),
            ("colorimetry", old.colorimetry != new.colorimetry),
            ("pixel aspect ratio", old.pixel_aspect != new.pixel_aspect),
            ("scan", old.scan != new.scan),
            ("mastering display", old.mastering_display != new.mastering_display),
            ("content light level", old.content_light != new.content_light),
        ];
        Ok(labels.iter().find(|(_, differs)| *differs).map(|(label, _)| format!("the {label} changes")))
    }
}

pub fn captions(buffer: &gst::Buffer) -> Vec<Vec<u8>> {
    let packets = buffer.iter_meta::<VideoCaptionMeta>();
    packets.filter(|meta| meta.caption_type() == VideoCaptionType::Cea708Cdp).map(|meta| meta.data().into()).collect()
}

pub fn has_other_captions(buffer: &gst::Buffer) -> bool {
    buffer.iter_meta::<VideoCaptionMeta>().any(|meta| meta.caption_type() != VideoCaptionType::Cea708Cdp)
}

/// A buffer's codestream with no boxes or padding, and its header.
fn read(buffer: &gst::Buffer, number: u64) -> Result<(Bytes, MainHeader), Refusal> {
    let bytes = bytes_of(buffer.clone())?;
    let parse = || {
        let codestream = unboxed(&bytes);
        let (codestream, rest) = codestream.split_at(Headers::parse(codestream)?.codestream_length(codestream)?);
        if rest.iter().any(|&byte| byte != 0) {
            return Err(SyntaxError::Surplus);
        }
        Ok((bytes.slice_ref(codestream), MainHeader::parse(codestream)?))
    };
    parse().map_err(|error| Refusal(format!("Frame {number} is not one whole codestream: {error}")))
}

/// What follows the header of the `jp2c` box, or all the bytes if they hold no such box.
fn unboxed(bytes: &[u8]) -> &[u8] {
    let mut rest = bytes;
    while let Some((&[a, b, c, d, ref kind @ ..], content)) = rest.split_first_chunk::<8>() {
        if kind == b"jp2c" {
            return content;
        }
        rest = rest.get((u32::from_be_bytes([a, b, c, d]) as usize).max(8)..).unwrap_or_default();
    }
    bytes
}

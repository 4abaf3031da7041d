//! From the reader's items to pads, events and buffers.
//!
//! Nothing here calls downstream or the program. It lists [`Action`]s, which the element runs with no lock held.

use std::mem;

use bytes::Bytes;
use gst::ClockTime;
use gst_video::prelude::*;
use gst_video::{VideoCaptionMeta, VideoCaptionType, VideoTimeCodeMeta};

use super::caps;
use crate::codec::syntax::MainHeader;
use crate::container::mxf::read::{Damage, Description, Item};
use crate::container::{Picture, Ratio, Scan, time_of};
use crate::plugin::common::codestream_caps::Sampling;

pub const VIDEO_PAD: &str = "video";
pub const AUDIO_PADS: &str = "audio_%u";
/// A badly damaged file must not flood the bus.
const MAX_WARNINGS: u32 = 16;

pub enum Action {
    AddPads(Vec<NewPad>),
    /// Sends the current segment on every pad.
    Segment,
    /// Sets the video pad's caps by whether downstream takes fields as such.
    NegotiateFields(Box<Picture>),
    /// The pad is an index into the new pads.
    Push(usize, gst::Buffer),
    Warn(Damage),
    Fail(String),
    End,
}

pub struct NewPad {
    pub template: &'static str,
    pub name: String,
    pub caps: gst::Caps,
    pub language: Option<String>,
}

#[derive(Default)]
pub struct Streams {
    has_pads: bool,
    picture: Option<Picture>,
    /// A picture that waits for its captions.
    held: Option<gst::Buffer>,
    has_sent_segment: bool,
    /// For each pad, the offset that its next buffer has if nothing is lost.
    next_offsets: Vec<Option<u64>>,
    stop: Option<ClockTime>,
    warnings: u32,
}

pub fn clock_time(count: u64, rate: Ratio) -> ClockTime {
    ClockTime::try_from(time_of(count, rate)).unwrap_or(ClockTime::MAX)
}

impl Streams {
    /// Starts over after a seek.
    pub fn restart(&mut self, stop: Option<ClockTime>) {
        (self.held, self.has_sent_segment, self.stop) = (None, false, stop);
        self.next_offsets.fill(None);
    }

    pub fn take(&mut self, item: Item, file: &Description) -> Vec<Action> {
        let mut actions = Vec::new();
        if !self.has_pads {
            match (&item, &file.picture) {
                (Item::Picture { codestream, .. }, Some(track)) => match MainHeader::parse(codestream) {
                    Ok(header) => {
                        let sampling =
                            Sampling::of_codestream(&header.image, header.coding.has_colour_transform, track.colour);
                        self.picture = Some(track.labels(header, sampling.colour, file.edit_rate));
                        actions.push(self.add_pads(file));
                    }
                    Err(error) => return self.warn(Damage::Unreadable(error)).into_iter().collect(),
                },
                (Item::Sound { .. }, None) => actions.push(self.add_pads(file)),
                (Item::Damage(damage), _) => return self.warn(*damage).into_iter().collect(),
                (Item::End, _) => return vec![Action::Fail("The file has no whole frame".into())],
                _ => return actions,
            }
        }
        if !mem::replace(&mut self.has_sent_segment, true) {
            let fields = self.picture.clone().filter(|picture| matches!(picture.scan, Scan::Fields(_)));
            actions.extend(fields.map(|picture| Action::NegotiateFields(picture.into())));
            actions.push(Action::Segment);
        }
        self.add_item(item, file, &mut actions);
        actions
    }

    fn add_item(&mut self, item: Item, file: &Description, actions: &mut Vec<Action>) {
        if let (Item::Captions(packets), Some(picture)) = (&item, &mut self.held) {
            for packet in packets {
                VideoCaptionMeta::add(picture.make_mut(), VideoCaptionType::Cea708Cdp, packet);
            }
        }
        if !matches!(item, Item::Sound { .. }) {
            actions.extend(self.held.take().map(|picture| Action::Push(0, picture)));
        }
        let is_past_stop = |count, rate| self.stop.is_some_and(|stop| clock_time(count, rate) >= stop);
        match item {
            Item::Picture { unit, .. } if is_past_stop(unit, file.edit_rate) => actions.push(Action::End),
            Item::Picture { unit, codestream } => {
                let picture = self.picture_buffer(unit, codestream, file);
                match file.has_captions() {
                    true => self.held = Some(picture),
                    false => actions.push(Action::Push(0, picture)),
                }
            }
            Item::Sound { track, first_sample, samples } => {
                let (audio, pad) = (&file.sound[track].audio, track + usize::from(file.picture.is_some()));
                if pad == 0 && is_past_stop(first_sample, audio.sample_rate()) {
                    actions.push(Action::End);
                } else if !samples.is_empty() {
                    let count = (samples.len() / audio.frame_bytes()) as u64;
                    let buffer = self.buffer(pad, aligned(samples), first_sample, count, audio.sample_rate());
                    actions.push(Action::Push(pad, buffer));
                }
            }
            Item::Captions(_) => {}
            Item::Damage(damage) => actions.extend(self.warn(damage)),
            Item::End => actions.push(Action::End),
        }
    }

    fn warn(&mut self, damage: Damage) -> Option<Action> {
        self.warnings = self.warnings.saturating_add(1);
        (self.warnings <= MAX_WARNINGS).then_some(Action::Warn(damage))
    }

    fn add_pads(&mut self, file: &Description) -> Action {
        let video = self.picture.iter().map(|picture| NewPad {
            template: VIDEO_PAD,
            name: VIDEO_PAD.into(),
            caps: caps::picture(picture, true),
            language: None,
        });
        let audio = file.sound.iter().enumerate().map(|(number, track)| NewPad {
            template: AUDIO_PADS,
            name: format!("audio_{number}"),
            caps: caps::audio(&track.audio),
            language: track.audio.language.clone(),
        });
        let pads = Vec::from_iter(video.chain(audio));
        (self.has_pads, self.next_offsets) = (true, vec![None; pads.len()]);
        Action::AddPads(pads)
    }

    fn picture_buffer(&mut self, unit: u64, codestream: Bytes, file: &Description) -> gst::Buffer {
        let mut buffer = self.buffer(0, codestream, unit, 1, file.edit_rate);
        let picture = buffer.make_mut();
        picture.set_video_flags(caps::picture_flags(
            self.picture.as_ref().map_or(Scan::Progressive, |one| one.scan),
            unit,
        ));
        if let Some(timecode) = file.timecode.and_then(|start| caps::timecode(start, unit, file.edit_rate)) {
            VideoTimeCodeMeta::add(picture, &timecode);
        }
        buffer
    }

    /// `count` frames or samples from number `first` on.
    fn buffer(&mut self, pad: usize, bytes: Bytes, first: u64, count: u64, rate: Ratio) -> gst::Buffer {
        let (mut buffer, end) = (gst::Buffer::from_slice(bytes), first.saturating_add(count));
        let (writable, time) = (buffer.make_mut(), clock_time(first, rate));
        writable.set_pts(time);
        writable.set_dts(time);
        writable.set_duration(clock_time(end, rate) - time);
        writable.set_offset(first);
        writable.set_offset_end(end);
        if self.next_offsets[pad].replace(end) != Some(first) {
            writable.set_flags(gst::BufferFlags::DISCONT);
        }
        buffer
    }
}

/// Elements read samples as words, and in push mode they can lie at any address.
fn aligned(samples: Bytes) -> Bytes {
    if samples.as_ptr().cast::<u32>().is_aligned() { samples } else { Bytes::copy_from_slice(&samples) }
}

//! What a muxer knows of a sink pad, and the running time of its buffers.

use bytes::Bytes;
use gst_base::AggregatorPad;
use gst_base::prelude::*;
use gst_video::gst_base;

use crate::container::Refusal;

/// Nanoseconds of running time, which a pad offset can make negative.
pub type RunningTime = i128;

/// The pad's own sticky events can be ahead of its queued buffers, so they are kept here as they leave the queue.
#[derive(Clone)]
pub struct Input {
    pub pad: AggregatorPad,
    pub caps: Option<gst::Caps>,
    pub tags: gst::TagList,
}

impl Input {
    pub fn new(pad: &AggregatorPad) -> Input {
        Input { pad: pad.clone(), caps: None, tags: gst::TagList::new() }
    }

    pub fn note(&mut self, event: &gst::Event) {
        match event.view() {
            gst::EventView::Caps(caps) => self.caps = Some(caps.caps_owned()),
            gst::EventView::Tag(tag) => self.tags = self.tags.merge(tag.tag(), gst::TagMergeMode::Replace),
            _ => {}
        }
    }

    /// Whether the pad has ended, or has been released.
    pub fn has_ended(&self) -> bool {
        self.pad.is_eos() || self.pad.parent().is_none()
    }

    pub fn running_time(&self, buffer: &gst::Buffer) -> Option<RunningTime> {
        let segment = self.pad.segment().downcast::<gst::ClockTime>().ok()?;
        Some(match segment.to_running_time_full(buffer.pts()?)? {
            gst::Signed::Positive(time) => time.nseconds().into(),
            gst::Signed::Negative(time) => -RunningTime::from(time.nseconds()),
        })
    }

    pub fn is_outside_segment(&self, buffer: &gst::Buffer) -> bool {
        let (Ok(segment), Some(start)) = (self.pad.segment().downcast::<gst::ClockTime>(), buffer.pts()) else {
            return false;
        };
        segment.clip(start, buffer.duration().and_then(|duration| start.checked_add(duration))).is_none()
    }
}

/// The base class turns a gap event into such a buffer.
pub fn is_gap(buffer: &gst::Buffer) -> bool {
    buffer.size() == 0 && buffer.flags().contains(gst::BufferFlags::GAP)
}

/// The buffer's own memory, which stays mapped until the last slice of it is dropped.
pub fn bytes_of(buffer: gst::Buffer) -> Result<Bytes, Refusal> {
    let mapped = buffer.into_mapped_buffer_readable().map_err(|_| Refusal("A buffer cannot be read".into()))?;
    Ok(Bytes::from_owner(mapped))
}

//! Pushes a writer's output downstream, with a segment for each jump in the file.

use std::time::Duration;

use gst::format::Bytes;
use gst_base::Aggregator;
use gst_base::prelude::*;
use gst_video::gst_base;
use itertools::Itertools;

use crate::container::Output;

/// `filesink` keeps up to this much in its own buffer, where a kill loses it.
const SINK_BUFFER_BYTES: u64 = 64 << 10;
const FLUSH_INTERVAL: Duration = Duration::from_millis(200);

pub struct Sink {
    pub output: Output,
    /// Where downstream will write the next buffer. `None` before the first segment.
    position: Option<u64>,
    flushed_at: Duration,
}

impl Sink {
    pub fn new(element: &Aggregator) -> Sink {
        let mut query = gst::query::Seeking::new(gst::Format::Bytes);
        let is_seekable = element.src_pad().peer_query(&mut query) && query.result().0;
        Sink { output: Output::new(is_seekable), position: None, flushed_at: Duration::ZERO }
    }

    /// Pushes, and sees to it that a stream of few bytes also reaches the file. `now` is the time in the file.
    pub fn push_and_flush(&mut self, element: &Aggregator, now: Duration) -> Result<(), gst::FlowError> {
        let before = self.position.unwrap_or(0);
        self.push(element)?;
        let Some(position) = self.position.filter(|&position| position > before) else { return Ok(()) };
        if position - before > SINK_BUFFER_BYTES {
            self.flushed_at = now;
        } else if self.output.is_seekable() && now >= self.flushed_at + FLUSH_INTERVAL {
            // A seek away and back empties that buffer. The only other way is an fsync, which would stall the stream.
            for offset in [position - 1, position] {
                element.src_pad().push_event(gst::event::Segment::new(&segment_at(offset)));
            }
            self.flushed_at = now;
        }
        Ok(())
    }

    pub fn push(&mut self, element: &Aggregator) -> Result<(), gst::FlowError> {
        let mut writes = self.output.take().peekable();
        while let Some(&(start, _)) = writes.peek() {
            if self.position != Some(start) {
                element.update_segment(&segment_at(start));
            }
            let mut end = start;
            let run = writes.peeking_take_while(|(offset, bytes)| {
                let follows = *offset == end;
                end += if follows { bytes.len() as u64 } else { 0 };
                follows
            });
            let buffers = run.map(|(_, bytes)| gst::Buffer::from_slice(bytes)).collect();
            self.position = Some(end);
            element.finish_buffer_list(buffers)?;
        }
        Ok(())
    }
}

fn segment_at(offset: u64) -> gst::FormattedSegment<Bytes> {
    let mut segment = gst::FormattedSegment::new();
    segment.set_start(Bytes::from_u64(offset));
    segment
}

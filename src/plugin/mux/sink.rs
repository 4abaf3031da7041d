//! Pushes a writer's output downstream, with a segment for each jump in the file.

use gst::format::Bytes;
use gst_base::Aggregator;
use gst_base::prelude::*;
use gst_video::gst_base;
use itertools::Itertools;

use crate::container::Output;

pub struct Sink {
    pub output: Output,
    /// Where downstream will write the next buffer. `None` before the first segment.
    position: Option<u64>,
}

impl Sink {
    pub fn new(element: &Aggregator) -> Sink {
        let mut query = gst::query::Seeking::new(gst::Format::Bytes);
        let is_seekable = element.src_pad().peer_query(&mut query) && query.result().0;
        Sink { output: Output::new(is_seekable), position: None }
    }

    pub fn push(&mut self, element: &Aggregator) -> Result<(), gst::FlowError> {
        let mut writes = self.output.take().peekable();
        while let Some(&(start, _)) = writes.peek() {
            if self.position != Some(start) {
                let mut segment = gst::FormattedSegment::<Bytes>::new();
                segment.set_start(Bytes::from_u64(start));
                element.update_segment(&segment);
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

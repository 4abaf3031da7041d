//! The sink pad as the reader's source, in pull mode and in push mode.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use gst::FlowError;
use gst::prelude::*;

use crate::container::mxf::read::{Source, Unavailable};

fn bytes_of(buffer: gst::Buffer) -> Result<Bytes, FlowError> {
    buffer.into_mapped_buffer_readable().map(Bytes::from_owner).map_err(|_| FlowError::Error)
}

/// Gives slices of upstream's own buffers, with one pull for each KLV.
pub struct Pull {
    pad: gst::Pad,
    size: Option<u64>,
    /// The latest pull, and its offset.
    latest: (u64, Bytes),
    /// Why the latest read was unavailable.
    pub failure: FlowError,
}

impl Pull {
    pub fn new(pad: &gst::Pad) -> Pull {
        let size = pad.peer_query_duration::<gst::format::Bytes>().map(|size| *size);
        Pull { pad: pad.clone(), size, latest: Default::default(), failure: FlowError::Error }
    }

    fn pull(&self, offset: u64, length: usize) -> Result<Bytes, FlowError> {
        if self.size.is_some_and(|size| offset >= size) {
            return Ok(Bytes::new());
        }
        match self.pad.pull_range(offset, length.try_into().map_err(|_| FlowError::Error)?) {
            Err(FlowError::Eos) => Ok(Bytes::new()),
            result => bytes_of(result?),
        }
    }
}

impl Source for Pull {
    fn read(&mut self, offset: u64, length: usize) -> Result<Bytes, Unavailable> {
        let (start, bytes) = &self.latest;
        if offset < *start || offset.saturating_add(length as u64) > start + bytes.len() as u64 {
            // Let go first, so that memory holds one picture and not two.
            self.latest = Default::default();
            let pulled = self.pull(offset, length + Self::LOOK_AHEAD).map_err(|failure| self.failure = failure);
            self.latest = (offset, pulled.map_err(|()| Unavailable)?);
        }
        let (start, bytes) = &mut self.latest;
        bytes.read(offset - *start, length)
    }

    fn size(&self) -> Option<u64> {
        self.size
    }
}

/// Holds what upstream has pushed. A read that spans several buffers is the only copy.
#[derive(Default)]
pub struct Push {
    /// Each with its offset.
    buffers: VecDeque<(u64, Bytes)>,
    end: u64,
    /// How far the latest read that was unavailable reached.
    wanted: u64,
    pub has_ended: bool,
}

impl Push {
    pub fn append(&mut self, buffer: gst::Buffer) -> Result<(), FlowError> {
        let bytes = bytes_of(buffer)?;
        let start = self.end;
        self.end += bytes.len() as u64;
        self.buffers.push_back((start, bytes));
        Ok(())
    }

    pub fn is_waiting(&self) -> bool {
        self.end < self.wanted && !self.has_ended
    }

    pub fn discard_before(&mut self, offset: u64) {
        let passed = self.buffers.partition_point(|(start, bytes)| start + bytes.len() as u64 <= offset);
        self.buffers.drain(..passed);
    }
}

impl Source for Push {
    fn read(&mut self, offset: u64, length: usize) -> Result<Bytes, Unavailable> {
        self.wanted = offset.saturating_add(length as u64);
        if self.is_waiting() {
            return Err(Unavailable);
        }
        let (end, first) = (self.wanted.min(self.end), self.buffers.partition_point(|(start, _)| *start <= offset));
        let pieces =
            self.buffers.range(first.saturating_sub(1)..).take_while(|(start, _)| *start < end && offset < end);
        let mut pieces = pieces.map(|(start, bytes)| {
            bytes.slice(offset.saturating_sub(*start) as usize..bytes.len().min((end - start) as usize))
        });
        let first = pieces.next().unwrap_or_default();
        let length = end.saturating_sub(offset) as usize;
        if first.len() == length {
            return Ok(first);
        }
        let mut joined = BytesMut::with_capacity(length);
        [first].into_iter().chain(pieces).for_each(|piece| joined.extend_from_slice(&piece));
        Ok(joined.freeze())
    }

    fn size(&self) -> Option<u64> {
        None
    }
}

//! Brings a batch's packets into the buffers that go downstream.

use std::time::Instant;

use super::Run;
use crate::codec::{Body, Packet, Storage};
use crate::cuda::mailbox::Round;
use crate::cuda::timeline::Mark;
use crate::engine::EncodeError;

/// Past this, the bytes that a guess wastes take longer than the round trip that it saves.
const MOST_EARLY_BYTES: usize = 1 << 20;

/// A download that was queued before its size was known.
pub struct Early {
    storage: Box<dyn Storage>,
    bytes: usize,
}

impl Run<'_> {
    fn storage_for(&mut self, bytes: usize) -> Result<Box<dyn Storage>, EncodeError> {
        let with_room = Body::headroom(&self.batch.plan) + bytes + Body::TAILROOM;
        self.shared.output.take(&self.shared.gpu, with_room, &mut self.tally.host.allocation)
    }

    /// A small lone frame need not wait for the host to read its size: a guess at it follows the kernels.
    pub(super) fn download_early(&mut self) -> Result<(), EncodeError> {
        let [part] = &self.batch.parts[..] else { return Ok(()) };
        let bytes = self.lane.likely_bytes.min(self.program.layout.span(&part.tiles).1.output as usize);
        if !self.batch.alone || !self.has_fixed_steps() || !(1..=MOST_EARLY_BYTES).contains(&bytes) {
            return Ok(());
        }
        let storage = self.storage_for(bytes)?;
        self.tally.bytes_downloaded += bytes as u64;
        let storage = &mut *self.tally.early.insert(Early { storage, bytes }).storage;
        let room = &mut storage.as_mut()[Body::headroom(&self.batch.plan)..][..bytes];
        self.lane.stream.download(self.current, self.buffers.placed.parts[0].output, room)?;
        self.lane.timeline.mark(self.current, &self.lane.stream, Mark::Downloaded)
    }

    /// The stream is idle, and every part's packets are measured. It is idle again afterwards, and all marks are read.
    pub(super) fn download(&mut self, bodies: &mut Vec<Body>) -> Result<(), EncodeError> {
        if self.tally.early.is_some() {
            self.lane.timeline.read(self.current)?;
        }
        let sizes = self.make_room(bodies)?;
        if sizes.is_empty() {
            return Ok(());
        }
        let (resumed, bytes) = (Instant::now(), sizes.iter().sum::<usize>() as u64);
        self.lane.timeline.mark(self.current, &self.lane.stream, Mark::Resumed)?;
        if !self.has_fixed_steps() {
            self.launch(Round::Gather, |script| script.gather())?;
        }
        self.queue_copies(bodies, &sizes)?;
        self.tally.bytes_downloaded += bytes;
        self.lane.timeline.mark(self.current, &self.lane.stream, Mark::Downloaded)?;
        self.lane.timeline.read_before(self.current, Mark::Resumed)?;
        self.waiter.expect_copy(resumed, bytes);
        self.waiter.until_idle(self.current, &self.lane.stream)?;
        self.lane.timeline.read(self.current)
    }

    /// Adds a body for each part. Returns the bytes that each still needs, or nothing if an early download holds them.
    fn make_room(&mut self, bodies: &mut Vec<Body>) -> Result<Vec<usize>, EncodeError> {
        let mut sizes = Vec::with_capacity(self.batch.parts.len());
        for (index, part) in self.batch.parts.iter().enumerate() {
            let packets = &self.batch.plan.packets[self.batch.plan.packets_of(&part.tiles)];
            let packet_lengths =
                self.buffers.mailbox.report::<u32>(self.buffers.mail, index, packets.len() as u32).to_vec();
            let gaps: usize = packets.iter().map(Packet::gap_bytes).sum();
            let bytes = gaps + packet_lengths.iter().map(|&length| length as usize).sum::<usize>();
            self.lane.likely_bytes = (bytes + bytes / 8).max(self.lane.likely_bytes - self.lane.likely_bytes / 32);

            let early = self.tally.early.take().filter(|early| early.bytes >= bytes);
            sizes.extend(early.is_none().then_some(bytes));
            let storage = early.map_or_else(|| self.storage_for(bytes), |early| Ok(early.storage))?;
            bodies.push(Body { storage, packet_lengths, steps: self.searches[index].steps().clone() });
        }
        Ok(sizes)
    }

    fn queue_copies(&mut self, bodies: &mut [Body], sizes: &[usize]) -> Result<(), EncodeError> {
        let (current, stream, headroom) = (self.current, &self.lane.stream, Body::headroom(&self.batch.plan));
        let mut copies = self.buffers.placed.parts.iter().zip(bodies).zip(sizes);
        let mut copy_all = || {
            copies.try_for_each(|((part, body), &bytes)| {
                stream.download(current, part.output, &mut (*body.storage).as_mut()[headroom..][..bytes])
            })
        };
        if self.batch.alone {
            return copy_all();
        }
        self.tally.barriers += 1;
        self.shared.downlink.take_turn(&self.shared.gpu, current, stream, copy_all)
    }
}

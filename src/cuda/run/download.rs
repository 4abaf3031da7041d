//! Brings a batch's packets into the buffers that go downstream.
//!
//! As a rule they are copied once the host has read their sizes. A lone batch saves that round trip: a kernel
//! writes them into chunks of a guessed size. Beside other batches, it would slow their kernels by more.

use std::time::Instant;

use super::Run;
use crate::codec::{Body, Packet, Storage};
use crate::cuda::abi::{self, UNIT};
use crate::cuda::driver::{Launch, Shape};
use crate::cuda::mailbox::Round;
use crate::cuda::output::Lent;
use crate::cuda::timeline::Mark;
use crate::engine::EncodeError;

/// These keep the link full.
const THREAD_BLOCKS: u32 = 4;
const THREADS: u32 = 256;

impl Run<'_> {
    /// The bytes of a chunk that are not for packets. The kernel writes whole units.
    fn margins(&self) -> usize {
        Body::headroom(&self.batch.plan) + Body::TAILROOM.next_multiple_of(UNIT as usize)
    }

    fn room_in(&self, chunk: &Lent) -> usize {
        chunk.as_ref().len() - self.margins()
    }

    fn chunk_for(&mut self, bytes: usize) -> Result<Option<Lent>, EncodeError> {
        self.shared.output.take(&self.shared.gpu, self.margins() + bytes, &mut self.tally.host.allocation)
    }

    /// Queues the kernel, for the parts that get a pinned chunk.
    pub(super) fn download_early(&mut self) -> Result<(), EncodeError> {
        let likely_bytes = self.shared.output.likely_bytes();
        if !self.is_alone() || !self.has_fixed_steps() || likely_bytes == 0 {
            return Ok(());
        }
        let mut launch = abi::DownloadLaunch::default();
        for (part, destination) in self.batch.parts.iter().zip(&mut launch.destinations) {
            let most_bytes = self.prepared.program.layout.span(&part.tiles).1.output as usize;
            let Some(chunk) = self.chunk_for(likely_bytes.min(most_bytes))? else { break };
            let address = chunk.address() + Body::headroom(&self.batch.plan) as u64;
            *destination = abi::Destination { address, chunks: self.room_in(&chunk) as u64 / UNIT };
            self.tally.early.push_back(chunk);
        }
        let parts = self.tally.early.len() as u32;
        if parts == 0 {
            return Ok(());
        }
        self.tally.dispatches += 1;
        let shape = Shape { grid: [THREAD_BLOCKS.div_ceil(parts), parts, 1], threads: THREADS, shared_bytes: 0 };
        let parameters = [bytemuck::bytes_of(&self.prepared.tables), bytemuck::bytes_of(&launch)];
        let kernel = self.prepared.program.kernels.download_output;
        self.lane.stream.launch(self.current, Launch { kernel, shape, parameters })?;
        self.lane.timeline.mark(self.current, &self.lane.stream, Mark::Downloaded)
    }

    /// Every part's packets are measured. Afterwards the stream is idle, and all marks are read.
    pub(super) fn download(&mut self, bodies: &mut Vec<Body>) -> Result<(), EncodeError> {
        let is_under_way = !self.tally.early.is_empty();
        let missing = self.make_room(bodies)?;
        let missing_bytes = missing.iter().sum::<usize>() as u64;
        if is_under_way {
            self.await_copy(self.lane.timeline.reached(), self.tally.bytes_downloaded - missing_bytes)?;
        }
        if missing_bytes == 0 {
            return Ok(());
        }
        let resumed = Instant::now();
        self.lane.timeline.mark(self.current, &self.lane.stream, Mark::Resumed)?;
        if !self.has_fixed_steps() {
            self.launch(Round::Gather, |script| script.gather())?;
        }
        self.queue_copies(bodies, &missing)?;
        self.lane.timeline.mark(self.current, &self.lane.stream, Mark::Downloaded)?;
        self.await_copy(resumed, missing_bytes)
    }

    fn queue_copies(&mut self, bodies: &mut [Body], sizes: &[usize]) -> Result<(), EncodeError> {
        let (current, stream, headroom) = (self.current, &self.lane.stream, Body::headroom(&self.batch.plan));
        let mut copies = self.prepared.placed.parts.iter().zip(bodies).zip(sizes).filter(|&(_, &bytes)| bytes > 0);
        let mut copy_all = || {
            copies.try_for_each(|((part, body), &bytes)| {
                stream.download(current, part.output, &mut (*body.storage).as_mut()[headroom..][..bytes])
            })
        };
        if self.is_alone() {
            return copy_all();
        }
        self.tally.barriers += 1;
        self.shared.downlink.take_turn(&self.shared.gpu, current, stream, copy_all)
    }

    fn await_copy(&mut self, began: Instant, bytes: u64) -> Result<(), EncodeError> {
        self.waiter.expect_copy(began, bytes);
        self.follow(None)
    }

    /// Adds a body for each part. Returns the bytes that each still needs: 0 where the kernel brings them.
    fn make_room(&mut self, bodies: &mut Vec<Body>) -> Result<Vec<usize>, EncodeError> {
        let mut missing = Vec::with_capacity(self.batch.parts.len());
        for (index, part) in self.batch.parts.iter().enumerate() {
            let packets = &self.batch.plan.packets[self.batch.plan.packets_of(&part.tiles)];
            let packet_lengths =
                self.prepared.mailbox.report::<u32>(self.buffers.mail, index, packets.len() as u32).to_vec();
            let gaps: usize = packets.iter().map(Packet::gap_bytes).sum();
            let bytes = gaps + packet_lengths.iter().map(|&length| length as usize).sum::<usize>();
            self.shared.output.note_size(bytes);
            self.tally.bytes_downloaded += bytes as u64;

            let early = self.tally.early.pop_front().filter(|chunk| self.room_in(chunk) >= bytes);
            missing.push(if early.is_some() { 0 } else { bytes });
            let storage: Box<dyn Storage> = match early.map_or_else(|| self.chunk_for(bytes), |held| Ok(Some(held)))? {
                Some(chunk) => Box::new(chunk),
                None => {
                    let began = Instant::now();
                    let ordinary = vec![0; self.margins() + bytes];
                    self.tally.host.allocation += began.elapsed();
                    Box::new(ordinary)
                }
            };
            bodies.push(Body { storage, packet_lengths, steps: self.searches[index].steps().clone() });
        }
        Ok(missing)
    }
}

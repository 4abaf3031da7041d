//! Brings a batch's packets into the buffers that go downstream.
//!
//! With fixed steps a kernel follows the others, and writes into chunks of a guessed size. What it
//! leaves is copied once the host has read the sizes.

use std::time::Instant;

use super::Run;
use crate::codec::{Body, Packet, Storage};
use crate::cuda::abi::{self, UNIT};
use crate::cuda::driver::{Launch, Shape};
use crate::cuda::mailbox::Round;
use crate::cuda::output::Lent;
use crate::cuda::timeline::Mark;
use crate::engine::EncodeError;

/// These keep the link full, and leave the other multiprocessors to other batches.
const THREAD_BLOCKS: u32 = 4;
const THREADS: u32 = 256;
/// The kernel slows other batches' kernels. Up to this size, a copy for each part costs more.
const SMALL_PART_BYTES: usize = 512 << 10;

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

    fn in_turn(&mut self, queue: impl FnOnce(&Self) -> Result<(), EncodeError>) -> Result<(), EncodeError> {
        if self.batch.alone {
            queue(self)?;
        } else {
            self.tally.barriers += 1;
            self.shared.downlink.take_turn(&self.shared.gpu, self.current, &self.lane.stream, || queue(self))?;
        }
        self.lane.timeline.mark(self.current, &self.lane.stream, Mark::Downloaded)
    }

    /// Queues the kernel, for the parts that get a pinned chunk.
    pub(super) fn download_early(&mut self) -> Result<(), EncodeError> {
        let pays = |&bytes: &usize| self.has_fixed_steps() && (self.batch.alone || bytes <= SMALL_PART_BYTES);
        let Some(likely_bytes) = self.shared.output.likely_bytes().filter(pays) else {
            return Ok(());
        };
        let mut launch = abi::DownloadLaunch::default();
        for (part, destination) in self.batch.parts.iter().zip(&mut launch.destinations) {
            let most_bytes = self.program.layout.span(&part.tiles).1.output as usize;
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
        self.in_turn(|run| {
            let shape = Shape { grid: [THREAD_BLOCKS.div_ceil(parts), parts, 1], threads: THREADS, shared_bytes: 0 };
            let parameters = [bytemuck::bytes_of(&run.buffers.tables), bytemuck::bytes_of(&launch)];
            let kernel = run.program.kernels.download_packets;
            run.lane.stream.launch_urgently(run.current, Launch { kernel, shape, parameters })
        })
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
        self.in_turn(|run| {
            let copies = run.buffers.placed.parts.iter().zip(bodies).zip(missing).filter(|&(_, bytes)| bytes > 0);
            copies.into_iter().try_for_each(|((part, body), bytes)| {
                let room = &mut (*body.storage).as_mut()[Body::headroom(&run.batch.plan)..][..bytes];
                run.lane.stream.download(run.current, part.output, room)
            })
        })?;
        self.await_copy(resumed, missing_bytes)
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
                self.buffers.mailbox.report::<u32>(self.buffers.mail, index, packets.len() as u32).to_vec();
            let gaps: usize = packets.iter().map(Packet::gap_bytes).sum();
            let bytes = gaps + packet_lengths.iter().map(|&length| length as usize).sum::<usize>();
            self.shared.output.note_size(bytes);
            self.tally.bytes_downloaded += bytes as u64;

            let early = self.tally.early.pop_front().filter(|chunk| self.room_in(chunk) >= bytes);
            missing.push(if early.is_some() { 0 } else { bytes });
            let storage: Box<dyn Storage> = match early.map_or_else(|| self.chunk_for(bytes), |held| Ok(Some(held)))? {
                Some(chunk) => Box::new(chunk),
                None => Box::new(vec![0; self.margins() + bytes]),
            };
            bodies.push(Body { storage, packet_lengths, steps: self.searches[index].steps().clone() });
        }
        Ok(missing)
    }
}

//! From the workers' segments to each part's body.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::segments::Segments;
use crate::codec::encode::{Body, EncodePlan, Steps};
use crate::codec::syntax::PacketWriter;
use crate::cpu::buffers::BufferPool;
use crate::error::Error;
use crate::task::encode::{Batch, Part};
use crate::workers::lock;

/// Copying this much takes longer than waking a worker.
const BYTES_PER_COPY: usize = 256 << 10;

pub struct Packetiser<'a> {
    pub workers: &'a ThreadPool,
    /// How many workers may copy beside the calling thread.
    pub helpers: usize,
    pub output_pool: &'a Arc<BufferPool>,
    /// The time of those workers, summed.
    pub helper_time: Mutex<Duration>,
}

impl Packetiser<'_> {
    /// A body for each part that has `steps`, without its errors and its thumbnail.
    pub fn bodies<'s>(
        &self,
        batch: &Batch,
        steps: &[Option<Arc<Steps>>],
        coded: impl Iterator<Item = &'s Segments>,
    ) -> Result<Vec<Option<Body>>, Error> {
        let blocks: Vec<_> = batch.parts.iter().map(|part| batch.plan.blocks_of(&part.tiles)).collect();
        let mut segments: Vec<Vec<&[u8]>> = blocks.iter().map(|blocks| vec![&[][..]; blocks.len()]).collect();
        for (part, block, bytes) in coded.flat_map(Segments::iter) {
            segments[part][block - blocks[part].start] = bytes;
        }
        batch
            .parts
            .iter()
            .zip(steps)
            .zip(segments)
            .map(|((part, steps), segments)| {
                steps.as_ref().map(|steps| self.body(&batch.plan, part, steps, &segments)).transpose()
            })
            .collect()
    }

    fn body(&self, plan: &EncodePlan, part: &Part, steps: &Arc<Steps>, segments: &[&[u8]]) -> Result<Body, Error> {
        let (packets, first_block) = (&plan.packets[plan.packets_of(&part.tiles)], plan.blocks_of(&part.tiles).start);
        let lengths: Vec<_> = segments.iter().map(|segment| segment.len() as u32).collect();
        let (mut headers, mut writer) = (Vec::new(), PacketWriter::default());
        let (mut header_ranges, mut packet_lengths) = (Vec::new(), Vec::new());
        for packet in packets {
            // The gap for a tile-part's header is copied as part of its first packet's header.
            let (start, gap) = (headers.len(), packet.gap_bytes());
            let lengths = &lengths[packet.blocks.start - first_block..packet.blocks.end - first_block];
            headers.resize(start + gap, 0);
            let grids = plan.grids[packet.grids.clone()].iter().map(|grid| {
                let first = &plan.blocks[grid.first_block];
                (grid.size, steps.band(first.component.into(), first.band).bit_planes - 1)
            });
            writer.write(&mut headers, grids, lengths);
            packet_lengths.push((headers.len() - start - gap) as u32 + lengths.iter().sum::<u32>());
            header_ranges.push(start..headers.len());
        }

        let mut pieces = Vec::with_capacity(packets.len() + segments.len());
        for (packet, header) in packets.iter().zip(header_ranges) {
            pieces.push(&headers[header]);
            let own = &segments[packet.blocks.start - first_block..packet.blocks.end - first_block];
            pieces.extend(own.iter().filter(|segment| !segment.is_empty()));
        }
        let (headroom, bytes) = (Body::headroom(plan), pieces.iter().map(|piece| piece.len()).sum::<usize>());
        let mut storage = self.output_pool.take(headroom + bytes + Body::TAILROOM)?;
        self.concatenate(&pieces, &mut storage.as_mut()[headroom..]);
        Ok(Body {
            storage: Box::new(storage),
            packet_lengths,
            steps: steps.clone(),
            errors: Vec::new(),
            thumbnail: Vec::new(),
        })
    }

    fn concatenate(&self, mut pieces: &[&[u8]], mut out: &mut [u8]) {
        let mut copies = Vec::new();
        while !pieces.is_empty() {
            let (mut count, mut bytes) = (0, 0);
            while count < pieces.len() && bytes < BYTES_PER_COPY {
                (count, bytes) = (count + 1, bytes + pieces[count].len());
            }
            copies.extend(pieces.split_off(..count).zip(out.split_off_mut(..bytes)));
        }
        let helpers = self.helpers.min(copies.len() / 2);
        let copies = Mutex::new(copies.into_iter());
        let copy_all = || {
            for (pieces, mut out) in std::iter::from_fn(|| lock(&copies).next()) {
                for piece in pieces {
                    let rest;
                    (rest, out) = out.split_at_mut(piece.len());
                    rest.copy_from_slice(piece);
                }
            }
        };
        self.workers.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| {
                    let start = Instant::now();
                    copy_all();
                    *lock(&self.helper_time) += start.elapsed();
                });
            }
            copy_all();
        });
    }
}

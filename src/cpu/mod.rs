//! The CPU back end.

mod header;
mod plain;

use std::time::Instant;

use crate::codec::{Body, Plan, TILE_PART_HEADER_BYTES};
use crate::engine::{Backend, Batch, EncodeError, Encoded, HostTimes, Measurements, MemoryUse, Part, Slot};
use crate::metrics::{Stage, StageTimes};

pub struct CpuBackend {
    threads: usize,
}

impl CpuBackend {
    /// `threads` is the most workers that all its slots together keep busy. 0 is all of the pool's.
    pub fn new(threads: usize) -> CpuBackend {
        CpuBackend { threads }
    }
}

impl Backend for CpuBackend {
    fn name(&self) -> &'static str {
        "cpu"
    }

    fn device(&self) -> String {
        format!("CPU, threads={}", self.threads)
    }

    fn bytes_per_tile(&self, plan: &Plan) -> u64 {
        2 * (plan.samples_of(&(0..1)) * plan.precision().bytes()) as u64
    }

    fn samples_to_fill(&self) -> usize {
        1 << 20
    }

    fn memory_use(&self) -> MemoryUse {
        MemoryUse::default()
    }

    fn new_slot(&self) -> Result<Box<dyn Slot>, EncodeError> {
        Ok(Box::new(CpuSlot))
    }
}

struct CpuSlot;

impl Slot for CpuSlot {
    fn encode(&mut self, batch: &Batch) -> Result<Encoded, EncodeError> {
        let start = Instant::now();
        let bodies = batch.parts.iter().map(|part| body(&batch.plan, part)).collect::<Result<_, _>>()?;
        let end = Instant::now();
        let mut stages = StageTimes::default();
        stages[Stage::Packetize] = end - start;
        let measurements = Measurements {
            submit: start,
            start,
            end,
            stages,
            fused_stages: "deinterleave+mct+dwt+quantize+ht-encode+packetize",
            timed_on_gpu: false,
            host: HostTimes::default(),
            dispatches: 0,
            barriers: 0,
            bytes_uploaded: 0,
            bytes_downloaded: 0,
            cache_hit: false,
        };
        Ok(Encoded { bodies, measurements })
    }
}

fn body(plan: &Plan, part: &Part) -> Result<Body, EncodeError> {
    let planes = part.pixels.on_host()?;
    let (mut out, mut packet_lengths) = (vec![0; Body::headroom(plan)], Vec::new());
    for tile in &plan.tiles[part.tiles.clone()] {
        let segments = plain::code_tile(plan, &part.steps, &planes, tile);
        for packet in &plan.packets[tile.packets.clone()] {
            out.resize(out.len() + if packet.starts_tile_part { TILE_PART_HEADER_BYTES } else { 0 }, 0);
            let start = out.len();
            let segments = &segments[packet.blocks.start - tile.blocks.start..][..packet.blocks.len()];
            let lengths: Vec<_> = segments.iter().map(|segment| segment.len() as u32).collect();
            header::write(&mut out, &mut Default::default(), plan, &part.steps, packet, &lengths);
            out.extend(segments.iter().flatten());
            packet_lengths.push((out.len() - start) as u32);
        }
    }
    out.extend([0; Body::TAILROOM]);
    Ok(Body { storage: Box::new(out), packet_lengths })
}

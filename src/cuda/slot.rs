//! One batch's way through the GPU: upload, kernels, sizes, download.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::driver::{Current, DeviceBuffer, Event, Pinned, Stream};
use super::launches::Launches;
use super::program::{Blob, Program};
use super::timeline::{Mark, Timeline};
use super::upload::{Transfer, Window, stage_and_upload};
use super::wait::Waiter;
use super::workspace::Arena;
use super::{Shared, abi};
use crate::codec::{Body, Steps, TILE_PART_HEADER_BYTES};
use crate::engine::{Batch, EncodeError, Encoded, HostTimes, Measurements, MemoryUse, Slot};

/// No PCIe link is faster, so an upload takes at least this long.
const FASTEST_LINK_BYTES_A_SECOND: f64 = 60e9;

pub struct CudaSlot {
    shared: Arc<Shared>,
    stream: Stream,
    timeline: Timeline,
    upstream: Event,
    workspace: Option<DeviceBuffer>,
    staging: Option<Pinned>,
    /// Where the GPU writes the packets' lengths.
    report: Option<Pinned>,
    /// What `shared` has been told that this slot holds.
    counted: MemoryUse,
}

/// A batch, placed in the workspace.
#[derive(Default)]
struct Placed<'a> {
    parts: Vec<abi::Part>,
    pinned: Vec<Transfer<'a>>,
    pageable: Vec<Transfer<'a>>,
    /// Those that may still be writing the input.
    upstream_streams: Vec<usize>,
    /// The parts and their bands, for `description_address`.
    description: Blob,
    description_address: u64,
    tables: abi::Tables,
    end: u64,
}

/// What is counted along the way.
#[derive(Default)]
struct Tally {
    host: HostTimes,
    allocated: bool,
    dispatches: u64,
    bytes_downloaded: u64,
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}

impl Tally {
    /// Makes `buffer` hold at least `bytes`. The old one goes first, so that both are never held.
    fn grow<'a, T>(
        &mut self,
        buffer: &'a mut Option<T>,
        is_enough: impl Fn(&T) -> bool,
        allocate: impl FnOnce() -> Result<T, EncodeError>,
    ) -> Result<&'a mut T, EncodeError> {
        let kept = buffer.take().filter(is_enough);
        self.allocated |= kept.is_none();
        Ok(buffer.insert(kept.map_or_else(|| timed(&mut self.host.allocation, allocate), Ok)?))
    }
}

impl CudaSlot {
    pub fn new(shared: Arc<Shared>) -> Result<CudaSlot, EncodeError> {
        let gpu = &shared.gpu;
        let (stream, timeline, upstream) = (Stream::new(gpu)?, Timeline::new(gpu)?, Event::new(gpu, false)?);
        let (workspace, staging, report, counted) = Default::default();
        Ok(CudaSlot { shared, stream, timeline, upstream, workspace, staging, report, counted })
    }

    /// `bodies` belongs to the caller, so that it outlives downloads that a failure leaves running.
    fn run(&mut self, current: &Current, batch: &Batch, bodies: &mut Vec<Body>) -> Result<Measurements, EncodeError> {
        let (shared, mut tally) = (self.shared.clone(), Tally::default());
        let (program, was_built) = timed(&mut tally.host.table_building, || shared.program(&self.stream, batch))?;
        let placed = self.place(current, batch, &program, &mut tally)?;
        let mut waiter = Waiter::new(&shared.gpu, batch.alone);

        let submit = Instant::now();
        self.upload(current, &placed, &mut tally)?;
        let launching = Instant::now();
        self.launch(current, batch, &program, &placed, &mut tally)?;
        tally.host.launching = launching.elapsed();
        let bytes_uploaded = placed.pinned.iter().chain(&placed.pageable).map(|transfer| transfer.size() as u64).sum();
        waiter.sleep_until(submit + Duration::from_secs_f64(bytes_uploaded as f64 / FASTEST_LINK_BYTES_A_SECOND));
        waiter.until_idle(current, &self.stream)?;

        self.download(current, batch, &placed, bodies, &mut tally)?;
        let mut cycles = batch.profile_stages.then(abi::Cycles::default);
        if let Some(cycles) = &mut cycles {
            self.stream.download(current, placed.tables.cycles, bytemuck::bytes_of_mut(cycles))?;
        }
        waiter.until_idle(current, &self.stream)?;
        let times = self.timeline.times(current, cycles)?;
        Ok(Measurements {
            submit,
            start: times.start,
            end: times.end,
            stages: times.stages,
            fused_stages: if batch.profile_stages { "" } else { "deinterleave+mct+dwt,quantize+ht-encode" },
            timed_on_gpu: true,
            host: HostTimes { waiting: waiter.waited, ..tally.host },
            dispatches: tally.dispatches,
            barriers: placed.upstream_streams.len() as u64,
            bytes_uploaded,
            bytes_downloaded: tally.bytes_downloaded,
            cache_hit: !was_built && !tally.allocated,
        })
    }

    fn place<'a>(
        &mut self,
        current: &Current,
        batch: &'a Batch,
        program: &Program,
        tally: &mut Tally,
    ) -> Result<Placed<'a>, EncodeError> {
        let gpu = &self.shared.gpu;
        let report_bytes = batch.parts.iter().map(|part| 4 * batch.plan.packets_of(&part.tiles).len()).sum::<usize>();
        let allocate = || gpu.alloc_pinned(report_bytes.next_multiple_of(4096));
        let report = tally.grow(&mut self.report, |report| report.as_ref().len() >= report_bytes, allocate)?.address();

        let base = self.workspace.as_ref().map_or(0, DeviceBuffer::address);
        let placed = Placed::new(current, batch, program, base, report)?;
        let bytes = (placed.end - base) as usize;
        let workspace =
            tally.grow(&mut self.workspace, |held| held.bytes() >= bytes, || DeviceBuffer::new(gpu, bytes))?;
        if workspace.address() == base {
            Ok(placed)
        } else {
            Placed::new(current, batch, program, workspace.address(), report)
        }
    }

    fn upload(&mut self, current: &Current, placed: &Placed, tally: &mut Tally) -> Result<(), EncodeError> {
        let (gpu, stream) = (&self.shared.gpu, &self.stream);
        stream.upload(current, &placed.description.0, placed.description_address)?;
        self.timeline.mark(current, stream, Mark::Start)?;
        for &other in &placed.upstream_streams {
            stream.follow(current, other, &self.upstream)?;
        }
        for transfer in &placed.pinned {
            stream.upload_rows(current, transfer.rows, transfer.address, transfer.pitch)?;
        }
        if !placed.pageable.is_empty() {
            let bytes = placed.pageable.iter().map(Transfer::size).sum();
            let staging =
                tally.grow(&mut self.staging, |held| held.as_ref().len() >= bytes, || gpu.alloc_pinned(bytes))?;
            let stage = || stage_and_upload(gpu, stream, &placed.pageable, staging.as_mut(), self.shared.threads);
            timed(&mut tally.host.staging, stage)?;
        }
        self.timeline.mark(current, stream, Mark::Uploaded)
    }

    fn launch(
        &mut self,
        current: &Current,
        batch: &Batch,
        program: &Program,
        placed: &Placed,
        tally: &mut Tally,
    ) -> Result<(), EncodeError> {
        let (stream, multiprocessors) = (&self.stream, self.shared.gpu.multiprocessors());
        let (plan, tables, parts) = (&batch.plan, placed.tables, &placed.parts);
        let mut launches = Launches { current, stream, plan, program, tables, parts, multiprocessors, count: 0 };
        for level in 0..program.layout.level_shapes.len() {
            launches.wavelet_level(level)?;
            if level == 0 && batch.profile_stages {
                self.timeline.mark(current, stream, Mark::FirstLevel)?;
            }
        }
        self.timeline.mark(current, stream, Mark::Transformed)?;
        launches.code_blocks()?;
        self.timeline.mark(current, stream, Mark::Coded)?;
        launches.measure_packets()?;
        launches.gather_packets()?;
        tally.dispatches = launches.count;
        self.timeline.mark(current, stream, Mark::Gathered)
    }

    fn download(
        &mut self,
        current: &Current,
        batch: &Batch,
        placed: &Placed,
        bodies: &mut Vec<Body>,
        tally: &mut Tally,
    ) -> Result<(), EncodeError> {
        let mut report: &[u32] = self.report.as_ref().map_or(&[], |report| bytemuck::cast_slice(report.as_ref()));
        let headroom = Body::headroom(&batch.plan);
        self.timeline.mark(current, &self.stream, Mark::Downloading)?;
        for (part, placed) in batch.parts.iter().zip(&placed.parts) {
            let packets = &batch.plan.packets[batch.plan.packets_of(&part.tiles)];
            let packet_lengths = report.split_off(..packets.len()).expect("the report holds every packet").to_vec();
            let gaps = packets.iter().filter(|packet| packet.starts_tile_part).count() * TILE_PART_HEADER_BYTES;
            let bytes = gaps + packet_lengths.iter().map(|&length| length as usize).sum::<usize>();
            let take = || self.shared.output.take(&self.shared.gpu, headroom + bytes + Body::TAILROOM);
            let (mut storage, was_pooled) = timed(&mut tally.host.allocation, take)?;
            self.stream.download(current, placed.output, &mut (*storage).as_mut()[headroom..][..bytes])?;
            bodies.push(Body { storage, packet_lengths });
            tally.allocated |= !was_pooled;
            tally.bytes_downloaded += bytes as u64;
        }
        self.timeline.mark(current, &self.stream, Mark::End)
    }

    fn recount(&mut self, held: MemoryUse) {
        let before = std::mem::replace(&mut self.counted, held);
        self.shared.device_bytes.fetch_add(held.device.wrapping_sub(before.device), Ordering::Relaxed);
        self.shared.host_bytes.fetch_add(held.host.wrapping_sub(before.host), Ordering::Relaxed);
    }
}

impl<'a> Placed<'a> {
    /// For a workspace at `base`, and a report at `report`.
    fn new(
        current: &Current,
        batch: &'a Batch,
        program: &Program,
        base: u64,
        mut report: u64,
    ) -> Result<Placed<'a>, EncodeError> {
        let (mut arena, mut placed) = (Arena { end: base }, Placed::default());
        let mut last_steps: Option<(&Arc<Steps>, u64)> = None;
        for part in &batch.parts {
            let mut entry = arena.take_part(&batch.plan, &program.layout, &part.tiles);
            entry.report = report;
            report += 4 * u64::from(entry.packets);
            let same_steps = last_steps.filter(|(steps, _)| Arc::ptr_eq(steps, &part.steps));
            (_, entry.bands) = *last_steps
                .insert(same_steps.unwrap_or_else(|| (&part.steps, placed.description.push(&bands(&part.steps)))));

            if let Some(planes) = part.pixels.on_device() {
                (entry.planes, entry.strides) = (planes.addresses, planes.strides.map(|stride| stride as u32));
                if !placed.upstream_streams.contains(&planes.stream) {
                    placed.upstream_streams.push(planes.stream);
                }
            } else {
                for (index, plane) in
                    part.pixels.on_host()?.into_iter().enumerate().take(batch.plan.format.plane_count())
                {
                    let window = Window::new(&batch.plan, &part.tiles, index);
                    let transfer = Transfer {
                        rows: window.of(plane),
                        address: arena.take(window.size() as u64),
                        pitch: window.pitch(),
                    };
                    (entry.planes[index], entry.strides[index]) =
                        (window.plane_origin(transfer.address), transfer.pitch as u32);
                    if current.is_pinned(transfer.rows.bytes) { &mut placed.pinned } else { &mut placed.pageable }
                        .push(transfer);
                }
            }
            placed.parts.push(entry);
        }
        let address = arena.end;
        placed.parts.iter_mut().for_each(|part| part.bands += address);
        let parts = address + placed.description.push(&placed.parts);
        let cycles = address + placed.description.push(&[abi::Cycles::default()]);
        let end = address + placed.description.0.len() as u64;
        Ok(Placed {
            description_address: address,
            tables: abi::Tables { parts, cycles, ..program.tables },
            end,
            ..placed
        })
    }
}

fn bands(steps: &Steps) -> Vec<abi::Band> {
    let bands = steps.components.iter().flatten();
    bands.map(|band| abi::Band { quantiser: band.quantiser, missing_planes: band.bit_planes - 1 }).collect()
}

impl Slot for CudaSlot {
    fn encode(&mut self, batch: &Batch) -> Result<Encoded, EncodeError> {
        let gpu = self.shared.gpu.clone();
        let (current, mut bodies) = (gpu.enter()?, Vec::with_capacity(batch.parts.len()));
        let outcome = self.run(&current, batch, &mut bodies);
        // Copies may still be running, from the caller's frames and into `bodies`.
        if outcome.is_err() && !gpu.is_hung() {
            Waiter::new(&gpu, false).until_idle(&current, &self.stream).ok();
        }
        let host = [&self.staging, &self.report].into_iter().flatten().map(|pinned| pinned.as_ref().len() as u64).sum();
        self.recount(MemoryUse { device: self.workspace.as_ref().map_or(0, |held| held.bytes() as u64), host });
        Ok(Encoded { measurements: outcome?, bodies })
    }
}

impl Drop for CudaSlot {
    fn drop(&mut self) {
        self.recount(MemoryUse::default());
    }
}

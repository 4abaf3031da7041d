//! One batch's way through the GPU: upload, kernels, sizes, download.
//!
//! With fixed steps one script does it all. Rate control goes back and forth, with a script for each trial.

use std::time::{Duration, Instant};

use super::driver::{Current, Event, Pinned, Stream};
use super::graphs::Graphs;
use super::mailbox::Mailbox;
use super::program::Program;
use super::script::{Script, ScriptWriter};
use super::timeline::{Mark, Timeline};
use super::upload::stage_and_upload;
use super::wait::Waiter;
use super::workspace::Placed;
use super::{Shared, abi};
use crate::codec::rate::{StepSearch, Trial};
use crate::codec::{Body, Quantisation, TILE_PART_HEADER_BYTES};
use crate::engine::{Batch, EncodeError, HostTimes, Measurements};

/// No PCIe link is faster, so an upload takes at least this long.
const FASTEST_LINK_BYTES_A_SECOND: f64 = 60e9;

/// What a slot queues its work with.
pub struct Lane {
    pub graphs: Graphs,
    pub stream: Stream,
    pub timeline: Timeline,
    pub upstream: Event,
}

/// The memory that a batch has been given.
pub struct Buffers<'a> {
    pub placed: Placed<'a>,
    pub tables: abi::Tables,
    pub mailbox: Mailbox,
    pub mail: &'a mut Pinned,
    pub staging: &'a mut [u8],
}

pub struct Run<'a> {
    shared: &'a Shared,
    current: &'a Current,
    lane: &'a mut Lane,
    batch: &'a Batch,
    program: &'a Program,
    buffers: Buffers<'a>,
    searches: Vec<StepSearch<'a>>,
    waiter: Waiter<'a>,
    host: HostTimes,
    dispatches: u64,
}

impl<'a> Run<'a> {
    pub fn new(
        shared: &'a Shared,
        current: &'a Current,
        lane: &'a mut Lane,
        batch: &'a Batch,
        program: &'a Program,
        buffers: Buffers<'a>,
        host: HostTimes,
    ) -> Run<'a> {
        let searches = batch.parts.iter().map(|part| StepSearch::new(&batch.plan, &part.quantisation)).collect();
        let waiter = Waiter::new(&shared.gpu, batch.alone);
        Run { shared, current, lane, batch, program, buffers, searches, waiter, host, dispatches: 0 }
    }

    pub fn complete(mut self, bodies: &mut Vec<Body>) -> Result<Measurements, EncodeError> {
        let (submit, bytes_uploaded) = (Instant::now(), self.buffers.placed.bytes_uploaded());
        self.upload()?;
        self.waiter.not_before = submit + Duration::from_secs_f64(bytes_uploaded as f64 / FASTEST_LINK_BYTES_A_SECOND);
        if self.batch.parts.iter().all(|part| matches!(part.quantisation, Quantisation::Fixed(_))) {
            self.code_at_once()?;
        } else {
            self.search()?;
        }
        let bytes_downloaded = self.download(bodies)?;
        let mut cycles = self.batch.profile_stages.then(abi::Cycles::default);
        if let Some(cycles) = &mut cycles {
            self.lane.stream.download(self.current, self.buffers.tables.cycles, bytemuck::bytes_of_mut(cycles))?;
        }
        self.waiter.until_idle(self.current, &self.lane.stream)?;
        self.lane.timeline.read(self.current)?;
        let times = self.lane.timeline.times(cycles);
        Ok(Measurements {
            submit,
            start: times.start,
            end: times.end,
            stages: times.stages,
            rate_control: times.sampling,
            fused_stages: if self.batch.profile_stages { "" } else { "deinterleave+mct+dwt,quantize+ht-encode" },
            timed_on_gpu: true,
            host: HostTimes { waiting: self.waiter.waited, ..self.host },
            dispatches: self.dispatches,
            barriers: self.buffers.placed.upstream_streams.len() as u64,
            bytes_uploaded: bytes_uploaded as u64,
            bytes_downloaded,
            cache_hit: self.host.table_building.is_zero() && self.host.allocation.is_zero(),
        })
    }

    fn upload(&mut self) -> Result<(), EncodeError> {
        let (current, Lane { stream, timeline, upstream, .. }) = (self.current, &mut *self.lane);
        let Buffers { placed, staging, tables, .. } = &mut self.buffers;
        if self.batch.profile_stages {
            stream.upload(current, bytemuck::bytes_of(&abi::Cycles::default()), tables.cycles)?;
        }
        for &other in &placed.upstream_streams {
            stream.follow(current, other, upstream)?;
        }
        timeline.mark(current, stream, Mark::Start)?;
        for transfer in &placed.pinned {
            stream.upload_rows(current, transfer.rows, transfer.address, transfer.pitch)?;
        }
        if !placed.pageable.is_empty() {
            let began = Instant::now();
            stage_and_upload(&self.shared.gpu, stream, &placed.pageable, staging, self.shared.threads)?;
            self.host.staging = began.elapsed();
        }
        if placed.bytes_uploaded() > 0 { timeline.mark(current, stream, Mark::Uploaded) } else { Ok(()) }
    }

    /// Launches a script for the parts whose next trial is `wanted`.
    fn launch(
        &mut self,
        wanted: impl Fn(Option<Trial>) -> bool,
        write: impl FnOnce(&mut ScriptWriter),
    ) -> Result<(), EncodeError> {
        let (began, gpu, Buffers { placed, tables, mailbox, mail, .. }) =
            (Instant::now(), &self.shared.gpu, &mut self.buffers);
        let (parts, copy) = mailbox.describe(mail, tables.parts, &placed.parts, &self.searches, wanted);
        let (plan, program, multiprocessors) = (&self.batch.plan, self.program, gpu.multiprocessors());
        let script = Script { tables: *tables, steps: Vec::new() };
        let mut writer = ScriptWriter { plan, program, parts: &parts, multiprocessors, script };
        writer.fetch_description(copy);
        writer.mark(Mark::Described);
        write(&mut writer);
        let Lane { graphs, stream, timeline, .. } = &mut *self.lane;
        self.dispatches += graphs.launch(gpu, self.current, stream, timeline, writer.script)?;
        self.host.launching += began.elapsed();
        Ok(())
    }

    fn code_at_once(&mut self) -> Result<(), EncodeError> {
        let profiles = self.batch.profile_stages;
        self.launch(
            |_| true,
            |script| {
                script.transform(profiles);
                script.code();
                script.gather();
                script.mark(Mark::Packetized);
            },
        )?;
        self.waiter.until_idle(self.current, &self.lane.stream)?;
        self.lane.timeline.mark(self.current, &self.lane.stream, Mark::Resumed)
    }

    /// All parts finish their sampling before any is coded, so that each launch serves the whole batch.
    fn search(&mut self) -> Result<(), EncodeError> {
        let is_sample = |trial: Option<Trial>| matches!(trial, Some(Trial::Sample { .. }));
        let mut transform = Some(self.batch.profile_stages);
        while self.searches.iter().any(|search| search.trial().is_some()) {
            let samples = self.searches.iter().any(|search| is_sample(search.trial()));
            let wanted = |trial: Option<Trial>| trial.is_some() && is_sample(trial) == samples;
            self.launch(wanted, |script| {
                transform.take().into_iter().for_each(|profiles| script.transform(profiles));
                if samples {
                    script.sample();
                } else {
                    script.code();
                    script.mark(Mark::Packetized);
                }
            })?;
            self.waiter.until_idle(self.current, &self.lane.stream)?;
            self.lane.timeline.read(self.current)?;
            let Buffers { placed, mailbox, mail, .. } = &self.buffers;
            for (index, (search, part)) in self.searches.iter_mut().zip(&placed.parts).enumerate() {
                match wanted(search.trial()) {
                    true if samples => search.sampled(mailbox.report(mail, index, part.blocks)),
                    true => search.coded(mailbox.report(mail, index, part.packets)),
                    false => {}
                }
            }
        }
        self.launch(
            |_| true,
            |script| {
                script.gather();
                script.mark(Mark::Packetized);
            },
        )
    }

    /// Returns the bytes.
    fn download(&mut self, bodies: &mut Vec<Body>) -> Result<u64, EncodeError> {
        let (plan, Buffers { placed, mailbox, mail, .. }) = (&self.batch.plan, &self.buffers);
        let (headroom, mut total) = (Body::headroom(plan), 0);
        for (index, (part, search)) in placed.parts.iter().zip(&self.searches).enumerate() {
            let packet_lengths = mailbox.report::<u32>(mail, index, part.packets).to_vec();
            let packets = plan.packets[part.first_packet as usize..].iter().zip(&packet_lengths);
            let bytes = packets
                .map(|(packet, &length)| {
                    usize::from(packet.starts_tile_part) * TILE_PART_HEADER_BYTES + length as usize
                })
                .sum::<usize>();
            let mut storage = self.shared.output.take(
                &self.shared.gpu,
                headroom + bytes + Body::TAILROOM,
                &mut self.host.allocation,
            )?;
            self.lane.stream.download(self.current, part.output, &mut (*storage).as_mut()[headroom..][..bytes])?;
            bodies.push(Body { storage, packet_lengths, steps: search.steps().clone() });
            total += bytes as u64;
        }
        self.lane.timeline.mark(self.current, &self.lane.stream, Mark::Downloaded)?;
        Ok(total)
    }
}

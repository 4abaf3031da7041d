//! One batch's way through the GPU: upload, kernels, sizes, download.
//!
//! With fixed steps one script does it all. Rate control goes back and forth, with a script for each trial.

mod download;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::driver::{Current, Event, Pinned, Stream};
use super::forecast::Forecast;
use super::gate::Pass;
use super::graphs::Graphs;
use super::mailbox::{Mailbox, Round};
use super::output::Lent;
use super::program::Program;
use super::script::{Script, ScriptWriter};
use super::staging::{stage_and_upload, unpack};
use super::timeline::{Mark, Timeline};
use super::upload::{fetch_a_share, upload_pinned};
use super::wait::Waiter;
use super::workspace::{Inputs, Placed};
use super::{Shared, abi};
use crate::codec::Body;
use crate::codec::rate::StepSearch;
use crate::engine::{Batch, Cost, EncodeError, HostTimes};

/// What a slot queues its work with.
pub struct Lane {
    pub graphs: Graphs,
    pub forecast: Forecast,
    pub stream: Stream,
    pub timeline: Timeline,
    pub upstream: Event,
}

/// A batch's program, and where its memory lies.
pub struct Prepared {
    pub program: Arc<Program>,
    pub placed: Placed,
    pub tables: abi::Tables,
    pub mailbox: Mailbox,
}

pub struct Buffers<'a> {
    /// Empty once the batch is under way.
    pub inputs: Inputs<'a>,
    pub mail: &'a mut Pinned,
    pub staging: &'a mut [u8],
}

/// What has been counted of a batch, from the call that starts it to the one that completes it.
#[derive(Default)]
pub struct Tally {
    pub host: HostTimes,
    dispatches: u64,
    barriers: u64,
    bytes_downloaded: u64,
    /// The chunks that a kernel downloads the first parts into.
    early: VecDeque<Lent>,
    pass: Option<Pass>,
    /// From the batch's first call to the driver until it was under way.
    starting: Option<Range<Instant>>,
}

impl Tally {
    pub fn is_under_way(&self) -> bool {
        self.starting.is_some()
    }
}

pub struct Run<'a> {
    shared: &'a Shared,
    current: &'a Current,
    lane: &'a mut Lane,
    batch: &'a Batch,
    prepared: &'a Prepared,
    buffers: Buffers<'a>,
    searches: Vec<StepSearch<'a>>,
    waiter: Waiter<'a>,
    tally: &'a mut Tally,
}

impl<'a> Run<'a> {
    pub fn new(
        shared: &'a Shared,
        current: &'a Current,
        lane: &'a mut Lane,
        batch: &'a Batch,
        prepared: &'a Prepared,
        buffers: Buffers<'a>,
        tally: &'a mut Tally,
    ) -> Run<'a> {
        let searches = batch.parts.iter().map(|part| StepSearch::new(&batch.plan, &part.quantisation)).collect();
        let waiter = Waiter::new(&shared.gpu, shared.slots.load(Relaxed) == 1);
        Run { shared, current, lane, batch, prepared, buffers, searches, waiter, tally }
    }

    fn has_fixed_steps(&self) -> bool {
        self.batch.parts.iter().all(|part| part.quantisation.fixed().is_some())
    }

    fn is_alone(&self) -> bool {
        self.shared.slots.load(Relaxed) == 1
    }

    /// Queues the upload and the first script, unless that has been done. Returns when it was.
    fn start(&mut self) -> Result<Range<Instant>, EncodeError> {
        if let Some(starting) = &self.tally.starting {
            return Ok(starting.clone());
        }
        // A lone batch may be on the streaming thread, which must not wait.
        if !self.is_alone() && self.prepared.placed.bytes_uploaded > 0 {
            self.tally.pass = Some(self.shared.gate.enter(self.shared.slots.load(Relaxed)));
        }
        let submit = Instant::now();
        self.upload()?;
        let (profiles, has_fixed_steps, samples) =
            (self.batch.profile_stages, self.has_fixed_steps(), self.is_sampling());
        self.launch(Round::of(samples), |script| {
            script.transform(profiles);
            if samples { script.sample() } else { script.code(has_fixed_steps) }
        })?;
        self.download_early()?;
        Ok(self.tally.starting.insert(submit..Instant::now()).clone())
    }

    pub fn complete(mut self, bodies: &mut Vec<Body>) -> Result<Cost, EncodeError> {
        let (Range { start: submit, end: launched }, bytes_uploaded) =
            (self.start()?, self.prepared.placed.bytes_uploaded);
        if self.buffers.inputs.pageable.is_empty() {
            self.waiter.expect_copy(submit, bytes_uploaded);
        } else {
            self.waiter.follow_staging(self.tally.host.staging);
        }
        // Other batches and further trials would blur the time.
        let is_predictable = self.is_alone() && self.has_fixed_steps();
        if is_predictable {
            self.waiter.expect_end(launched + self.lane.forecast.time());
        }
        self.follow(Some(Mark::Downloaded))?;
        if !self.has_fixed_steps() {
            self.search()?;
        }
        self.download(bodies)?;
        if is_predictable {
            self.lane.forecast.note(self.waiter.last_seen_unfinished.map(|seen| seen - launched));
        }
        let mut cycles = self.batch.profile_stages.then(abi::Cycles::default);
        if let Some(cycles) = &mut cycles {
            self.lane.stream.download(self.current, self.prepared.tables.cycles, bytemuck::bytes_of_mut(cycles))?;
            self.waiter.until_idle(self.current, &self.lane.stream)?;
        }
        let times = self.lane.timeline.times(cycles);
        Ok(Cost {
            submit,
            start: times.start,
            end: times.end,
            stages: times.stages,
            rate_control: times.sampling,
            fused_stages: self.batch.fused_stages(),
            timed_on_gpu: true,
            host: HostTimes { waiting: self.waiter.waited, ..self.tally.host },
            dispatches: self.tally.dispatches,
            barriers: self.tally.barriers,
            bytes_uploaded,
            bytes_downloaded: self.tally.bytes_downloaded,
            cache_hit: self.tally.host.table_building.is_zero() && self.tally.host.allocation.is_zero(),
        })
    }

    fn follow(&mut self, end: Option<Mark>) -> Result<(), EncodeError> {
        self.lane.timeline.follow(self.current, &mut self.waiter, end)
    }

    fn upload(&mut self) -> Result<(), EncodeError> {
        let alone = self.is_alone();
        let (current, Lane { stream, timeline, upstream, .. }) = (self.current, &mut *self.lane);
        let (Buffers { inputs, staging, .. }, Prepared { program, placed, tables, .. }) =
            (&mut self.buffers, self.prepared);
        if self.batch.profile_stages {
            stream.upload(current, bytemuck::bytes_of(&abi::Cycles::default()), tables.cycles)?;
        }
        for &other in &inputs.upstream_streams {
            self.tally.barriers += u64::from(stream.follow(current, other, upstream)?);
        }
        if placed.bytes_uploaded == 0 {
            return Ok(());
        }
        timeline.mark(current, stream, Mark::Start)?;
        if !inputs.pinned.is_empty() {
            if !alone {
                self.tally.dispatches += fetch_a_share(current, stream, program, &mut inputs.pinned)?;
            }
            let upload = || upload_pinned(current, stream, &inputs.pinned);
            self.shared.uplink.take_turn(&self.shared.gpu, current, stream, upload)?;
            self.tally.barriers += 1;
        }
        if !inputs.pageable.is_empty() {
            let began = Instant::now();
            stage_and_upload(current, stream, &inputs.pageable, staging, self.shared.threads, alone)?;
            self.tally.host.staging = began.elapsed();
            self.tally.dispatches += unpack(current, stream, program, &inputs.pageable)?;
        }
        timeline.mark(current, stream, Mark::Uploaded)
    }

    /// Launches a script for the parts that have work in this round.
    fn launch(&mut self, round: Round, write: impl FnOnce(&mut ScriptWriter)) -> Result<(), EncodeError> {
        let (began, gpu, Prepared { program, placed, tables, mailbox }) =
            (Instant::now(), &self.shared.gpu, self.prepared);
        let (parts, copy) = mailbox.describe(self.buffers.mail, tables.parts, &placed.parts, &self.searches, round);
        let (plan, multiprocessors) = (&self.batch.plan, gpu.multiprocessors());
        let script = Script { tables: *tables, steps: Vec::new() };
        let mut writer = ScriptWriter { plan, program, parts: &parts, multiprocessors, script };
        writer.fetch_description(copy);
        // With no upload the timeline starts here, which saves a call before the first kernel.
        let starts = self.tally.dispatches == 0 && placed.bytes_uploaded == 0;
        writer.mark(if starts { Mark::Start } else { Mark::Described });
        write(&mut writer);
        let Lane { graphs, stream, timeline, .. } = &mut *self.lane;
        self.tally.dispatches += graphs.launch(gpu, self.current, stream, timeline, writer.script)?;
        self.tally.host.launching += began.elapsed();
        Ok(())
    }

    /// All parts finish their sampling before any is coded, so that each launch serves the whole batch.
    fn is_sampling(&self) -> bool {
        self.searches.iter().any(|search| Round::Sample.includes(search.trial()))
    }

    /// Goes on from a finished first round until every part has its steps.
    fn search(&mut self) -> Result<(), EncodeError> {
        let Prepared { placed, mailbox, .. } = self.prepared;
        loop {
            let (round, mail) = (Round::of(self.is_sampling()), &*self.buffers.mail);
            for (index, (search, part)) in self.searches.iter_mut().zip(&placed.parts).enumerate() {
                match round {
                    _ if !round.includes(search.trial()) => {}
                    Round::Sample => search.sampled(mailbox.report(mail, index, part.blocks)),
                    _ => search.coded(mailbox.report(mail, index, part.packets)),
                }
            }
            if self.searches.iter().all(|search| search.trial().is_none()) {
                return Ok(());
            }
            let samples = self.is_sampling();
            self.launch(Round::of(samples), |script| if samples { script.sample() } else { script.code(false) })?;
            self.follow(None)?;
        }
    }
}

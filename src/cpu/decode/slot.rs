//! A batch's way through the workers: its packets, its groups of blocks, and its stripes.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::blocks::{BandScratch, BlockOrder, Groups};
use super::filter::{Inverse53, Inverse97};
use super::output::ComponentSet;
use super::stripe::{Context, ScannedPicture, StripeDecoder};
use crate::codec::decode::{CodedPicture, DecodePlan};
use crate::codec::transform::Wavelet;
use crate::cpu::backend::Workers;
use crate::cpu::buffers::{Buffer, BufferPool};
use crate::cpu::simd::VECTOR_BYTES;
use crate::cpu::stage_clock::StageClock;
use crate::engine::{Prepared, Slot};
use crate::error::Error;
use crate::metrics::cost::{Cost, HostTimes};
use crate::metrics::{Stage, StageTimes};
use crate::task::decode::{Batch, Decode, Decoded};
use crate::task::pixels::HostPlanes;
use crate::workers::lock;

/// A lower stripe would spend most of its time on the blocks that cross its top edge.
const MIN_STRIPE_ROWS: usize = 64;

/// What the slots share for one plan.
pub struct PreparedPlan {
    workers: Workers,
    plan: Arc<DecodePlan>,
    order: BlockOrder,
    sets: Vec<ComponentSet>,
    /// Those that no batch or worker holds now.
    record_buffers: Mutex<Vec<Buffer>>,
    stripe_decoders: Mutex<Vec<(StripeDecoder, BandScratch)>>,
    /// It keeps no free buffers, and only counts their bytes. It comes last, so that it sees them dropped.
    memory: Arc<BufferPool>,
}

impl PreparedPlan {
    pub fn new(workers: Workers, plan: &Arc<DecodePlan>) -> PreparedPlan {
        PreparedPlan {
            plan: plan.clone(),
            order: BlockOrder::new(plan),
            sets: ComponentSet::all(workers.level, plan),
            memory: BufferPool::new(0, workers.shared.working_bytes.clone()),
            record_buffers: Mutex::default(),
            stripe_decoders: Mutex::default(),
            workers,
        }
    }
}

impl Prepared<Decode> for PreparedPlan {
    fn new_slot(self: Arc<Self>) -> Result<Box<dyn Slot<Decode>>, Error> {
        Ok(Box::new(CpuSlot(self)))
    }
}

struct CpuSlot(Arc<PreparedPlan>);

/// A picture whose headers could be read.
struct Job<'a> {
    coded: CodedPicture<'a>,
    groups: Groups,
    planes: HostPlanes<'a>,
}

impl Job<'_> {
    fn words(&self) -> usize {
        self.groups.groups.iter().map(|group| group.words()).sum()
    }
}

impl Slot<Decode> for CpuSlot {
    fn run(&mut self, batch: &Batch) -> Result<(Vec<Decoded>, Cost), Error> {
        let called = Instant::now();
        let planes: Vec<_> = batch.parts.iter().map(|part| part.destination.on_host()).collect::<Result<_, _>>()?;
        let (submit, prepared) = (Instant::now(), &*self.0);
        let permit = prepared.workers.begin_batch();

        let start = Instant::now();
        let read = batch.parts.iter().zip(planes).map(|(part, planes)| {
            let coded = part.read(&prepared.plan)?;
            let groups = Groups::new(prepared.workers.level, &prepared.plan, &prepared.order.by_size, &coded);
            Ok(Job { coded, groups, planes })
        });
        let jobs: Vec<Result<Job, Decoded>> = read.collect();
        let reading = start.elapsed();

        let run = Run { prepared, profiling: batch.profile_stages, times: Mutex::default() };
        // Other batches fill the workers that this one leaves idle, and fewer stripes repeat less.
        let stripes = if permit.helpers > 0 { prepared.workers.max_workers } else { prepared.workers.max_workers / 2 };
        run.decode(&jobs.iter().flatten().collect::<Vec<_>>(), stripes)?;
        let end = Instant::now();

        let mut stages = *lock(&run.times);
        stages[Stage::Packetize] = reading;
        let cost = Cost {
            start,
            end,
            stages,
            fused_stages: if run.profiling { "quantize+ht-encode" } else { "deinterleave+mct+dwt+quantize+ht-encode" },
            host: HostTimes { staging: submit - called, waiting: end - submit - reading, ..HostTimes::default() },
            ..Cost::new(submit)
        };
        let outcome = |job: Result<Job, Decoded>| match job {
            Ok(job) => Decoded::Written { faults: job.coded.faults + job.groups.faulty_blocks() },
            Err(refused) => refused,
        };
        Ok((jobs.into_iter().map(outcome).collect(), cost))
    }
}

/// One batch on the workers.
struct Run<'a> {
    prepared: &'a PreparedPlan,
    profiling: bool,
    times: Mutex<StageTimes>,
}

impl Run<'_> {
    /// Cuts the pictures into about this many stripes in all.
    fn decode(&self, jobs: &[&Job], stripes: usize) -> Result<(), Error> {
        let PreparedPlan { memory, record_buffers, .. } = self.prepared;
        let reused = lock(record_buffers).pop();
        let mut buffer = reused.map_or_else(|| memory.take(0), Ok)?;
        buffer.reserve(jobs.iter().map(|job| job.words()).sum::<usize>() * size_of::<u16>() + VECTOR_BYTES)?;
        self.decode_groups(jobs, buffer.view_mut())?;

        let mut rest: &[u16] = buffer.view();
        let mut waiting = Vec::new();
        for &job in jobs {
            waiting.push((job, rest));
            rest = &rest[job.words()..];
        }
        // Some faults show only in MagSgn, when rows of the block have gone out. Those pictures are written once more.
        while !waiting.is_empty() {
            let faults_before: Vec<_> = waiting.iter().map(|(job, ..)| job.groups.faulty_blocks()).collect();
            let pictures = waiting.iter().map(|&(job, words)| ScannedPicture {
                coded: &job.coded,
                records: &job.groups.blocks,
                words,
                is_zeroed: job.groups.blocks.iter().map(|block| block.is_faulty.load(Ordering::Relaxed)).collect(),
                planes: job.planes,
            });
            self.decode_stripes(&pictures.collect::<Vec<_>>(), stripes)?;
            let mut faults_before = faults_before.into_iter();
            waiting.retain(|(job, ..)| Some(job.groups.faulty_blocks()) != faults_before.next());
        }
        lock(record_buffers).push(buffer);
        Ok(())
    }

    fn decode_groups(&self, jobs: &[&Job], mut words: &mut [u16]) -> Result<(), Error> {
        let PreparedPlan { workers, plan, .. } = self.prepared;
        let groups = jobs.iter().flat_map(|job| job.groups.groups.iter().map(move |group| (job, group)));
        let tasks = groups.filter_map(|(job, group)| Some((job, group, words.split_off_mut(..group.words())?)));
        self.spread(tasks.collect(), |(job, group, out), times| {
            let mut clock = StageClock::start(self.profiling, times);
            job.groups.decode(workers.level, plan, &job.coded, group, out);
            clock.lap(Stage::HtEncode);
            Ok(())
        })
    }

    #[allow(unsafe_code)]
    fn decode_stripes(&self, pictures: &[ScannedPicture], count: usize) -> Result<(), Error> {
        let PreparedPlan { workers, plan, order, sets, memory, stripe_decoders, .. } = self.prepared;
        let stripes = sets
            .iter()
            .flat_map(|set| cut_into_stripes(plan, set, count.div_ceil(pictures.len())).map(move |rows| (set, rows)));
        let tasks = stripes.flat_map(|(set, rows)| pictures.iter().map(move |picture| (picture, set, rows.clone())));
        self.spread(tasks.collect(), |(picture, set, rows), times| {
            let clock = StageClock::start(self.profiling, times);
            let reused = lock(stripe_decoders).pop();
            let (mut decoder, mut scratch) = match reused {
                Some(reused) => reused,
                None => (StripeDecoder::new(memory, plan)?, BandScratch::default()),
            };
            let mut context = Context { level: workers.level, plan, order, picture, scratch: &mut scratch, clock };
            let run = match plan.wavelet {
                Wavelet::Reversible => StripeDecoder::run::<Inverse53>,
                Wavelet::Irreversible => StripeDecoder::run::<Inverse97>,
            };
            // SAFETY: the sets share no plane, and a set's stripes divide the rows of its planes.
            unsafe { run(&mut decoder, &mut context, set, rows) }?;
            context.clock.lap(Stage::HtEncode);
            lock(stripe_decoders).push((decoder, scratch));
            Ok(())
        })
    }

    /// Returns when the workers have done all tasks.
    fn spread<T: Send>(
        &self,
        tasks: Vec<T>,
        work: impl Fn(T, &mut StageTimes) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        let results = self.prepared.workers.share_out(tasks, |tasks| {
            let mut times = StageTimes::default();
            for task in tasks {
                work(task, &mut times)?;
            }
            Ok(times)
        })?;
        let mut all = lock(&self.times);
        results.iter().for_each(|times| Stage::ALL.into_iter().for_each(|stage| all[stage] += times[stage]));
        Ok(())
    }
}

/// The set's share, by its samples, of a picture's `count` stripes.
fn cut_into_stripes(plan: &DecodePlan, set: &ComponentSet, count: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let samples = |index: usize| plan.components.get(index).map_or(0, |area| area.size().area());
    let own: usize = set.components.iter().copied().map(samples).sum();
    let all: usize = (0..plan.components.len()).map(samples).sum();
    let rows = plan.format.plane_extent(set.packers[0].plane, plan.size).1;
    let count = (count * own).div_ceil(all).min(rows / MIN_STRIPE_ROWS).max(1);
    (0..count).map(move |index| index * rows / count..(index + 1) * rows / count)
}

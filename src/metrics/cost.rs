//! What a batch cost, as its back end measured it, and a picture's share of that.

use std::ops::{AddAssign, Range};
use std::time::{Duration, Instant};

use super::bottleneck::Bottleneck;
use super::stage::{Stage, StageTimes};

/// Host time, by what it was spent on.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostTimes {
    pub staging: Duration,
    pub table_building: Duration,
    pub allocation: Duration,
    pub launching: Duration,
    pub waiting: Duration,
    /// Behind other channels, for a turn on a GPU.
    pub queueing: Duration,
}

impl HostTimes {
    /// All but the waits.
    pub fn preparation(&self) -> Duration {
        self.staging + self.table_building + self.allocation + self.launching
    }

    fn times_mut(&mut self) -> [&mut Duration; 6] {
        let HostTimes { staging, table_building, allocation, launching, waiting, queueing } = self;
        [staging, table_building, allocation, launching, waiting, queueing]
    }
}

impl AddAssign for HostTimes {
    fn add_assign(&mut self, mut other: HostTimes) {
        self.times_mut().into_iter().zip(other.times_mut()).for_each(|(time, added)| *time += *added);
    }
}

/// The cost of a batch, of a picture's share of one, or of the sum of its shares of several.
#[derive(Clone, Debug)]
pub struct Cost {
    /// Handed to the device.
    pub submit: Instant,
    /// First work on the device.
    pub start: Instant,
    /// Last work on the device.
    pub end: Instant,
    pub stages: StageTimes,
    /// Time in sampling for the rate search. Coding a picture again counts in the stages.
    pub rate_control: Duration,
    /// As in `deinterleave+mct+dwt,quantize+ht-encode`. The last of a group carries its time.
    pub fused_stages: &'static str,
    pub timed_on_gpu: bool,
    pub host: HostTimes,
    pub dispatches: u64,
    pub barriers: u64,
    pub bytes_uploaded: u64,
    pub bytes_downloaded: u64,
    /// Whether tables and buffers were all reused.
    pub cache_hit: bool,
    /// Below 1 where other channels' pictures were in the batch. The times from `submit` to `end` are of the whole.
    pub share_of_batch: f64,
}

impl Cost {
    /// No work yet, for a batch that was submitted at this time.
    pub fn new(submit: Instant) -> Cost {
        Cost {
            submit,
            start: submit,
            end: submit,
            stages: StageTimes::default(),
            rate_control: Duration::ZERO,
            fused_stages: "",
            timed_on_gpu: false,
            host: HostTimes::default(),
            dispatches: 0,
            barriers: 0,
            bytes_uploaded: 0,
            bytes_downloaded: 0,
            cache_hit: true,
            share_of_batch: 1.0,
        }
    }

    /// The share of the samples `own` among a batch's `all`. The shares of a batch add up exactly.
    pub fn share(&self, own: Range<usize>, all: usize) -> Cost {
        let [from, to] = [own.start, own.end].map(|samples| samples as f64 / all.max(1) as f64);
        let count = |total: u64| (total as f64 * to).round() as u64 - (total as f64 * from).round() as u64;
        let time = |total: Duration| Duration::from_nanos(count(total.as_nanos() as u64));
        let mut share = Cost { rate_control: time(self.rate_control), ..self.clone() };
        Stage::ALL.into_iter().for_each(|stage| share.stages[stage] = time(self.stages[stage]));
        share.host.times_mut().into_iter().for_each(|total| *total = time(*total));
        share.counts_mut().into_iter().for_each(|total| *total = count(*total));
        share
    }

    /// The longest of upload, compute, download and host.
    pub fn bottleneck(&self) -> Bottleneck {
        let (upload, download) = (self.stages[Stage::Upload], self.stages[Stage::Download]);
        let all: Duration = Stage::ALL.into_iter().map(|stage| self.stages[stage]).sum();
        Bottleneck::longest([upload, all + self.rate_control - upload - download, download, self.host.preparation()])
    }

    fn counts_mut(&mut self) -> [&mut u64; 4] {
        [&mut self.dispatches, &mut self.barriers, &mut self.bytes_uploaded, &mut self.bytes_downloaded]
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, mut other: Cost) {
        self.submit = self.submit.min(other.submit);
        self.start = self.start.min(other.start);
        self.end = self.end.max(other.end);
        Stage::ALL.into_iter().for_each(|stage| self.stages[stage] += other.stages[stage]);
        self.rate_control += other.rate_control;
        self.timed_on_gpu &= other.timed_on_gpu;
        self.host += other.host;
        self.cache_hit &= other.cache_hit;
        self.counts_mut().into_iter().zip(other.counts_mut()).for_each(|(count, added)| *count += *added);
    }
}

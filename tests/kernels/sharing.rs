//! What the channels on one GPU share, and when it is allocated.

use std::sync::{Arc, Barrier};

use gsthtj2k::codec::encode::Codestream;
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::cuda::CudaBackend;
use gsthtj2k::engine::{Backend, Cost, Demand, Hardware, Prepared};
use gsthtj2k::error::Error;
use gsthtj2k::task::encode::Encode;

use crate::backend;
use crate::common::cases::Case;
use crate::common::encode::Job;
use crate::common::picture::Content;
use crate::emulator::{Emulator, OUT_OF_MEMORY};

const DEFAULT: Demand = Demand { slots: 6, batch_tiles: 4 };

struct Channel {
    backend: CudaBackend,
    prepared: Arc<dyn Prepared<Encode>>,
    job: Job,
}

impl Channel {
    fn new(width: u32, demand: Demand) -> Channel {
        Channel::of(Case::new("GRAY8", width, 16, Content::Natural).with(|s| s.levels = Some(1)).job(), demand)
    }

    fn of(job: Job, demand: Demand) -> Channel {
        let backend = backend();
        Channel { prepared: backend.prepare(&job.plan, demand).unwrap(), backend, job }
    }

    /// Encodes one batch on a new slot, and checks its bytes.
    fn try_encode(&self, frames: usize) -> Result<(Vec<Codestream>, Cost), Error> {
        let batch = self.job.batch(&vec![self.job.parts(1).remove(0); frames]);
        let (bodies, cost) = self.prepared.clone().new_slot()?.run(&batch)?;
        let coded: Vec<_> = bodies.into_iter().map(|body| Codestream::assemble(&self.job.plan, vec![body])).collect();
        let expected = self.job.encode(&CpuBackend::new(1));
        assert!(coded.len() == frames && coded.iter().all(|coded| coded.as_ref() == expected));
        Ok((coded, cost))
    }

    fn encode(&self, frames: usize) -> Vec<Codestream> {
        self.try_encode(frames).unwrap().0
    }
}

/// Every channel runs `slots` batches at once. Their output is held to the end.
fn burst(channels: &[Channel], slots: usize, frames: usize) {
    std::thread::scope(|scope| {
        let batches = channels.iter().flat_map(|channel| std::iter::repeat_n(channel, slots));
        let threads: Vec<_> = batches.map(|channel| scope.spawn(move || channel.encode(frames))).collect();
        drop(threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>());
    });
}

#[test]
fn after_a_burst_running_channels_allocate_and_free_nothing() {
    let emulator = Emulator::take();
    let mut channels: Vec<_> = (0..6).map(|_| Channel::new(24, DEFAULT)).collect();
    burst(&channels, 3, 2);
    // Each workspace builds its graph on first use.
    (0..12).for_each(|_| drop(channels[0].encode(1)));
    let before = emulator.allocator_calls();
    for _ in 0..10 {
        burst(&channels, 1, 1);
    }
    burst(&channels, 1, 4);
    // Nor does a channel of the same format that starts or stops beside them.
    channels.push(Channel::new(24, DEFAULT));
    channels.remove(0);
    burst(&channels, 1, 1);
    assert_eq!(emulator.allocator_calls(), before);
}

#[test]
fn channels_share_their_memory_and_their_figures_add_up_to_it() {
    let emulator = Emulator::take();
    // Batches this large are not worth merging on so small a GPU, so channels past the sixth need no more memory.
    let demand = Demand { slots: 6, batch_tiles: 32 };
    let mut channels = vec![Channel::new(1500, demand)];
    let for_one = emulator.device_bytes();
    channels.extend((0..5).map(|_| Channel::new(1500, demand)));
    let for_six = emulator.device_bytes();
    channels.extend((0..4).map(|_| Channel::new(1500, demand)));
    channels[7].encode(1);
    assert!(emulator.device_bytes() == for_six && for_six < 6 * for_one);
    let figures = channels.iter().map(|channel| channel.backend.memory_use());
    let (device, host) = figures.fold((0, 0), |sum, used| (sum.0 + used.device as usize, sum.1 + used.host as usize));
    assert!(device.abs_diff(for_six) < channels.len() && host.abs_diff(emulator.pinned_bytes()) < channels.len());
    drop(channels);
    assert_eq!(emulator.live_objects(), 0);
}

/// The emulator is slow, so batches that start together find the workspaces taken.
#[test]
fn waiting_batches_of_one_plan_are_merged_and_each_channel_gets_its_own_bytes() {
    let emulator = Emulator::take();
    let live = Demand { slots: 2, batch_tiles: 1 };
    let channel = |index: u64| {
        let case = Case { seed: index, ..Case::new("GRAY8", 24 + 8 * (index as u32 % 2), 16, Content::Noise) };
        let case = case.with(|s| s.levels = Some(1));
        Channel::of(if index % 4 < 2 { case.at(30.0 + index as f64).job() } else { case.capped_at(5.0) }, live)
    };
    let channels: Vec<_> = (0..48).map(channel).collect();
    let run_all = || {
        let start = Barrier::new(channels.len());
        let run = |channel: &Channel| (start.wait(), channel.try_encode(1)).1.map(|(_, cost)| cost);
        std::thread::scope(|scope| {
            let threads: Vec<_> = channels.iter().map(|channel| scope.spawn(|| run(channel))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        })
    };
    let is_merged = |cost: &Cost| cost.share_of_batch < 1.0;
    let mut rounds = std::iter::repeat_with(|| run_all().into_iter().map(Result::unwrap).collect::<Vec<_>>()).take(100);
    let costs = rounds.find(|costs| costs.iter().any(is_merged)).expect("no batch was merged");
    assert_eq!(costs.iter().map(|cost| cost.bytes_uploaded).sum::<u64>(), 48 * 32 * 16);

    // One failed call is at most one channel's error, whichever batch it hits.
    for call in [100, 400, 700] {
        emulator.fail(call, 1, OUT_OF_MEMORY);
        assert!(run_all().iter().filter(|result| result.is_err()).count() <= 1);
    }
}

#[test]
fn channels_of_different_sizes_take_no_more_than_each_would_alone() {
    let emulator = Emulator::take();
    let demands = [(24, DEFAULT), (4000, Demand { slots: 1, batch_tiles: 1 })];
    let alone = demands.map(|(width, demand)| (Channel::new(width, demand), emulator.device_bytes()).1);
    let channels = demands.map(|(width, demand)| Channel::new(width, demand));
    burst(&channels, 1, 1);
    assert!(emulator.device_bytes() <= alone[0] + alone[1]);
}

#[test]
fn a_larger_channel_that_fails_or_starts_leaves_the_others_running() {
    let emulator = Emulator::take();
    let (running, large) = ([Channel::new(24, DEFAULT)], Case::new("GRAY8", 400, 16, Content::Noise).job());
    for call in 0..30 {
        let starting = backend();
        emulator.fail(call, u64::MAX, OUT_OF_MEMORY);
        drop(Backend::<Encode>::prepare(&starting, &large.plan, DEFAULT));
        emulator.heal();
        running[0].encode(1);
    }
    std::thread::scope(|scope| {
        scope.spawn(|| burst(&running, 8, 2));
        Channel::new(800, DEFAULT).encode(1);
    });
}

#[test]
fn rate_control_and_packed_formats_need_no_pinned_memory() {
    let emulator = Emulator::take();
    emulator.limit_pinned(0);
    let job = Case::new("I422_10LE", 90, 50, Content::Natural).capped_at(2.0);
    assert!(job.encode(&backend()) == job.encode(&CpuBackend::new(1)));
}

#[test]
fn output_that_is_never_given_back_pins_only_so_much() {
    let emulator = Emulator::take();
    let job = Case::new("GRAY8", 4, 4, Content::Noise).with(|s| s.levels = Some(0)).job();
    let batch = job.batch(&vec![job.parts(1).remove(0); 32]);
    let mut slot = backend().prepare(&job.plan, Demand { slots: 1, batch_tiles: 32 }).unwrap().new_slot().unwrap();
    // Each takes at least 64 KiB if it is pinned.
    let held: Vec<_> = (0..270).flat_map(|_| slot.run(&batch).unwrap().0).collect();
    assert!((500..=513).contains(&(emulator.pinned_bytes() >> 20)));
    let past_the_limit = slot.run(&batch).unwrap().1;
    assert!(!past_the_limit.cache_hit && !past_the_limit.host.allocation.is_zero());

    drop(slot);
    let expected = job.encode(&CpuBackend::new(1));
    assert!(held.into_iter().all(|body| Codestream::assemble(&job.plan, vec![body]).as_ref() == expected));
    assert_eq!(emulator.live_objects(), 0);
}

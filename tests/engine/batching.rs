use std::time::{Duration, Instant};

use gsthtj2k::engine::{Halted, Scheduling};
use proptest::prelude::*;

use crate::rig::{FakeGpu, Rig, TILE_BYTES, TIMEOUT, eventually};

fn depth(depth: u32) -> Scheduling {
    Scheduling { depth, ..Scheduling::default() }
}

#[test]
fn a_batch_takes_what_waits_and_never_waits_to_fill() {
    let (gpu, batches) = FakeGpu::stepwise();
    let rig = Rig::new(gpu.alone(), 0, depth(1));
    rig.submit(0..1);
    let (parts, hold) = batches.recv_timeout(TIMEOUT).unwrap();
    assert_eq!(parts.len(), 1);
    rig.submit(1..5);
    drop(hold);
    let (parts, hold) = batches.recv_timeout(TIMEOUT).unwrap();
    assert_eq!(parts.len(), 4, "the queue holds a full batch");
    rig.expect(0..1);
    drop(hold);
    let work = rig.expect(1..5);
    assert!(work.iter().all(|work| (work.last_batch.index, work.last_batch.pictures) == (1, 4)));
    assert_eq!(work.iter().map(|work| work.cost.dispatches).sum::<u64>(), 7, "shares add up to the batch");
}

#[test]
fn batches_overlap_up_to_the_depth_and_leave_in_order() {
    let (gpu, batches) = FakeGpu::stepwise();
    let rig = Rig::new(gpu.alone(), 0, depth(3));
    let start = |number| {
        rig.submit(number..number + 1);
        batches.recv_timeout(TIMEOUT).unwrap()
    };
    let (first, second, third) = (start(0), start(1), start(2));
    rig.submit(3..4);
    assert!(batches.recv_timeout(Duration::from_millis(50)).is_err());
    drop((second, third));
    drop(batches.recv_timeout(TIMEOUT).unwrap());
    assert!(rig.outcomes.is_empty());
    drop(first);
    rig.expect(0..4);
    assert_eq!(gpu.live_slots(), 3);
}

#[test]
fn a_live_stream_uses_one_slot() {
    let gpu = FakeGpu::new(|_| Ok(()));
    let rig = Rig::new(gpu.alone(), 0, depth(8));
    for number in 0..20 {
        rig.submit(number..number + 1);
        let finished = rig.expect(number..number + 1).remove(0);
        assert_eq!((finished.last_batch.slot, finished.cost.cache_hit), (0, number > 0));
    }
    assert_eq!(gpu.live_slots(), 1);
}

#[test]
fn the_slots_of_a_burst_are_freed_on_the_cpu_and_kept_on_a_gpu() {
    for (is_host, slots_left) in [(true, 1), (false, 4)] {
        let (mut backend, batches) = FakeGpu::stepwise();
        backend.is_host = is_host;
        let rig = Rig::new(backend.alone(), 0, depth(4));
        let start = |number| {
            rig.submit(number..number + 1);
            batches.recv_timeout(TIMEOUT).unwrap()
        };
        drop([0, 1, 2, 3].map(start));
        rig.expect(0..4);
        for slots in [4, slots_left] {
            rig.clock.advance(Duration::from_secs(3));
            drop(start(4));
            rig.expect(4..5);
            assert_eq!(backend.live_slots(), slots);
        }
    }
}

#[test]
fn a_batch_is_whole_rows_of_several_pictures() {
    let (gpu, batches) = FakeGpu::stepwise();
    let rig = Rig::new(gpu.alone(), 16, Scheduling { target_tiles: 10, ..depth(1) });
    assert_eq!((rig.limits.batch_rows, rig.limits.batch_tiles), (4, 12));
    rig.submit(0..1);
    let first = batches.recv_timeout(TIMEOUT).unwrap();
    rig.submit(1..3);
    drop(first);
    assert_eq!(batches.recv_timeout(TIMEOUT).unwrap().0, [0..6, 0..6]);
    rig.expect(0..3);
}

#[test]
fn a_budget_below_a_row_takes_some_tiles_of_one() {
    let (gpu, batches) = FakeGpu::stepwise();
    let rig = Rig::new(gpu.alone(), 16, Scheduling { memory_mib: 2, ..depth(4) });
    rig.submit(0..1);
    let parts: Vec<_> = (0..4).flat_map(|_| batches.recv_timeout(TIMEOUT).unwrap().0).collect();
    assert_eq!(parts, [0..2, 2..3, 3..5, 5..6]);
    assert_eq!(rig.expect(0..1)[0].cost.dispatches, 4 * 7, "a picture sums its batches");
}

#[test]
fn a_blocked_output_blocks_the_caller_until_a_halt() {
    let rig = Rig::new(FakeGpu::new(|_| Ok(())).alone(), 0, depth(2));
    let gate = rig.engine.output().gate.lock().unwrap();
    let accepted = std::thread::scope(|scope| {
        let feeder = scope.spawn(|| (0..).take_while(|&n| rig.engine.submit(rig.picture(n), n).is_ok()).count());
        let blocked = || rig.engine.status().totals.blocked.read(Instant::now());
        eventually("the caller blocks", || blocked() > Duration::from_millis(100));
        rig.engine.halt();
        feeder.join().unwrap()
    });
    // A batch in the queue, in each slot and on its way out, and one picture in the output's hands.
    assert!(accepted <= 4 * 4 + 1, "{accepted}");
    assert_eq!(rig.engine.drain(), Err(Halted));
    drop(gate);
    rig.engine.resume();
    assert!(rig.outcomes.try_iter().all(|(number, _)| number == 0), "a halt discards");
    rig.submit(100..103);
    rig.expect(100..103);
}

#[test]
fn a_new_plan_frees_the_slots() {
    let gpu = FakeGpu::new(|_| Ok(()));
    let rig = Rig::new(gpu.alone(), 0, depth(4));
    rig.submit(0..30);
    rig.engine.drain().unwrap();
    rig.engine
        .configure(gsthtj2k::engine::Setup { plan: rig.plan(), scheduling: depth(1), whole_pictures: false })
        .unwrap();
    assert_eq!(rig.outcomes.len(), 30);
    eventually("the slots are freed", || gpu.live_slots() == 0);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_scheduling_keeps_its_limits_and_the_bytes(
        tile in prop::sample::select(vec![0u32, 8, 16, 40]),
        depth in 1..=8u32,
        [target_tiles, rows_max, inflight_tiles, memory_mib] in prop::array::uniform4(prop_oneof![Just(0), 1..8u32, 8..80u32]),
    ) {
        let (gpu, batches) = FakeGpu::stepwise();
        let rig = Rig::new(gpu.alone(), tile, Scheduling { depth, target_tiles, rows_max, inflight_tiles, memory_mib, is_live: depth % 2 == 0, pixels_are_on_device: depth % 3 == 0 });
        let (across, mut tiles_left) = (rig.plan().tile_grid().width as usize, 20 * rig.plan().tiles.len());
        let (mut most_inflight, mut most_tiles, mut most_rows) = (0, 0, 0);
        std::thread::scope(|scope| {
            scope.spawn(|| rig.submit(0..20));
            let mut held = std::collections::VecDeque::new();
            while tiles_left > 0 {
                // Batches are held until no further one starts, so an engine that overruns a limit is seen to.
                let wait = if held.is_empty() { TIMEOUT } else { Duration::from_micros(300) };
                let Ok((parts, hold)) = batches.recv_timeout(wait) else {
                    held.pop_front().expect("a batch starts");
                    continue;
                };
                for tiles in &parts {
                    let whole_rows = tiles.start % across == 0 && tiles.end % across == 0;
                    assert!(whole_rows || tiles.start / across == (tiles.end - 1) / across, "{tiles:?}");
                }
                let tiles: usize = parts.iter().map(|tiles| tiles.len()).sum();
                held.push_back((tiles, hold));
                most_inflight = most_inflight.max(held.iter().map(|(tiles, _)| tiles).sum());
                most_tiles = most_tiles.max(tiles);
                most_rows = most_rows.max(parts.iter().map(|tiles| tiles.len().div_ceil(across)).sum());
                tiles_left -= tiles;
            }
        });
        rig.expect(0..20);

        let limit = |value: u32| if value == 0 { usize::MAX } else { value as usize };
        prop_assert!(most_rows <= limit(rows_max).min(limit(target_tiles).div_ceil(across)));
        prop_assert!(most_inflight <= limit(inflight_tiles));
        prop_assert!(most_inflight <= rig.engine.status().totals.most_inflight_tiles);
        prop_assert!(gpu.live_slots() <= depth as usize);
        prop_assert!((gpu.live_slots() * most_tiles * TILE_BYTES as usize) >> 20 <= limit(memory_mib));
    }
}

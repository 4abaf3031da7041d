use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gsthtj2k::engine::{Halted, Scheduling};
use proptest::prelude::*;

use crate::bench::{Bench, PATIENCE, Steered, TILE_BYTES, eventually};

fn depth(depth: u32) -> Scheduling {
    Scheduling { depth, ..Scheduling::default() }
}

#[test]
fn a_batch_takes_what_waits_and_never_waits_to_fill() {
    let (gpu, batches) = Steered::stepwise();
    let bench = Bench::new(gpu.alone(), 0, depth(1));
    bench.submit(0..1);
    let (parts, hold) = batches.recv_timeout(PATIENCE).unwrap();
    assert_eq!(parts.len(), 1);
    bench.submit(1..5);
    drop(hold);
    let (parts, hold) = batches.recv_timeout(PATIENCE).unwrap();
    assert_eq!(parts.len(), 4, "the queue holds a full batch");
    bench.expect(0..1);
    drop(hold);
    let work = bench.expect(1..5);
    assert!(work.iter().all(|work| (work.last_batch.index, work.last_batch.pictures) == (1, 4)));
    assert_eq!(work.iter().map(|work| work.dispatches).sum::<u64>(), 7, "shares add up to the batch");
}

#[test]
fn batches_overlap_up_to_the_depth_and_leave_in_order() {
    let (gpu, batches) = Steered::stepwise();
    let bench = Bench::new(gpu.alone(), 0, depth(3));
    let start = |number| {
        bench.submit(number..number + 1);
        batches.recv_timeout(PATIENCE).unwrap()
    };
    let (first, second, third) = (start(0), start(1), start(2));
    bench.submit(3..4);
    assert!(batches.recv_timeout(Duration::from_millis(50)).is_err());
    drop((second, third));
    drop(batches.recv_timeout(PATIENCE).unwrap());
    assert!(bench.outcomes.is_empty());
    drop(first);
    bench.expect(0..4);
    assert_eq!(gpu.live_slots(), 3);
}

#[test]
fn a_live_stream_uses_one_slot() {
    let gpu = Steered::new(|batch| if batch.alone { Ok(()) } else { unreachable!() });
    let bench = Bench::new(gpu.alone(), 0, depth(8));
    for number in 0..20 {
        bench.submit(number..number + 1);
        assert_eq!(bench.expect(number..number + 1)[0].last_batch.slot, 0);
    }
    assert_eq!(gpu.live_slots(), 1);
}

#[test]
fn the_slots_of_a_burst_are_freed_when_the_stream_has_calmed() {
    let (gpu, batches) = Steered::stepwise();
    let bench = Bench::new(gpu.alone(), 0, depth(4));
    let start = |number| {
        bench.submit(number..number + 1);
        batches.recv_timeout(PATIENCE).unwrap()
    };
    drop([0, 1, 2, 3].map(start));
    bench.expect(0..4);
    assert_eq!(gpu.live_slots(), 4);
    eventually("one slot is left", || {
        std::thread::sleep(Duration::from_millis(50));
        drop(start(4));
        bench.expect(4..5);
        gpu.live_slots() == 1
    });
}

#[test]
fn a_batch_is_whole_rows_of_several_pictures() {
    let (gpu, batches) = Steered::stepwise();
    let bench = Bench::new(gpu.alone(), 16, Scheduling { target_tiles: 10, ..depth(1) });
    assert_eq!((bench.limits.batch_rows, bench.limits.batch_tiles), (4, 12));
    bench.submit(0..1);
    let first = batches.recv_timeout(PATIENCE).unwrap();
    bench.submit(1..3);
    drop(first);
    assert_eq!(batches.recv_timeout(PATIENCE).unwrap().0, [0..6, 0..6]);
    bench.expect(0..3);
}

#[test]
fn a_budget_below_a_row_takes_some_tiles_of_one() {
    let (gpu, batches) = Steered::stepwise();
    let bench = Bench::new(gpu.alone(), 16, Scheduling { memory_mib: 2, ..depth(4) });
    bench.submit(0..1);
    let parts: Vec<_> = (0..4).flat_map(|_| batches.recv_timeout(PATIENCE).unwrap().0).collect();
    assert_eq!(parts, [0..2, 2..3, 3..5, 5..6]);
    assert_eq!(bench.expect(0..1)[0].dispatches, 4 * 7, "a picture sums its batches");
}

#[test]
fn a_blocked_output_blocks_the_caller_until_a_halt() {
    let bench = Bench::new(Steered::new(|_| Ok(())).alone(), 0, depth(2));
    let gate = bench.engine.output().gate.lock().unwrap();
    let accepted = std::thread::scope(|scope| {
        let feeder = scope.spawn(|| (0..).take_while(|&n| bench.engine.submit(bench.picture(n), n).is_ok()).count());
        let blocked = || bench.engine.status().totals.blocked.read(Instant::now());
        eventually("the caller blocks", || blocked() > Duration::from_millis(100));
        bench.engine.halt();
        feeder.join().unwrap()
    });
    // A batch in the queue, in each slot and on its way out, and one picture in the output's hands.
    assert!(accepted <= 4 * 4 + 1, "{accepted}");
    assert_eq!(bench.engine.drain(), Err(Halted));
    drop(gate);
    bench.engine.resume();
    assert!(bench.outcomes.try_iter().all(|(number, _)| number == 0), "a halt discards");
    bench.submit(100..103);
    bench.expect(100..103);
}

#[test]
fn a_new_plan_frees_the_slots() {
    let gpu = Steered::new(|_| Ok(()));
    let bench = Bench::new(gpu.alone(), 0, depth(4));
    bench.submit(0..30);
    bench.engine.drain().unwrap();
    bench
        .engine
        .configure(gsthtj2k::engine::Setup { plan: bench.plan(), scheduling: depth(1), capped: false })
        .unwrap();
    assert_eq!((bench.outcomes.len(), gpu.live_slots()), (30, 0));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_scheduling_keeps_its_limits_and_the_bytes(
        tile in prop::sample::select(vec![0u32, 8, 16, 40]),
        depth in 1..=8u32,
        [target_tiles, rows_max, inflight_tiles, memory_mib] in prop::array::uniform4(prop_oneof![Just(0), 1..8u32, 8..80u32]),
    ) {
        let (inflight, most_inflight, largest) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new((0, 0))));
        let gpu = Steered::new({
            let (most_inflight, largest) = (most_inflight.clone(), largest.clone());
            move |batch| {
                let across = batch.plan.tile_grid().width as usize;
                for tiles in batch.parts.iter().map(|part| &part.tiles) {
                    let whole_rows = tiles.start % across == 0 && tiles.end % across == 0;
                    assert!(whole_rows || tiles.start / across == (tiles.end - 1) / across, "{tiles:?}");
                }
                let tiles = batch.parts.iter().map(|part| part.tiles.len()).sum();
                let rows = batch.parts.iter().map(|part| part.tiles.len().div_ceil(across)).sum();
                most_inflight.fetch_max(inflight.fetch_add(tiles, SeqCst) + tiles, SeqCst);
                std::thread::yield_now();
                inflight.fetch_sub(tiles, SeqCst);
                let mut largest = largest.lock().unwrap();
                *largest = (largest.0.max(tiles), largest.1.max(rows));
                Ok(())
            }
        });
        let bench = Bench::new(gpu.alone(), tile, Scheduling { depth, target_tiles, rows_max, inflight_tiles, memory_mib });
        bench.submit(0..20);
        bench.expect(0..20);

        let limit = |value: u32| if value == 0 { usize::MAX } else { value as usize };
        let ((tiles, rows), across) = (*largest.lock().unwrap(), bench.plan().tile_grid().width as usize);
        prop_assert!(rows <= limit(rows_max).min(limit(target_tiles).div_ceil(across)));
        prop_assert!(most_inflight.load(SeqCst) <= limit(inflight_tiles));
        prop_assert!(gpu.live_slots() <= depth as usize);
        prop_assert!((gpu.live_slots() * tiles * TILE_BYTES as usize) >> 20 <= limit(memory_mib));
    }
}

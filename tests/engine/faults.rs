use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gsthtj2k::codec::MAX_COMPONENTS;
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::engine::*;

use crate::bench::{Bench, PATIENCE, Steered, eventually};

fn fault(recoverable: bool) -> EncodeError {
    EncodeError::Device { cause: "out of memory".into(), recoverable }
}

fn failing_from(batch: usize, fail: impl Fn() -> EncodeError + Send + Sync + 'static) -> Steered {
    let batches = AtomicUsize::new(0);
    Steered::new(move |_| if batches.fetch_add(1, SeqCst) >= batch { Err(fail()) } else { Ok(()) })
}

/// Encodes one picture after another until one has been on the GPU, and gives their count.
fn encode_until_on_gpu(bench: &Bench, first: usize) -> usize {
    let began = Instant::now();
    let on_gpu = |&number: &usize| {
        assert!(began.elapsed() < PATIENCE, "the GPU is not tried again");
        std::thread::sleep(Duration::from_millis(20));
        bench.submit(number..number + 1);
        bench.expect(number..number + 1)[0].last_batch.backend == "cuda"
    };
    (first..).find(on_gpu).unwrap() - first
}

#[test]
fn a_fault_at_any_batch_loses_no_picture_and_is_told_once() {
    let schedulings = [
        Scheduling::default(),
        Scheduling { inflight_tiles: 2, ..Scheduling::default() },
        Scheduling { rows_max: 1, ..Scheduling::default() },
    ];
    for (batch, scheduling) in (0..6).flat_map(|batch| schedulings.map(|scheduling| (batch, scheduling))) {
        let gpu = failing_from(batch, || fault(false));
        let bench = Bench::new(gpu.with_failover(), 16, scheduling);
        bench.submit(0..40);
        bench.engine.drain().unwrap();
        assert_eq!(bench.expect(0..40)[39].last_batch.backend, "cpu");
        assert_eq!(bench.notices(), [Notice::FellBack { cause: "out of memory".into(), will_retry: false }]);
        let status = bench.engine.status();
        assert_eq!((status.totals.gpu_faults, status.fallback_reason.as_deref()), (1, Some("out of memory")));
        eventually("the GPU's slots are freed", || gpu.live_slots() == 0);
    }
}

#[test]
fn the_gpu_is_tried_again_with_growing_pauses_and_its_return_is_told() {
    let attempts = Arc::new(std::sync::Mutex::new(Vec::new()));
    let gpu = Steered::new({
        let attempts = attempts.clone();
        move |_| {
            let mut attempts = attempts.lock().unwrap();
            attempts.push(Instant::now());
            if attempts.len() <= 2 { Err(fault(true)) } else { Ok(()) }
        }
    });
    let bench = Bench::new(gpu.with_failover(), 0, Scheduling::default());
    assert!(encode_until_on_gpu(&bench, 0) > 0);
    bench.engine.drain().unwrap();
    assert_eq!(
        bench.notices(),
        [Notice::FellBack { cause: "out of memory".into(), will_retry: true }, Notice::Returned]
    );
    assert_eq!(bench.engine.status().fallback_reason, None);
    let attempts = attempts.lock().unwrap();
    assert!(attempts[1] - attempts[0] >= Duration::from_secs(1) && attempts[2] - attempts[1] >= Duration::from_secs(2));
}

#[test]
fn a_gpu_that_is_full_at_the_start_is_taken_later() {
    let is_first = AtomicBool::new(true);
    let open = move || match is_first.swap(false, SeqCst) {
        true => Err(fault(true)),
        false => Ok(Arc::new(Steered::new(|_| Ok(()))) as Arc<dyn Backend>),
    };
    let backends = Backends::with_failover(Arc::new(open), Arc::new(CpuBackend::new(0)));
    assert_eq!(backends.fallback_reason(), Some("out of memory"));
    encode_until_on_gpu(&Bench::new(backends, 0, Scheduling::default()), 0);
}

#[test]
fn a_picture_in_a_lost_gpu_is_reported_and_its_neighbours_survive() {
    struct Stranded;
    impl Pixels for Stranded {
        fn on_host(&self) -> Result<[Plane<'_>; MAX_COMPONENTS], EncodeError> {
            Err(fault(false))
        }
    }
    let bench = Bench::new(failing_from(0, || fault(false)).with_failover(), 0, Scheduling::default());
    bench.submit(0..2);
    bench.engine.submit(Picture { pixels: Arc::new(Stranded), ..bench.picture(2) }, 2).unwrap();
    bench.submit(3..5);
    bench.expect(0..2);
    assert!(matches!(bench.next(), (2, Outcome::Lost(_))));
    bench.expect(3..5);
}

#[test]
fn with_no_fallback_an_error_or_a_panic_follows_the_finished_pictures() {
    let cases: [(Steered, &str); 2] = [
        (failing_from(3, || fault(true)), "out of memory"),
        (failing_from(3, || panic!("a bug")), "the encoder panicked: a bug"),
    ];
    for (gpu, cause) in cases {
        let bench = Bench::new(gpu.alone(), 0, Scheduling { depth: 1, target_tiles: 1, ..Scheduling::default() });
        assert!((0..100).any(|number| bench.engine.submit(bench.picture(number), number) == Err(Halted)));
        bench.expect(0..3);
        assert!(matches!(bench.next(), (3, Outcome::Failed(error)) if error.to_string() == cause));
        bench.engine.close();
        assert_eq!((bench.outcomes.len(), bench.notices().len()), (0, 0));
    }
}

#[test]
fn a_panic_in_the_output_is_told_and_halts() {
    let bench = Bench::new(Steered::new(|_| Ok(())).alone(), 0, Scheduling::default());
    bench.engine.output().panics.store(true, SeqCst);
    bench.submit(0..1);
    assert_eq!(bench.engine.drain(), Err(Halted));
    bench.engine.close();
    assert!(
        matches!(&bench.notices()[..], [Notice::Panicked(error)] if error.to_string().contains("the output gave up"))
    );
}

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use gsthtj2k::codec::MAX_COMPONENTS;
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::engine::*;
use gsthtj2k::error::Error;
use gsthtj2k::task::encode::{Encode, Picture};
use gsthtj2k::task::pixels::{Pixels, Plane};

use crate::rig::{FakeGpu, Rig, eventually};

fn fault(recoverable: bool) -> Error {
    Error::Device { cause: "out of memory".into(), recoverable }
}

fn failing_from(batch: usize, fail: impl Fn() -> Error + Send + Sync + 'static) -> FakeGpu {
    let batches = AtomicUsize::new(0);
    FakeGpu::new(move |_| if batches.fetch_add(1, SeqCst) >= batch { Err(fail()) } else { Ok(()) })
}

/// The back end that encodes the next picture. While one thread opens the GPU, that can still be the CPU.
fn next_backend(rig: &Rig) -> &'static str {
    rig.submit(0..1);
    rig.expect(0..1)[0].last_batch.backend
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
        let rig = Rig::new(gpu.with_failover(), 16, scheduling);
        rig.submit(0..40);
        rig.engine.drain().unwrap();
        assert_eq!(rig.expect(0..40)[39].last_batch.backend, "cpu");
        assert_eq!(rig.notices(), [Notice::FellBack { cause: "out of memory".into(), will_retry: false }]);
        let status = rig.engine.status();
        assert_eq!((status.totals.gpu_faults, status.fallback_reason.as_deref()), (1, Some("out of memory")));
        eventually("the GPU's slots are freed", || gpu.live_slots() == 0);
    }
}

#[test]
fn the_gpu_is_tried_again_with_growing_pauses_and_its_return_is_told() {
    let attempts = Arc::new(AtomicUsize::new(0));
    let gpu = FakeGpu::new({
        let attempts = attempts.clone();
        move |_| if attempts.fetch_add(1, SeqCst) < 2 { Err(fault(true)) } else { Ok(()) }
    });
    let rig = Rig::new(gpu.with_failover(), 0, Scheduling::default());
    // Each step: the time that passes, who encodes the next picture, and the GPU's attempts by then.
    for (ms, backend, tried) in [(0, "cpu", 1), (999, "cpu", 1), (1, "cpu", 2), (1999, "cpu", 2), (1, "cuda", 3)] {
        rig.clock.advance(Duration::from_millis(ms));
        eventually("the GPU is tried", || next_backend(&rig) == backend && attempts.load(SeqCst) >= tried);
        assert_eq!(([(); 5].map(|()| next_backend(&rig)), attempts.load(SeqCst).min(3)), ([backend; 5], tried));
    }
    rig.engine.drain().unwrap();
    assert_eq!(rig.notices(), [Notice::FellBack { cause: "out of memory".into(), will_retry: true }, Notice::Returned]);
    assert_eq!(rig.engine.status().fallback_reason, None);
}

#[test]
fn a_gpu_that_is_full_at_the_start_is_taken_later() {
    let is_first = AtomicBool::new(true);
    let open = move || match is_first.swap(false, SeqCst) {
        true => Err(fault(true)),
        false => Ok(Arc::new(FakeGpu::new(|_| Ok(()))) as Arc<dyn Backend<Encode>>),
    };
    let backends = Backends::with_failover(Arc::new(open), Arc::new(CpuBackend::new(0)));
    assert_eq!(backends.fallback_reason(), Some("out of memory"));
    let rig = Rig::new(backends, 0, Scheduling::default());
    assert_eq!(next_backend(&rig), "cpu");
    rig.clock.advance(Duration::from_secs(1));
    eventually("the GPU is taken", || next_backend(&rig) == "cuda");
}

#[test]
fn a_picture_in_a_lost_gpu_is_reported_and_its_neighbours_survive() {
    struct Stranded;
    impl Pixels for Stranded {
        fn on_host(&self) -> Result<[Plane<'_>; MAX_COMPONENTS], Error> {
            Err(fault(false))
        }
    }
    let rig = Rig::new(failing_from(0, || fault(false)).with_failover(), 0, Scheduling::default());
    rig.submit(0..2);
    rig.engine.submit(Picture { pixels: Arc::new(Stranded), ..rig.picture(2) }, 2).unwrap();
    rig.submit(3..5);
    rig.expect(0..2);
    assert!(matches!(rig.next(), (2, Outcome::Lost(_))));
    rig.expect(3..5);
}

#[test]
fn with_no_fallback_an_error_or_a_panic_follows_the_finished_pictures() {
    let cases: [(FakeGpu, &str); 2] = [
        (failing_from(3, || fault(true)), "out of memory"),
        (failing_from(3, || panic!("a bug")), "a thread panicked: a bug"),
    ];
    for (gpu, cause) in cases {
        let rig = Rig::new(gpu.alone(), 0, Scheduling { depth: 1, target_tiles: 1, ..Scheduling::default() });
        assert!((0..100).any(|number| rig.engine.submit(rig.picture(number), number) == Err(Halted)));
        rig.expect(0..3);
        assert!(matches!(rig.next(), (3, Outcome::Failed(error)) if error.to_string() == cause));
        rig.engine.close();
        assert_eq!((rig.outcomes.len(), rig.notices().len()), (0, 0));
    }
}

#[test]
fn a_panic_in_the_output_is_told_and_halts() {
    let rig = Rig::new(FakeGpu::new(|_| Ok(())).alone(), 0, Scheduling::default());
    rig.engine.output().panics.store(true, SeqCst);
    rig.submit(0..1);
    assert_eq!(rig.engine.drain(), Err(Halted));
    rig.engine.close();
    assert!(
        matches!(&rig.notices()[..], [Notice::Panicked(error)] if error.to_string().contains("the output gave up"))
    );
}

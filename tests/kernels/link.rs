//! What crosses the PCIe link, and that each way across it gives the same bytes.

use gsthtj2k::codec::Codestream;
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::engine::{Backend, Batch, Measurements, Slot};

use crate::common::cases::Case;
use crate::common::encode::Job;
use crate::common::frame::Layout;
use crate::common::picture::Content;
use crate::equal_bytes::assert_same;

/// Encodes the jobs in one batch.
fn check(slot: &mut dyn Slot, jobs: &[&Job], alone: bool) -> Measurements {
    let parts: Vec<_> = jobs.iter().flat_map(|job| job.parts(usize::MAX)).collect();
    let encoded = slot.encode(&Batch { alone, ..jobs[0].batch(&parts) }).unwrap();
    assert_eq!(encoded.bodies.len(), jobs.len());
    for (index, (job, body)) in jobs.iter().zip(encoded.bodies).enumerate() {
        let (ours, what) = (Codestream::assemble(&job.plan, vec![body]), (job.plan.format.name, index, alone));
        assert_same(ours.as_ref(), &job.encode(&CpuBackend::new(1)), what);
    }
    encoded.measurements
}

/// The luma planes here take several slices, and each format's last group of rows is short.
pub fn unused_bits_stay_off_the_link(backend: &dyn Backend, _effort: u32) {
    let (mut slot, layout) = (backend.new_slot().unwrap(), Layout { offset: 1, row_padding: 7, stray_bits: true });
    for (format, row_bytes, rows) in
        [("I422_10LE", 2560, 234), ("Y210", 2560, 234), ("I422_12LE", 2560, 264), ("UYVY", 1280, 350)]
    {
        let job = Case { layout, ..Case::new(format, 640, 350, Content::Natural) }.at(20.0).job();
        for alone in [true, false] {
            assert_eq!(check(&mut *slot, &[&job], alone).bytes_uploaded, row_bytes * rows, "{format}");
        }
    }
}

pub fn frames_that_outgrow_the_guess(backend: &dyn Backend, _effort: u32) {
    let [flat, noise] = [Content::Flat(9), Content::Noise].map(|content| Case::new("GRAY8", 400, 300, content).job());
    let mut slot = backend.new_slot().unwrap();
    let unguessed = check(&mut *slot, &[&flat], true);
    let guessed = check(&mut *slot, &[&flat], true);
    assert_eq!(guessed.dispatches, unguessed.dispatches + 1);
    assert_eq!(guessed.bytes_downloaded, unguessed.bytes_downloaded);

    let outgrown = check(&mut *slot, &[&flat, &noise, &flat], true);
    assert!(outgrown.bytes_downloaded > 64 << 10, "more than the smallest chunk holds");
    for alone in [true, false] {
        assert_eq!(check(&mut *slot, &[&noise, &flat, &flat], alone).bytes_downloaded, outgrown.bytes_downloaded);
    }
}

//! What crosses the PCIe link, and that each way across it gives the same bytes.

use gsthtj2k::engine::Backend;

use crate::common::cases::Case;
use crate::common::frame::Layout;
use crate::common::picture::Content;
use crate::equal_bytes::check_batch;

/// The luma planes here take several slices, and each format's last group of rows is short.
pub fn unused_bits_stay_off_the_link(backend: &dyn Backend, _effort: u32) {
    let (mut slot, layout) = (backend.new_slot().unwrap(), Layout { offset: 1, row_padding: 7, stray_bits: true });
    for (format, row_bytes, rows) in
        [("I422_10LE", 2560, 234), ("Y210", 2560, 234), ("I422_12LE", 2560, 264), ("UYVY", 1280, 350)]
    {
        let job = Case { layout, ..Case::new(format, 640, 350, Content::Natural) }.at(20.0).job();
        for alone in [true, false] {
            assert_eq!(check_batch(&mut *slot, &[&job], alone).bytes_uploaded, row_bytes * rows, "{format}");
        }
    }
}

pub fn frames_that_outgrow_the_guess(backend: &dyn Backend, _effort: u32) {
    let [flat, noise] = [Content::Flat(9), Content::Noise].map(|content| Case::new("GRAY8", 400, 300, content).job());
    let mut slot = backend.new_slot().unwrap();
    let unguessed = check_batch(&mut *slot, &[&flat], true);
    let guessed = check_batch(&mut *slot, &[&flat], true);
    assert_eq!(guessed.dispatches, unguessed.dispatches + 1);
    assert_eq!(guessed.bytes_downloaded, unguessed.bytes_downloaded);

    let outgrown = check_batch(&mut *slot, &[&flat, &noise, &flat], true);
    assert!(outgrown.bytes_downloaded > 64 << 10, "more than the smallest chunk holds");
    for alone in [true, false] {
        assert_eq!(check_batch(&mut *slot, &[&noise, &flat, &flat], alone).bytes_downloaded, outgrown.bytes_downloaded);
    }
}

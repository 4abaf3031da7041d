//! `htj2kenc` on a real GPU, held against the CPU back end's bytes.
//!
//! Of GStreamer's plugins it needs only coreelements, videotestsrc and nvcodec, and it needs no decoder.

#[path = "../common/mod.rs"]
mod common;
mod cuda_memory;
mod host_memory;
#[path = "../element/leaks.rs"]
mod leaks;
mod life_cycle;
mod out_of_memory;
#[path = "../element/rig.rs"]
mod rig;
#[path = "../element/stress.rs"]
mod stress;

use gsthtj2k::metrics::FrameReport;
use rig::Line;

/// Pictures that all differ.
fn source(format: &str, width: u32, height: u32, frames: u32) -> String {
    format!(
        "videotestsrc num-buffers={frames} pattern=zone-plate kx2=20 ky2=20 kt=5 \
         ! video/x-raw,format={format},width={width},height={height}"
    )
}

/// Plays `source ! path`, where `path` ends in the encoder, and checks its bytes against the CPU back end's.
fn encode_and_compare(source: &str, path: &str, properties: &str) -> (Line, Vec<FrameReport>) {
    let run = |path: &str| {
        let line = Line::new(&format!("{source} ! {path} name=enc {properties} ! fakesink name=sink"));
        let tap = line.tap("sink");
        let reports: Vec<_> = line.play().iter().filter_map(|message| FrameReport::from_message(message)).collect();
        (tap.try_iter().map(|(bytes, _)| bytes).collect::<Vec<_>>(), (line, reports))
    };
    let ((coded, result), (expected, _)) = (run(path), run("htj2kenc backend=cpu"));
    assert!(!expected.is_empty() && coded.len() == expected.len() && result.1.len() == coded.len());
    let first_wrong = coded.iter().zip(&expected).position(|(coded, expected)| coded != expected);
    assert_eq!(first_wrong, None, "{source} ! {path} {properties}");
    result
}

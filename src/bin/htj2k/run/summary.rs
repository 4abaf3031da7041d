//! What is left on the screen when a run ends.

use gsthtj2k::metrics::StatsReport;

use super::Encoder;
use crate::advice::advice;
use crate::tally::Tally;
use crate::text::{fact, figure, printable, stage_times};

const FASTER_SOURCE: &str =
    "Put a queue after the decoder, drop any videoconvert that is not needed, or decode on the GPU.";

/// A paragraph for each encoder that has sent a frame.
pub fn summary(encoders: &[Encoder], is_live: bool) -> String {
    let mut summary = String::new();
    for Encoder { name, tally, .. } in encoders.iter().filter(|encoder| encoder.tally.stats.frame_count > 0) {
        let StatsReport { frame_count, codestream_bytes, backend, device, .. } = &tally.stats;
        let megabytes = figure(*codestream_bytes as f64 / 1e6);
        summary += &format!("{}: {frame_count} frames, {megabytes} MB, on {backend} ({device})\n", printable(name));
        for (title, text) in facts(tally, is_live)
            .into_iter()
            .chain(advice(tally, FASTER_SOURCE).into_iter().map(|text| ("advice", text)))
        {
            summary += &fact(title, &text);
        }
    }
    summary
}

fn facts(tally: &Tally, is_live: bool) -> Vec<(&'static str, String)> {
    let (stats, mut facts) = (&tally.stats, Vec::new());
    let busy_ms = figure(stats.frame_time().unwrap_or_default().as_secs_f64() * 1e3);
    facts.push(("busy", format!("{busy_ms} ms a frame, with {:.2} batches at once", stats.effective_parallelism)));
    if let Some(elapsed) = tally.elapsed().map(|elapsed| elapsed.as_secs_f64()) {
        let fps = figure((tally.last_frame.frame_index + 1) as f64 / elapsed);
        facts.push(("rate", format!("{fps} fps for {} s", figure(elapsed))));
        let [median, most, all] = [0.5, 0.99, 1.0].map(|quantile| figure(tally.latency_ms(quantile)));
        facts.push(("latency", format!("p50 {median} ms, p99 {most} ms, longest {all} ms")));
        let stages = tally.frames.longest_stages().into_iter().map(|(stage, ms)| (stage.name(), ms));
        facts.push(("stages", stage_times(stages)));
    }
    // A file's frames wait in full batches on purpose.
    if is_live {
        facts.push(("frames", format!("{} late, {} missing from the input", stats.late_frames, stats.frames_missing)));
    }
    if !stats.fallback_reason.is_empty() {
        facts.push(("no GPU", stats.fallback_reason.to_string()));
    }
    facts.push(("limit", tally.bottleneck().to_string()));
    facts
}

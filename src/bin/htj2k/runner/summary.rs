//! The summary that is printed when a run ends.

use gsthtj2k::metrics::StatsReport;

use super::monitor::Encoder;
use crate::advice::advice;
use crate::text::{field, figure, printable, stage_times};
use crate::totals::Totals;

const FASTER_SOURCE: &str =
    "Put a queue after the decoder, drop any videoconvert that is not needed, or decode on the GPU.";

/// A paragraph for each encoder or decoder that has sent a frame.
pub fn summary(encoders: &[Encoder], is_live: bool) -> String {
    let mut summary = String::new();
    for Encoder { name, totals, .. } in encoders.iter().filter(|encoder| encoder.totals.stats.frame_count > 0) {
        let StatsReport { frame_count, codestream_bytes, backend, device, .. } = &totals.stats;
        let megabytes = figure(*codestream_bytes as f64 / 1e6);
        summary += &format!("{}: {frame_count} frames, {megabytes} MB, on {backend} ({device})\n", printable(name));
        for (title, text) in fields(totals, is_live)
            .into_iter()
            .chain(advice(totals, FASTER_SOURCE).into_iter().map(|text| ("advice", text)))
        {
            summary += &field(title, &text);
        }
    }
    summary
}

fn fields(totals: &Totals, is_live: bool) -> Vec<(&'static str, String)> {
    let (stats, mut fields) = (&totals.stats, Vec::new());
    let busy_ms = figure(stats.frame_time().unwrap_or_default().as_secs_f64() * 1e3);
    fields.push(("busy", format!("{busy_ms} ms a frame, with {:.2} batches at once", stats.effective_parallelism)));
    if let Some(elapsed) = totals.elapsed().map(|elapsed| elapsed.as_secs_f64()) {
        let fps = figure((totals.last_frame.frame_index + 1) as f64 / elapsed);
        fields.push(("rate", format!("{fps} fps for {} s", figure(elapsed))));
        let [median, most, all] = [0.5, 0.99, 1.0].map(|quantile| figure(totals.latency_ms(quantile)));
        fields.push(("latency", format!("p50 {median} ms, p99 {most} ms, longest {all} ms")));
        fields.push(("stages", stage_times(totals.frames.longest_stages().into_iter())));
    }
    // A file's frames wait in full batches on purpose.
    if is_live {
        fields.push(("frames", format!("{} late, {} missing from the input", stats.late_frames, stats.frames_missing)));
    }
    if let Some(own) = totals.decoder.as_ref().filter(|own| own.frames_damaged + own.frames_skipped > 0) {
        fields.push(("lost", format!("{} frames damaged, {} skipped as late", own.frames_damaged, own.frames_skipped)));
    }
    if !stats.fallback_reason.is_empty() {
        fields.push(("no GPU", stats.fallback_reason.to_string()));
    }
    fields.push(("limit", totals.bottleneck().to_string()));
    fields
}

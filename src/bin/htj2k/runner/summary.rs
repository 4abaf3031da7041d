//! The summary that is printed when a run ends.

use gsthtj2k::metrics::StatsReport;

use super::channel::Channel;
use super::receiver::{Receiver, ReceiverStats};
use crate::advice::advice;
use crate::text::{field, figure, printable, stage_times};
use crate::totals::Totals;

/// A paragraph for each encoder or decoder that has sent a frame.
pub fn summary(channels: &[Channel], is_live: bool) -> String {
    let mut summary = String::new();
    for Channel { name, totals, neighbours, .. } in
        channels.iter().filter(|channel| channel.totals.stats.frame_count > 0)
    {
        let StatsReport { frame_count, codestream_bytes, backend, device, .. } = &totals.stats;
        let megabytes = figure(*codestream_bytes as f64 / 1e6);
        summary += &format!("{}: {frame_count} frames, {megabytes} MB, on {backend} ({device})\n", printable(name));
        for (title, text) in fields(totals, is_live).into_iter().chain(
            advice(totals, &neighbours.unwrap_or_default().faster_source()).into_iter().map(|text| ("advice", text)),
        ) {
            summary += &field(title, &text);
        }
    }
    summary
}

/// A paragraph for each RTP receiver that has had a packet.
pub fn of_receivers(receivers: &[Receiver]) -> String {
    let mut summary = String::new();
    for Receiver { name, stats, delays_us, .. } in
        receivers.iter().filter(|receiver| receiver.stats.packets_received > 0)
    {
        let ReceiverStats { frames_whole, frames_concealed, frames_dropped, frames_missing, .. } = stats;
        summary +=
            &format!("{}: {} packets, and {} lost\n", printable(name), stats.packets_received, stats.packets_lost);
        let frames = format!(
            "{frames_whole} whole, {frames_concealed} concealed, {frames_dropped} dropped, {frames_missing} missing"
        );
        summary += &field("frames", &frames);
        if let Some((last, longest)) = delays_us {
            summary +=
                &field("delay", &format!("{} ms at the end, longest {} ms", figure(last / 1e3), figure(longest / 1e3)));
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
    if let Some((mean, least)) = totals.frames.psnr().filter(|&(_, least)| least < 100.0) {
        fields.push((
            "PSNR",
            format!("mean {mean:.1} dB, least {least:.1} dB, with {} frames capped", stats.capped_frames),
        ));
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

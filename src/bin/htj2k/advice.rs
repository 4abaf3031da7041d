//! What a user can change, given what was measured. A stream that keeps real time gets no advice on speed.

use gsthtj2k::metrics::{Bottleneck, StatsReport};

use crate::text::figure;
use crate::totals::Totals;

/// `for_upstream` says how to deliver frames faster, which depends on who delivers them.
pub fn advice(totals: &Totals, for_upstream: &str) -> Vec<String> {
    let mut advice = faults(&totals.stats);
    let bottleneck = totals.bottleneck();
    advice.extend(match totals.decoder {
        Some(_) => decoder_remedy(bottleneck, &totals.stats).map(Into::into),
        None => remedy(bottleneck, totals, for_upstream),
    });
    if !matches!(bottleneck, Bottleneck::None | Bottleneck::Upstream | Bottleneck::Downstream) {
        advice.extend(scheduling(&totals.stats));
    }
    advice
}

/// The advice that applies.
fn applicable<const N: usize>(candidates: [(bool, String); N]) -> Vec<String> {
    candidates.into_iter().filter_map(|(applies, advice)| applies.then_some(advice)).collect()
}

fn faults(stats: &StatsReport) -> Vec<String> {
    let StatsReport { gpu_faults, messages_dropped, .. } = *stats;
    applicable([
        (gpu_faults > 0, format!("The GPU failed {gpu_faults} times: see the warnings, and the kernel's log.")),
        (
            messages_dropped > 0,
            format!(
                "{messages_dropped} messages came too fast to be read, so stage times and latencies cover \
                 only the rest. post-messages=false saves their cost."
            ),
        ),
    ])
}

fn remedy(bottleneck: Bottleneck, totals: &Totals, for_upstream: &str) -> Option<String> {
    let stats = &totals.stats;
    let frames = stats.frame_count.max(1) as f64;
    let each_ms = |total_us: f64| figure(total_us / frames / 1e3);
    Some(match bottleneck {
        Bottleneck::None => return None,
        Bottleneck::Upstream => format!(
            "Upstream sets the pace; the encoder is busy for {} ms a frame. {for_upstream}",
            each_ms(stats.wall_us)
        ),
        Bottleneck::Downstream => {
            let push_ms = figure(totals.frames.push_us / totals.frames.count as f64 / 1e3);
            let pace = if totals.frames.count > 0 { format!(", at {push_ms} ms a frame") } else { String::new() };
            format!("Downstream sets the pace{pace}. Use a faster sink, or send it less with qfactor or bitrate.")
        }
        Bottleneck::Upload => "The upload sets the pace. Deliver frames as CUDAMemory, or in a tighter format: \
                               v210 is two thirds of I422_10LE."
            .into(),
        Bottleneck::Download => format!(
            "The download of {} MB a frame sets the pace. Make frames smaller with qfactor or bitrate.",
            figure(stats.codestream_bytes as f64 / frames / 1e6)
        ),
        Bottleneck::Host if stats.prepare_submit_us > stats.ht_command_encode_us => format!(
            "Copying input to pinned memory takes {} ms a frame. Let upstream fill the pool that the encoder \
             proposes (a tee hides it), or deliver CUDAMemory.",
            each_ms(stats.prepare_submit_us)
        ),
        Bottleneck::Host => format!(
            "The host sets the pace, with {} frames in a batch. Raise row-batch-target-tiles, or set \
             post-messages=false.",
            figure(frames / stats.chunk_count.max(1) as f64)
        ),
        Bottleneck::Compute if stats.backend == "cpu" => {
            "The CPU sets the pace. Use a GPU or more cores, or code fewer bits with a lower qfactor.".into()
        }
        Bottleneck::Compute => {
            "The GPU sets the pace. Code fewer bits with a lower qfactor, or spread channels over more GPUs with \
             cuda-device-id."
                .into()
        }
    })
}

fn decoder_remedy(bottleneck: Bottleneck, stats: &StatsReport) -> Option<&'static str> {
    Some(match bottleneck {
        Bottleneck::None | Bottleneck::Upstream => return None,
        Bottleneck::Downstream => "Downstream sets the pace. Put a queue after the decoder, or use a faster sink.",
        Bottleneck::Upload => "The upload of the codestreams sets the pace. Spread channels over more GPUs.",
        Bottleneck::Download => {
            "The download sets the pace. Take frames as CUDAMemory, or in a tighter format: v210 is two thirds of \
             I422_10LE."
        }
        Bottleneck::Host => "The host sets the pace. Raise pipeline-depth or row-batch-target-tiles.",
        Bottleneck::Compute if stats.backend == "cpu" => {
            "The CPU sets the pace. Use a GPU or more cores, or take a smaller picture with reduce."
        }
        Bottleneck::Compute => {
            "The GPU sets the pace. Take a smaller picture with reduce, or spread channels over more GPUs with \
             cuda-device-id."
        }
    })
}

fn scheduling(stats: &StatsReport) -> Vec<String> {
    let StatsReport { plan_cache_misses: misses, frame_count: frames, effective_inflight_tiles: tiles, .. } = *stats;
    let is_limited = stats.configured_memory_mib + stats.configured_inflight_tiles > 0;
    applicable([
        (stats.pipeline_depth == 1, "No two batches overlap at a depth of 1. Raise pipeline-depth.".into()),
        (
            is_limited && stats.max_observed_inflight_tiles >= tiles,
            format!("The limit of {tiles} tiles in flight was reached. Raise memory-budget or inflight-tiles."),
        ),
        (
            // Each slot's first batches miss in any stream.
            misses > 256 && misses > frames / 10,
            format!("{misses} of {frames} frames needed new tables or buffers. Keep the size and the format steady."),
        ),
    ])
}

//! What a user can change, given what was measured. A stream that keeps real time gets no advice on speed.
//!
//! Each remedy has a condition, so that none names what the pipeline already does.

use gst::prelude::*;
use gsthtj2k::metrics::{Bottleneck, StatsReport};

use crate::text::figure;
use crate::totals::Totals;

/// What lies between an encoder and the start of its branch.
#[derive(Clone, Copy, Default)]
pub struct Neighbours {
    has_decoder: bool,
    decodes_on_gpu: bool,
    /// Whether the encoder has a thread apart from the decoder's, or else from the source's.
    has_queue: bool,
    converts: bool,
}

impl Neighbours {
    pub fn of(encoder: &gst::Element) -> Neighbours {
        let mut found = Neighbours::default();
        for element in std::iter::successors(upstream_of(encoder), upstream_of) {
            let Some(factory) = element.factory() else { continue };
            let caps = |name: &str| element.static_pad(name).and_then(|pad| pad.current_caps());
            found.has_queue |= factory.name().contains("queue") || factory.name() == "appsrc";
            found.converts |= factory.name() == "videoconvert" && caps("sink") != caps("src");
            if factory.klass().contains("Decoder") {
                return Neighbours {
                    has_decoder: true,
                    decodes_on_gpu: factory.klass().contains("Hardware") || factory.name() == "htj2kdec",
                    ..found
                };
            }
        }
        found
    }

    pub fn faster_source(self) -> String {
        either([
            (!self.has_queue, "put a queue before the encoder"),
            (self.converts, "drop the videoconvert if the encoder takes the source's format"),
            (self.has_decoder && !self.decodes_on_gpu, "decode on the GPU"),
        ])
    }
}

/// The element whose buffers come to this one's first sink pad, through any bins.
fn upstream_of(element: &gst::Element) -> Option<gst::Element> {
    let mut pad = element.sink_pads().first()?.peer()?;
    while let Some(proxy) = pad.downcast_ref::<gst::ProxyPad>() {
        pad = proxy.internal()?.peer()?;
    }
    pad.parent_element()
}

/// The remedies that apply as a sentence with a space before it, or nothing.
fn either<const N: usize>(remedies: [(bool, &str); N]) -> String {
    let remedies: Vec<_> = remedies.into_iter().filter_map(|(applies, remedy)| applies.then_some(remedy)).collect();
    let text = remedies.join(", or ");
    text.split_at_checked(1).map(|(first, rest)| format!(" {}{rest}.", first.to_uppercase())).unwrap_or_default()
}

/// `for_upstream` says how to deliver frames faster, which depends on who delivers them.
pub fn advice(totals: &Totals, for_upstream: &str) -> Vec<String> {
    let mut advice = faults(totals);
    let bottleneck = totals.bottleneck();
    advice.extend(match totals.decoder {
        Some(_) => decoder_remedy(bottleneck, totals),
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

fn faults(totals: &Totals) -> Vec<String> {
    let StatsReport { gpu_faults, messages_dropped, .. } = totals.stats;
    let remedy =
        either([(totals.frames.count > 0 && totals.decoder.is_none(), "set post-messages=false to save their cost")]);
    applicable([
        (gpu_faults > 0, format!("The GPU failed {gpu_faults} times: see the warnings, and the kernel's log.")),
        (
            messages_dropped > 0,
            format!(
                "{messages_dropped} messages came too fast to be read, so stage times and latencies cover only the rest.{remedy}"
            ),
        ),
    ])
}

/// Only these formats with words of 16 bits have a tighter form that GStreamer knows.
fn can_pack(stats: &StatsReport) -> bool {
    matches!(&*stats.format, "I422_10LE" | "I422_10BE" | "Y210")
}

fn remedy(bottleneck: Bottleneck, totals: &Totals, for_upstream: &str) -> Option<String> {
    let (stats, last) = (&totals.stats, &totals.last_frame);
    let frames = stats.frame_count.max(1) as f64;
    let each_ms = |total_us: f64| figure(total_us / frames / 1e3);
    let fewer_bits = match (stats.capped_frames, stats.min_psnr.max(last.estimated_psnr)) {
        (1.., _) => "lower the bitrate",
        (_, 100.0..) => "code fewer bits with qfactor or bitrate",
        _ => "ask for a lower quality",
    };
    Some(match bottleneck {
        Bottleneck::None => return None,
        Bottleneck::Upstream => {
            let remedy = format!(" {}", for_upstream.trim());
            format!(
                "Upstream sets the pace; the encoder is busy for {} ms a frame.{}",
                each_ms(stats.wall_us),
                remedy.trim_end()
            )
        }
        Bottleneck::Downstream => {
            let push_ms = figure(totals.frames.push_us / totals.frames.count as f64 / 1e3);
            let pace = if totals.frames.count > 0 { format!(", at {push_ms} ms a frame") } else { String::new() };
            format!("Downstream sets the pace{pace}. Use a faster sink, or {fewer_bits}.")
        }
        Bottleneck::Upload => format!(
            "The upload sets the pace.{}",
            either([(true, "deliver frames as CUDAMemory"), (can_pack(stats), "as v210, which is a third smaller")])
        ),
        Bottleneck::Download => {
            let megabytes = figure(stats.codestream_bytes as f64 / frames / 1e6);
            format!("The download of {megabytes} MB a frame sets the pace.{}", either([(true, fewer_bits)]))
        }
        Bottleneck::Host if stats.prepare_submit_us > stats.ht_command_encode_us => format!(
            "Copying input to pinned memory takes {} ms a frame. Let upstream fill the pool that the encoder \
             proposes (a tee hides it), or deliver CUDAMemory.",
            each_ms(stats.prepare_submit_us)
        ),
        Bottleneck::Host => format!(
            "The host sets the pace, with {} frames in a batch.{}",
            figure(frames / stats.chunk_count.max(1) as f64),
            either([(true, "raise row-batch-target-tiles"), (totals.frames.count > 0, "set post-messages=false")])
        ),
        Bottleneck::Compute if stats.backend == "cpu" => {
            format!("The CPU sets the pace. Use a GPU or more cores, or {fewer_bits}.")
        }
        Bottleneck::Compute => {
            format!("The GPU sets the pace. Spread channels over more GPUs with cuda-device-id, or {fewer_bits}.")
        }
    })
}

fn decoder_remedy(bottleneck: Bottleneck, totals: &Totals) -> Option<String> {
    const SMALLER: (bool, &str) = (true, "raise reduce for a smaller picture");
    const MORE_GPUS: (bool, &str) = (true, "spread channels over more GPUs with cuda-device-id");
    let (stats, to_host) = (&totals.stats, (true, "take frames as CUDAMemory"));
    let (part, remedy) = match bottleneck {
        Bottleneck::None | Bottleneck::Upstream => return None,
        Bottleneck::Downstream => ("Downstream", either([(true, "use a faster sink"), SMALLER])),
        Bottleneck::Upload => ("The upload of the codestreams", either([MORE_GPUS])),
        Bottleneck::Download => {
            ("The download", either([to_host, (can_pack(stats), "as v210, which is a third smaller")]))
        }
        Bottleneck::Host => ("The host", either([(true, "raise pipeline-depth or row-batch-target-tiles")])),
        Bottleneck::Compute if stats.backend == "cpu" => {
            ("The CPU", either([(true, "use a GPU or more cores"), SMALLER]))
        }
        Bottleneck::Compute => ("The GPU", either([SMALLER, MORE_GPUS])),
    };
    Some(format!("{part} sets the pace.{remedy}"))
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

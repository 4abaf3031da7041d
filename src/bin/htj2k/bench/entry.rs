//! One scenario's result, as JSON and as text.

use std::time::Duration;

use anyhow::Result;
use gsthtj2k::metrics::Bottleneck;
use serde::Serialize;

use super::model::Estimates;
use super::pipeline::Measurement;
use super::scenario::{Memory, Scenario};
use crate::advice::advice;
use crate::text::{field, figure, stage_times};

const MORE_FEEDERS: &str = "One thread cannot push frames faster: add --encoders 2.";

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Entry {
    label: String,
    scenario_id: String,
    element: &'static str,
    mode: String,
    width: u32,
    height: u32,
    format: String,
    memory: Memory,
    encoders: u32,
    backend: String,
    device: String,
    frame_count: usize,
    iterations: usize,
    build_profile: &'static str,
    measurement_kind: &'static str,
    actual_gpu_timing: bool,
    stages: Vec<StageTime>,
    total_ms: f64,
    ms_per_frame: f64,
    pub fps: f64,
    fps_of_iterations: Vec<f64>,
    latency_ms: f64,
    bits_per_pixel: f64,
    pipeline_depth: u64,
    row_batch_target_tiles: u64,
    effective_parallelism: f64,
    bottleneck: Bottleneck,
    #[serde(flatten)]
    estimates: Option<Estimates>,
    likely_optimization_levers: Vec<String>,
    pub recommended: bool,
}

#[derive(Serialize)]
struct StageTime {
    name: &'static str,
    ms: f64,
}

impl Entry {
    pub fn new(scenario: &Scenario, measurement: &Measurement) -> Result<Entry> {
        let Measurement { iterations, totals, latency, levels } = measurement;
        let (label, stats) = (scenario.label(), &totals.stats);
        let frame_count: usize = iterations.iter().map(|&(frames, _)| frames).sum();
        let total_ms = iterations.iter().map(|&(_, time)| time).sum::<Duration>().as_secs_f64() * 1e3;
        let frame_bytes = stats.codestream_bytes as f64 / stats.frame_count as f64;
        let stages = totals.frames.longest_stages().into_iter().map(|(name, ms)| StageTime { name, ms });
        let actual_gpu_timing = totals.last_frame.actual_gpu_timing;
        Ok(Entry {
            scenario_id: label.to_lowercase().replace([' ', '='], "-"),
            label,
            element: scenario.element(),
            mode: scenario.mode.clone(),
            width: scenario.size.width,
            height: scenario.size.height,
            format: scenario.format.to_string(),
            memory: scenario.memory,
            encoders: scenario.encoders,
            backend: stats.backend.to_string(),
            device: stats.device.to_string(),
            frame_count,
            iterations: iterations.len(),
            build_profile: if cfg!(debug_assertions) { "debug" } else { "release" },
            measurement_kind: if actual_gpu_timing { "wall-clock+cuda-events" } else { "wall-clock" },
            actual_gpu_timing,
            stages: stages.collect(),
            total_ms,
            ms_per_frame: total_ms / frame_count as f64,
            fps: frame_count as f64 / total_ms * 1e3,
            fps_of_iterations: iterations.iter().map(|&(frames, time)| frames as f64 / time.as_secs_f64()).collect(),
            latency_ms: latency.as_secs_f64() * 1e3,
            bits_per_pixel: 8.0 * frame_bytes / scenario.size.area() as f64,
            pipeline_depth: stats.pipeline_depth,
            row_batch_target_tiles: stats.row_batch_target_tiles,
            effective_parallelism: stats.effective_parallelism,
            bottleneck: totals.bottleneck(),
            estimates: (!scenario.decodes).then_some(Estimates::new(
                &scenario.video_info()?,
                *levels,
                scenario.is_lossless(),
                frame_bytes,
            )),
            likely_optimization_levers: advice(totals, MORE_FEEDERS),
            recommended: false,
        })
    }

    pub fn paragraph(&self) -> String {
        let [fps, alone, bits] = [self.fps, self.latency_ms, self.bits_per_pixel].map(figure);
        let fields = [
            field("rate", &format!("{fps} fps at {bits} bit/pixel, and {alone} ms for a frame alone")),
            field("on", &format!("{} ({}), in a {} build", self.backend, self.device, self.build_profile)),
            field("stages", &stage_times(self.stages.iter().map(|stage| (stage.name, stage.ms)))),
            field("limit", self.bottleneck.name()),
        ];
        fields.into_iter().chain(self.likely_optimization_levers.iter().map(|lever| field("advice", lever))).collect()
    }
}

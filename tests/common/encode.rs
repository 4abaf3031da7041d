//! Encoding through any back end, without the engine.

use std::sync::Arc;

use gsthtj2k::codec::encode::{Cap, EncodePlan, Mode, Quantisation, Settings, Steps, Tune};
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::engine::task::MAX_BATCH_PARTS;
use gsthtj2k::engine::{Backend, Demand, Slot, Task};
use gsthtj2k::task::encode::{self, Batch, Encode, Encoded, Part};
use gsthtj2k::task::pixels::Pixels;

use super::frame::{Frame, Layout};
use super::picture::Picture;

/// A frame, and all that decides its codestream.
#[derive(Clone)]
pub struct Job {
    pub plan: Arc<EncodePlan>,
    pub steps: Arc<Steps>,
    /// It overrules `steps`.
    pub cap: Option<Cap>,
    /// It overrules `steps`, and all of `cap` but its bytes.
    pub target_psnr: Option<f64>,
    pub pixels: Arc<dyn Pixels>,
}

impl Job {
    /// A `qfactor` of 0 is lossless.
    pub fn new(picture: &Picture, layout: Layout, settings: &Settings, qfactor: f64, tune: Tune) -> Job {
        let plan =
            EncodePlan::new(picture.format, picture.size, settings, Mode::for_qfactor(qfactor).unwrap()).unwrap();
        let steps = Arc::new(Steps::new(&plan, qfactor, tune));
        Job { plan: Arc::new(plan), steps, cap: None, target_psnr: None, pixels: Arc::new(Frame::new(picture, layout)) }
    }

    /// The frame cut into runs of up to `tiles` tiles: whole tile rows, or some tiles of one row.
    pub fn parts(&self, tiles: usize) -> Vec<Part> {
        let (across, all) = (self.plan.tile_grid().width as usize, self.plan.tiles.len());
        let (run, boundary) = if tiles < across { (tiles, across) } else { (tiles.min(all) / across * across, all) };
        let runs = (0..all).step_by(boundary).flat_map(|first| {
            (first..first + boundary).step_by(run).map(move |start| start..(start + run).min(first + boundary))
        });
        let input = Arc::new(self.input());
        runs.map(|tiles| Part { input: input.clone(), tiles }).collect()
    }

    pub fn input(&self) -> encode::Picture {
        let quantisation = match (self.target_psnr, self.cap) {
            (Some(target), cap) => Quantisation::Psnr { target, max_bytes: cap.map(|cap| cap.bytes) },
            (None, Some(cap)) => Quantisation::Capped(cap),
            (None, None) => Quantisation::Fixed(self.steps.clone()),
        };
        encode::Picture { pixels: self.pixels.clone(), quantisation, profile_stages: false }
    }

    pub fn batch(&self, parts: &[Part]) -> Batch {
        Batch { plan: self.plan.clone(), parts: parts.to_vec(), profile_stages: false }
    }

    /// A new slot for this job's plan.
    pub fn slot(&self, backend: &dyn Backend<Encode>) -> Box<dyn Slot<Encode>> {
        backend
            .prepare(&self.plan, Demand { slots: 1, batch_tiles: self.plan.tiles.len() })
            .unwrap()
            .new_slot()
            .unwrap()
    }

    /// The whole frame as one part, on a new slot.
    pub fn encode(&self, backend: &dyn Backend<Encode>) -> Vec<u8> {
        self.encode_in_parts(&mut *self.slot(backend), usize::MAX)
    }

    pub fn encode_in_parts(&self, slot: &mut dyn Slot<Encode>, tiles_a_part: usize) -> Vec<u8> {
        self.output_in_parts(slot, tiles_a_part).codestream.as_ref().to_vec()
    }

    /// As [`Job::encode`], with what the encoder has measured.
    pub fn output(&self, backend: &dyn Backend<Encode>) -> Encoded {
        self.output_in_parts(&mut *self.slot(backend), usize::MAX)
    }

    pub fn output_in_parts(&self, slot: &mut dyn Slot<Encode>, tiles_a_part: usize) -> Encoded {
        let parts = self.parts(tiles_a_part);
        let bodies = parts.chunks(MAX_BATCH_PARTS).flat_map(|parts| slot.run(&self.batch(parts)).unwrap().0);
        Encode::join(&self.plan, &self.input(), bodies.collect())
    }
}

/// What the CPU back end writes for a picture, with the default `tune`.
pub fn on_cpu(picture: &Picture, settings: &Settings, qfactor: f64) -> Vec<u8> {
    Job::new(picture, Layout::default(), settings, qfactor, Tune::default()).encode(&CpuBackend::new(0))
}

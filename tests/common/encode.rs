//! Encoding through any back end, without the engine.

use std::sync::Arc;

use gsthtj2k::codec::{Cap, Codestream, Mode, Plan, Quantisation, Settings, Steps, Tune};
use gsthtj2k::cpu::CpuBackend;
use gsthtj2k::engine::{Backend, Batch, MAX_BATCH_PARTS, Part, Pixels, Slot};

use super::frame::{Frame, Layout};
use super::picture::Picture;

/// A frame, and all that decides its codestream.
#[derive(Clone)]
pub struct Job {
    pub plan: Arc<Plan>,
    pub steps: Arc<Steps>,
    /// It overrules `steps`.
    pub cap: Option<Cap>,
    pub pixels: Arc<dyn Pixels>,
}

impl Job {
    /// A `qfactor` of 0 is lossless.
    pub fn new(picture: &Picture, layout: Layout, settings: &Settings, qfactor: f64, tune: Tune) -> Job {
        let plan = Plan::new(picture.format, picture.size, settings, Mode::for_qfactor(qfactor).unwrap()).unwrap();
        let steps = Arc::new(Steps::new(&plan, qfactor, tune));
        Job { plan: Arc::new(plan), steps, cap: None, pixels: Arc::new(Frame::new(picture, layout)) }
    }

    /// The frame cut into runs of up to `tiles` tiles: whole tile rows, or some tiles of one row.
    pub fn parts(&self, tiles: usize) -> Vec<Part> {
        let (across, all) = (self.plan.tile_grid().width as usize, self.plan.tiles.len());
        let (run, boundary) = if tiles < across { (tiles, across) } else { (tiles.min(all) / across * across, all) };
        let runs = (0..all).step_by(boundary).flat_map(|first| {
            (first..first + boundary).step_by(run).map(move |start| start..(start + run).min(first + boundary))
        });
        runs.map(|tiles| Part {
            pixels: self.pixels.clone(),
            quantisation: self.cap.map_or(Quantisation::Fixed(self.steps.clone()), Quantisation::Capped),
            tiles,
        })
        .collect()
    }

    pub fn batch(&self, parts: &[Part]) -> Batch {
        Batch { plan: self.plan.clone(), parts: parts.to_vec(), profile_stages: false, alone: true }
    }

    /// The whole frame as one part, on a new slot.
    pub fn encode(&self, backend: &dyn Backend) -> Vec<u8> {
        self.encode_in_parts(&mut *backend.new_slot().unwrap(), usize::MAX)
    }

    pub fn encode_in_parts(&self, slot: &mut dyn Slot, tiles_a_part: usize) -> Vec<u8> {
        let parts = self.parts(tiles_a_part);
        let bodies = parts.chunks(MAX_BATCH_PARTS).flat_map(|parts| slot.encode(&self.batch(parts)).unwrap().bodies);
        Codestream::assemble(&self.plan, bodies.collect()).as_ref().to_vec()
    }
}

/// What the CPU back end writes for a picture, with the default `tune`.
pub fn on_cpu(picture: &Picture, settings: &Settings, qfactor: f64) -> Vec<u8> {
    Job::new(picture, Layout::default(), settings, qfactor, Tune::default()).encode(&CpuBackend::new(0))
}

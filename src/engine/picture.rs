//! A picture on its way through the engine, and its share of what its batches measured.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{HostTimes, Measurements, MemoryUse, Part, Pixels, Setup};
use crate::codec::{Body, Codestream, Plan, Quantisation};
use crate::metrics::{Bottleneck, Stage, StageTimes};

/// What one codestream is made from.
pub struct Picture {
    pub pixels: Arc<dyn Pixels>,
    pub quantisation: Quantisation,
    pub profile_stages: bool,
}

pub struct Finished {
    pub codestream: Codestream,
    /// [`Steps::base_step`](crate::codec::Steps::base_step)
    pub base_step: f64,
    pub complete: Instant,
    pub work: Work,
}

/// Where and with what a batch ran.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub backend: &'static str,
    pub slot: usize,
    pub index: u64,
    pub pictures: usize,
    pub rows: usize,
}

/// A picture's share of its batch, or the sum of its shares of several.
#[derive(Clone, Debug)]
pub struct Work {
    pub last_batch: Placement,
    pub submit: Instant,
    pub start: Instant,
    pub end: Instant,
    pub stages: StageTimes,
    pub rate_control: Duration,
    pub fused_stages: &'static str,
    pub timed_on_gpu: bool,
    pub preparation: Duration,
    pub dispatches: u64,
    pub barriers: u64,
    pub bytes_uploaded: u64,
    pub bytes_downloaded: u64,
    pub cache_hit: bool,
    pub memory: MemoryUse,
}

impl HostTimes {
    /// All but the waiting.
    pub(super) fn preparation(&self) -> Duration {
        self.staging + self.table_building + self.allocation + self.launching
    }
}

impl Work {
    /// The share of `own` among a batch's `all` samples. The shares of a batch add up exactly.
    pub(super) fn share(
        batch: Placement,
        measured: &Measurements,
        memory: MemoryUse,
        own: Range<usize>,
        all: usize,
    ) -> Work {
        let (from, to) = (own.start as f64 / all as f64, own.end as f64 / all as f64);
        let count = |total: u64| (total as f64 * to).round() as u64 - (total as f64 * from).round() as u64;
        let time = |total: Duration| Duration::from_nanos(count(total.as_nanos() as u64));
        let mut stages = StageTimes::default();
        for stage in Stage::ALL {
            stages[stage] = time(measured.stages[stage]);
        }
        Work {
            last_batch: batch,
            submit: measured.submit,
            start: measured.start,
            end: measured.end,
            stages,
            rate_control: time(measured.rate_control),
            fused_stages: measured.fused_stages,
            timed_on_gpu: measured.timed_on_gpu,
            preparation: time(measured.host.preparation()),
            dispatches: count(measured.dispatches),
            barriers: count(measured.barriers),
            bytes_uploaded: count(measured.bytes_uploaded),
            bytes_downloaded: count(measured.bytes_downloaded),
            cache_hit: measured.cache_hit,
            memory,
        }
    }

    fn include(&mut self, earlier: &Work) {
        self.submit = self.submit.min(earlier.submit);
        self.start = self.start.min(earlier.start);
        self.end = self.end.max(earlier.end);
        for stage in Stage::ALL {
            self.stages[stage] += earlier.stages[stage];
        }
        self.rate_control += earlier.rate_control;
        self.timed_on_gpu &= earlier.timed_on_gpu;
        self.preparation += earlier.preparation;
        self.dispatches += earlier.dispatches;
        self.barriers += earlier.barriers;
        self.bytes_uploaded += earlier.bytes_uploaded;
        self.bytes_downloaded += earlier.bytes_downloaded;
        self.cache_hit &= earlier.cache_hit;
    }

    pub fn bottleneck(&self) -> Bottleneck {
        let (upload, download) = (self.stages[Stage::Upload], self.stages[Stage::Download]);
        let all: Duration = Stage::ALL.into_iter().map(|stage| self.stages[stage]).sum();
        Bottleneck::longest([upload, all + self.rate_control - upload - download, download, self.preparation])
    }
}

/// A picture that the engine has accepted.
pub(super) struct Accepted {
    pub number: u64,
    pub picture: Picture,
    pub setup: Arc<Setup>,
    gathered: Mutex<Gathered>,
}

/// The results of the pieces that are done, with the first tile of each.
#[derive(Default)]
struct Gathered {
    bodies: Vec<(usize, Body)>,
    tiles: usize,
    work: Option<Work>,
}

/// A run of a picture's tiles, waiting or in a batch.
pub(super) struct Piece {
    pub of: Arc<Accepted>,
    pub tiles: Range<usize>,
}

impl Piece {
    pub fn whole(number: u64, picture: Picture, setup: Arc<Setup>) -> Piece {
        let tiles = 0..setup.plan.tiles.len();
        Piece { of: Arc::new(Accepted { number, picture, setup, gathered: Mutex::default() }), tiles }
    }

    pub fn part(&self) -> Part {
        let Picture { pixels, quantisation, .. } = &self.of.picture;
        Part { pixels: pixels.clone(), quantisation: quantisation.clone(), tiles: self.tiles.clone() }
    }

    /// Gives the codestream if this was the picture's last piece.
    pub fn finish(&self, plan: &Plan, body: Body, mut work: Work) -> Option<Finished> {
        let base_step = body.steps.base_step;
        let mut gathered = self.of.gathered.lock().unwrap();
        gathered.bodies.push((self.tiles.start, body));
        gathered.tiles += self.tiles.len();
        if let Some(earlier) = &gathered.work {
            work.include(earlier);
        }
        if gathered.tiles < plan.tiles.len() {
            gathered.work = Some(work);
            return None;
        }
        gathered.bodies.sort_unstable_by_key(|&(first_tile, _)| first_tile);
        let bodies = gathered.bodies.drain(..).map(|(_, body)| body).collect();
        let codestream = Codestream::assemble(plan, bodies);
        Some(Finished { codestream, base_step, complete: Instant::now(), work })
    }
}

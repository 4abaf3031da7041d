//! A picture on its way through the engine, and what comes of it.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::backend::MemoryUse;
use super::limits::Setup;
use super::task::{Part, Task};
use crate::error::Error;
use crate::metrics::cost::Cost;
use crate::workers::lock;

/// Where and with what a batch ran.
#[derive(Clone, Copy, Debug)]
pub struct BatchInfo {
    pub backend: &'static str,
    pub slot: usize,
    pub index: u64,
    pub pictures: usize,
    pub rows: usize,
    /// What the back end held when the batch ended.
    pub memory: MemoryUse,
}

pub struct Finished<T: Task> {
    pub output: T::Output,
    pub complete: Instant,
    pub cost: Cost,
    pub last_batch: BatchInfo,
}

#[expect(clippy::large_enum_variant, reason = "nearly every outcome is the large one")]
pub enum Outcome<T: Task> {
    Finished(Finished<T>),
    /// The picture was only in the memory of a GPU that has failed. The stream can go on.
    Lost(Error),
    Failed(Error),
}

/// A picture that the engine has accepted.
pub(super) struct Accepted<T: Task> {
    pub number: u64,
    pub input: Arc<T::Input>,
    pub setup: Arc<Setup<T>>,
    progress: Mutex<Progress<T>>,
}

/// The results of a picture's parts that are done.
struct Progress<T: Task> {
    /// Each with its first tile.
    pieces: Vec<(usize, T::Piece)>,
    tiles_left: usize,
    cost: Option<Cost>,
}

/// A run of a picture's tiles, waiting or in a batch.
pub(super) struct TileRun<T: Task> {
    pub picture: Arc<Accepted<T>>,
    pub tiles: Range<usize>,
}

impl<T: Task> TileRun<T> {
    pub fn whole(number: u64, input: T::Input, setup: Arc<Setup<T>>) -> Self {
        let tiles = 0..setup.picture_tiles();
        let progress = Mutex::new(Progress { pieces: Vec::new(), tiles_left: tiles.len(), cost: None });
        TileRun { picture: Arc::new(Accepted { number, input: Arc::new(input), setup, progress }), tiles }
    }

    pub fn part(&self) -> Part<T> {
        Part { input: self.picture.input.clone(), tiles: self.tiles.clone() }
    }

    /// Gives the picture's result if this was its last run.
    pub fn finish(&self, piece: T::Piece, mut cost: Cost, last_batch: BatchInfo) -> Option<Finished<T>> {
        let mut progress = lock(&self.picture.progress);
        progress.pieces.push((self.tiles.start, piece));
        progress.tiles_left -= self.tiles.len();
        if let Some(earlier) = progress.cost.take() {
            cost += earlier;
        }
        if progress.tiles_left > 0 {
            progress.cost = Some(cost);
            return None;
        }
        progress.pieces.sort_unstable_by_key(|&(first_tile, _)| first_tile);
        let pieces = progress.pieces.drain(..).map(|(_, piece)| piece).collect();
        let output = T::join(&self.picture.setup.plan, &self.picture.input, pieces);
        Some(Finished { output, complete: Instant::now(), cost, last_batch })
    }
}

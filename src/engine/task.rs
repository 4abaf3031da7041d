//! What the engine must know of the work that it schedules.

use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::codec::geometry::Size;
use crate::error::Error;
use crate::metrics::cost::Cost;

/// The most pictures, or parts of pictures, in one batch.
pub const MAX_BATCH_PARTS: usize = 32;

/// One direction of the codec.
pub trait Task: 'static {
    /// What a run of pictures has in common, and a back end prepares for once.
    type Plan: Send + Sync;
    /// One picture's work.
    type Input: Send + Sync;
    /// What a back end makes of some of a picture's tiles.
    type Piece: Send;
    /// One picture's result.
    type Output: Send;

    /// Tells the user why pictures are not split where `Setup::whole_pictures` is set.
    const WHY_WHOLE: &str;

    fn tiling(plan: &Self::Plan) -> Tiling;

    /// The samples of all components in these tiles. A batch's cost is shared out by them.
    fn samples(plan: &Self::Plan, tiles: &Range<usize>) -> usize;

    /// Whether the picture's batch is to time fused stages apart.
    fn profiles_stages(input: &Self::Input) -> bool;

    /// Fails if the CPU cannot reach the picture, with [`Error::Device`] if that is because its GPU is lost.
    fn check_on_host(input: &Self::Input) -> Result<(), Error>;

    /// The pieces cover all of the picture's tiles, in order.
    fn join(plan: &Self::Plan, input: &Self::Input, pieces: Vec<Self::Piece>) -> Self::Output;
}

/// A piece for each part of a batch, and the batch's cost.
pub type Pieces<T> = (Vec<<T as Task>::Piece>, Cost);

/// How a picture is cut into tiles.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub picture: Size,
    pub tile: Size,
    /// The count of tiles across and down.
    pub grid: Size,
}

/// A run of one picture's tiles: whole tile rows, or some tiles of one row.
pub struct Part<T: Task> {
    pub input: Arc<T::Input>,
    pub tiles: Range<usize>,
}

impl<T: Task> Clone for Part<T> {
    fn clone(&self) -> Self {
        Part { input: self.input.clone(), tiles: self.tiles.clone() }
    }
}

impl<T: Task> Deref for Part<T> {
    type Target = T::Input;

    fn deref(&self) -> &T::Input {
        &self.input
    }
}

/// What goes through a back end in one set of launches.
pub struct Batch<T: Task> {
    pub plan: Arc<T::Plan>,
    /// From 1 to [`MAX_BATCH_PARTS`].
    pub parts: Vec<Part<T>>,
    /// Whether to time fused stages apart.
    pub profile_stages: bool,
}

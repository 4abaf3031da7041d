//! From the user's scheduling properties to the size of a batch and the count of slots.

use std::ops::Range;
use std::sync::Arc;

use super::backend::Backend;
use super::task::{MAX_BATCH_PARTS, Task};
use crate::codec::geometry::Size;
use crate::error::SettingError;

const MIB: u64 = 1 << 20;
const DEFAULT_DEPTH: usize = 6;

/// The properties that decide how work is scheduled. 0 leaves the choice to the engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scheduling {
    pub depth: u32,
    pub target_tiles: u32,
    pub rows_max: u32,
    pub inflight_tiles: u32,
    pub memory_mib: u32,
    /// No property, but what upstream says: whether pictures come at the clock's pace.
    pub is_live: bool,
    /// Likewise: whether the raw pictures lie in a GPU's memory.
    pub pixels_are_on_device: bool,
}

/// The configuration of a run of pictures.
pub struct Setup<T: Task> {
    pub plan: Arc<T::Plan>,
    pub scheduling: Scheduling,
    /// Whether a picture's tiles must all be in one batch.
    pub whole_pictures: bool,
}

impl<T: Task> Setup<T> {
    /// Whether the smallest batch fits the user's limits.
    pub(super) fn check(&self, backend: &dyn Backend<T>) -> Result<(), SettingError> {
        let (Scheduling { memory_mib, inflight_tiles, .. }, tiles) = (self.scheduling, self.min_batch_tiles());
        if (1..tiles).contains(&(inflight_tiles as usize)) {
            let cause = format!("{}, and it has {tiles} tiles", T::WHY_WHOLE);
            return Err(SettingError::new(format!("inflight-tiles={inflight_tiles}"), cause));
        }
        let needed = || (self.tile_bytes(backend) * tiles as u64).div_ceil(MIB);
        if memory_mib == 0 || u64::from(memory_mib) >= needed() {
            return Ok(());
        }
        let tiling = T::tiling(&self.plan);
        let Size { width, height } = if self.whole_pictures { tiling.picture } else { tiling.tile };
        let need = format!("{width}x{height} needs {} MiB on {}", needed(), backend.name());
        let cause = match self.whole_pictures {
            true => format!("{}, and {need}", T::WHY_WHOLE),
            false => format!("one tile of {need}, so raise the budget or set a smaller tile-width and tile-height"),
        };
        Err(SettingError::new(format!("memory-budget={memory_mib}"), cause))
    }

    pub(super) fn picture_tiles(&self) -> usize {
        T::tiling(&self.plan).grid.area()
    }

    fn min_batch_tiles(&self) -> usize {
        if self.whole_pictures { self.picture_tiles() } else { 1 }
    }

    fn tile_bytes(&self, backend: &dyn Backend<T>) -> u64 {
        backend.bytes_per_tile(&self.plan, self.whole_pictures).max(1)
    }
}

/// What holds for one plan on one back end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub slots: usize,
    /// The most tiles in a batch: whole rows, or fewer than one row.
    pub batch_tiles: usize,
    pub batch_rows: usize,
    /// The most pictures that a batch needs to be full.
    pub batch_pictures: usize,
    pub memory_mib: u64,
    tiles_across: usize,
    picture_tiles: usize,
    /// The pictures that each slot may finish while the output is blocked.
    backlog_pictures: usize,
}

impl Limits {
    pub(super) fn new<T: Task>(setup: &Setup<T>, backend: &dyn Backend<T>) -> Limits {
        let (Setup { plan, scheduling, .. }, least) = (setup, setup.min_batch_tiles());
        let set = |value: u32| (value > 0).then_some(value as usize);
        let (tiles_across, picture_tiles) = (T::tiling(plan).grid.width as usize, setup.picture_tiles());
        // With no copy of raw pictures to set the pace, a flood needs twice the batches, of twice the size, to keep a GPU full.
        let scale = if scheduling.pixels_are_on_device && !scheduling.is_live && !backend.is_host() { 2 } else { 1 };
        let (depth, tile_bytes) = (set(scheduling.depth).unwrap_or(scale * DEFAULT_DEPTH), setup.tile_bytes(backend));

        let pictures_to_fill =
            (scale * backend.samples_to_fill()).div_ceil(T::samples(plan, &(0..picture_tiles)).max(1)).max(1);
        // A live stream's pictures come one by one, and memory for larger batches would lie idle.
        let is_one_by_one = scheduling.is_live && scheduling.target_tiles == 0;
        let pictures = if is_one_by_one { 1 } else { pictures_to_fill };
        let target = set(scheduling.target_tiles).unwrap_or(pictures * picture_tiles);
        let rows = target.min(MAX_BATCH_PARTS * picture_tiles).div_ceil(tiles_across);
        let wanted = rows.min(set(scheduling.rows_max).unwrap_or(usize::MAX)) * tiles_across;

        let budget = match u64::from(scheduling.memory_mib) * MIB {
            0 => ((depth * wanted) as u64 * tile_bytes)
                .min(backend.default_budget())
                .max(picture_tiles as u64 * tile_bytes),
            bytes => bytes,
        };
        let inflight =
            set(scheduling.inflight_tiles).unwrap_or(usize::MAX).min((budget / tile_bytes) as usize).max(least);

        // Each slot gets a fixed part of what may be in flight, since its memory is sized for its largest batch.
        let part = (inflight / depth).max(tiles_across).min(inflight).min(wanted);
        let unit = if part < tiles_across { least } else { least.max(tiles_across) };
        let batch_tiles = (part - part % unit).max(least);
        let batch_pictures = batch_tiles.div_ceil(picture_tiles);
        Limits {
            slots: depth.min(inflight / batch_tiles),
            batch_tiles,
            batch_rows: batch_tiles.div_ceil(tiles_across),
            batch_pictures,
            memory_mib: budget.div_ceil(MIB),
            tiles_across,
            picture_tiles,
            backlog_pictures: if is_one_by_one { pictures_to_fill.min(MAX_BATCH_PARTS) } else { batch_pictures },
        }
    }

    pub fn inflight_tiles(&self) -> usize {
        self.slots * self.batch_tiles
    }

    /// The pictures that may wait for a slot: a full batch.
    pub fn queue_capacity(&self) -> usize {
        self.batch_pictures.max(2)
    }

    /// The pictures that may be waiting, in a slot, or finished and not yet delivered.
    pub(super) fn total_capacity(&self) -> usize {
        self.queue_capacity() + (self.slots + 1) * self.backlog_pictures
    }

    /// How many of a picture's `waiting` tiles go into a batch that holds `taken` already.
    pub(super) fn admit(&self, waiting: &Range<usize>, taken: usize) -> usize {
        let room = self.batch_tiles - taken;
        let column = waiting.start % self.tiles_across;
        if column > 0 || room.min(waiting.len()) < self.tiles_across {
            return if taken > 0 { 0 } else { room.min(waiting.len()).min(self.tiles_across - column) };
        }
        // A picture in pieces costs a copy to join, so one that fits the next batch whole waits for it.
        let fits_the_next = room < waiting.len() && self.picture_tiles <= self.batch_tiles;
        if fits_the_next { 0 } else { room.min(waiting.len()) / self.tiles_across * self.tiles_across }
    }

    pub(super) fn rows_of(&self, tiles: &Range<usize>) -> usize {
        tiles.len().div_ceil(self.tiles_across)
    }
}

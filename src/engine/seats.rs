//! The slots that are not in use, and when to give their memory back.

use std::time::{Duration, Instant};

use super::Slot;

/// A burst, such as the one at a live stream's start, must not cost memory for months.
const KEPT_FOR: Duration = Duration::from_secs(5);

/// Slots to drop once the engine's lock is released, since freeing a GPU's memory is slow.
pub(super) type Retired = Vec<Box<dyn Slot>>;

/// A place for a slot. Its number names a track in a trace.
pub(super) struct Seat {
    pub number: usize,
    pub slot: Option<Box<dyn Slot>>,
    /// The slot's largest batch, which it keeps the memory for.
    peak_tiles: usize,
    /// When a batch last used over half of that.
    last_needed: Instant,
}

#[derive(Default)]
pub(super) struct Seats {
    /// The most recently used is last, so a live stream keeps to one or two.
    free: Vec<Seat>,
    made: usize,
}

impl Seats {
    pub fn take(&mut self, now: Instant) -> Seat {
        let mut seat = self.free.pop().unwrap_or_else(|| {
            self.made += 1;
            Seat { number: self.made - 1, slot: None, peak_tiles: 0, last_needed: now }
        });
        if seat.slot.is_none() {
            seat.peak_tiles = 0;
        }
        seat
    }

    /// After a batch of so many tiles.
    pub fn give_back(&mut self, mut seat: Seat, tiles: usize, now: Instant) {
        seat.peak_tiles = seat.peak_tiles.max(tiles);
        if 2 * tiles > seat.peak_tiles {
            seat.last_needed = now;
        }
        self.free.push(seat);
    }

    pub fn retire_all(&mut self) -> Retired {
        self.retire(|_| true)
    }

    pub fn retire_unneeded(&mut self, now: Instant) -> Retired {
        self.retire(|seat| now - seat.last_needed > KEPT_FOR)
    }

    fn retire(&mut self, is_due: impl Fn(&Seat) -> bool) -> Retired {
        let retired = self.free.iter_mut().filter(|seat| is_due(seat)).filter_map(|seat| seat.slot.take()).collect();
        // A new slot is made only when all that exist are busy, which keeps their count within the budget.
        self.free.sort_by_key(|seat| seat.slot.is_some());
        retired
    }
}

//! The pictures in the engine: those that wait for a batch, and the order in which all leave.

use std::collections::VecDeque;
use std::sync::Arc;

use super::limits::{Limits, Setup};
use super::picture::{Outcome, TileRun};
use super::task::{MAX_BATCH_PARTS, Task};

pub(super) struct Queue<T: Task, Tag> {
    /// In the order of pictures and tiles.
    waiting: VecDeque<TileRun<T>>,
    /// Every picture that is accepted and not yet delivered.
    order: VecDeque<(Tag, Option<Outcome<T>>)>,
    /// The number of the first in `order`.
    first: u64,
}

impl<T: Task, Tag> Queue<T, Tag> {
    pub fn starting_at(first: u64) -> Self {
        Queue { waiting: VecDeque::new(), order: VecDeque::new(), first }
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn has_room_for(&self, pictures: usize, limits: &Limits) -> bool {
        self.waiting.len() < limits.queue_capacity() && self.order.len() + pictures <= limits.total_capacity()
    }

    pub fn push(&mut self, input: T::Input, tag: Tag, setup: Arc<Setup<T>>) {
        self.waiting.push_back(TileRun::whole(self.next_number(), input, setup));
        self.order.push_back((tag, None));
    }

    /// The setup of the first picture that waits.
    pub fn next_setup(&self) -> Option<&Arc<Setup<T>>> {
        self.waiting.front().map(|run| &run.picture.setup)
    }

    /// As much of what is waiting with one setup as a batch holds.
    pub fn take_batch(&mut self, limits: &Limits) -> Vec<TileRun<T>> {
        let (mut runs, mut taken) = (Vec::<TileRun<T>>::with_capacity(self.waiting.len()), 0);
        while let Some(next) = self.waiting.front_mut().filter(|_| runs.len() < MAX_BATCH_PARTS) {
            let belongs = runs.first().is_none_or(|first| Arc::ptr_eq(&first.picture.setup, &next.picture.setup));
            let count = if belongs { limits.admit(&next.tiles, taken) } else { 0 };
            taken += count;
            if count == next.tiles.len() {
                runs.extend(self.waiting.pop_front());
                continue;
            }
            if count > 0 {
                runs.push(TileRun { picture: next.picture.clone(), tiles: next.tiles.start..next.tiles.start + count });
                next.tiles.start += count;
            }
            break;
        }
        runs
    }

    /// Queues the runs of a failed batch again. Those of pictures that were discarded stay in `runs`.
    pub fn put_back(&mut self, runs: &mut Vec<TileRun<T>>) {
        self.waiting.extend(runs.extract_if(.., |run| run.picture.number >= self.first));
        self.waiting.make_contiguous().sort_by_key(|run| (run.picture.number, run.tiles.start));
    }

    /// A picture keeps its first outcome. One that was discarded gets none.
    pub fn set_outcome(&mut self, number: u64, outcome: Outcome<T>) {
        if let Some((_, place)) = number.checked_sub(self.first).and_then(|index| self.order.get_mut(index as usize)) {
            place.get_or_insert(outcome);
        }
    }

    pub fn has_finished(&self) -> bool {
        self.order.front().is_some_and(|(_, outcome)| outcome.is_some())
    }

    pub fn pop_finished(&mut self) -> Option<(Tag, Outcome<T>)> {
        let outcome = self.order.front_mut()?.1.take()?;
        self.first += 1;
        self.order.pop_front().map(|(tag, _)| (tag, outcome))
    }

    /// Gives back all that it held, for the caller to drop outside the lock.
    pub fn discard(&mut self) -> Self {
        std::mem::replace(self, Queue::starting_at(self.next_number()))
    }

    fn next_number(&self) -> u64 {
        self.first + self.order.len() as u64
    }
}

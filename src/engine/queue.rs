//! The pictures in the engine: those that wait for a batch, and the order in which all leave.

use std::collections::VecDeque;
use std::sync::Arc;

use super::picture::Piece;
use super::{EncodeError, Finished, Limits, MAX_BATCH_PARTS, Picture, Setup};

#[expect(clippy::large_enum_variant, reason = "nearly every outcome is the large one")]
pub enum Outcome {
    Finished(Finished),
    /// The picture was only in the memory of a GPU that has failed. The stream can go on.
    Lost(EncodeError),
    Failed(EncodeError),
}

pub(super) struct Queue<Tag> {
    /// In the order of pictures and tiles.
    waiting: VecDeque<Piece>,
    /// Every picture that is accepted and not yet delivered.
    order: VecDeque<(Tag, Option<Outcome>)>,
    /// The number of the first in `order`.
    first: u64,
}

impl<Tag> Queue<Tag> {
    pub fn starting_at(first: u64) -> Queue<Tag> {
        Queue { waiting: VecDeque::new(), order: VecDeque::new(), first }
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn has_room_for(&self, pictures: usize, limits: &Limits) -> bool {
        self.waiting.len() < limits.queue_capacity() && self.order.len() + pictures <= limits.total_capacity()
    }

    pub fn push(&mut self, picture: Picture, tag: Tag, setup: Arc<Setup>) {
        self.waiting.push_back(Piece::whole(self.next_number(), picture, setup));
        self.order.push_back((tag, None));
    }

    /// That of the first picture that waits.
    pub fn next_setup(&self) -> Option<&Arc<Setup>> {
        self.waiting.front().map(|piece| &piece.of.setup)
    }

    /// As much of what is waiting with one setup as a batch holds.
    pub fn take_batch(&mut self, limits: &Limits) -> Vec<Piece> {
        let (mut pieces, mut taken) = (Vec::<Piece>::with_capacity(self.waiting.len()), 0);
        while let Some(next) = self.waiting.front_mut().filter(|_| pieces.len() < MAX_BATCH_PARTS) {
            let belongs = pieces.first().is_none_or(|first| Arc::ptr_eq(&first.of.setup, &next.of.setup));
            let count = if belongs { limits.admit(&next.tiles, taken) } else { 0 };
            taken += count;
            if count == next.tiles.len() {
                pieces.extend(self.waiting.pop_front());
                continue;
            }
            if count > 0 {
                pieces.push(Piece { of: next.of.clone(), tiles: next.tiles.start..next.tiles.start + count });
                next.tiles.start += count;
            }
            break;
        }
        pieces
    }

    /// Lets the pieces of a failed batch wait again, and leaves in `pieces` those that nobody wants any more.
    pub fn put_back(&mut self, pieces: &mut Vec<Piece>) {
        self.waiting.extend(pieces.extract_if(.., |piece| piece.of.number >= self.first));
        self.waiting.make_contiguous().sort_by_key(|piece| (piece.of.number, piece.tiles.start));
    }

    /// A picture keeps its first outcome. One that was discarded gets none.
    pub fn settle(&mut self, number: u64, outcome: Outcome) {
        if let Some((_, place)) = number.checked_sub(self.first).and_then(|index| self.order.get_mut(index as usize)) {
            place.get_or_insert(outcome);
        }
    }

    pub fn has_finished(&self) -> bool {
        self.order.front().is_some_and(|(_, outcome)| outcome.is_some())
    }

    pub fn pop_finished(&mut self) -> Option<(Tag, Outcome)> {
        let outcome = self.order.front_mut()?.1.take()?;
        self.first += 1;
        self.order.pop_front().map(|(tag, _)| (tag, outcome))
    }

    /// Gives back all that it held.
    pub fn discard(&mut self) -> Queue<Tag> {
        std::mem::replace(self, Queue::starting_at(self.next_number()))
    }

    fn next_number(&self) -> u64 {
        self.first + self.order.len() as u64
    }
}

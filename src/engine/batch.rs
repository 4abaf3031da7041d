//! One batch on one slot, from its pieces to the outcomes of its pictures. No lock is held here.

use std::sync::Arc;
use std::time::Instant;

use super::picture::Piece;
use super::seats::Retired;
use super::{Backend, Batch, EncodeError, Encoded, Measurements, Outcome, Placement, Slot, Work, guarded};
use crate::codec::Plan;

pub(super) struct Job {
    pub backend: Arc<dyn Backend>,
    pub plan: Arc<Plan>,
    pub pieces: Vec<Piece>,
    /// Made on first use.
    pub slot: Option<Box<dyn Slot>>,
    /// The slots of the setup before, whose memory must go first.
    pub retired: Retired,
    pub placement: Placement,
    pub alone: bool,
    /// Whether a fault of the device sends the pieces to the CPU.
    pub can_fall_back: bool,
    pub formed: Instant,
    /// What came of [`Job::start`].
    pub started: Result<(), EncodeError>,
}

#[expect(clippy::large_enum_variant, reason = "nearly every ending is the large one")]
pub(super) enum Ending {
    Encoded(Measurements),
    /// The pieces are still in the job, to be encoded elsewhere.
    Interrupted(EncodeError),
    Failed(EncodeError),
}

impl Job {
    /// Lets the device begin while the thread that will call [`Job::run`] wakes up.
    pub fn start(&mut self) {
        let batch = self.batch();
        if let Some(slot) = &mut self.slot {
            self.started = guarded(|| slot.start(&batch));
        }
    }

    fn batch(&self) -> Batch {
        Batch {
            plan: self.plan.clone(),
            parts: self.pieces.iter().map(Piece::part).collect(),
            profile_stages: self.pieces.iter().any(|piece| piece.of.picture.profile_stages),
            alone: self.alone,
        }
    }

    /// Adds to `outcomes` those of the pictures that this batch settles, by their numbers.
    pub fn run(&mut self, outcomes: &mut Vec<(u64, Outcome)>) -> Ending {
        let Placement { backend, slot, index, pictures, rows } = self.placement;
        let _span = tracing::debug_span!("batch", index, slot, backend, pictures, rows).entered();
        self.retired.clear();
        let ending = match guarded(|| self.encode(outcomes)) {
            Ok(measured) => Ending::Encoded(measured),
            Err(error @ EncodeError::Device { .. }) if self.can_fall_back => Ending::Interrupted(error),
            Err(error) => Ending::Failed(error),
        };
        match &ending {
            Ending::Encoded(measured) => tracing::debug!(took = ?measured.end - measured.start, "encoded"),
            Ending::Interrupted(error) => tracing::warn!(%error, "interrupted"),
            Ending::Failed(error) => {
                tracing::warn!(%error, "failed");
                outcomes.extend(self.pieces.iter().map(|piece| (piece.of.number, Outcome::Failed(error.clone()))));
            }
        }
        if !matches!(ending, Ending::Interrupted(_)) {
            self.pieces.clear();
        }
        ending
    }

    fn encode(&mut self, outcomes: &mut Vec<(u64, Outcome)>) -> Result<Measurements, EncodeError> {
        if self.backend.is_host() {
            self.drop_unreadable(outcomes)?;
        }
        // A slot that fails is not put back.
        let mut slot = self.slot.take().map_or_else(|| self.backend.new_slot(), Ok)?;
        self.started.clone()?;
        let Encoded { bodies, measurements: mut measured } = slot.encode(&self.batch())?;
        self.slot = Some(slot);
        assert_eq!(bodies.len(), self.pieces.len(), "a body for each part");

        // Times mapped from a GPU's clock can be off by microseconds.
        let now = Instant::now();
        measured.submit = measured.submit.clamp(self.formed, now);
        measured.start = measured.start.clamp(measured.submit, now);
        measured.end = measured.end.clamp(measured.start, now);

        let memory = self.backend.memory_use();
        let samples: Vec<_> = self.pieces.iter().map(|piece| self.plan.samples_of(&piece.tiles)).collect();
        let (all, mut before) = (samples.iter().sum(), 0);
        for ((piece, body), own) in self.pieces.iter().zip(bodies).zip(samples) {
            let work = Work::share(self.placement, &measured, memory, before..before + own, all);
            outcomes.extend(
                piece.finish(&self.plan, body, work).map(|finished| (piece.of.number, Outcome::Finished(finished))),
            );
            before += own;
        }
        Ok(measured)
    }

    /// A picture that lies in a lost GPU's memory must not take the rest of its batch with it.
    fn drop_unreadable(&mut self, outcomes: &mut Vec<(u64, Outcome)>) -> Result<(), EncodeError> {
        self.pieces.retain(|piece| {
            let outcome = match piece.of.picture.pixels.on_host() {
                Ok(_) => return true,
                Err(error @ EncodeError::Device { .. }) => Outcome::Lost(error),
                Err(error) => Outcome::Failed(error),
            };
            outcomes.push((piece.of.number, outcome));
            false
        });
        if self.pieces.is_empty() {
            Err(EncodeError::Input("no picture of the batch can be read".into()))
        } else {
            Ok(())
        }
    }
}

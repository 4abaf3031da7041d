//! The rate search for a whole batch, which drives both back ends.
//!
//! A back end transforms the batch, and then runs each [`SearchRound`] and records its results until none is left.

use std::sync::Arc;

use super::plan::EncodePlan;
use super::rate::{Quantisation, StepSearch, Trial};
use super::row_sample::RowSample;
use super::steps::Steps;

pub struct BatchSearch<'a> {
    parts: Vec<StepSearch<'a>>,
}

/// The next trials of a batch, which are all of one kind.
pub struct SearchRound {
    pub is_sampling: bool,
    /// For each part: its trial, or `None` if it has no work in this round.
    pub trials: Vec<Option<Trial>>,
    /// For each part.
    pub steps: Vec<Arc<Steps>>,
}

impl<'a> BatchSearch<'a> {
    /// Takes each part's quantisation.
    pub fn new<'q>(plan: &'a EncodePlan, parts: impl Iterator<Item = &'q Quantisation>) -> Self {
        BatchSearch { parts: parts.map(|quantisation| StepSearch::new(plan, quantisation)).collect() }
    }

    /// All parts finish their sampling before any is coded, so that each GPU launch serves the whole batch.
    pub fn next_round(&self) -> Option<SearchRound> {
        let is_sampling = self.parts.iter().filter_map(StepSearch::trial).map(|trial| trial != Trial::Code).max()?;
        let trial = |part: &StepSearch| part.trial().filter(|&trial| (trial != Trial::Code) == is_sampling);
        Some(SearchRound { is_sampling, trials: self.parts.iter().map(trial).collect(), steps: self.steps() })
    }

    /// Takes a round's results. The functions give them by a part's index, and are called only for its kind of trial.
    pub fn record<'r>(
        &mut self,
        round: &SearchRound,
        samples: impl Fn(usize) -> &'r [RowSample],
        packet_lengths: impl Fn(usize) -> &'r [u32],
    ) {
        for (index, (part, trial)) in self.parts.iter_mut().zip(&round.trials).enumerate() {
            match trial {
                Some(Trial::Sample { .. }) => part.sampled(samples(index)),
                Some(Trial::Code) => part.coded(packet_lengths(index)),
                None => {}
            }
        }
    }

    /// Each part's steps. Once no round is left, they are those of its last coding.
    pub fn steps(&self) -> Vec<Arc<Steps>> {
        self.parts.iter().map(|part| part.steps().clone()).collect()
    }
}

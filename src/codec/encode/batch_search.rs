//! The rate search for a whole batch, which drives both back ends.
//!
//! A back end transforms the batch, and then runs each [`SearchRound`] and records its results until none is left.

use std::sync::Arc;

use super::plan::EncodePlan;
use super::rate::{Quantisation, StepSearch, Trial, TrialKind, TrialResult};
use super::steps::Steps;

pub struct BatchSearch<'a> {
    parts: Vec<StepSearch<'a>>,
}

/// The next trials of a batch. Either all of them code, or none does.
pub struct SearchRound {
    pub is_sampling: bool,
    /// For each part: its trial, or `None` if it has no work in this round.
    pub trials: Vec<Option<Trial>>,
}

impl<'a> BatchSearch<'a> {
    /// Takes each part's quantisation.
    pub fn new<'q>(plan: &'a EncodePlan, parts: impl Iterator<Item = &'q Quantisation>) -> Self {
        BatchSearch { parts: parts.map(|quantisation| StepSearch::new(plan, quantisation)).collect() }
    }

    /// All parts finish their sampling before any is coded, so that each GPU launch serves the whole batch.
    pub fn next_round(&self) -> Option<SearchRound> {
        let samples = |trial: &Trial| trial.kind != TrialKind::Code;
        let is_sampling = self.parts.iter().filter_map(StepSearch::trial).map(samples).max()?;
        let trial = |part: &StepSearch| part.trial().filter(|&trial| samples(trial) == is_sampling).cloned();
        Some(SearchRound { is_sampling, trials: self.parts.iter().map(trial).collect() })
    }

    /// Takes a round's results. `result` gets the index of each part that had a trial.
    pub fn record<'r>(&mut self, round: &SearchRound, result: impl Fn(usize) -> TrialResult<'r>) {
        for (index, part) in self.parts.iter_mut().enumerate().filter(|(index, _)| round.trials[*index].is_some()) {
            part.record(&result(index));
        }
    }

    /// Once no round is left, the steps of each part's last coding.
    pub fn steps(&self) -> Vec<Arc<Steps>> {
        self.parts.iter().map(|part| part.steps().clone()).collect()
    }
}

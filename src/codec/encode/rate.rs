//! Rate control: finds a picture's steps by measuring the picture itself.
//!
//! A back end transforms the picture once, and then does each [`Trial`] that the search asks for.
//! Trials give whole numbers, so every back end reaches the same steps.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::cap_search::CapSearch;
use super::codestream::Codestream;
use super::error_sample::ErrorSums;
use super::plan::EncodePlan;
use super::psnr_search::PsnrSearch;
use super::steps::{Steps, Tune};

/// All but `Fixed` are only for a whole picture with the 9/7 wavelet.
#[derive(Clone, Debug)]
pub enum Quantisation {
    Fixed(Arc<Steps>),
    Capped(Cap),
    /// The fewest bytes that give this PSNR in dB, and no more than `max_bytes` from SOC to EOC.
    Psnr {
        target: f64,
        max_bytes: Option<usize>,
    },
}

impl Quantisation {
    pub fn fixed(&self) -> Option<&Arc<Steps>> {
        if let Quantisation::Fixed(steps) = self { Some(steps) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap {
    /// From SOC to EOC. At least [`Cap::min_bytes`].
    pub bytes: usize,
    /// The best quality wanted, or 0 for no limit.
    pub qfactor: f64,
    pub tune: Tune,
}

impl Cap {
    /// The size of a codestream with nothing but its headers.
    pub fn min_bytes(plan: &EncodePlan) -> usize {
        Codestream::size(plan, &Steps::blank(plan), &vec![1; plan.packets.len()])
    }
}

/// The most sets of steps in one trial.
pub const MAX_TRIAL_STEPS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrialKind {
    /// Estimate the bits of all code-blocks, from their quad rows `first_sampled_row` and each `period` later.
    Size { period: u32 },
    /// Add up the sampled errors.
    Errors,
    /// Code the whole picture, and add up the sampled errors. The last coding is the output.
    Code,
}

#[derive(Clone)]
pub struct Trial {
    pub kind: TrialKind,
    /// One set. A trial of the size may have up to [`MAX_TRIAL_STEPS`], which saves rounds.
    pub steps: Vec<Arc<Steps>>,
}

impl Trial {
    pub(super) fn new(kind: TrialKind, steps: Steps) -> Trial {
        Trial { kind, steps: vec![Arc::new(steps)] }
    }
}

/// What a trial has found. Only the fields that its kind gives are read.
pub struct TrialResult<'a> {
    /// For each set of steps.
    pub bits: [u64; MAX_TRIAL_STEPS],
    /// For each of the plan's bands.
    pub errors: &'a [ErrorSums],
    pub packet_lengths: &'a [u32],
}

enum Goal<'a> {
    Psnr(PsnrSearch<'a>, Option<usize>),
    Size(CapSearch<'a>),
    /// The steps are known, and need only be coded.
    Coding,
    Reached,
}

/// The search for one picture's steps. With fixed steps it asks for one coding.
pub(super) struct StepSearch<'a> {
    plan: &'a EncodePlan,
    goal: Goal<'a>,
    /// The next trial, or the last one.
    trial: Trial,
}

impl<'a> StepSearch<'a> {
    pub fn new(plan: &'a EncodePlan, quantisation: &Quantisation) -> StepSearch<'a> {
        match *quantisation {
            Quantisation::Fixed(ref steps) => StepSearch::fixed(plan, steps.clone()),
            Quantisation::Capped(Cap { bytes, qfactor, tune }) => {
                StepSearch::capped(plan, bytes, (qfactor > 0.0).then(|| Steps::base_step_for(qfactor, plan)), tune)
            }
            Quantisation::Psnr { target, max_bytes } => {
                let search = PsnrSearch::new(plan, target);
                StepSearch { plan, trial: search.trial(), goal: Goal::Psnr(search, max_bytes) }
            }
        }
    }

    fn fixed(plan: &'a EncodePlan, steps: Arc<Steps>) -> StepSearch<'a> {
        StepSearch { plan, goal: Goal::Coding, trial: Trial { kind: TrialKind::Code, steps: vec![steps] } }
    }

    fn capped(plan: &'a EncodePlan, bytes: usize, wanted_step: Option<f64>, tune: Tune) -> StepSearch<'a> {
        let search = CapSearch::new(plan, bytes, wanted_step, tune);
        StepSearch { plan, trial: search.trial(), goal: Goal::Size(search) }
    }

    pub fn trial(&self) -> Option<&Trial> {
        (!matches!(self.goal, Goal::Reached)).then_some(&self.trial)
    }

    /// Once no trial is left, those of the last coding.
    pub fn steps(&self) -> &Arc<Steps> {
        &self.trial.steps[0]
    }

    pub fn record(&mut self, result: &TrialResult) {
        let (plan, steps) = (self.plan, self.steps().clone());
        match &mut self.goal {
            Goal::Psnr(search, max_bytes) => match (search.record(&steps, result.errors), *max_bytes) {
                (ControlFlow::Continue(()), _) => self.trial = search.trial(),
                (ControlFlow::Break(step), Some(bytes)) => {
                    *self = StepSearch::capped(plan, bytes, Some(step), Tune::Psnr)
                }
                (ControlFlow::Break(step), None) => {
                    *self = StepSearch::fixed(plan, Arc::new(Steps::lossy(plan, step, Tune::Psnr)));
                }
            },
            Goal::Size(search) => match search.record(&steps, result) {
                ControlFlow::Continue(()) => self.trial = search.trial(),
                ControlFlow::Break(Some(last_resort)) => *self = StepSearch::fixed(plan, Arc::new(last_resort)),
                ControlFlow::Break(None) => self.goal = Goal::Reached,
            },
            Goal::Coding | Goal::Reached => self.goal = Goal::Reached,
        }
    }
}

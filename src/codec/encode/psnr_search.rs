//! Finds the coarsest base step at which a picture's estimated PSNR meets a target.

use std::ops::{ControlFlow, RangeInclusive};

use super::error_sample::ErrorSums;
use super::plan::EncodePlan;
use super::psnr::Psnr;
use super::rate::{Trial, TrialKind};
use super::solver::Solver;
use super::steps::{Steps, Tune};

/// How far above the target the search settles, in dB. It aims at the middle.
const TOLERANCE: f64 = 0.1;
const DECIBELS_PER_OCTAVE: f64 = 6.02;
/// The solver's `trusted_length`, in octaves. The error is a smooth function of the step.
const TRUSTED_SECANT: f64 = 0.03;
const MAX_TRIALS: u32 = 8;

/// Steps are searched by `x`, the log2 of the base step.
pub(super) struct PsnrSearch<'a> {
    plan: &'a EncodePlan,
    target: f64,
    limits: RangeInclusive<f64>,
    x: f64,
    solver: Solver,
    /// The largest `x` that has met the target.
    met: Option<f64>,
}

impl<'a> PsnrSearch<'a> {
    pub fn new(plan: &'a EncodePlan, target: f64) -> PsnrSearch<'a> {
        let depth = f64::from(plan.format.depth);
        let (finest, coarsest) = (plan.min_base_step().log2(), depth + 4.0);
        // A step of Δ leaves an error of Δ/√12 in each coefficient, and less in those that are small anyway.
        let x = (depth - target / DECIBELS_PER_OCTAVE + 2.0).clamp(finest, coarsest);
        let solver = Solver::new(-0.85, TRUSTED_SECANT);
        PsnrSearch { plan, target, limits: finest..=coarsest, x, solver, met: None }
    }

    pub fn trial(&self) -> Trial {
        Trial::new(TrialKind::Errors, Steps::lossy(self.plan, self.x.exp2(), Tune::Psnr))
    }

    /// Ends with the base step.
    pub fn record(&mut self, steps: &Steps, errors: &[ErrorSums]) -> ControlFlow<f64> {
        let excess = Psnr::estimate(self.plan, steps, errors).all - self.target;
        if excess >= 0.0 && self.met.is_none_or(|met| self.x > met) {
            self.met = Some(self.x);
        }
        let next = self.solver.next(self.x, (excess - TOLERANCE / 2.0) / DECIBELS_PER_OCTAVE);
        let out_of_trials = self.solver.trials >= MAX_TRIALS;
        // In a tiny or flat picture the error jumps about. Long moves then reach a step that is fine enough.
        let next = if out_of_trials { next.min(self.x - 0.5) } else { next };
        let next = next.clamp(*self.limits.start(), *self.limits.end());
        if (0.0..=TOLERANCE).contains(&excess) || next == self.x || (out_of_trials && self.met.is_some()) {
            return ControlFlow::Break(self.met.unwrap_or(next).exp2());
        }
        self.x = next;
        ControlFlow::Continue(())
    }
}

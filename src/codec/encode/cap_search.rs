//! Finds the base step at which a picture just fits its cap.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::codestream::Codestream;
use super::earlier_coding::{EarlierCoding, find_earlier_coding};
use super::plan::EncodePlan;
use super::rate::{Cap, MAX_TRIAL_STEPS, Trial, TrialKind, TrialResult};
use super::solver::{Solver, interpolate};
use super::steps::{Steps, Tune};

/// The samples in a fine trial. They size a photograph to within about 0.5%.
const FINE_SAMPLES: usize = 400_000;
const COARSE_TO_FINE: u32 = 4;
/// The distance between the steps of a coarse trial, and how far outside them the result is trusted, in octaves.
const COARSE_SPACING: f64 = 1.0;
const COARSE_REACH: f64 = 0.4;
/// What the search aims at, and the least that it settles for, as fractions of the cap.
const AIM: f64 = 0.993;
const ENOUGH: f64 = 0.98;
/// How far from the cap the last fine estimate may be. Within that, extrapolating is as good as another trial.
const FINE_MISS: f64 = 0.06;
/// The solver's `trusted_length` for estimates and for coded sizes, in octaves of the step.
const TRUSTED_SAMPLED_SECANT: f64 = 0.35;
const TRUSTED_CODED_SECANT: f64 = 0.03;
/// Past this many trials of a kind, the search stops trying to do better.
const MAX_TRIALS: u32 = 6;
/// How often the search moves to the step of an earlier coding.
const MAX_RETURNS: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Coarse,
    Fine,
    Coding,
}

/// Steps are searched by `x`, the log2 of the base step.
pub(super) struct CapSearch<'a> {
    plan: &'a EncodePlan,
    cap: usize,
    /// The base step of the best quality wanted, if there is a limit to that.
    wanted_step: Option<f64>,
    tune: Tune,
    samples: f64,
    headers: f64,
    fine_period: u32,
    finest: f64,
    coarsest: f64,
    phase: Phase,
    /// The trials of this phase so far.
    trials: u32,
    x: f64,
    solver: Solver,
    /// The largest size that coding has found to fit, and its `x`.
    fitted: Option<(usize, f64)>,
    returns_left: u32,
}

impl<'a> CapSearch<'a> {
    pub fn new(plan: &'a EncodePlan, cap: usize, wanted_step: Option<f64>, tune: Tune) -> CapSearch<'a> {
        let (samples, depth) = (plan.samples_of(&(0..plan.tiles.len())), f64::from(plan.format.depth));
        let (finest, coarsest) = (wanted_step.unwrap_or(plan.min_base_step()).log2(), depth + 8.0);
        // Only a place to start from, which is near for photographs.
        let guess = depth - 6.35 - octaves(8.0 * cap as f64 / samples as f64);
        CapSearch {
            plan,
            cap,
            wanted_step,
            tune,
            samples: samples as f64,
            headers: Cap::min_bytes(plan) as f64,
            fine_period: 1 << (samples / FINE_SAMPLES).clamp(4, 32).ilog2(),
            finest,
            coarsest,
            phase: Phase::Coarse,
            trials: 0,
            x: guess.clamp(finest, coarsest),
            solver: Solver::new(-1.0, TRUSTED_SAMPLED_SECANT),
            fitted: None,
            returns_left: MAX_RETURNS,
        }
    }

    pub fn trial(&self) -> Trial {
        match self.phase {
            Phase::Coarse => Trial {
                kind: TrialKind::Size { period: COARSE_TO_FINE * self.fine_period },
                steps: self.coarse_points().map(|x| Arc::new(self.steps(x))).into(),
            },
            Phase::Fine => Trial::new(TrialKind::Size { period: self.fine_period }, self.steps(self.x)),
            Phase::Coding => Trial::new(TrialKind::Code, self.steps(self.x)),
        }
    }

    /// Ends with steps that are certain to fit, or with none if the last coding is the output.
    pub fn record(&mut self, steps: &Steps, result: &TrialResult) -> ControlFlow<Option<Steps>> {
        self.trials += 1;
        // Stuffing adds about a bit in 2,000.
        let sizes = result.bits.map(|bits| self.headers + bits as f64 / 7.996);
        match self.phase {
            Phase::Coarse => self.record_coarse(sizes),
            Phase::Fine => self.record_fine(sizes[0]),
            Phase::Coding => return self.record_coding(steps, result),
        }
        ControlFlow::Continue(())
    }

    fn steps(&self, x: f64) -> Steps {
        match self.wanted_step {
            Some(step) if x == self.finest => Steps::lossy(self.plan, step, self.tune),
            _ => Steps { is_capped: x > self.finest, ..Steps::on_grid(self.plan, x.exp2(), self.tune) },
        }
    }

    fn coarse_points(&self) -> [f64; MAX_TRIAL_STEPS] {
        let first = (self.x - COARSE_SPACING).min(self.coarsest - 2.0 * COARSE_SPACING).max(self.finest);
        std::array::from_fn(|index| first + index as f64 * COARSE_SPACING)
    }

    fn record_coarse(&mut self, sizes: [f64; MAX_TRIAL_STEPS]) {
        let points @ [first, .., last] = self.coarse_points();
        let (root, slope) = interpolate(points, sizes.map(|size| self.excess(size)));
        (self.x, self.solver.slope) = (root.clamp(self.finest, self.coarsest), slope);
        if first == self.finest && sizes[0] < 0.8 * self.cap as f64 {
            self.x = self.finest;
            self.start(Phase::Coding);
        } else if (first - COARSE_REACH..last + COARSE_REACH).contains(&self.x) || self.trials >= MAX_TRIALS {
            self.start(Phase::Fine);
        }
    }

    fn record_fine(&mut self, size: f64) {
        let (ratio, was_finest) = (size / self.cap as f64, self.x == self.finest);
        self.advance(size);
        if (ratio - 1.0).abs() < FINE_MISS || (was_finest && ratio < 1.0) || self.trials >= MAX_TRIALS {
            if self.wanted_quality_may_fit() {
                self.x = self.finest;
            }
            self.start(Phase::Coding);
        }
    }

    fn record_coding(&mut self, steps: &Steps, result: &TrialResult) -> ControlFlow<Option<Steps>> {
        let (tried, size) = (self.x, Codestream::size(self.plan, steps, result.packet_lengths));
        let fits = size <= self.cap;
        // A picture that was coded before loses nothing at its old steps, however little of the cap those fill.
        let mut old_x = None;
        match find_earlier_coding(self.plan, steps, self.tune, result.errors).filter(|_| tried > self.finest) {
            Some(EarlierCoding::SameSteps) if fits => return ControlFlow::Break(None),
            Some(EarlierCoding::SameSteps) => self.returns_left = 0,
            Some(EarlierCoding::Near { octaves }) if self.returns_left > 0 => {
                (old_x, self.returns_left) = (Some(tried + octaves), self.returns_left - 1);
            }
            _ => {}
        }
        if fits && old_x.is_none() && (size as f64 >= ENOUGH * self.cap as f64 || tried == self.finest) {
            return ControlFlow::Break(None);
        }
        if fits && self.fitted.is_none_or(|(largest, _)| size > largest) {
            self.fitted = Some((size, tried));
        }
        self.advance(size as f64);
        let out_of_trials = self.trials >= MAX_TRIALS;
        match self.fitted {
            Some((_, fitted)) if out_of_trials => {
                return ControlFlow::Break((fitted != tried).then(|| self.steps(fitted)));
            }
            None if tried == self.coarsest => return ControlFlow::Break(Some(Steps::blank(self.plan))),
            None if out_of_trials => self.x = self.x.max(tried + 0.5).min(self.coarsest),
            _ => self.x = old_x.map_or(self.x, |x| x.clamp(self.finest, self.coarsest)),
        }
        ControlFlow::Continue(())
    }

    fn start(&mut self, phase: Phase) {
        (self.phase, self.trials) = (phase, 0);
        self.solver.restart(if phase == Phase::Coding { TRUSTED_CODED_SECANT } else { TRUSTED_SAMPLED_SECANT });
    }

    /// Whether to try coding at the wanted quality itself. Estimates are too rough near the cap, and in small pictures.
    fn wanted_quality_may_fit(&self) -> bool {
        let is_near = (self.finest - self.x) * self.solver.slope < 0.08;
        self.wanted_step.is_some() && (is_near || self.samples < FINE_SAMPLES as f64)
    }

    /// Chooses the next step, given the `size` at this one.
    fn advance(&mut self, size: f64) {
        self.x = self.solver.next(self.x, self.excess(size)).clamp(self.finest, self.coarsest);
    }

    /// By about how many octaves the step that gave this size is too fine.
    fn excess(&self, size: f64) -> f64 {
        let fineness = |size: f64| octaves(8.0 * ((size - self.headers).max(0.0) + 1.0) / self.samples);
        fineness(size) - fineness(self.headers + AIM * (self.cap as f64 - self.headers))
    }
}

/// How many times a picture's step is halved to reach so many bits a sample, from an arbitrary start.
///
/// A halving multiplies few bits by a constant and adds one to many. This only straightens the line that secants follow.
fn octaves(bits_per_sample: f64) -> f64 {
    const KNEE: f64 = 1.35;
    bits_per_sample.hypot(KNEE) - KNEE * (KNEE / bits_per_sample).asinh()
}

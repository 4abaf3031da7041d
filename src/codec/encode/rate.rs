//! Rate control: finds the step at which a picture just fits its cap, by measuring the picture itself.
//!
//! A back end transforms the picture once, and then does each [`Trial`] that the search asks for.
//! Trials give whole numbers, so every back end reaches the same steps.

use std::sync::Arc;

use super::codestream::Codestream;
use super::plan::EncodePlan;
use super::row_sample::RowSample;
use super::solver::Solver;
use super::steps::{Steps, Tune};

#[derive(Clone, Debug)]
pub enum Quantisation {
    Fixed(Arc<Steps>),
    /// Only for a whole picture with the 9/7 wavelet.
    Capped(Cap),
}

impl Quantisation {
    pub fn fixed(&self) -> Option<&Arc<Steps>> {
        if let Quantisation::Fixed(steps) = self { Some(steps) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap {
    /// From SOC to EOC. At least [`Cap::least_bytes`].
    pub bytes: usize,
    /// The best quality wanted, or 0 for no limit.
    pub qfactor: f64,
    pub tune: Tune,
}

impl Cap {
    /// The size of a codestream with nothing but its headers.
    pub fn least_bytes(plan: &EncodePlan) -> usize {
        Codestream::size(plan, &Steps::blank(plan), &vec![1; plan.packets.len()])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trial {
    /// Give a [`RowSample`] of each code-block: of its quad rows `first_sampled_row`, and each `period` later.
    Sample { period: u32 },
    /// Code the whole picture, and give the lengths of its packets. The last one asked for is the output.
    Code,
}

/// The samples in a fine trial. They size a photograph to within about 0.5%.
const FINE_SAMPLES: usize = 400_000;
const COARSE_TO_FINE: u32 = 4;
/// What the search aims at, and the least that it settles for, as fractions of the cap.
const AIM: f64 = 0.993;
const ENOUGH: f64 = 0.98;
/// How far from the cap a phase's last estimate may be. Within that, extrapolating is as good as another trial.
const COARSE_MISS: f64 = 0.12;
const FINE_MISS: f64 = 0.035;
/// The solver's `trusted_length` for estimates and for coded sizes, in octaves of the step.
const TRUSTED_SAMPLED_SECANT: f64 = 0.35;
const TRUSTED_CODED_SECANT: f64 = 0.03;
/// Past this many trials of a kind, the search stops trying to do better.
const MAX_TRIALS: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Coarse,
    Fine,
    Coding,
    /// The steps are certain to fit, or fixed.
    LastCoding,
    Done,
}

/// The search for one picture's steps. With fixed steps it asks for one coding.
pub(super) struct StepSearch<'a> {
    plan: &'a EncodePlan,
    steps: Arc<Steps>,
    phase: Phase,
    capped: Option<CapSearch>,
}

/// The state of a search under a cap. Steps are searched by `x`, the log2 of the base step.
struct CapSearch {
    cap: Cap,
    samples: f64,
    headers: f64,
    fine_period: u32,
    finest: f64,
    coarsest: f64,
    x: f64,
    solver: Solver,
    /// The largest size that coding has found to fit, and its `x`.
    fitted: Option<(usize, f64)>,
}

impl<'a> StepSearch<'a> {
    pub fn new(plan: &'a EncodePlan, quantisation: &Quantisation) -> StepSearch<'a> {
        match quantisation {
            Quantisation::Fixed(steps) => {
                StepSearch { plan, steps: steps.clone(), phase: Phase::LastCoding, capped: None }
            }
            Quantisation::Capped(cap) => {
                let capped = CapSearch::new(plan, *cap);
                StepSearch { plan, steps: capped.steps(plan), phase: Phase::Coarse, capped: Some(capped) }
            }
        }
    }

    /// What to do next with [`StepSearch::steps`].
    pub fn trial(&self) -> Option<Trial> {
        match (self.phase, &self.capped) {
            (Phase::Done, _) => None,
            (Phase::Coarse, Some(capped)) => Some(Trial::Sample { period: COARSE_TO_FINE * capped.fine_period }),
            (Phase::Fine, Some(capped)) => Some(Trial::Sample { period: capped.fine_period }),
            _ => Some(Trial::Code),
        }
    }

    pub fn steps(&self) -> &Arc<Steps> {
        &self.steps
    }

    /// Takes one sample for each of the plan's blocks.
    pub fn sampled(&mut self, samples: &[RowSample]) {
        let (Some(Trial::Sample { period }), Some(capped)) = (self.trial(), &mut self.capped) else { return };
        let blocks = samples.iter().zip(&self.plan.blocks).enumerate();
        let bits: u64 =
            blocks.map(|(index, (sample, block))| sample.block_bits(index, block.area.height(), period)).sum();
        // Stuffing adds about a bit in 2,000.
        let size = capped.headers + bits as f64 / 7.996;
        let (ratio, was_finest) = (size / capped.cap.bytes as f64, capped.x == capped.finest);
        let is_settled = |within: f64| (ratio - 1.0).abs() < within || capped.solver.trials + 1 >= MAX_TRIALS;
        let phase = match self.phase {
            _ if was_finest && ratio < 0.8 => Phase::Coding,
            Phase::Coarse if is_settled(COARSE_MISS) || (was_finest && ratio < 1.0) => Phase::Fine,
            Phase::Fine if is_settled(FINE_MISS) || (was_finest && ratio < 1.0) => Phase::Coding,
            same => same,
        };
        capped.advance(size);
        if phase == Phase::Coding && capped.wanted_quality_may_fit() {
            capped.x = capped.finest;
        }
        if std::mem::replace(&mut self.phase, phase) != phase {
            capped.solver.restart(if phase == Phase::Coding { TRUSTED_CODED_SECANT } else { TRUSTED_SAMPLED_SECANT });
        }
        self.steps = capped.steps(self.plan);
    }

    pub fn coded(&mut self, packet_lengths: &[u32]) {
        let (Phase::Coding, Some(capped)) = (self.phase, &mut self.capped) else {
            self.phase = Phase::Done;
            return;
        };
        let size = Codestream::size(self.plan, &self.steps, packet_lengths);
        let out_of_trials = capped.solver.trials + 1 >= MAX_TRIALS;
        if size <= capped.cap.bytes && (size as f64 >= ENOUGH * capped.cap.bytes as f64 || capped.x == capped.finest) {
            self.phase = Phase::Done;
            return;
        }
        let tried = capped.x;
        if size <= capped.cap.bytes && capped.fitted.is_none_or(|(largest, _)| size > largest) {
            capped.fitted = Some((size, tried));
        }
        capped.advance(size as f64);
        match capped.fitted {
            Some((_, fitted)) if out_of_trials => (capped.x, self.phase) = (fitted, Phase::LastCoding),
            None if tried == capped.coarsest => {
                (self.steps, self.phase) = (Arc::new(Steps::blank(self.plan)), Phase::LastCoding);
                return;
            }
            None if out_of_trials => capped.x = capped.x.max(tried + 0.5).min(capped.coarsest),
            _ => {}
        }
        self.steps = capped.steps(self.plan);
    }
}

impl CapSearch {
    fn new(plan: &EncodePlan, cap: Cap) -> CapSearch {
        let (samples, depth) = (plan.samples_of(&(0..plan.tiles.len())), f64::from(plan.format.depth));
        let bits_per_sample = 8.0 * cap.bytes as f64 / samples as f64;
        let finest =
            if cap.qfactor > 0.0 { Steps::base_step_for(cap.qfactor, plan) } else { plan.min_base_step() }.log2();
        let coarsest = depth + 8.0;
        // Only a place to start from, which is near for photographs.
        let guess = depth - 6.35 - octaves(bits_per_sample);
        CapSearch {
            cap,
            samples: samples as f64,
            headers: Cap::least_bytes(plan) as f64,
            fine_period: 1 << (samples / FINE_SAMPLES).clamp(4, 32).ilog2(),
            finest,
            coarsest,
            x: guess.clamp(finest, coarsest),
            // The visual weights grow stronger with the step.
            solver: Solver::new(if cap.tune == Tune::Visual { -1.3 } else { -1.0 }, TRUSTED_SAMPLED_SECANT),
            fitted: None,
        }
    }

    fn steps(&self, plan: &EncodePlan) -> Arc<Steps> {
        Arc::new(match self.cap {
            Cap { qfactor, tune, .. } if qfactor > 0.0 && self.x == self.finest => {
                Steps::lossy(plan, Steps::base_step_for(qfactor, plan), tune)
            }
            Cap { tune, .. } => Steps::on_ladders(plan, self.x.exp2(), tune),
        })
    }

    /// Whether to try coding at the `qfactor` itself. Estimates are too rough near the cap, and in small pictures.
    fn wanted_quality_may_fit(&self) -> bool {
        let is_near = (self.finest - self.x) * self.solver.slope < 0.08;
        self.cap.qfactor > 0.0 && (is_near || self.samples < FINE_SAMPLES as f64)
    }

    /// Chooses the next step, given the `size` at this one.
    fn advance(&mut self, size: f64) {
        let fineness = |size: f64| octaves(8.0 * ((size - self.headers).max(0.0) + 1.0) / self.samples);
        let excess = fineness(size) - fineness(self.headers + AIM * (self.cap.bytes as f64 - self.headers));
        self.x = self.solver.next(self.x, excess).clamp(self.finest, self.coarsest);
    }
}

/// How many times a picture's step is halved to reach so many bits a sample, from an arbitrary start.
///
/// A halving multiplies few bits by a constant and adds one to many. This only straightens the line that secants follow.
fn octaves(bits_per_sample: f64) -> f64 {
    const KNEE: f64 = 1.35;
    bits_per_sample.hypot(KNEE) - KNEE * (KNEE / bits_per_sample).asinh()
}

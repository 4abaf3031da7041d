//! Rate control: finds the step at which a picture just fits its cap, by measuring the picture itself.
//!
//! A back end transforms the picture once, and then does each [`Trial`] that a [`StepSearch`] asks for.
//! Trials give whole numbers, so every back end is led to the same steps.

use std::sync::Arc;

use super::solver::Solver;
use super::{Codestream, Plan, Steps, Tune};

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
    pub fn least_bytes(plan: &Plan) -> usize {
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

/// Staggers the rows from block to block, or the grid of an earlier codec would skew the sample.
pub fn first_sampled_row(block: usize, period: u32) -> u32 {
    ((u64::from((block as u32).wrapping_mul(0x9E37_79B9)) * u64::from(period)) >> 32) as u32
}

/// What the sampled quad rows of a code-block emit, each coded in the context of the row above it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct RowSample {
    /// Of MagSgn and VLC, before stuffing.
    pub bits: u32,
    /// The MEL events, and those of them that are 1.
    pub events: u16,
    pub ones: u16,
}

/// The bits of a coded block that no quad accounts for: Scup, partial bytes and its share of the packet header.
const BLOCK_OVERHEAD_BITS: u32 = 40;
/// A sample with no more than one small quad shows a sparse block.
const LONE_QUAD_MOST_BITS: u32 = 23;
/// Long periods miss most such blocks. For each row of a period beyond 8, this makes up for it in photographs.
const MISSED_BITS_A_ROW: u32 = 21;

impl RowSample {
    /// What the plan's block `index` will take, which is so many samples high.
    fn block_bits(self, index: usize, height: u32, period: u32) -> u64 {
        if self.bits == 0 {
            return 0;
        }
        // MEL is close to a Golomb code of the runs, whose longest is 32.
        let (ones, zeros) = (u32::from(self.ones), u32::from(self.events - self.ones));
        let run_bits = (zeros / (ones + 1)).clamp(1, 32).ilog2();
        let mel = ones * (1 + run_bits) + (zeros >> run_bits);
        let is_sparse = ones == 1 && self.bits <= LONE_QUAD_MOST_BITS;
        let missed = if is_sparse { MISSED_BITS_A_ROW * period.saturating_sub(8) } else { 0 };
        let (emitted, quad_rows) = (self.bits + mel, height.div_ceil(2));
        // A block lower than the period stands also for those like it that have no sampled row.
        if quad_rows <= period {
            return u64::from(emitted * period + missed + BLOCK_OVERHEAD_BITS * period / quad_rows);
        }
        let first_line = 2 * first_sampled_row(index, period);
        let (periods, rest) = ((height - first_line) / (2 * period), (height - first_line) % (2 * period));
        u64::from(emitted * height / (2 * periods + rest.min(2)) + missed + BLOCK_OVERHEAD_BITS)
    }
}

/// The samples in a fine trial. They size a photograph to within about 0.5%.
const FINE_SAMPLES: usize = 400_000;
const COARSE_TO_FINE: u32 = 4;
/// What the search aims at, and the least that it settles for, as fractions of the cap.
const AIM: f64 = 0.993;
const ENOUGH: f64 = 0.98;
/// How far off the cap the last sample of each kind may be. From there the slope does as well as another trial.
const COARSE_MISS: f64 = 0.12;
const FINE_MISS: f64 = 0.035;
/// In octaves of the step.
const TRUSTED_SAMPLED_SECANT: f64 = 0.35;
const TRUSTED_CODED_SECANT: f64 = 0.03;
/// Past this many trials of a kind, the search stops trying to do better.
const MOST_TRIALS: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Coarse,
    Fine,
    Coding,
    /// The steps are certain to fit, or fixed.
    LastCoding,
    Done,
}

pub struct StepSearch<'a> {
    plan: &'a Plan,
    steps: Arc<Steps>,
    phase: Phase,
    goal: Option<Goal>,
}

/// Steps are searched by `x`, the log2 of the base step.
struct Goal {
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
    pub fn new(plan: &'a Plan, quantisation: &Quantisation) -> StepSearch<'a> {
        match quantisation {
            Quantisation::Fixed(steps) => {
                StepSearch { plan, steps: steps.clone(), phase: Phase::LastCoding, goal: None }
            }
            Quantisation::Capped(cap) => {
                let goal = Goal::new(plan, *cap);
                StepSearch { plan, steps: goal.steps(plan), phase: Phase::Coarse, goal: Some(goal) }
            }
        }
    }

    /// What to do next with [`StepSearch::steps`].
    pub fn trial(&self) -> Option<Trial> {
        match (self.phase, &self.goal) {
            (Phase::Done, _) => None,
            (Phase::Coarse, Some(goal)) => Some(Trial::Sample { period: COARSE_TO_FINE * goal.fine_period }),
            (Phase::Fine, Some(goal)) => Some(Trial::Sample { period: goal.fine_period }),
            _ => Some(Trial::Code),
        }
    }

    pub fn steps(&self) -> &Arc<Steps> {
        &self.steps
    }

    /// Takes one sample for each of the plan's blocks.
    pub fn sampled(&mut self, samples: &[RowSample]) {
        let (Some(Trial::Sample { period }), Some(goal)) = (self.trial(), &mut self.goal) else { return };
        let blocks = samples.iter().zip(&self.plan.blocks).enumerate();
        let bits: u64 =
            blocks.map(|(index, (sample, block))| sample.block_bits(index, block.area.height(), period)).sum();
        // Stuffing adds about a bit in 2,000.
        let size = goal.headers + bits as f64 / 7.996;
        let (ratio, was_finest) = (size / goal.cap.bytes as f64, goal.x == goal.finest);
        let is_settled = |within: f64| (ratio - 1.0).abs() < within || goal.solver.trials + 1 >= MOST_TRIALS;
        let phase = match self.phase {
            _ if was_finest && ratio < 0.8 => Phase::Coding,
            Phase::Coarse if is_settled(COARSE_MISS) || (was_finest && ratio < 1.0) => Phase::Fine,
            Phase::Fine if is_settled(FINE_MISS) || (was_finest && ratio < 1.0) => Phase::Coding,
            same => same,
        };
        goal.advance(size);
        if phase == Phase::Coding && goal.wanted_quality_may_fit() {
            goal.x = goal.finest;
        }
        if std::mem::replace(&mut self.phase, phase) != phase {
            goal.solver.restart(if phase == Phase::Coding { TRUSTED_CODED_SECANT } else { TRUSTED_SAMPLED_SECANT });
        }
        self.steps = goal.steps(self.plan);
    }

    pub fn coded(&mut self, packet_lengths: &[u32]) {
        let (Phase::Coding, Some(goal)) = (self.phase, &mut self.goal) else {
            self.phase = Phase::Done;
            return;
        };
        let size = Codestream::size(self.plan, &self.steps, packet_lengths);
        let is_tired = goal.solver.trials + 1 >= MOST_TRIALS;
        if size <= goal.cap.bytes && (size as f64 >= ENOUGH * goal.cap.bytes as f64 || goal.x == goal.finest) {
            self.phase = Phase::Done;
            return;
        }
        let tried = goal.x;
        if size <= goal.cap.bytes && goal.fitted.is_none_or(|(largest, _)| size > largest) {
            goal.fitted = Some((size, tried));
        }
        goal.advance(size as f64);
        match goal.fitted {
            Some((_, fitted)) if is_tired => (goal.x, self.phase) = (fitted, Phase::LastCoding),
            None if tried == goal.coarsest => {
                (self.steps, self.phase) = (Arc::new(Steps::blank(self.plan)), Phase::LastCoding);
                return;
            }
            None if is_tired => goal.x = goal.x.max(tried + 0.5).min(goal.coarsest),
            _ => {}
        }
        self.steps = goal.steps(self.plan);
    }
}

impl Goal {
    fn new(plan: &Plan, cap: Cap) -> Goal {
        let (samples, depth) = (plan.samples_of(&(0..plan.tiles.len())), f64::from(plan.format.depth));
        let bits_a_sample = 8.0 * cap.bytes as f64 / samples as f64;
        // At a quarter of a sample's unit nearly every sample decodes exactly.
        let finest = if cap.qfactor > 0.0 { Steps::base_step_for(cap.qfactor, plan).log2() } else { -2.0 };
        let coarsest = depth + 8.0;
        // Only a place to start from, which is near for photographs.
        let guess = depth - 6.35 - octaves(bits_a_sample);
        Goal {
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

    fn steps(&self, plan: &Plan) -> Arc<Steps> {
        Arc::new(match self.cap {
            Cap { qfactor, tune, .. } if qfactor > 0.0 && self.x == self.finest => Steps::new(plan, qfactor, tune),
            Cap { tune, .. } => Steps::on_ladders(plan, self.x.exp2(), tune),
        })
    }

    /// Near the cap only coding can tell, and in a small picture samples tell little anywhere.
    fn wanted_quality_may_fit(&self) -> bool {
        let is_near = (self.finest - self.x) * self.solver.slope < 0.08;
        self.cap.qfactor > 0.0 && (is_near || self.samples < FINE_SAMPLES as f64)
    }

    /// Moves on from a step that gave `size`.
    fn advance(&mut self, size: f64) {
        let fineness = |size: f64| octaves(8.0 * ((size - self.headers).max(0.0) + 1.0) / self.samples);
        let excess = fineness(size) - fineness(self.headers + AIM * (self.cap.bytes as f64 - self.headers));
        self.x = self.solver.next(self.x, excess).clamp(self.finest, self.coarsest);
    }
}

/// How many times a picture's step is halved to reach so many bits a sample, from an arbitrary start.
///
/// A halving multiplies few bits by a constant and adds one to many. This only straightens the line that secants follow.
fn octaves(bits_a_sample: f64) -> f64 {
    const KNEE: f64 = 1.35;
    bits_a_sample.hypot(KNEE) - KNEE * (KNEE / bits_a_sample).asinh()
}

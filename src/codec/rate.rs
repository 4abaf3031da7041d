//! Rate control: finds the step at which a picture just fits its cap, by measuring the picture itself.
//!
//! A back end transforms the picture once, and then does each [`Trial`] that a [`StepSearch`] asks for.
//! Trials give whole numbers, so every back end is led to the same steps.

use std::sync::Arc;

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

/// The bits of a coded block that no quad accounts for: Scup, three partial bytes and its share of the packet header.
const BLOCK_OVERHEAD_BITS: u32 = 50;

impl RowSample {
    fn block_bits(self, period: u32, quad_rows: u32) -> u64 {
        if self.bits == 0 {
            return 0;
        }
        // MEL is close to a Golomb code of the runs, whose longest is 32.
        let (ones, zeros) = (u32::from(self.ones), u32::from(self.events - self.ones));
        let run_bits = (zeros / (ones + 1)).clamp(1, 32).ilog2();
        let mel = ones * (1 + run_bits) + (zeros >> run_bits);
        u64::from(self.bits + mel) * u64::from(period)
            + u64::from(BLOCK_OVERHEAD_BITS * period.max(quad_rows) / quad_rows)
    }
}

/// The samples in a fine trial. They size a photograph to within about 0.5%.
const FINE_SAMPLES: usize = 400_000;
const COARSE_TO_FINE: u32 = 8;
/// What the search aims at, and the least that it settles for, as fractions of the cap.
const AIM: f64 = 0.994;
const ENOUGH: f64 = 0.98;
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
    headers: f64,
    fine_period: u32,
    finest: f64,
    coarsest: f64,
    x: f64,
    solver: Solver,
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
        let blocks = samples.iter().zip(&self.plan.blocks);
        let bits: u64 = blocks.map(|(sample, block)| sample.block_bits(period, block.area.height().div_ceil(2))).sum();
        // Stuffing adds about a bit in 2,000.
        let size = goal.headers + bits as f64 / 7.996;
        let (ratio, was_finest) = (size / goal.cap.bytes as f64, goal.x == goal.finest);
        let is_settled = |within: f64| (ratio - 1.0).abs() < within || goal.solver.trials + 1 >= MOST_TRIALS;
        let phase = match self.phase {
            _ if was_finest && ratio < 0.8 => Phase::Coding,
            Phase::Coarse if is_settled(0.12) || (was_finest && ratio < 1.0) => Phase::Fine,
            Phase::Fine if is_settled(0.05) || (was_finest && ratio < 1.0) => Phase::Coding,
            same => same,
        };
        goal.advance(size);
        // The wanted quality holds until the cap binds, and near the cap only coding can tell whether it does.
        if phase == Phase::Coding && goal.cap.qfactor > 0.0 && goal.x - goal.finest < 0.06 {
            goal.x = goal.finest;
        }
        if std::mem::replace(&mut self.phase, phase) != phase {
            goal.solver.forget_sizes();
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
        if size <= goal.cap.bytes
            && (size as f64 >= ENOUGH * goal.cap.bytes as f64 || goal.x == goal.finest || is_tired)
        {
            self.phase = Phase::Done;
            return;
        }
        let (tried, fitted) = (goal.x, goal.solver.too_coarse);
        goal.advance(size as f64);
        match fitted {
            Some(fitted) if is_tired => (goal.x, self.phase) = (fitted, Phase::LastCoding),
            _ if size > goal.cap.bytes && tried == goal.coarsest => {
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
        let guess = depth - 7.0 - bits_a_sample.log2() - 0.3 * bits_a_sample;
        Goal {
            cap,
            headers: Cap::least_bytes(plan) as f64,
            fine_period: 1 << (samples / FINE_SAMPLES).clamp(4, 32).ilog2(),
            finest,
            coarsest,
            x: guess.clamp(finest, coarsest),
            solver: Solver::new(-1.0 / (1.25 + 0.6 * bits_a_sample)),
        }
    }

    fn steps(&self, plan: &Plan) -> Arc<Steps> {
        let is_wanted_quality = self.cap.qfactor > 0.0 && self.x == self.finest;
        let base_step = if is_wanted_quality { Steps::base_step_for(self.cap.qfactor, plan) } else { self.x.exp2() };
        Arc::new(Steps::lossy(plan, base_step, self.cap.tune))
    }

    /// Moves on from a step that gave `size`.
    fn advance(&mut self, size: f64) {
        let excess = (size / (AIM * self.cap.bytes as f64)).ln();
        self.x = self.solver.next(self.x, excess).clamp(self.finest, self.coarsest);
    }
}

/// Finds where a falling function is 0, by secants that stay within what is known.
#[derive(Default)]
struct Solver {
    slope: f64,
    last: Option<(f64, f64)>,
    too_fine: Option<f64>,
    too_coarse: Option<f64>,
    trials: u32,
}

impl Solver {
    fn new(slope: f64) -> Solver {
        Solver { slope, ..Solver::default() }
    }

    /// Another kind of trial gives slightly other sizes, but the same slope.
    fn forget_sizes(&mut self) {
        *self = Solver::new(self.slope);
    }

    fn next(&mut self, x: f64, y: f64) -> f64 {
        self.trials += 1;
        if let Some((last_x, last_y)) = self.last.replace((x, y)).filter(|(last_x, _)| (x - last_x).abs() > 0.01) {
            self.slope = ((y - last_y) / (x - last_x)).clamp(-20.0, -0.05);
        }
        *if y > 0.0 { &mut self.too_fine } else { &mut self.too_coarse } = Some(x);
        let proposed = x - (y / self.slope).clamp(-4.0, 4.0);
        match self.too_fine.zip(self.too_coarse) {
            Some((fine, coarse)) if !(fine < proposed && proposed < coarse) => f64::midpoint(fine, coarse),
            _ => proposed,
        }
    }
}

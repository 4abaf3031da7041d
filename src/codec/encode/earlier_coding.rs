//! Recognises a picture that was coded under a cap before, and finds the base step that it had.
//!
//! Such a picture's size hardly moves with the step, so a search by size alone ends at other steps in each generation,
//! and each change adds error. But a band that meets its old step has almost no error, which shows where that step was.

use std::ops::Range;

use super::error_sample::ErrorSums;
use super::plan::EncodePlan;
use super::psnr::stored_unit;
use super::steps::{BandStep, Steps, Tune};

pub(super) enum EarlierCoding {
    SameSteps,
    /// Its base step was this much coarser, or finer if negative.
    Near {
        octaves: f64,
    },
}

/// The mean magnitude of the errors of significant coefficients, in steps: in a new picture, with the standard
/// deviation of one of them, and at the least for a band that has moved to the next step of its grid.
const FRESH_ERROR: f64 = 0.25;
const FRESH_DEVIATION: f64 = 0.145;
const MOVED_ERROR: f64 = 0.13;
/// The same for a decoder's rounding, in sample units.
const ROUNDING_ERROR: f64 = 0.23;
/// A band counts only if a new picture would miss the test by this many standard deviations.
const MIN_DEVIATIONS: f64 = 3.5;
/// A step of fewer stored units meets the rounding of the coefficients, which hides what the test looks for.
const MIN_STORED_UNITS: f64 = 4.0;
/// The share of the bands that an earlier base step must explain.
const MIN_AGREEMENT: f64 = 0.85;
/// The distance over which a band's way along its grid is measured, in octaves of the base step.
const PROBE: f64 = 0.05;

/// One band's evidence.
struct Vote {
    has_old_step: bool,
    /// The changes of the base step, in octaves, over which the band keeps its step.
    same_step: Range<f64>,
}

/// `errors` are those of a coding with `steps`, which are from [`Steps::on_grid`].
pub(super) fn find_earlier_coding(
    plan: &EncodePlan,
    steps: &Steps,
    tune: Tune,
    errors: &[ErrorSums],
) -> Option<EarlierCoding> {
    let test = |(((_, band), step), sums): ((_, &BandStep), &ErrorSums)| {
        let (step, unit) = (step.quantiser.step_in_error_units(), step.quantiser.error_unit());
        let rounding = ROUNDING_ERROR / (step * unit * stored_unit(plan, band));
        let (limit, count) = (f64::midpoint(rounding, rounding.hypot(MOVED_ERROR)), sums.significant as f64);
        let is_telling =
            step * unit >= MIN_STORED_UNITS && (FRESH_ERROR - limit) * count.sqrt() >= MIN_DEVIATIONS * FRESH_DEVIATION;
        is_telling.then_some((sums.significant_magnitudes as f64) < limit * step * count)
    };
    let has_old_step: Vec<Option<bool>> = plan.bands().zip(steps.bands()).zip(errors).map(test).collect();
    // One band alone can match by chance in graphics.
    if has_old_step.iter().filter(|&&test| test == Some(true)).count() < 2 {
        return None;
    }
    if !has_old_step.contains(&Some(false)) {
        return Some(EarlierCoding::SameSteps);
    }

    let [places, probed] = [0.0, PROBE].map(|by| Steps::grid_places(plan, steps.base_step * by.exp2(), tune));
    let votes: Vec<_> = (places.zip(probed).zip(has_old_step))
        .filter_map(|((place, probed), has_old_step)| {
            let edge = |side: f64| (place.round() + side - place) * PROBE / (probed - place);
            Some(Vote { has_old_step: has_old_step?, same_step: edge(-0.5)..edge(0.5) })
        })
        .collect();
    let mut edges: Vec<_> = votes.iter().flat_map(|vote| [vote.same_step.start, vote.same_step.end]).collect();
    edges.sort_by(f64::total_cmp);
    let agreement = |at: &f64| votes.iter().filter(|vote| vote.same_step.contains(at) == vote.has_old_step).count();
    let octaves = edges.windows(2).map(|pair| f64::midpoint(pair[0], pair[1])).max_by_key(agreement)?;
    if agreement(&octaves) == agreement(&0.0) {
        return (agreement(&0.0) as f64 >= MIN_AGREEMENT * votes.len() as f64).then_some(EarlierCoding::SameSteps);
    }
    (agreement(&octaves) as f64 >= MIN_AGREEMENT * votes.len() as f64).then_some(EarlierCoding::Near { octaves })
}

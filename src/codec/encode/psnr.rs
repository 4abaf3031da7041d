//! Estimates a decoded picture's PSNR from the quantisation errors of its coefficients.

use std::f64::consts::PI;

use super::error_sample::{BandCounts, ErrorSums};
use super::plan::EncodePlan;
use super::quantiser::Quantiser;
use super::steps::{Steps, band_norm};
use crate::codec::geometry::Band;
use crate::codec::transform::Wavelet;

/// In dB, against the full range of the depth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Psnr {
    /// Over all samples of all components.
    pub all: f64,
    /// Of component 0. For RGB that is the Y of the colour transform.
    pub luma: f64,
}

/// The weights of Y, Cb and Cr in R, G and B.
const INVERSE_ICT: [[f64; 3]; 3] = [[1.0, 0.0, 1.402], [1.0, -0.344_136, -0.714_136], [1.0, 1.772, 0.0]];
/// The squared mean magnitude of errors over their mean square, in a band that has them everywhere.
const EVEN_SPREAD: f64 = 0.7;

/// What one band adds to the squared error of a component.
#[derive(Clone, Copy)]
struct BandError {
    component: usize,
    /// The mean over the whole component, in squared sample units.
    variance: f64,
    /// The share of the picture in which it lies. Flat areas have no error.
    coverage: f64,
}

impl Psnr {
    pub const LOSSLESS: f64 = 100.0;
    /// An estimate never claims that a picture is exact.
    pub const MAX_LOSSY: f64 = 99.0;

    /// `errors` are those of a whole picture, for each of the plan's bands.
    pub fn estimate(plan: &EncodePlan, steps: &Steps, errors: &[ErrorSums]) -> Psnr {
        if plan.wavelet == Wavelet::Reversible {
            return Psnr { all: Psnr::LOSSLESS, luma: Psnr::LOSSLESS };
        }
        let samples =
            |component: usize| plan.size.div_ceil(plan.format.components[component].subsampling).area() as f64;
        let measured = steps.bands().zip(errors).zip(&plan.error_sampling.counts);
        let mut bands: Vec<_> = (plan.bands().zip(measured))
            .filter(|(_, ((_, sums), _))| sums.squares > 0)
            .map(|((component, band), ((step, sums), counts))| {
                let (sum, coverage) = squared_error(plan, band, &step.quantiser, sums, counts);
                BandError { component, variance: sum / samples(component), coverage }
            })
            .collect();
        bands.sort_by(|a, b| b.coverage.total_cmp(&a.coverage));

        let own = |component: usize| decoded_variance(&bands, |other| f64::from(other == component));
        let in_output = |component: usize| match INVERSE_ICT.get(component).filter(|_| plan.has_colour_transform()) {
            Some(weights) => decoded_variance(&bands, |other| weights.get(other).map_or(0.0, |weight| weight * weight)),
            None => own(component),
        };
        let components = 0..plan.format.components.len();
        let sum: f64 = components.clone().map(|component| samples(component) * in_output(component)).sum();
        let peak = f64::from((1u32 << plan.format.depth) - 1);
        let decibels = |variance: f64| (10.0 * (peak * peak / variance).log10()).clamp(0.0, Psnr::MAX_LOSSY);
        Psnr { all: decibels(sum / components.map(samples).sum::<f64>()), luma: decibels(own(0)) }
    }
}

/// The size in its component of an error of one stored unit in a band, in sample units.
pub(super) fn stored_unit(plan: &EncodePlan, band: Band) -> f64 {
    band_norm(band) * f64::from(1u32 << band.orientation.gain_bits()) / f64::from(1u32 << plan.fraction_bits())
}

/// The sum of the squared errors that a band causes in its component, and their coverage.
fn squared_error(
    plan: &EncodePlan,
    band: Band,
    quantiser: &Quantiser,
    sums: &ErrorSums,
    counts: &BandCounts,
) -> (f64, f64) {
    // The 9/7 wavelet is not quite orthogonal. This is the inner product of the basis functions of two neighbours.
    let overlap = |is_high: bool| match (band.level, is_high) {
        (0, _) => 0.0,
        (1, false) => 0.058,
        (1, true) => -0.07,
        (_, false) => 0.03,
        (_, true) => -0.155,
    };
    let products =
        overlap(band.orientation.high_x()) * sums.across as f64 + overlap(band.orientation.high_y()) * sums.down as f64;
    let (squares, sampled) = (sums.squares as f64, counts.sampled as f64);
    // Each product counts for both neighbours, and half of all neighbours lie in different quads.
    let quantisation = (squares + 4.0 * products) / sampled * quantiser.error_unit().powi(2);
    let coverage = ((sums.magnitudes as f64).powi(2) / (EVEN_SPREAD * squares * sampled)).min(1.0);
    (quantisation * stored_unit(plan, band).powi(2) * counts.all as f64, coverage)
}

/// The mean squared error of decoded samples, which take each component's variance times its `weight`.
///
/// A decoder's rounding removes small errors and adds to others, so it matters where they lie. `bands` are sorted by
/// falling coverage, and each is taken to lie inside the one before it.
fn decoded_variance(bands: &[BandError], weight: impl Fn(usize) -> f64) -> f64 {
    let mut bands = bands.iter().filter(|band| weight(band.component) > 0.0).peekable();
    let (mut local_variance, mut mean) = (0.0, 0.0);
    while let Some(band) = bands.next() {
        local_variance += weight(band.component) * band.variance / band.coverage;
        let share = band.coverage - bands.peek().map_or(0.0, |next| next.coverage);
        mean += if share > 0.0 { share * rounded_variance(local_variance) } else { 0.0 };
    }
    mean
}

/// The mean square of a Gaussian of this variance, once rounded to whole numbers.
fn rounded_variance(variance: f64) -> f64 {
    // Below this, fewer than one sample in a million is rounded away from 0.
    if variance < 0.01 {
        return 0.0;
    }
    // The Fourier series of the rounding error, up to the terms that have fallen to e^-25.
    let terms = (1..).map(f64::from).take_while(|k| 2.0 * (PI * k).powi(2) * variance < 25.0);
    let term = |k: f64| (-2.0 * (PI * k).powi(2) * variance).exp() * (4.0 * variance + (PI * k).powi(-2));
    variance + 1.0 / 12.0 + terms.zip([-1.0, 1.0].into_iter().cycle()).map(|(k, sign)| sign * term(k)).sum::<f64>()
}

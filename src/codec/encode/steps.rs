//! Step sizes: from a Qfactor to what QCD signals and what the block coders multiply by.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::plan::EncodePlan;
use super::quantiser::{DeadZone, Quantiser};
use crate::codec::format::Colour;
use crate::codec::geometry::{Band, Orientation, Size};
use crate::codec::transform::Wavelet;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tune {
    #[default]
    Visual,
    Psnr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BandStep {
    pub exponent: u32,
    pub mantissa: u32,
    /// Mb. Every coded block signals Mb − 1 missing planes.
    pub bit_planes: u32,
    /// Unused with the 5/3 wavelet, whose magnitudes are coded as they are.
    pub quantiser: Quantiser,
}

/// The quantisation of every band of every component.
#[derive(Clone, Debug, PartialEq)]
pub struct Steps {
    /// The step of a band of norm 1, in sample units. 0 if lossless.
    pub base_step: f64,
    /// Whether a cap on the size has made them coarser than the quality that was wanted.
    pub is_capped: bool,
    pub guard_bits: u32,
    /// B of the CAP marker. An MXF file has one, so it is the plan's wherever steps vary from picture to picture.
    pub magnitude_bound: u32,
    /// For each component, its bands in the order of [`Band::all`].
    pub components: Vec<Vec<BandStep>>,
}

impl Steps {
    /// A lossless plan has only one set of steps, whatever the other arguments.
    pub fn new(plan: &EncodePlan, qfactor: f64, tune: Tune) -> Steps {
        match plan.wavelet {
            Wavelet::Reversible => {
                let bit_planes = plan.max_bit_planes();
                let step = BandStep { exponent: bit_planes, mantissa: 0, bit_planes, quantiser: Quantiser::default() };
                Steps::for_each_band(plan, 1, |_, _| step)
            }
            Wavelet::Irreversible => {
                let steps = Steps::lossy(plan, Steps::base_step_for(qfactor, plan), tune);
                if plan.coding.imf_magnitude_bound {
                    return steps;
                }
                let bands = steps.components.iter().flat_map(|bands| bands.iter().zip(Band::all(plan.coding.levels)));
                let tightest = bands.map(|(step, band)| (step.exponent + 1).saturating_sub(band.level)).max();
                Steps { magnitude_bound: tightest.unwrap_or(0), ..steps }
            }
        }
    }

    /// JPEG's Qfactor for JPEG 2000, from the committee's white paper wg1n100430.
    pub(in crate::codec) fn base_step_for(qfactor: f64, plan: &EncodePlan) -> f64 {
        let scale = if qfactor < 50.0 { 50.0 / qfactor } else { 2.0 * (1.0 - qfactor / 100.0) };
        let weight_power = ((scale / 0.06).ln() / (0.7f64 / 0.06).ln()).clamp(0.0, 1.0);
        let step = 0.10 * 0.4f64.powf(weight_power) * scale * f64::from(1u32 << plan.format.depth) + FRAC_1_SQRT_2;
        step.max(plan.min_base_step())
    }

    pub(in crate::codec) fn lossy(plan: &EncodePlan, base_step: f64, tune: Tune) -> Steps {
        let quality = Quality::new(base_step, tune, plan.format.depth);
        let step = |component, band| signalled(plan, band, quality.step(plan, component, band), DeadZone::USUAL);
        Steps { base_step, ..Steps::for_each_band(plan, LOSSY_GUARD_BITS, step) }
    }

    /// As [`Steps::lossy`], but each step is rounded to a logarithmic grid, and its dead zone makes up the rest.
    ///
    /// A picture that is decoded and coded again at a nearby base step then mostly meets its old steps, and loses
    /// nothing. The bands' grids are staggered, so that the size never jumps by more than one band's share.
    pub(in crate::codec) fn on_grid(plan: &EncodePlan, base_step: f64, tune: Tune) -> Steps {
        let quality = Quality::new(base_step, tune, plan.format.depth);
        let dead_zone = DeadZone::for_base_step(base_step);
        let step = |component: usize, band: Band| {
            let place = quality.grid_place(plan, component, band);
            let excess = ((place - place.round()) / quality.grid_steps_per_octave()).exp2();
            signalled(
                plan,
                band,
                quality.step(plan, component, band) / excess,
                dead_zone.scaled(excess.powf(DEAD_ZONE_POWER)),
            )
        };
        Steps { base_step, ..Steps::for_each_band(plan, LOSSY_GUARD_BITS, step) }
    }

    /// Where each band's step lies on its grid, in the order of [`Steps::bands`]. The grid's steps are whole numbers.
    pub(super) fn grid_places(plan: &EncodePlan, base_step: f64, tune: Tune) -> impl Iterator<Item = f64> {
        let quality = Quality::new(base_step, tune, plan.format.depth);
        plan.bands().map(move |(component, band)| quality.grid_place(plan, component, band))
    }

    /// Codes nothing at all, under the shortest header: the last resort of rate control.
    pub(in crate::codec) fn blank(plan: &EncodePlan) -> Steps {
        let quantiser = Quantiser::blank(plan.precision());
        let step = |_, band| BandStep { quantiser, ..signalled(plan, band, f64::MAX, DeadZone::USUAL) };
        let base_step = f64::from(1u32 << plan.precision().range_bits());
        Steps { base_step, is_capped: true, ..Steps::for_each_band(plan, LOSSY_GUARD_BITS, step) }
    }

    /// In the order of [`EncodePlan::bands`].
    pub fn bands(&self) -> impl Iterator<Item = &BandStep> {
        self.components.iter().flatten()
    }

    pub fn band(&self, component: usize, band: Band) -> &BandStep {
        let bands = &self.components[component];
        &bands[band.index(bands.len() as u32 / 3)]
    }

    fn for_each_band(plan: &EncodePlan, guard_bits: u32, step: impl Fn(usize, Band) -> BandStep) -> Steps {
        let bands = |component| Band::all(plan.coding.levels).map(|band| step(component, band)).collect();
        let components = (0..plan.format.components.len()).map(bands).collect();
        Steps { base_step: 0.0, is_capped: false, guard_bits, magnitude_bound: plan.magnitude_bound(), components }
    }
}

/// A dead zone moves the size less than a whole step does, so it goes a little further.
const DEAD_ZONE_POWER: f64 = 1.15;
/// Its multiples spread evenly between whole numbers.
const GOLDEN_RATIO: f64 = 1.618_034;

/// One more than the range needs: ffmpeg blanks a block that uses its top bit-plane.
const LOSSY_GUARD_BITS: u32 = 2;

/// The nearest step that QCD can signal to `wanted`, which is in sample units.
fn signalled(plan: &EncodePlan, band: Band, wanted: f64, dead_zone: DeadZone) -> BandStep {
    let range_bits = plan.precision().range_bits();
    // ffmpeg blanks a band whose step is coarser than this.
    let coarsest = 65_000.0 / 1.52f64.powi(band.level as i32);
    let fraction = wanted.min(coarsest) / f64::from(1u32 << (plan.format.depth + band.orientation.gain_bits()));
    // A step below two stored units would only code the rounding. CAP bounds magnitudes to B + level − 1 bits.
    let max_exponent = range_bits.min(plan.magnitude_bound() + band.level) - 1;
    let fraction = fraction.clamp(1.0 / f64::from(1u32 << max_exponent), 1.999);
    let exponent = -fraction.log2().floor() as u32;
    let mantissa = ((2048.0 * (fraction * f64::from(1u32 << exponent) - 1.0)).round() as u32).min(2047);
    let stored_units = f64::from(1u32 << (range_bits - exponent)) * (1.0 + f64::from(mantissa) / 2048.0);
    let quantiser = Quantiser::new(stored_units, dead_zone, plan.precision());
    BandStep { exponent, mantissa, bit_planes: LOSSY_GUARD_BITS + exponent - 1, quantiser }
}

/// Shares a base step out among the bands.
struct Quality {
    base_step: f64,
    /// The power to which the visual weights are raised.
    weight_power: f64,
    tune: Tune,
}

impl Quality {
    fn new(base_step: f64, tune: Tune, depth: u32) -> Quality {
        // The power of the Qfactor that has this step: 0 from Q = 97 up, and 1 from Q = 65 down.
        let excess = (base_step - FRAC_1_SQRT_2).max(0.0) / f64::from(1u32 << depth);
        let weight_power = ((excess / 0.006).ln() / (0.028f64 / 0.006).ln()).clamp(0.0, 1.0);
        Quality { base_step, weight_power, tune }
    }

    /// Fewer steps to an octave are more stable over generations, and lose a little more in the first.
    fn grid_steps_per_octave(&self) -> f64 {
        if self.tune == Tune::Psnr { 8.0 } else { 6.0 }
    }

    fn grid_place(&self, plan: &EncodePlan, component: usize, band: Band) -> f64 {
        let stagger = GOLDEN_RATIO * (3 * band.index(plan.coding.levels) + component) as f64;
        self.step(plan, component, band).log2() * self.grid_steps_per_octave() + stagger
    }

    fn step(&self, plan: &EncodePlan, component: usize, band: Band) -> f64 {
        // Alpha is weighted as luma is.
        let channel = component % 3;
        let weight = match self.tune {
            Tune::Visual => visual_weight(channel, plan.format.components[component].subsampling, band),
            Tune::Psnr => 1.0,
        };
        let errors_reach_rgb = self.tune == Tune::Visual || plan.format.colour == Colour::Rgb;
        let colour_norm = if errors_reach_rgb { COLOUR_NORMS[channel] } else { 1.0 };
        self.base_step / (band_norm(band) * weight.powf(self.weight_power) * colour_norm)
    }
}

/// How strongly an error in Y, Cb and Cr reaches R, G and B, relative to Y.
const COLOUR_NORMS: [f64; 3] = [1.0, 1.8051 / 1.7321, 1.5734 / 1.7321];

/// How strongly an error in a band reaches the picture.
pub(super) fn band_norm(band: Band) -> f64 {
    const LOW: [f64; 7] = [1.0, 1.4021, 2.0304, 2.9012, 4.1153, 5.8245, 8.2388];
    const HIGH: [f64; 7] = [1.0, 0.7213, 0.9835, 1.4420, 2.0738, 2.9473, 4.1736];
    let listed = band.level.min(6);
    let axis = |high: bool| if high { HIGH } else { LOW }[listed as usize] * SQRT_2.powi((band.level - listed) as i32);
    axis(band.orientation.high_x()) * axis(band.orientation.high_y())
}

fn visual_weight(channel: usize, subsampling: Size, band: Band) -> f64 {
    /// For Y, Cb and Cr at levels 1 to 5: the weight of HL and LH, and that of HH.
    const WEIGHTS: [[[f64; 2]; 5]; 3] = [
        [[0.2758, 0.0901], [0.8378, 0.7018], [1.0, 1.0], [1.0, 1.0], [1.0, 1.0]],
        [[0.0863, 0.0263], [0.2564, 0.1362], [0.4691, 0.3346], [0.6523, 0.5444], [0.7797, 0.7078]],
        [[0.1835, 0.0773], [0.4130, 0.2598], [0.6464, 0.5040], [0.8254, 0.7220], [0.9424, 0.8769]],
    ];
    let listed = |level: u32, diagonal: bool| {
        WEIGHTS[channel].get(level as usize - 1).map_or(1.0, |weights| weights[usize::from(diagonal)])
    };
    // Each halving of the chroma along an axis lowers a band's frequency along it by one level.
    let (across, down) = (subsampling.width.ilog2(), subsampling.height.ilog2());
    let weight = match band.orientation {
        Orientation::LL => 1.0,
        Orientation::HL => listed(band.level + across, false),
        orientation => listed(band.level + down, orientation == Orientation::HH && across == down),
    };
    weight * (subsampling.area() as f64).sqrt()
}

//! The quantiser of one band, in the integers that both back ends use.

use super::plan::Precision;

/// The bits of an error before it is rounded. They make half of any step that QCD can signal a whole number.
const ERROR_BITS: u32 = 14;

/// How far a quantiser leans towards small values, in steps.
#[derive(Clone, Copy)]
pub(super) struct DeadZone {
    /// Its edge in a quad with no activity, and in one of high activity.
    pub max: f64,
    pub min: f64,
    /// How much values outside it are rounded down in a quad with no activity.
    pub rounding_down: f64,
}

impl DeadZone {
    /// The least squared error for the bytes.
    pub const USUAL: DeadZone = DeadZone { max: 1.33, min: 0.83, rounding_down: 0.28 };
    /// Near lossless, a decoder rounds small errors away, and the few large ones that the usual one leaves count most.
    const NEAR_LOSSLESS: DeadZone = DeadZone { max: 1.2, min: 0.95, rounding_down: 0.1 };
    /// The base steps between which one gives way to the other.
    const TRANSITION: (f64, f64) = (1.8, 2.6);

    pub fn for_base_step(base_step: f64) -> DeadZone {
        let (fine, usual, (from, to)) = (Self::NEAR_LOSSLESS, Self::USUAL, Self::TRANSITION);
        let mix = |fine: f64, usual: f64| usual + (fine - usual) * ((to - base_step) / (to - from)).clamp(0.0, 1.0);
        DeadZone {
            max: mix(fine.max, usual.max),
            min: mix(fine.min, usual.min),
            rounding_down: mix(fine.rounding_down, usual.rounding_down),
        }
    }

    pub fn scaled(self, by: f64) -> DeadZone {
        DeadZone { max: self.max * by, min: self.min * by, ..self }
    }
}

/// Turns the magnitudes of stored 9/7 coefficients into coded ones, in integers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Quantiser {
    /// The step's reciprocal. It fills 16 bits at narrow precision and 32 at wide.
    pub multiplier: u32,
    /// Applied to the high half of the product.
    pub shift: u32,
    /// Taken off a magnitude before the division, in a quad of high activity: the step that the 1 stands for.
    pub min_offset: u32,
    /// The same in a quad with no activity. Among small values, rounding down saves more in bits than it adds in error.
    pub max_offset: u32,
    /// The dead zone's edge in a quad with no activity. At least 1, and at most the stored range.
    pub max_dead_zone: u32,
    /// The dead zone's edge in a quad of high activity. At least 1.
    pub min_dead_zone: u32,
    /// Shifts a magnitude left and then right, so that the dead zone takes 14 bits. One of the two is 0.
    pub error_shifts: [u32; 2],
    /// Half a step, after those shifts.
    pub half_step: u32,
}

impl Quantiser {
    /// Each eight units of a quad's activity narrow its dead zone by one.
    pub const DEAD_ZONE_SHIFT: u32 = 3;
    /// Each 32 units of it lower its offset by one.
    pub const OFFSET_SHIFT: u32 = 5;
    /// An error drops this many bits, so that the squares of 256 errors add up within 32 bits.
    pub const ERROR_ROUNDING_BITS: u32 = 3;

    /// The definition that both back ends follow. A quad's activity is the sum of its magnitudes, with 0 outside the block.
    ///
    /// An isolated small coefficient costs more bits than one among large neighbours, so the
    /// dead zone narrows as the activity grows. A decoder's 1.5 steps are always outside it, which
    /// keeps later generations unchanged. The activity may saturate at the precision's unsigned
    /// maximum with the same result.
    pub fn quad(&self, precision: Precision, magnitudes: [u32; 4]) -> [u32; 4] {
        let activity: u32 = magnitudes.iter().sum();
        let dead_zone = self.max_dead_zone.saturating_sub(activity >> Self::DEAD_ZONE_SHIFT).max(self.min_dead_zone);
        let offset = self.max_offset.saturating_sub(activity >> Self::OFFSET_SHIFT).max(self.min_offset);
        magnitudes.map(|magnitude| {
            let product = u64::from(magnitude.saturating_sub(offset)) * u64::from(self.multiplier);
            let high_half = (product >> (8 * precision.bytes())) as u32;
            if magnitude < dead_zone { 0 } else { 1 + (high_half >> self.shift) }
        })
    }

    /// Whether magnitudes of up to `peak` can be significant. No quad has a narrower dead zone than one of peaks.
    pub fn may_pass(&self, precision: Precision, peak: u32) -> bool {
        self.quad(precision, [peak; 4])[0] > 0
    }

    /// A magnitude less what a decoder makes of its coded value, in units of [`Quantiser::error_unit`]. The tests hold
    /// the back ends to this. It is below 2^11, so the terms may wrap at 16 bits.
    #[cfg(feature = "internals")]
    pub fn error(&self, magnitude: u32, coded: u32) -> i32 {
        let rebuilt = if coded == 0 { 0 } else { i64::from(2 * coded + 1) * i64::from(self.half_step) };
        let scaled = i64::from(magnitude) << self.error_shifts[0] >> self.error_shifts[1];
        ((scaled - rebuilt + (1 << (Self::ERROR_ROUNDING_BITS - 1))) >> Self::ERROR_ROUNDING_BITS) as i32
    }

    /// The unit of errors, in stored units.
    pub(super) fn error_unit(&self) -> f64 {
        f64::from(1u32 << (self.error_shifts[1] + Self::ERROR_ROUNDING_BITS)) / f64::from(1u32 << self.error_shifts[0])
    }

    /// The step, in units of errors.
    pub(super) fn step_in_error_units(&self) -> f64 {
        f64::from(2 * self.half_step) / f64::from(1u32 << Self::ERROR_ROUNDING_BITS)
    }

    /// Turns every coefficient into 0.
    pub(super) fn blank(precision: Precision) -> Quantiser {
        let range = 1 << precision.range_bits();
        let quantiser = Quantiser::new(f64::from(range), DeadZone::USUAL, precision);
        Quantiser { min_dead_zone: range, ..quantiser }
    }

    /// For a step of `step` stored units, which is at least 2.
    pub(super) fn new(step: f64, dead_zone: DeadZone, precision: Precision) -> Quantiser {
        let range = 1u32 << precision.range_bits();
        let word = f64::from(8 * precision.bytes() as u32).exp2();
        let shift = (step.ceil() as u32 - 1).ilog2();
        let units = |steps: f64| ((steps * step).round() as u32).min(range);
        let max_dead_zone = units(dead_zone.max);
        let max_narrowing = (2 * range - 1) >> Self::DEAD_ZONE_SHIFT;
        let rounding_down = ((dead_zone.rounding_down * step) as u32).min((2 * range - 1) >> Self::OFFSET_SHIFT);
        let dead_zone_bits = max_dead_zone.ilog2() + 1;
        let error_shifts = [ERROR_BITS.saturating_sub(dead_zone_bits), dead_zone_bits.saturating_sub(ERROR_BITS)];
        Quantiser {
            error_shifts,
            half_step: (step * f64::from(1u32 << error_shifts[0]) / f64::from(2u32 << error_shifts[1])) as u32,
            multiplier: (word * f64::from(1u32 << shift) / step).round().min(word - 1.0) as u32,
            shift,
            min_offset: units(1.0),
            max_offset: (units(1.0) + rounding_down).min(range),
            max_dead_zone,
            min_dead_zone: units(dead_zone.min).max(max_dead_zone.saturating_sub(max_narrowing)),
        }
    }
}

//! The arithmetic of the colour and wavelet transforms, which both back ends follow to the bit.
//!
//! Samples first lose 2^(depth − 1). A level lifts all columns, then all rows; at the end of a line
//! the one neighbour counts twice. The next level works on the stored LL band.
//!
//! **5/3** is in integers, as in T.800, and a line of one sample at an odd coordinate is doubled.
//!
//! **9/7** is in `f32`:
//! 1. For RGB, component `c` is `fma(ICT[c][2], b, fma(ICT[c][1], g, ICT[c][0] * r))`, not rounded.
//! 2. Step `i` of a line is `x = fma(LIFTING[i], before + after, x)`, on odd, even, odd, even samples.
//!    A line of one sample skips them. Nothing is scaled between the columns and the rows.
//! 3. Each coefficient, LL's too, is stored as `round(x, gain)`, with the gain from [`band_gains`].

use super::geometry::{Orientation, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wavelet {
    /// 5/3 with the RCT: lossless.
    Reversible,
    /// 9/7 with the ICT.
    Irreversible,
}

pub const LIFTING: [f32; 4] = [-1.586_134_3, -0.052_980_118, 0.882_911_1, 0.443_506_87];
/// The scaling of the 9/7 filter.
pub const K: f64 = 1.230_174_104_914_001;

/// Rows give Y, Cb and Cr from R, G and B.
pub const ICT: [[f32; 3]; 3] =
    [[0.299, 0.587, 0.114], [-0.168_735_89, -0.331_264_1, 0.5], [0.5, -0.418_687_58, -0.081_312_41]];

/// Floats near this are a whole number apart, so adding it rounds anything within ±2^22.
pub const ROUNDING_OFFSET: f32 = 12_582_912.0;

/// `value * gain`, rounded once, to the nearest integer. The tests hold the back ends to this.
#[cfg(feature = "internals")]
pub fn round(value: f32, gain: f32) -> i32 {
    value.mul_add(gain, ROUNDING_OFFSET).to_bits() as i32 - ROUNDING_OFFSET.to_bits() as i32
}

/// The gains of LL, HL, LH and HH for one 9/7 level whose input has `size` in its tile.
///
/// They hold the filter's scaling and the stored scale: LL gains `fraction_bits` (0 past the first
/// level), and a band loses a bit for each high-pass, so that all bands fill the same integer range.
/// With no levels, the LL gain for a size of 1×1 scales the samples themselves.
pub fn band_gains(size: Size, fraction_bits: u32) -> [f32; 4] {
    let axis = |length: u32, high: bool| match (length, high) {
        (1, _) => 1.0,
        (_, false) => 1.0 / K,
        (_, true) => K / 2.0,
    };
    let scale = f64::from(1u32 << fraction_bits);
    Orientation::ALL.map(|band| (scale * axis(size.width, band.high_x()) * axis(size.height, band.high_y())) as f32)
}

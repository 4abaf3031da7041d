//! The arithmetic from a code-block's bits to samples, which both back ends follow to the bit.
//!
//! **A block** with a fault is all zeros, and counts as damage. The faults that only its bits can show are:
//! - Scup outside 2 to min(Lcup, 4079);
//! - a quad whose bound U exceeds `CodedBlock::max_exponent`, whether or not it has significant samples;
//! - a significant sample outside the block;
//! - more MagSgn bits read than the stream holds, once unstuffed, and 8.
//!
//! Past their ends MagSgn and MEL read ones, and VLC, SigProp and MagRef read zeros. MEL and VLC both run over all
//! Scup bytes. A stuffed bit is skipped, whatever its value.
//!
//! **A coefficient** whose magnitude is known to be `m` down to bit-plane `p` has `halves = (2m + 1) << p`, or 0 if
//! `m` is 0. With 5/3 its value is `±(halves >> 1)`, and with 9/7 `±(halves as f32 * CodedBlock::step)`.
//!
//! **A level** interleaves its four bands, and undoes the lifting in all rows and then in all columns. At the end of
//! a line the one neighbour counts twice. A line of one sample is not lifted.
//! - 5/3 is in wrapping `i32`, as in T.800. A line of one sample at an odd coordinate is shifted right by 1.
//! - 9/7 is in `f32`. Step `i`, from 3 down to 0, is `x = fma(-LIFTING[i], before + after, x)`, on even, odd, even and
//!   odd samples. The filter's scaling is all in [`band_gain`]: a coded band has it in its step, and the output of the
//!   level before is multiplied by it.
//!
//! **The colour transform** is the RCT in wrapping `i32`, or by [`INVERSE_ICT`]. Then 9/7 rounds to the nearest
//! integer, ties to even. A sample gains 2^(depth − 1), is clamped to its depth, and is shifted left to the format's.
//! Alpha that the codestream lacks is opaque, two-bit alpha takes the top bits, and bits of no sample are 0.

use crate::codec::geometry::{Orientation, Size};
use crate::codec::transform::K;

/// R, G and B are each `fma(row[1], cr, fma(row[0], cb, y))`.
pub const INVERSE_ICT: [[f32; 2]; 3] = [[0.0, 1.402], [-0.344_136_3, -0.714_136_3], [1.772, 0.0]];

/// What a 9/7 band is multiplied by before the lifting of a level whose output has `size` in its tile.
pub fn band_gain(size: Size, band: Orientation) -> f32 {
    let axis = |length: u32, high: bool| match (length, high) {
        (1, false) => 1.0,
        (1, true) => 0.5,
        (_, false) => K,
        (_, true) => 1.0 / K,
    };
    (axis(size.width, band.high_x()) * axis(size.height, band.high_y())) as f32
}

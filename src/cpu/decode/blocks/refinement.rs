//! The SigProp and MagRef passes, for one block in each byte of a vector.
//!
//! They need only the cleanup's significance, and yield two patterns for each quad. The low byte has the bit that a
//! sample takes in the plane below the cleanup's, and the high byte the signs of the samples that SigProp finds.

use fearless_simd::prelude::*;

use super::grid::{Grid, Lanes};
use super::lane_reader::{LaneReader, LaneStreams};
use crate::cpu::simd::unrolled;

/// A column of a stripe has its four samples in bits 0 to 3, and these for its neighbours in other stripes.
const ABOVE: u8 = 0x10;
const BELOW: u8 = 0x20;

pub struct Passes<'a> {
    pub sigprop: &'a mut LaneStreams,
    pub magref: &'a mut LaneStreams,
    /// Not 0 for a block that has MagRef.
    pub has_magref: Lanes,
    /// Not 0 for a block whose SigProp ignores the stripe below.
    pub is_causal: Lanes,
}

/// Fills the grid's words. `columns` is working memory.
#[inline(always)]
pub fn decode<S: Simd>(simd: S, grid: &mut Grid, passes: Passes, columns: &mut Vec<Lanes>) {
    let (mut sigprop, mut magref) = (LaneReader::new(simd, passes.sigprop), LaneReader::new(simd, passes.magref));
    let (zero, has_magref) = (S::u8s::splat(simd, 0), passes.has_magref.get(simd).simd_ne(0));
    let sees_below = passes.is_causal.get(simd).simd_eq(0).select(S::u8s::splat(simd, BELOW), zero);
    columns.clear();
    columns.resize(2 * grid.columns + 1, Lanes([0; _]));
    for y in (0..grid.rows).step_by(2) {
        start_stripe(simd, grid, y, sees_below, columns);
        let (inside_rows, mut left) = (unrolled!(i => grid.inside_row[y + i].get(simd); 0, 1), zero);
        for x in (0..grid.columns).step_by(2) {
            sigprop.reserve(32);
            magref.reserve(16);
            let inside = unrolled!(i => {
                let inside = grid.inside_column[x + i].get(simd);
                exchange::<S>([inside & inside_rows[0], inside & inside_rows[1]])
            }; 0, 1);
            let (own, mut found, mut bits) = (&mut columns[2 * x..2 * x + 5], [zero; 4], [zero; 4]);
            for i in 0..4 {
                let column = own[i].get(simd);
                let near = left | column | own[i + 1].get(simd);
                let near = near | near << 1 | (near & 15) >> 1 | (near & ABOVE) >> 4 | (near & BELOW) >> 2;
                let eligible = inside[i / 2][i % 2] & !column;
                found[i] = read_column(&mut sigprop, near & eligible, eligible);
                bits[i] = found[i] | read_column(&mut magref, has_magref.select(column & 15, zero), zero);
                left = column | found[i];
                own[i].set::<S>(left);
            }
            let signs = unrolled!(i => read_column(&mut sigprop, found[i], zero));
            for (byte, columns) in [bits, signs].into_iter().enumerate() {
                for i in 0..2 {
                    let [top, bottom] = exchange::<S>([columns[2 * i], columns[2 * i + 1]]);
                    grid.words[y * grid.columns + x + i][byte].set::<S>(top);
                    grid.words[(y + 1) * grid.columns + x + i][byte].set::<S>(bottom);
                }
            }
        }
    }
}

/// From the columns of the stripe above, as SigProp left them, to those of the stripe at quad row `y`.
#[inline(always)]
fn start_stripe<S: Simd>(simd: S, grid: &Grid, y: usize, sees_below: S::u8s, columns: &mut [Lanes]) {
    for (x, columns) in columns.as_chunks_mut::<2>().0.iter_mut().enumerate() {
        let [top, bottom, next] =
            unrolled!(i => grid.significance[(y + 1 + i) * grid.pitch() + x + 1].get(simd); 0, 1, 2);
        let (own, below) = (exchange::<S>([top, bottom]), [next << 5, next << 3]);
        unrolled!(i => columns[i].set::<S>(own[i] | columns[i].get(simd) << 1 & ABOVE | below[i] & sees_below); 0, 1);
    }
}

/// From the patterns of a quad and the one below to their left and right columns, or back.
#[inline(always)]
fn exchange<S: Simd>([first, second]: [S::u8s; 2]) -> [S::u8s; 2] {
    [first & 3 | (second & 3) << 2, first >> 2 | second & 12]
}

/// Reads a bit for each `wanted` sample from the top down, and for each `eligible` one below a sample that read 1.
#[inline(always)]
fn read_column<S: Simd>(reader: &mut LaneReader<S>, mut wanted: S::u8s, eligible: S::u8s) -> S::u8s {
    // The next bit moves up by one place for each sample that takes none, so it is always at the sample's own.
    let (mut bits, mut ones) = (reader.peek(), S::u8s::splat(wanted.token(), 0));
    for place in [1, 2, 4, 8] {
        let own = wanted & place;
        let one = own & bits;
        ones |= one;
        wanted |= (one + one) & eligible;
        bits = own.simd_eq(0).select(bits + bits, bits);
    }
    reader.skip(wanted.count_ones());
    ones
}

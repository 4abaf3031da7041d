//! The symmetric extension of a level's rows, which is done in its bands, before they are interleaved.

use super::filter::{InverseFilter, MAX_STEPS};
use super::rows::Rows;
use crate::codec::geometry::Rect;

/// Indices count from [`Self::LEAD`] before `first_column`.
#[derive(Default)]
pub struct Extension {
    /// The first band column that a step takes.
    pub first_column: i64,
    /// For low-pass and high-pass rows, to where and from where each sample is copied. From the inside out, so that a
    /// short row is mirrored as often as it takes.
    copies: [[(usize, usize); MAX_STEPS]; 2],
}

impl Extension {
    const LEAD: usize = 2;

    pub fn new<F: InverseFilter>(area: Rect) -> Extension {
        let (first, last) = (i64::from(area.x0), i64::from(area.x1) - 1);
        let (first_column, mut copies) = (first / 2 + 1 - F::STEPS as i64 / 2, [[(0, 0); MAX_STEPS]; 2]);
        let index = |x: i64| ((x >> 1) - first_column + Self::LEAD as i64) as usize;
        let mut counts = [0; 2];
        for distance in (1..=F::STEPS as i64).filter(|_| first < last) {
            for (to, from) in [(first - distance, first + distance), (last + distance, last - distance)] {
                let is_high = (to & 1) as usize;
                copies[is_high][counts[is_high]] = (index(to), index(from));
                counts[is_high] += 1;
            }
        }
        Extension { first_column, copies }
    }

    /// Extends row `y` and the next of a band, and returns them as `Lifting::input` has them.
    #[inline(always)]
    pub fn apply<'a, F: InverseFilter>(&self, rows: &'a mut Rows, is_high: usize, y: i64) -> [&'a [u32]; 2] {
        let start = rows.index_of(self.first_column) - Self::LEAD;
        let [top, bottom] = rows.pair_mut(y);
        let (top, bottom) = (&mut top[start..], &mut bottom[start..]);
        for &(to, from) in &self.copies[is_high][..F::STEPS] {
            (top[to], bottom[to]) = (top[from], bottom[from]);
        }
        [&top[Self::LEAD - is_high..], &bottom[Self::LEAD - is_high..]]
    }
}

//! The decoder as `codec::decode::arithmetic` defines it, with no thought for speed.

pub mod block;

use gsthtj2k::codec::decode::arithmetic::{INVERSE_ICT, band_gain};
use gsthtj2k::codec::decode::{CodedPicture, DecodeError, DecodePlan, DecodeTile};
use gsthtj2k::codec::geometry::{Orientation, Rect};
use gsthtj2k::codec::transform::LIFTING;
use gsthtj2k::codec::transform::Wavelet;

use crate::common::picture::Picture;

trait Coefficient: Copy + Default {
    fn dequantised(halves: i32, step: f32) -> Self;
    fn scaled(self, gain: f32) -> Self;
    /// `start` is the first sample's coordinate.
    fn undo_lifting(line: &mut [Self], start: u32);
    fn to_rgb(components: [Self; 3]) -> [Self; 3];
    fn rounded(self) -> i32;
}

/// Changes the samples whose coordinates have this parity, by their two neighbours.
fn lift<T: Copy>(line: &mut [T], start: u32, parity: usize, step: impl Fn(T, T, T) -> T) {
    let last = line.len() - 1;
    for i in (0..=last).filter(|i| last > 0 && (start as usize + i) % 2 == parity) {
        line[i] = step(line[i], line[if i == 0 { 1 } else { i - 1 }], line[if i == last { i - 1 } else { i + 1 }]);
    }
}

impl Coefficient for i32 {
    fn dequantised(halves: i32, _: f32) -> i32 {
        halves / 2
    }

    fn scaled(self, _: f32) -> i32 {
        self
    }

    fn undo_lifting(line: &mut [i32], start: u32) {
        if let [only] = line {
            *only >>= start % 2;
        }
        lift(line, start, 0, |x, a, b| x.wrapping_sub(a.wrapping_add(b).wrapping_add(2) >> 2));
        lift(line, start, 1, |x, a, b| x.wrapping_add(a.wrapping_add(b) >> 1));
    }

    fn to_rgb([y, cb, cr]: [i32; 3]) -> [i32; 3] {
        let g = y.wrapping_sub(cb.wrapping_add(cr) >> 2);
        [cr.wrapping_add(g), g, cb.wrapping_add(g)]
    }

    fn rounded(self) -> i32 {
        self
    }
}

impl Coefficient for f32 {
    fn dequantised(halves: i32, step: f32) -> f32 {
        halves as f32 * step
    }

    fn scaled(self, gain: f32) -> f32 {
        self * gain
    }

    fn undo_lifting(line: &mut [f32], start: u32) {
        (0..4).rev().for_each(|i| lift(line, start, 1 - i % 2, |x, a, b| (-LIFTING[i]).mul_add(a + b, x)));
    }

    fn to_rgb([y, cb, cr]: [f32; 3]) -> [f32; 3] {
        INVERSE_ICT.map(|row| row[1].mul_add(cr, row[0].mul_add(cb, y)))
    }

    fn rounded(self) -> i32 {
        self.round_ties_even() as i32
    }
}

fn index_in(area: Rect, (x, y): (u32, u32)) -> usize {
    (y - area.y0) as usize * area.width() as usize + (x - area.x0) as usize
}

fn tile_component<T: Coefficient>(
    plan: &DecodePlan,
    coded: &CodedPicture,
    tile: &DecodeTile,
    component: usize,
    faults: &mut u32,
) -> Vec<T> {
    let mut low: Vec<T> = Vec::new();
    for level in (plan.levels.min(1)..=plan.levels).rev() {
        let (area, spread) = (tile.components[component].reduced(level.saturating_sub(1)), level.min(1));
        let mut samples = vec![T::default(); area.size().area()];
        let place = |(x, y): (u32, u32), band: Orientation| {
            index_in(area, (x << spread | u32::from(band.high_x()), y << spread | u32::from(band.high_y())))
        };
        for (at, value) in area.reduced(1).points().zip(low) {
            samples[place(at, Orientation::LL)] = value.scaled(band_gain(area.size(), Orientation::LL));
        }
        let blocks = plan.blocks[tile.blocks.clone()].iter().zip(&coded.blocks[tile.blocks.clone()]);
        for (block, set) in
            blocks.filter(|(block, _)| (usize::from(block.component), block.band.level) == (component, level))
        {
            let decoded = block::decode(set, &coded.bytes, block.area.size());
            *faults += u32::from(decoded.is_none());
            for (at, halves) in block.area.points().zip(decoded.unwrap_or_default()) {
                samples[place(at, block.band.orientation)] = T::dequantised(halves, set.step);
            }
        }
        let width = area.width() as usize;
        if level > 0 && !area.is_empty() {
            samples.chunks_mut(width).for_each(|row| T::undo_lifting(row, area.x0));
            for x in 0..width {
                let mut column: Vec<T> = samples[x..].iter().copied().step_by(width).collect();
                T::undo_lifting(&mut column, area.y0);
                samples[x..].iter_mut().step_by(width).zip(column).for_each(|(sample, value)| *sample = value);
            }
        }
        low = samples;
    }
    low
}

fn picture<T: Coefficient>(plan: &DecodePlan, coded: &CodedPicture) -> (Picture, u32) {
    let (format, size, mut faults) = (plan.format, plan.size, coded.faults);
    let opaque = u16::MAX >> (16 - format.depth);
    let mut planes: Vec<_> =
        format.components.iter().map(|c| vec![opaque; size.div_ceil(c.subsampling).area()]).collect();
    for tile in &plan.tiles {
        let mut components: Vec<Vec<T>> = (0..tile.components.len())
            .map(|component| tile_component(plan, coded, tile, component, &mut faults))
            .collect();
        if let ([a, b, c, ..], true) = (&mut components[..], plan.has_colour_transform) {
            for ((a, b), c) in a.iter_mut().zip(b).zip(c) {
                [*a, *b, *c] = T::to_rgb([*a, *b, *c]);
            }
        }
        for (index, samples) in components.into_iter().enumerate() {
            let (centre, stored) = (1 << (plan.depth() - 1), &format.components[index]);
            for (at, sample) in tile.components[index].points().zip(samples) {
                let sample =
                    ((sample.rounded().clamp(-centre, centre - 1) + centre) as u16) << (format.depth - plan.depth());
                planes[index][index_in(plan.components[index], at)] =
                    (sample >> (format.depth - format.stored_depth(stored))) * format.scale(stored);
            }
        }
    }
    (Picture { format, size, planes }, faults)
}

/// The picture, and its count of faults.
pub fn decode(plan: &DecodePlan, codestream: &[u8]) -> Result<(Picture, u32), DecodeError> {
    let coded = CodedPicture::read(plan, codestream)?;
    Ok(if plan.wavelet == Wavelet::Reversible { picture::<i32>(plan, &coded) } else { picture::<f32>(plan, &coded) })
}

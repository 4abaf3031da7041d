//! One code-block, bit by bit, as T.814 describes it.

use gsthtj2k::codec::decode::CodedBlock;
use gsthtj2k::codec::decode::tables::quad_codes;
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::codec::ht::{Mel, TableRow};

/// An unstuffed stream.
struct Bits {
    bits: Vec<bool>,
    read: usize,
    past_the_end: bool,
}

impl Bits {
    /// MagSgn and SigProp, or MEL from the highest bit.
    fn forwards(bytes: &[u8], highest_first: bool, past_the_end: bool) -> Bits {
        let (mut bits, mut last) = (Vec::new(), 0);
        for &byte in bytes {
            let count = if last == 0xFF { 7 } else { 8 };
            bits.extend((0..count).map(|i| byte >> if highest_first { count - 1 - i } else { i } & 1 == 1));
            last = byte;
        }
        Bits { bits, read: 0, past_the_end }
    }

    /// VLC and MagRef, which follow a byte FF.
    fn backwards(bytes: &[u8]) -> Bits {
        let (mut bits, mut last) = (Vec::new(), 0xFF);
        for &byte in bytes.iter().rev() {
            let count = if last > 0x8F && byte & 0x7F == 0x7F { 7 } else { 8 };
            bits.extend((0..count).map(|i| byte >> i & 1 == 1));
            last = byte;
        }
        Bits { bits, read: 0, past_the_end: false }
    }

    fn peek(&self, count: u32) -> u32 {
        (0..count).map(|i| u32::from(*self.bits.get(self.read + i as usize).unwrap_or(&self.past_the_end)) << i).sum()
    }

    fn get(&mut self, count: u32) -> u32 {
        let value = self.peek(count);
        self.read += count as usize;
        value
    }

    fn residual_prefix(&mut self) -> u32 {
        [1, 2, 3].into_iter().find(|_| self.get(1) == 1).unwrap_or(5)
    }

    fn with_suffix(&mut self, prefix: u32) -> u32 {
        prefix + self.get([0, 0, 0, 1, 0, 5][prefix as usize])
    }
}

fn mel_events(mut bits: Bits) -> impl Iterator<Item = bool> {
    let mut k = 0;
    let runs = std::iter::repeat_with(move || {
        let exponent = Mel::EXPONENTS[k];
        if bits.get(1) == 1 {
            k = (k + 1).min(12);
            return vec![false; 1 << exponent];
        }
        k = k.saturating_sub(1);
        let run = (0..exponent).fold(0, |run, _| 2 * run + bits.get(1));
        (0..=run).map(|index| index == run).collect()
    });
    runs.flatten()
}

/// For each sample, `2 · (μ − 1) + sign` plus 2, or 0 where it is not significant.
struct Samples {
    size: Size,
    values: Vec<u32>,
}

impl Samples {
    fn index(&self, x: i32, y: i32) -> Option<usize> {
        let is_inside = (0..self.size.width as i32).contains(&x) && (0..self.size.height as i32).contains(&y);
        is_inside.then(|| (y * self.size.width as i32 + x) as usize)
    }

    fn at(&self, x: i32, y: i32) -> u32 {
        self.index(x, y).map_or(0, |index| self.values[index])
    }

    fn exponent(&self, x: i32, y: i32) -> u32 {
        self.at(x, y).checked_sub(2).map_or(0, |v| (v | 1).ilog2() + 1)
    }
}

fn cleanup(segment: &[u8], size: Size, max_exponent: u32) -> Option<Samples> {
    let (mut bytes, length) = (segment.to_vec(), segment.len());
    let suffix = usize::from(bytes[length - 1]) << 4 | usize::from(bytes[length - 2] & 15);
    (2..=length.min(4079)).contains(&suffix).then_some(())?;
    bytes[length - 1] = 0xFF;
    bytes[length - 2] |= 15;
    let (prefix, suffix) = bytes.split_at(length - suffix);
    let (mut magsgn, mut mel) = (Bits::forwards(prefix, false, true), mel_events(Bits::forwards(suffix, true, true)));
    let mut vlc = Bits::backwards(&suffix[..suffix.len() - 1]);
    vlc.get(4);

    let mut samples = Samples { size, values: vec![0; size.area()] };
    for y in (0..size.height as i32).step_by(2) {
        let mut left = 0;
        for pair in (0..size.width as i32).step_by(4) {
            let mut quads = [TableRow::default(); 2];
            for (quad, x) in quads.iter_mut().zip([pair, pair + 2]).filter(|&(_, x)| x < size.width as i32) {
                let above = |x| u32::from(samples.at(x, y - 1) | samples.at(x + 1, y - 1) != 0);
                let context = match y {
                    0 => u32::from(left & 3 != 0) | left >> 2 << 1,
                    _ => above(x - 1) | u32::from(left >> 2 != 0) << 1 | above(x + 1) << 2,
                };
                if context != 0 || mel.next()? {
                    *quad = quad_codes(y == 0)[(context << 7 | vlc.peek(7)) as usize];
                    vlc.get(quad.code.length);
                }
                left = quad.rho;
            }
            let both_in_first_row = y == 0 && quads.iter().all(|quad| quad.has_residual == 1);
            let both_above_2 = both_in_first_row && mel.next()?;
            let first = if quads[0].has_residual == 1 { vlc.residual_prefix() } else { 0 };
            let second = match quads[1].has_residual {
                0 => 0,
                _ if both_in_first_row && !both_above_2 && first > 2 => 1 + vlc.get(1),
                _ => vlc.residual_prefix(),
            };
            let residuals = [first, second].map(|prefix| vlc.with_suffix(prefix) + 2 * u32::from(both_above_2));

            for ((quad, residual), x) in quads.into_iter().zip(residuals).zip([pair, pair + 2]) {
                let above = (x - 1..=x + 2).map(|x| samples.exponent(x, y - 1)).max()?;
                let bound = residual + if quad.rho.count_ones() > 1 { above.max(2) - 1 } else { 1 };
                (bound <= max_exponent).then_some(())?;
                for j in (0..4).filter(|j| quad.rho >> j & 1 == 1) {
                    let (index, count) = (samples.index(x + j / 2, y + j % 2)?, bound - (quad.known_top_bits >> j & 1));
                    samples.values[index] = 2 + (magsgn.get(count) | (quad.top_bits >> j & 1) << count);
                }
            }
        }
    }
    (magsgn.read <= magsgn.bits.len() + 8).then_some(samples)
}

/// The samples of a stripe's columns, in the order of the refinement passes.
fn in_columns(size: Size, x: i32, stripe: i32) -> impl Iterator<Item = (i32, i32)> {
    let rows = stripe..(stripe + 4).min(size.height as i32);
    (x..(x + 4).min(size.width as i32)).flat_map(move |x| rows.clone().map(move |y| (x, y)))
}

/// Each coefficient in halves of a step, with its sign, or `None` for a faulty block.
pub fn decode(block: &CodedBlock, bytes: &[u8], size: Size) -> Option<Vec<i32>> {
    if block.passes == 0 {
        return Some(vec![0; size.area()]);
    }
    let (segment, rest) = bytes[block.offset as usize..].split_at(block.cleanup_bytes.into());
    let (mut samples, plane) = (cleanup(segment, size, block.max_exponent.into())?, block.lowest_plane);
    let mut halves: Vec<u32> = samples.values.iter().map(|&v| if v == 0 { 0 } else { (v | 1) << plane }).collect();

    let refinement = &rest[..block.refinement_bytes.into()];
    let (mut sigprop, mut magref) = (Bits::forwards(refinement, false, false), Bits::backwards(refinement));
    for stripe in (0..size.height as i32).step_by(4).filter(|_| block.passes > 1) {
        for group in (0..size.width as i32).step_by(4) {
            let mut new = Vec::new();
            for (x, y) in in_columns(size, group, stripe) {
                let index = samples.index(x, y)?;
                let last_row = if block.is_causal == 1 { (y + 1).min(stripe + 3) } else { y + 1 };
                let has_neighbour = (y - 1..=last_row).any(|y| (x - 1..=x + 1).any(|x| samples.at(x, y) != 0));
                if samples.values[index] != 0 && block.passes == 3 {
                    halves[index] = (2 * (samples.values[index] & !1 | magref.get(1)) + 1) << (plane - 1);
                } else if samples.values[index] == 0 && has_neighbour && sigprop.get(1) == 1 {
                    (samples.values[index], halves[index]) = (2, 3 << (plane - 1));
                    new.push(index);
                }
            }
            new.into_iter().for_each(|index| samples.values[index] |= sigprop.get(1));
        }
    }
    Some(
        halves
            .iter()
            .zip(&samples.values)
            .map(|(&halves, v)| halves as i32 * if v & 1 == 1 { -1 } else { 1 })
            .collect(),
    )
}

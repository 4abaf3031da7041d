//! The transforms and the cleanup pass a sample at a time, straight from their definitions in `codec`.

use gsthtj2k::codec::encode::{EncodePlan, ErrorSampling, ErrorSums};
use gsthtj2k::codec::geometry::{Band, Orientation, Rect, Size};
use gsthtj2k::codec::ht::{self, Code, Mel};
use gsthtj2k::codec::plan::Block;
use gsthtj2k::codec::transform::{self, ICT, LIFTING, Wavelet};
use gsthtj2k::task::pixels::Plane;

use crate::common::encode::Job;

/// A block's signed values: rows of quads.
pub type Quads = Vec<Vec<[i32; 4]>>;

/// Holds 5/3 integers and 9/7 floats exactly.
struct Image {
    area: Rect,
    values: Vec<f64>,
}

impl Image {
    fn new(area: Rect, value: impl Fn(u32, u32) -> f64) -> Image {
        Image { area, values: area.points().map(|(x, y)| value(x, y)).collect() }
    }

    fn at(&self, x: u32, y: u32) -> f64 {
        self.values[((y - self.area.y0) * self.area.width() + x - self.area.x0) as usize]
    }
}

/// Each of the plan's blocks.
pub fn quantised_blocks(job: &Job) -> impl Iterator<Item = Quads> {
    job.plan.blocks.iter().zip(stored_blocks(job)).map(|(block, quads)| {
        quads.iter().map(|row| row.iter().map(|&quad| quantised(job, block, quad)).collect()).collect()
    })
}

/// For each band of a lossy job.
pub fn error_sums(job: &Job) -> Vec<ErrorSums> {
    let (mut sums, sampling) = (vec![ErrorSums::default(); job.plan.band_count()], &job.plan.error_sampling);
    for ((index, block), quads) in job.plan.blocks.iter().enumerate().zip(stored_blocks(job)) {
        if !sampling.has_block(index) {
            continue;
        }
        let quantiser = job.steps.band(block.component.into(), block.band).quantiser;
        let is_sampled =
            |&(x, y): &(u32, u32)| y % sampling.period == sampling.first_row(index, 2 * x / ErrorSampling::STRIP_WIDTH);
        for (x, y) in Rect::of_size(block.area.size().div_ceil(Size::new(2, 2))).points().filter(is_sampled) {
            let quad = quads[y as usize][x as usize];
            let coded = quantised(job, block, quad);
            let error = |j: usize| quantiser.error(quad[j].unsigned_abs(), coded[j].unsigned_abs()) * quad[j].signum();
            let (errors, significant) = ([0, 1, 2, 3].map(|j| i64::from(error(j))), (0..4).filter(|&j| coded[j] != 0));
            sums[job.plan.band_index(block)] += ErrorSums {
                squares: errors.iter().map(|error| error * error).sum(),
                magnitudes: errors.iter().map(|error| error.abs()).sum(),
                across: errors[0] * errors[2] + errors[1] * errors[3],
                down: errors[0] * errors[1] + errors[2] * errors[3],
                significant: significant.clone().count() as i64,
                significant_magnitudes: significant.map(|j| errors[j].abs()).sum(),
            };
        }
    }
    sums
}

/// The coefficients of each of the plan's blocks, before they are quantised.
fn stored_blocks(job: &Job) -> impl Iterator<Item = Quads> {
    let (plan, planes) = (&job.plan, job.pixels.on_host().unwrap());
    plan.tiles.iter().flat_map(move |tile| {
        let bands: Vec<_> =
            (0..plan.format.components.len()).map(|c| bands(plan, load(plan, &planes, tile.area, c))).collect();
        plan.blocks[tile.blocks.clone()]
            .iter()
            .map(move |block| stored(block, &bands[usize::from(block.component)][block.band.index(plan.coding.levels)]))
    })
}

fn quantised(job: &Job, block: &Block, values: [i32; 4]) -> [i32; 4] {
    let mut magnitudes = values.map(i32::unsigned_abs);
    if job.plan.wavelet == Wavelet::Irreversible {
        magnitudes =
            job.steps.band(block.component.into(), block.band).quantiser.quad(job.plan.precision(), magnitudes);
    }
    std::array::from_fn(|j| magnitudes[j] as i32 * values[j].signum())
}

fn stored(block: &Block, band: &Image) -> Quads {
    let Rect { x0, y0, x1, y1 } = block.area;
    let quad = |x: u32, y: u32| {
        [(0, 0), (0, 1), (1, 0), (1, 1)]
            .map(|(dx, dy)| (x0 + 2 * x + dx, y0 + 2 * y + dy))
            .map(|(x, y)| if x < x1 && y < y1 { band.at(x, y) as i32 } else { 0 })
    };
    let Size { width, height } = block.area.size().div_ceil(Size::new(2, 2));
    (0..height).map(|y| (0..width).map(|x| quad(x, y)).collect()).collect()
}

fn load(plan: &EncodePlan, planes: &[Plane], tile: Rect, index: usize) -> Image {
    let format = plan.format;
    let sample = |index: usize, x: u32, y: u32| {
        let component = &format.components[index];
        let plane = planes[component.plane];
        i32::from(crate::common::frame::sample(
            format,
            component,
            &plane.bytes[y as usize * plane.stride..],
            x as usize,
        )) - (1 << (format.depth - 1))
    };
    Image::new(tile.subsampled(format.components[index].subsampling), |x, y| {
        if !plan.has_colour_transform() || index == 3 {
            return sample(index, x, y).into();
        }
        let [r, g, b] = [0, 1, 2].map(|index| sample(index, x, y));
        let weights = ICT[index];
        match plan.wavelet {
            Wavelet::Reversible => [(r + 2 * g + b) >> 2, b - g, r - g][index].into(),
            _ => weights[2].mul_add(b as f32, weights[1].mul_add(g as f32, weights[0] * r as f32)).into(),
        }
    })
}

/// In the order of [`Band::all`].
fn bands(plan: &EncodePlan, mut low: Image) -> Vec<Image> {
    let stored = |value: f64, gain: f32| match plan.wavelet {
        Wavelet::Reversible => value,
        Wavelet::Irreversible => transform::round(value as f32, gain).into(),
    };
    let mut fraction_bits = if plan.wavelet == Wavelet::Irreversible { plan.fraction_bits() } else { 0 };
    if plan.coding.levels == 0 {
        let gain = transform::band_gains(Size::new(1, 1), fraction_bits)[0];
        return vec![Image::new(low.area, |x, y| stored(low.at(x, y), gain))];
    }
    let mut bands = Vec::new();
    for _ in 0..plan.coding.levels {
        let (width, height) = (low.area.width() as usize, low.area.height() as usize);
        for x in 0..width {
            lift(plan.wavelet, &mut low.values, x, width, height, low.area.y0);
        }
        for y in 0..height {
            lift(plan.wavelet, &mut low.values, y * width, 1, width, low.area.x0);
        }
        let gains = transform::band_gains(low.area.size(), std::mem::take(&mut fraction_bits));
        let [ll, hl, lh, hh] = Orientation::ALL.map(|orientation| {
            Image::new(low.area.band(Band { level: 1, orientation }), |x, y| {
                let value = low.at(2 * x + u32::from(orientation.high_x()), 2 * y + u32::from(orientation.high_y()));
                stored(value, gains[orientation as usize])
            })
        });
        bands.extend([hh, lh, hl]);
        low = ll;
    }
    bands.push(low);
    bands.reverse();
    bands
}

fn lift(wavelet: Wavelet, values: &mut [f64], first: usize, pitch: usize, count: usize, origin: u32) {
    if count == 1 {
        if wavelet == Wavelet::Reversible && origin % 2 == 1 {
            values[first] *= 2.0;
        }
        return;
    }
    for (step, weight) in LIFTING.iter().enumerate().take(if wavelet == Wavelet::Reversible { 2 } else { 4 }) {
        for i in ((origin as usize + step + 1) % 2..count).step_by(2) {
            let neighbours = [i.abs_diff(1), if i + 1 == count { i - 1 } else { i + 1 }];
            let [before, after] = neighbours.map(|i| values[first + i * pitch]);
            let value = &mut values[first + i * pitch];
            *value = match (wavelet, step) {
                (Wavelet::Reversible, 0) => *value - f64::from((before + after) as i32 >> 1),
                (Wavelet::Reversible, _) => *value + f64::from(((before + after) as i32 + 2) >> 2),
                _ => weight.mul_add(before as f32 + after as f32, *value as f32).into(),
            };
        }
    }
}

/// Empty for an absent block.
pub fn segment(rows: Quads) -> Vec<u8> {
    if rows.iter().flatten().all(|quad| *quad == [0; 4]) {
        return Vec::new();
    }
    let exponents = |x: usize, y: usize| {
        let quad = rows.get(y).and_then(|row| row.get(x)).unwrap_or(&[0; 4]);
        quad.map(|value| 32 - (2 * value.unsigned_abs()).saturating_sub(1).leading_zeros())
    };
    let pattern = |bits: [bool; 4]| (0..4).map(|j| u32::from(bits[j]) << j).sum::<u32>();
    let put = |stream: &mut Vec<bool>, code: Code| stream.extend((0..code.length).map(|i| code.bits >> i & 1 == 1));
    let (mut magsgn, mut vlc, mut events) = (Vec::new(), vec![true; 12], Vec::new());
    for (y, row) in rows.iter().enumerate() {
        for (pair, quads) in row.chunks(2).enumerate() {
            let mut residuals = [0; 2];
            for (quad, x) in quads.iter().zip(2 * pair..) {
                let (own, left) = (exponents(x, y), exponents(x.wrapping_sub(1), y));
                let [nw, n, ne] = [x.wrapping_sub(1), x, x + 1].map(|x| exponents(x, y.wrapping_sub(1)));
                let rho = pattern(own.map(|e| e > 0));
                let context = match y {
                    0 => [left[0] | left[1], left[2], left[3], 0],
                    _ => [nw[3] | n[1], left[2] | left[3], n[3] | ne[1], 0],
                };
                let context = pattern(context.map(|e| e > 0));
                let kappa = if rho.count_ones() < 2 { 1 } else { nw[3].max(n[1]).max(n[3]).max(ne[1]).max(2) - 1 };
                let bound = own.into_iter().fold(kappa, u32::max);
                residuals[x % 2] = bound - kappa;
                let top = pattern(own.map(|e| e == bound && bound > kappa));
                let codeword = ht::codewords(y == 0)[(context << 8 | rho << 4 | top) as usize];
                events.extend((context == 0).then_some(rho != 0));
                put(&mut vlc, codeword.code);
                for (j, value) in quad.iter().enumerate().filter(|(_, value)| **value != 0) {
                    let bits = 2 * (value.unsigned_abs() - 1) + u32::from(*value < 0);
                    put(&mut magsgn, Code { bits, length: bound - (codeword.known_top_bits >> j & 1) });
                }
            }
            let (code, event) = ht::residual_pair(y == 0, residuals[0], residuals[1]);
            put(&mut vlc, code);
            events.extend(event);
        }
    }
    bytes(&magsgn, &events, &vlc)
}

fn bytes(magsgn: &[bool], events: &[bool], vlc: &[bool]) -> Vec<u8> {
    let take = |bits: &[bool], count: usize, fill: bool| {
        (0..count).map(|i| u8::from(*bits.get(i).unwrap_or(&fill)) << i).sum::<u8>()
    };
    let (mut out, mut at) = (Vec::new(), 0);
    while at < magsgn.len() {
        let count = if out.last() == Some(&0xFF) { 7 } else { 8 };
        out.push(take(&magsgn[at..], count, true));
        at += count;
    }
    out.pop_if(|byte| *byte == 0xFF);
    let magsgn_bytes = out.len();

    let mut coder = Mel::default();
    let mut codes: Vec<_> = events.iter().map(|&event| coder.encode(event)).collect();
    codes.push(coder.finish());
    let mut mel = codes.iter().flat_map(|code| (0..code.length).rev().map(|i| (code.bits >> i) as u8 & 1)).peekable();
    while mel.peek().is_some() || out.last() == Some(&0xFF) {
        let count = if out.last() == Some(&0xFF) { 7 } else { 8 };
        out.push((0..count).fold(0, |byte, _| byte << 1 | mel.next().unwrap_or(0)));
    }

    let (mut backwards, mut at) = (Vec::new(), 0);
    while at < vlc.len() {
        let stuffed = backwards.last() > Some(&0x8F) && take(&vlc[at..], 7, false) == 0x7F;
        let count = if stuffed { 7 } else { 8 };
        backwards.push(take(&vlc[at..], count, false));
        at += count;
    }
    let suffix = out.len() - magsgn_bytes + backwards.len();
    backwards[0] = (suffix >> 4) as u8;
    backwards[1] = backwards[1] & 0xF0 | suffix as u8 & 0x0F;
    out.extend(backwards.iter().rev());
    out
}

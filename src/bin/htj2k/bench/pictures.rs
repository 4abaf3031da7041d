//! The built-in pictures: seeded fractal noise, whose spectrum falls off as a photograph's does.

use fastrand::Rng;
use rayon::prelude::*;

use super::scenario::Size;

pub const FORMAT: &str = "AYUV64";
/// How much of its amplitude the noise keeps from one octave to the next finer.
const ROUGHNESS: f32 = 0.68;
const LUMA_GRAIN: f32 = 0.035;
const CHROMA_GRAIN: f32 = 0.003;
/// The widest cloud is about two to this power across.
const OCTAVES: u32 = 8;

pub fn pictures(size: Size, count: u32) -> Vec<gst::Buffer> {
    (0..count).into_par_iter().map(|seed| picture(size, &mut Rng::with_seed(seed.into()))).collect()
}

fn picture(size: Size, rng: &mut Rng) -> gst::Buffer {
    let mut pixels = vec![[u16::MAX; 4]; size.area()];
    for (component, grain) in [(1, LUMA_GRAIN), (2, CHROMA_GRAIN), (3, CHROMA_GRAIN)] {
        for (pixel, value) in pixels.iter_mut().zip(clouds(size, grain, OCTAVES, rng)) {
            pixel[component] = ((0.5 + value) * f32::from(u16::MAX)) as u16;
        }
    }
    gst::Buffer::from_slice(bytemuck::cast_slice(&pixels).to_vec())
}

/// Clouds of half the size, enlarged, with noise of this amplitude on top.
fn clouds(size: Size, amplitude: f32, octaves: u32, rng: &mut Rng) -> Vec<f32> {
    if octaves == 0 {
        return vec![0.0; size.area()];
    }
    let half = Size { width: size.width / 2 + 1, height: size.height / 2 + 1 };
    let (coarse, stride) = (clouds(half, amplitude / ROUGHNESS, octaves - 1, rng), half.width as usize);
    let mut values = Vec::with_capacity(size.area());
    for y in 0..size.height as usize {
        let rows = [y / 2, y.div_ceil(2)].map(|row| &coarse[row * stride..]);
        values.extend((0..size.width as usize).map(|x| {
            let around: f32 = rows.iter().map(|row| row[x / 2] + row[x.div_ceil(2)]).sum();
            around / 4.0 + amplitude * (rng.f32() - 0.5)
        }));
    }
    values
}

//! Seeded test pictures, as a plane of samples for each component.

use fastrand::Rng;
use gsthtj2k::codec::Format;
use gsthtj2k::codec::geometry::{Rect, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Detail at every scale, with edges and a little grain, as in a photograph.
    Natural,
    /// Every value equally likely.
    Noise,
    /// Only the lowest and the highest value, at random.
    BinaryNoise,
    /// Black and white pixels in turn.
    Checkerboard,
    /// One value, cut to the depth.
    Flat(u16),
    /// Mid grey with a few samples of any value.
    Sparse,
    /// Flat panels and small two-tone glyphs.
    Screen,
    /// Without levels, these samples give MagSgn bits that are all ones.
    MostlyOnes,
    /// Black and white with the signs of one band's analysis filter, which gives its largest coefficient.
    PeakGain { level: u32, high_x: bool, high_y: bool, reversible: bool },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picture {
    pub format: &'static Format,
    pub size: Size,
    /// In the codestream's order, each in raster order at its own subsampled size.
    pub planes: Vec<Vec<u16>>,
}

impl Picture {
    pub fn new(format: &'static Format, size: Size, content: Content, seed: u64) -> Picture {
        let peak = u16::MAX >> (16 - format.depth);
        let plane = |(index, component): (usize, &gsthtj2k::codec::Component)| {
            let (by, Size { width, height }) = (component.subsampling, size.div_ceil(component.subsampling));
            let own_seed = seed.wrapping_mul(5).wrapping_add(index as u64 + 1);
            let mut rng = Rng::with_seed(own_seed);
            let signs = content.filter_signs();
            let sample = |(x, y): (u32, u32)| match content {
                Content::Natural => {
                    let (x, y) = (x * by.width, y * by.height);
                    let value = 0.7 * landscape(x, y, seed) + 0.3 * landscape(x, y, own_seed) + 0.008 * rng.f32();
                    (value.clamp(0.0, 1.0) * f32::from(peak)) as u16
                }
                Content::Noise => rng.u16(..=peak),
                Content::BinaryNoise => peak * u16::from(rng.bool()),
                Content::Checkerboard => peak * ((x + y) % 2) as u16,
                Content::Flat(value) => value.min(peak),
                Content::Sparse => {
                    if rng.u8(..) < 2 {
                        rng.u16(..=peak)
                    } else {
                        peak / 2 + 1
                    }
                }
                Content::Screen => {
                    let ink = y % 12 < 8 && unit(x / 48, y / 12, seed) < 0.5 && unit(x, y / 2, seed) < 0.4;
                    (f32::from(peak) * if ink { 0.05 } else { unit(x / 160, y / 96, own_seed) }) as u16
                }
                Content::MostlyOnes => {
                    if rng.u8(..) < 4 {
                        rng.u16(..=peak)
                    } else {
                        0
                    }
                }
                Content::PeakGain { .. } => {
                    let [across, down] = &signs;
                    // Green opposes red and blue, which doubles the range after the colour transform.
                    let flip = (index == 1) ^ (seed % 2 == 1);
                    peak * u16::from(across[x as usize % across.len()] ^ down[y as usize % down.len()] ^ flip)
                }
            };
            let storable =
                |sample: u16| (sample >> (format.depth - format.stored_depth(component))) * format.scale(component);
            Rect { x0: 0, y0: 0, x1: width, y1: height }.points().map(sample).map(storable).collect()
        };
        Picture { format, size, planes: format.components.iter().enumerate().map(plane).collect() }
    }

    pub fn plane_size(&self, component: usize) -> Size {
        self.size.div_ceil(self.format.components[component].subsampling)
    }

    /// Over all samples of all components, in dB. Infinite for equal pictures.
    pub fn psnr(&self, other: &Picture) -> f64 {
        let (count, sum) = self.errors(other).fold((0.0, 0.0), |(n, sum), e| (n + 1.0, sum + f64::from(e).powi(2)));
        20.0 * f64::from((1u32 << self.format.depth) - 1).log10() - 10.0 * (sum / count).log10()
    }

    pub fn largest_error(&self, other: &Picture) -> u16 {
        self.errors(other).max().unwrap()
    }

    fn errors(&self, other: &Picture) -> impl Iterator<Item = u16> {
        let lengths = |picture: &Picture| picture.planes.iter().map(Vec::len).collect::<Vec<_>>();
        assert_eq!(lengths(self), lengths(other), "the pictures differ in shape");
        self.planes.iter().flatten().zip(other.planes.iter().flatten()).map(|(a, b)| a.abs_diff(*b))
    }
}

impl Content {
    /// For `PeakGain`, one period of signs across and one down.
    fn filter_signs(self) -> [Vec<bool>; 2] {
        let Content::PeakGain { level, high_x, high_y, reversible } = self else { return Default::default() };
        // Each filter from its centre outwards.
        let [low, high]: [&[f64]; 2] = match reversible {
            true => [&[0.75, 0.25, -0.125], &[1.0, -0.5]],
            false => [&[0.6029, 0.2669, -0.0782, -0.0169, 0.0267], &[1.1151, -0.5913, -0.0575, 0.0913]],
        };
        [high_x, high_y].map(|is_high| {
            let period = 8usize << level;
            let mut response = vec![0.0; period];
            response[period / 2 + (usize::from(is_high) << (level - 1))] = 1.0;
            for stage in 0..level {
                let taps = if is_high && stage == level - 1 { high } else { low };
                let reach = taps.len() as isize - 1;
                let term = |at: usize, tap: isize| {
                    taps[tap.unsigned_abs()] * response[at.wrapping_add_signed(tap << stage) % period]
                };
                response = (0..period).map(|at| (-reach..=reach).map(|tap| term(at, tap)).sum()).collect();
            }
            response.into_iter().map(|weight| weight > 0.0).collect()
        })
    }
}

/// A fixed value from 0 to 1 for each point.
fn unit(x: u32, y: u32, seed: u64) -> f32 {
    Rng::with_seed((u64::from(x) << 32 | u64::from(y)) ^ seed.wrapping_mul(0x9E37_79B9_7F4A_7C15)).f32()
}

/// Smooth noise at three scales. Where the largest is high, the ground steps up and turns rough.
fn landscape(x: u32, y: u32, seed: u64) -> f32 {
    let smooth = |cell: u32| {
        let mix = |a: f32, b: f32, at: u32| a + (b - a) * (at % cell) as f32 / cell as f32;
        let corner = |dx: u32, dy: u32| unit(x / cell + dx, y / cell + dy, seed ^ u64::from(cell) << 20);
        mix(mix(corner(0, 0), corner(1, 0), x), mix(corner(0, 1), corner(1, 1), x), y)
    };
    let ground = 0.6 * smooth(61) + 0.15 * smooth(13);
    if ground > 0.4 { ground + 0.1 + 0.12 * smooth(3) } else { ground }
}

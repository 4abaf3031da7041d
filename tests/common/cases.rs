//! The inputs that every back end is tested on.

use fastrand::Rng;
use gsthtj2k::codec::encode::{Cap, EncodePlan, Mode, Settings, Tune};
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::codec::syntax::{MAX_LEVELS, Progression};
use gsthtj2k::codec::{FORMATS, Format};

use super::encode::Job;
use super::frame::Layout;
use super::picture::{Content, Picture};

/// Gives the plan that the element uses for `bitrate` or `target-psnr` alone.
const SEARCHED_QFACTOR: f64 = 98.0;

#[derive(Clone, Debug)]
pub struct Case {
    /// GStreamer's name.
    pub format: &'static str,
    pub size: Size,
    pub content: Content,
    pub seed: u64,
    pub layout: Layout,
    pub settings: Settings,
    /// 0 is lossless.
    pub qfactor: f64,
    pub tune: Tune,
}

impl Case {
    /// Lossless, with default settings and no padding.
    pub fn new(format: &'static str, width: u32, height: u32, content: Content) -> Case {
        let (layout, settings, tune) = Default::default();
        Case { format, size: Size::new(width, height), content, seed: 1, layout, settings, qfactor: 0.0, tune }
    }

    pub fn at(&self, qfactor: f64) -> Case {
        Case { qfactor, ..self.clone() }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Settings)) -> Case {
        change(&mut self.settings);
        self
    }

    pub fn picture(&self) -> Picture {
        Picture::new(Format::by_name(self.format).unwrap(), self.size, self.content, self.seed)
    }

    pub fn job(&self) -> Job {
        self.job_for(&self.picture())
    }

    pub fn job_for(&self, picture: &Picture) -> Job {
        Job::new(picture, self.layout, &self.settings, self.qfactor, self.tune)
    }

    /// With a cap of `bytes`, or of the headers if they take more. A `qfactor` of 0 then leaves the quality open.
    pub fn capped(&self, bytes: usize) -> Job {
        let job = self.at(if self.qfactor > 0.0 { self.qfactor } else { SEARCHED_QFACTOR }).job();
        let bytes = bytes.max(Cap::min_bytes(&job.plan));
        Job { cap: Some(Cap { bytes, qfactor: self.qfactor, tune: self.tune }), ..job }
    }

    pub fn capped_at(&self, bits_a_pixel: f64) -> Job {
        self.capped((bits_a_pixel * self.size.area() as f64 / 8.0) as usize)
    }

    pub fn at_psnr(&self, target: f64) -> Job {
        Job { target_psnr: Some(target), ..self.at(SEARCHED_QFACTOR).job() }
    }

    /// Legal settings, any format, layout and content, and sides of up to `most_side`.
    pub fn random(seed: u64, most_side: u32) -> Case {
        let rng = &mut Rng::with_seed(seed);
        loop {
            let format = &FORMATS[rng.usize(..FORMATS.len())];
            let mut side = || {
                let most = *rng.choice(&[4, most_side / 4, most_side, most_side, most_side]).unwrap();
                rng.u32(1..=most.max(1))
            };
            let size = Size::new(side(), side());
            let qfactor = *rng.choice(&[0.0, 0.0, 0.0, 0.0, 1.0, 30.0, 75.0, 90.5, 99.0, 100.0]).unwrap();
            let layout = Layout { offset: rng.usize(..70), row_padding: rng.usize(..20), stray_bits: rng.bool() };
            let tune = if rng.bool() { Tune::Visual } else { Tune::Psnr };
            let (content, settings) = (random_content(rng, qfactor == 0.0), random_settings(rng, size));
            if EncodePlan::new(format, size, &settings, Mode::for_qfactor(qfactor).unwrap()).is_ok() {
                return Case { format: format.name, size, content, seed, layout, settings, qfactor, tune };
            }
        }
    }
}

/// A random case with a cap that leaves from nothing to 16 bits a pixel beyond the headers.
pub fn random_capped(seed: u64, most_side: u32) -> (Case, Job) {
    let case = Case::random(seed, most_side);
    let (mut job, bits_a_pixel) = (case.capped(0), (4.0 - 10.0 * Rng::with_seed(!seed).f64()).exp2());
    job.cap.iter_mut().for_each(|cap| cap.bytes += (bits_a_pixel * case.size.area() as f64 / 8.0) as usize);
    (case, job)
}

fn random_content(rng: &mut Rng, reversible: bool) -> Content {
    use Content::*;
    let peak_gain = PeakGain { level: rng.u32(1..=5), high_x: rng.bool(), high_y: rng.bool(), reversible };
    let flat = Flat(*rng.choice(&[0, 128, 512, u16::MAX]).unwrap());
    let all =
        [Natural, Natural, Noise, BinaryNoise, Checkerboard, flat, Sparse, Screen, MostlyOnes, peak_gain, peak_gain];
    *rng.choice(&all).unwrap()
}

fn random_settings(rng: &mut Rng, size: Size) -> Settings {
    let mut settings = Settings { progression: rng.choice(Progression::ALL), ..Settings::default() };
    if rng.bool() {
        settings.levels = rng.choice([0, 1, 2, 3, 4, 6, 7, 8]);
    }
    if rng.bool() {
        let across = rng.u32(2..=10);
        (settings.block_width, settings.block_height) = (Some(1 << across), Some(1 << rng.u32(2..=12 - across)));
    }
    if rng.u8(..4) == 0 {
        (settings.precinct_width, settings.precinct_height) = (Some(1 << rng.u32(1..9)), Some(1 << rng.u32(1..9)));
    }
    if rng.u8(..3) == 0 {
        let mut side = |whole: u32| rng.u32(whole.div_ceil(6)..=whole);
        (settings.tile_width, settings.tile_height) = (side(size.width), side(size.height));
    }
    settings
}

fn lossless_and_lossy(cases: impl IntoIterator<Item = Case>) -> Vec<Case> {
    cases.into_iter().flat_map(|case| [case.at(0.0), case.at(100.0)]).collect()
}

/// Each format at an odd size, with padding and stray bits.
pub fn every_format() -> Vec<Case> {
    let layout = Layout { offset: 3, row_padding: 5, stray_bits: true };
    lossless_and_lossy(
        FORMATS.iter().map(|format| Case { layout, ..Case::new(format.name, 151, 37, Content::Natural) }),
    )
}

/// Every size from 1×1 to 31×31, with default settings.
pub fn tiny() -> Vec<Case> {
    let formats = ["I420", "RGB", "I422_10LE", "GRAY16_LE", "NV12"].into_iter().cycle();
    let sizes = (1..=31).flat_map(|height| (1..=31).map(move |width| (width, height)));
    lossless_and_lossy(
        sizes.zip(formats).map(|((width, height), format)| Case::new(format, width, height, Content::Noise)),
    )
}

/// Inputs of the kinds that have broken other encoders.
pub fn hard() -> Vec<Case> {
    use Content::*;
    let levels = |levels: u32| move |settings: &mut Settings| settings.levels = Some(levels);
    let blocks = |width: u32, height: u32| {
        move |settings: &mut Settings| (settings.block_width, settings.block_height) = (Some(width), Some(height))
    };
    let tiles = |width: u32, height: u32| {
        move |settings: &mut Settings| (settings.tile_width, settings.tile_height) = (width, height)
    };
    let odd_stride = Layout { offset: 1, row_padding: 13, stray_bits: true };
    let mut cases = vec![
        Case::new("I420", 131, 77, Natural),
        Case::new("I422_10LE", 129, 67, Natural),
        Case::new("I422_10LE", 1301, 291, Natural),
        Case::new("I420", 70, 45, Natural).with(blocks(4, 4)),
        Case::new("GRAY8", 70, 45, Sparse).with(blocks(4, 4)),
        Case::new("GRAY8", 2200, 21, Natural).with(blocks(1024, 4)),
        Case::new("GRAY8", 21, 2200, Natural).with(blocks(4, 1024)),
        Case::new("I420", 300, 200, Screen).with(blocks(32, 32)),
        Case::new("I422_10LE", 600, 140, Sparse).with(blocks(128, 32)),
        Case::new("RGB", 100, 70, Noise).with(tiles(33, 23)),
        Case::new("GRAY8", 5, 5, Noise).with(tiles(1, 1)),
        Case::new("Y444_12LE", 90, 60, Natural).with(levels(15)),
        Case::new("I420", 90, 60, Natural).with(levels(MAX_LEVELS)).with(|s| s.progression = Some(Progression::Lrcp)),
        Case { layout: odd_stride, ..Case::new("RGBA", 67, 41, Natural) },
        Case { layout: odd_stride, ..Case::new("I420_10LE", 67, 41, Noise) },
        Case { layout: odd_stride, ..Case::new("GBR_12LE", 67, 41, BinaryNoise) },
    ];
    for format in ["GRAY8", "GRAY16_LE", "RGB", "GBR_16LE"] {
        cases
            .extend([Noise, Checkerboard, Flat(0), Flat(u16::MAX)].map(|content| Case::new(format, 140, 130, content)));
        cases.extend([Flat(0), Noise, MostlyOnes].map(|content| Case::new(format, 70, 66, content).with(levels(0))));
    }
    let mut cases = lossless_and_lossy(cases);
    // These depths fill 16-bit and 32-bit coefficients to the brim.
    for (format, qfactor) in [("GBR_12LE", 0.0), ("GBR_16LE", 0.0), ("GBR_10LE", 99.0), ("GBR_16LE", 100.0)] {
        for (level, high_x, high_y) in [(1, true, true), (2, true, false), (4, false, false), (5, true, true)] {
            let content = PeakGain { level, high_x, high_y, reversible: qfactor == 0.0 };
            let case = Case::new(format, 8 << level, 8 << level, content).at(qfactor).with(levels(level));
            cases.extend([0, 1].map(|seed| Case { seed, ..case.clone() }));
        }
    }
    cases.extend(["I420", "I422_10LE", "GBR_16LE"].map(|format| Case::new(format, 140, 130, BinaryNoise).at(1.0)));
    cases
}

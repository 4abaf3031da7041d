//! The options that choose what is taken from a source.

use anyhow::{Context, Result, ensure};
use gst::Fraction;
use gst_video::VideoColorimetry;

use super::pixels::PixelFormat;
use super::{Nanos, SECOND};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "What is taken from the source")]
pub struct Selection {
    /// Begin at this time, in seconds or as H:MM:SS.sss. Audio then starts with the first frame
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub start: Option<Nanos>,
    /// Take only this much
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub duration: Option<Nanos>,
    /// Scale to WIDTHxHEIGHT. With a side left out, as in x360, pixels become square
    #[arg(long, value_parser = size)]
    pub size: Option<[Option<u32>; 2]>,
    /// Convert to this format, by FFmpeg's name, such as yuv422p10le or gbrp12le
    #[arg(long, alias = "pix-fmt", value_name = "FORMAT", value_parser = pixel_format)]
    pub pixel_format: Option<PixelFormat>,
    /// Turn the pixels as the source's rotation says, in place of keeping that label
    #[arg(long)]
    pub upright: bool,
    /// The frame rate of an image sequence, such as 25 or 24000/1001. Other sources repeat or skip frames to reach it
    #[arg(long, value_parser = rate)]
    pub rate: Option<Fraction>,
    /// Say what the source's colours are, such as bt709 or bt2100-pq. No sample changes
    #[arg(long, value_name = "NAME", value_parser = colorimetry)]
    pub colorimetry: Option<VideoColorimetry>,
    /// Resample the audio
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1000..=768_000))]
    pub audio_rate: Option<u32>,
    /// Convert the audio to integers of 16 or 24 bits
    #[arg(long, value_name = "BITS", value_parser = audio_bits)]
    pub audio_bits: Option<u32>,
    /// Leave these out, where the output cannot hold them or they are not wanted
    #[arg(long, value_name = "PART,…", value_delimiter = ',')]
    pub drop: Vec<Part>,
    /// Take what decodes of a source that is damaged or cut short
    #[arg(long)]
    pub allow_damage: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Audio,
    Timecode,
    Rotation,
    /// Captions, subtitles and ancillary data
    Captions,
    /// Every video track but the first
    OtherVideo,
    /// Each frame then comes once, at the usual rate
    FrameTimes,
}

impl Selection {
    pub fn drops(&self, part: Part) -> bool {
        self.drop.contains(&part)
    }

    /// A check compares only the first video track and the audio, so nothing else can stop it.
    pub fn for_checking(&self) -> Selection {
        Selection {
            drop: [&self.drop[..], &[Part::Captions, Part::OtherVideo, Part::Timecode]].concat(),
            ..self.clone()
        }
    }
}

fn time(text: &str) -> Result<Nanos> {
    let seconds = text.split(':').try_fold(0.0, |sum, part| part.parse().map(|part: f64| sum * 60.0 + part))?;
    ensure!((0.0..1e9).contains(&seconds) && text.matches(':').count() <= 2, "write it as 90.5 or 0:01:30.5");
    Ok((seconds * SECOND as f64).round() as Nanos)
}

fn size(text: &str) -> Result<[Option<u32>; 2]> {
    let (width, height) = text.split_once('x').filter(|_| text != "x").context("write it as 1920x1080 or x360")?;
    let side = |side: &str| {
        let length = (!side.is_empty()).then(|| side.parse()).transpose()?;
        ensure!(length.is_none_or(|length| (1..=16_384).contains(&length)), "a side runs from 1 to 16384");
        Ok(length)
    };
    Ok([side(width)?, side(height)?])
}

fn pixel_format(name: &str) -> Result<PixelFormat> {
    crate::init()?;
    let format = PixelFormat::by_name(name).filter(|format| format.sampling.encoder_format().is_some());
    format.context("it must be grey, YCbCr or RGB at 8, 10, 12 or 16 bits, such as yuv422p10le")
}

/// 23.976 and its kin stand for their exact rates.
fn rate(text: &str) -> Result<Fraction> {
    let (numer, denom) = match (text.split_once('/'), text.parse::<f64>()) {
        (Some((numer, denom)), _) => (numer.parse()?, denom.parse()?),
        (_, Ok(rate)) if rate > 20.0 && (rate * 1.001 - rate.ceil()).abs() < 0.005 => {
            ((rate.ceil() * 1e3) as i32, 1001)
        }
        (_, rate) => ((rate? * 1e3).round() as i32, 1000),
    };
    ensure!(numer > 0 && denom > 0 && numer / denom <= 1000, "it must be above 0, and at most 1000");
    Ok(Fraction::new(numer, denom))
}

fn colorimetry(name: &str) -> Result<VideoColorimetry> {
    crate::init()?;
    let parsed = name.parse().ok().filter(|_| !name.is_empty());
    parsed.context("it must be one of GStreamer's, such as bt601, bt709, bt2020, bt2100-pq, bt2100-hlg or sRGB")
}

fn audio_bits(text: &str) -> Result<u32> {
    text.parse().ok().filter(|bits| [16, 24].contains(bits)).context("it must be 16 or 24")
}

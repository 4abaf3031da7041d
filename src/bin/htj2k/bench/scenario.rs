//! What is timed.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::codec::{Format, MAX_SIDE};
use itertools::iproduct;
use serde::Serialize;

use super::Arguments;

pub const FRAME_RATE: i32 = 50;
const LOSSLESS: &str = "lossless";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Memory {
    /// CUDAMemory, from cudaupload
    Device,
    /// The pool that the encoder proposes, which is pinned where a GPU encodes
    Pinned,
    /// Ordinary memory that the encoder has not seen before
    Pageable,
}

#[derive(Clone)]
pub struct Scenario {
    pub size: Size,
    pub format: &'static Format,
    pub mode: String,
    pub backend: String,
    pub memory: Memory,
    pub encoders: u32,
    /// More properties, as on a gst-launch line.
    pub more: String,
}

impl Scenario {
    pub fn all(size: Size, wanted: &Arguments) -> impl Iterator<Item = Scenario> {
        iproduct!(&wanted.format, &wanted.mode, &wanted.backend, &wanted.memory, &wanted.encoders).map(
            move |(&format, mode, backend, &memory, &encoders)| {
                let (mode, backend, more) = (mode.clone(), backend.clone(), wanted.properties.join(" "));
                Scenario { size, format, mode, backend, memory, encoders, more }
            },
        )
    }

    pub fn with(&self, properties: &str) -> Scenario {
        Scenario { more: format!("{} {properties}", self.more).trim_start().into(), ..self.clone() }
    }

    pub fn is_lossless(&self) -> bool {
        self.mode == LOSSLESS
    }

    pub fn properties(&self) -> String {
        format!("backend={} {} {}", self.backend, if self.is_lossless() { "" } else { &self.mode }, self.more)
    }

    pub fn label(&self) -> String {
        let Scenario { size: Size { width, height }, format, mode, backend, memory, encoders, more } = self;
        let memory = format!("{memory:?}").to_lowercase();
        format!("{width}x{height} {} {mode} {backend} {memory} x{encoders} {more}", format.name).trim_end().into()
    }
}

pub fn size(text: &str) -> Result<Size> {
    let (width, height) = text.split_once('x').context("a size is WIDTHxHEIGHT")?;
    let sides = [width.parse()?, height.parse()?];
    ensure!(sides.iter().all(|side| (1..=MAX_SIDE).contains(side)), "width and height run from 1 to {MAX_SIDE}");
    Ok(Size::new(sides[0], sides[1]))
}

pub fn format(text: &str) -> Result<&'static Format> {
    Format::by_name(text).context("htj2kenc does not take this format")
}

pub fn mode(text: &str) -> Result<String> {
    // GObject would only warn of a value out of range, and leave the encoder lossless.
    let is_legal = match text.split_once('=') {
        Some(("qfactor", value)) => (1.0..=100.0).contains(&value.parse::<f64>()?),
        Some(("bitrate", value)) => value.parse::<u32>()? > 0,
        _ => text == LOSSLESS,
    };
    ensure!(is_legal, "a mode is lossless, qfactor=N from 1 to 100, or bitrate=KBITS");
    Ok(text.into())
}

pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

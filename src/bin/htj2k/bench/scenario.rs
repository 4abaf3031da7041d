//! What is timed.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gst_video::{VideoFormat, VideoInfo};
use itertools::iproduct;
use serde::Serialize;

use super::Arguments;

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

#[derive(Clone, Copy)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub fn area(self) -> usize {
        self.width as usize * self.height as usize
    }
}

#[derive(Clone)]
pub struct Scenario {
    pub size: Size,
    pub format: VideoFormat,
    pub mode: String,
    pub backend: String,
    pub memory: Memory,
    /// 0 with `--live`, which tries many counts.
    pub encoders: u32,
    pub rate: u32,
    pub decodes: bool,
    /// More properties, as on a gst-launch line.
    pub more: String,
}

impl Scenario {
    pub fn all(size: Size, wanted: &Arguments) -> impl Iterator<Item = Scenario> {
        let encoders: &[u32] = match &wanted.encoders[..] {
            _ if wanted.live => &[0],
            [] => &[1],
            counts => counts,
        };
        iproduct!(&wanted.format, &wanted.mode, &wanted.backend, &wanted.memory, encoders).map(
            move |(&format, mode, backend, &memory, &encoders)| {
                let (mode, backend, more) = (mode.clone(), backend.clone(), wanted.properties.join(" "));
                Scenario {
                    size,
                    format,
                    mode,
                    backend,
                    memory,
                    encoders,
                    rate: wanted.rate,
                    decodes: wanted.decode,
                    more,
                }
            },
        )
    }

    pub fn with(&self, properties: &str) -> Scenario {
        Scenario { more: format!("{} {properties}", self.more).trim_start().into(), ..self.clone() }
    }

    pub fn video_info(&self) -> Result<VideoInfo> {
        Ok(VideoInfo::builder(self.format, self.size.width, self.size.height).build()?)
    }

    pub fn element(&self) -> &'static str {
        if self.decodes { "htj2kdec" } else { "htj2kenc" }
    }

    /// For a decoder, `memory` is that of its output.
    pub fn input_memory(&self) -> Memory {
        if self.decodes { Memory::Pageable } else { self.memory }
    }

    pub fn is_lossless(&self) -> bool {
        self.mode == LOSSLESS
    }

    pub fn properties(&self) -> String {
        format!("backend={} {} {}", self.backend, if self.is_lossless() { "" } else { &self.mode }, self.more)
    }

    pub fn label(&self) -> String {
        let Scenario { size: Size { width, height }, format, mode, backend, memory, encoders, more, .. } = self;
        let memory = format!("{memory:?}").to_lowercase();
        let count = if *encoders == 0 { "live".into() } else { format!("x{encoders}") };
        let mode = if self.decodes { format!("{mode} decode") } else { mode.clone() };
        format!("{width}x{height} {format} {mode} {backend} {memory} {count} {more}").trim_end().into()
    }
}

/// Whether the encoder's sink template allows this value in raw video.
fn encoder_accepts(field: &str, value: impl Into<gst::glib::Value> + Send) -> Result<bool> {
    crate::init()?;
    let factory = gst::ElementFactory::find("htj2kenc").context("htj2kenc is not registered")?;
    let caps = gst::Caps::builder("video/x-raw").field(field, value).build();
    Ok(factory.can_sink_any_caps(&caps))
}

pub fn size(text: &str) -> Result<Size> {
    let (width, height) = text.split_once('x').context("a size is WIDTHxHEIGHT")?;
    let side = |name, text: &str| {
        let value: i32 = text.parse()?;
        ensure!(encoder_accepts(name, value)?, "htj2kenc does not take this {name}");
        Ok(value as u32)
    };
    Ok(Size { width: side("width", width)?, height: side("height", height)? })
}

pub fn format(text: &str) -> Result<VideoFormat> {
    ensure!(encoder_accepts("format", text)?, "htj2kenc does not take this format");
    Ok(VideoFormat::from_string(text))
}

pub fn mode(text: &str) -> Result<String> {
    // A value of 0 is legal for the element, but would time lossless coding under a lossy label.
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

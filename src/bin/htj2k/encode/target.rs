//! The kinds of output, and what each can hold.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use gst::prelude::*;
use gst_video::VideoColorPrimaries;

use crate::source::{AudioDepths, Colour, Needs, ROUNDING, Source, seconds};

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Mov,
    Mp4,
    Mj2,
    Mxf,
    /// A folder with a file for each frame
    Frames,
    /// A folder with an IMF App 2E package
    Imf,
}

impl Container {
    /// A name with no extension, or with a final slash, is a folder of frames.
    pub fn of_name(path: &Path) -> Result<Container> {
        let names_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let Some(extension) = path.extension().filter(|_| !names_folder) else { return Ok(Container::Frames) };
        match Container::from_str(&extension.to_string_lossy(), true) {
            Ok(container) if !container.is_folder() => Ok(container),
            _ => bail!("{} must end in .mov, .mp4, .mj2 or .mxf, or in / for a folder of frames", path.display()),
        }
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Container::Frames | Container::Imf)
    }

    pub fn is_mxf(self) -> bool {
        matches!(self, Container::Mxf | Container::Imf)
    }

    pub fn extension(self) -> String {
        if self.is_folder() { String::new() } else { format!("{self:?}").to_lowercase() }
    }

    fn name(self) -> &'static str {
        match self {
            Container::Mov | Container::Mp4 | Container::Mj2 => "MOV",
            Container::Mxf => "MXF",
            Container::Frames => "a folder of frames",
            Container::Imf => "IMF",
        }
    }

    pub fn needs(self, codestreams: bool) -> Needs {
        let refusal = format!("which {} cannot hold; write a .mov, or add --rate or --drop frame-times", self.name());
        let audio_depths = match self {
            Container::Mxf => AudioDepths::From(16),
            Container::Imf => AudioDepths::From(24),
            _ => AudioDepths::Any,
        };
        Needs { audio_depths, steady_rate: (self.is_mxf() || self.is_folder()).then_some(refusal), codestreams }
    }

    /// Refuses a source of which the output would lose something, and names the remedy.
    pub fn check(self, source: &Source) -> Result<()> {
        let (labels, sampling, name) = (&source.labels, source.labels.format.sampling, self.name());
        let (is_mxf, is_imf) = (self.is_mxf(), self == Container::Imf);
        let is_422_or_444 = sampling.colour != Colour::Grey && matches!(sampling.chroma, [1 | 2, 1]);
        let early_audio = format!("audio that starts {} before the picture", seconds(source.start));
        let refusals = [
            (self == Container::Frames && !source.audio.is_empty(), "its audio", "write a .mov, or add --drop audio"),
            (self != Container::Mxf && source.has_captions, "its captions", "write an .mxf, or add --drop captions"),
            (is_mxf && labels.orientation.is_some(), "its rotation", "write a .mov, or add --upright"),
            (is_mxf && source.start > ROUNDING / 2, &early_audio, "write a .mov, or add --start 0 to cut it"),
            (is_imf && labels.field_order.is_some(), "interlaced video", "write a .mov or an .mxf"),
            (is_imf && !is_422_or_444, &labels.format.name, "add --pixel-format yuv422p10le"),
            (
                is_imf && labels.colorimetry.primaries() == VideoColorPrimaries::Unknown,
                "video with no colour label",
                "add --colorimetry, such as bt709",
            ),
            (
                is_imf && source.audio.iter().any(|(format, _)| ![48_000, 96_000].contains(&format.rate)),
                "audio at its rate",
                "add --audio-rate 48000",
            ),
        ];
        for (applies, what, remedy) in refusals {
            ensure!(!applies, "{name} cannot hold {what}; {remedy}");
        }
        Ok(())
    }

    /// Adds the elements that write `path`, and returns the one that takes the streams.
    pub fn add_sink(
        self,
        pipeline: &gst::Pipeline,
        path: &str,
        title: &str,
        has_captions: bool,
    ) -> Result<gst::Element> {
        let make = gst::ElementFactory::make;
        let first = match self {
            Container::Frames => {
                make("multifilesink").property("location", format!("{}/%06d.j2c", path.replace('%', "%%")))
            }
            Container::Imf => make("htj2kimfsink").property("location", path).property("title", title),
            Container::Mxf => {
                make("htj2kmxfmux").property_from_str("captions", if has_captions { "always" } else { "auto" })
            }
            Container::Mov => make("htj2kmovmux").property_from_str("variant", "mov"),
            Container::Mp4 => make("htj2kmovmux").property_from_str("variant", "mp4"),
            Container::Mj2 => make("htj2kmovmux").property_from_str("variant", "mj2"),
        };
        let first = first.name("output").build()?;
        pipeline.add(&first)?;
        if !self.is_folder() {
            let sink = make("filesink").name("file").property("location", path).build()?;
            pipeline.add(&sink)?;
            first.link(&sink)?;
        }
        Ok(first)
    }
}

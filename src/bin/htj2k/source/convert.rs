//! The changes to the picture that the options ask for, as FFmpeg filters.

use std::io::Write;

use anyhow::{Context, Result};
use gst::Fraction;
use gst_video::{VideoColorMatrix, VideoColorPrimaries, VideoColorRange, VideoColorimetry, VideoFieldOrder};

use super::ffmpeg::{self, Request};
use super::labels::Labels;
use super::pixels::Colour;
use super::selection::Selection;
use super::{Packet, Packets, copy_captions, until_error};

pub struct Conversion {
    from: Labels,
    pub to: Labels,
    filters: Vec<String>,
}

impl Conversion {
    /// `is_other_format` tells that ffmpeg's decoder gives some other format than that of the labels.
    pub fn new(from: &Labels, selection: &Selection, is_other_format: bool) -> Result<Conversion> {
        let (mut to, mut filters) = (from.clone(), Vec::new());
        let reformat = scaler("iw:ih", from, from);
        if is_other_format {
            filters.push(reformat.clone());
        }
        if is_other_format || selection.pixel_format.is_none() {
            filters.push(format!("format={}", from.format.name));
        }
        if selection.size.is_none() {
            filters.push(ffmpeg::size_guard(from.size));
        }
        if let Some(orientation) = to.orientation.take_if(|_| selection.upright) {
            // A scaler on each side lets 4:2:2 be turned.
            filters.push(format!("{reformat},{},{reformat}", orientation.filters));
            if orientation.swaps_sides() {
                to.size.reverse();
                (to.pixel_aspect, to.field_order) = (Fraction::new(1, 1) / to.pixel_aspect, None);
            } else if orientation.reverses_lines() && to.size[1] % 2 == 0 {
                to.field_order = to.field_order.map(|order| match order {
                    VideoFieldOrder::TopFieldFirst => VideoFieldOrder::BottomFieldFirst,
                    _ => VideoFieldOrder::TopFieldFirst,
                });
            }
        }
        if let Some(size) = selection.size {
            resize(&mut to, size)?;
        }
        if let Some(format) = &selection.pixel_format {
            to.format = format.clone();
            let (old, is_from_rgb) = (from.colorimetry, from.format.sampling.colour == Colour::Rgb);
            to.set_colorimetry(match format.sampling.colour {
                Colour::YCbCr if is_from_rgb => with(VideoColorRange::Range16_235, matrix(from), old),
                Colour::Rgb if !is_from_rgb => with(VideoColorRange::Range0_255, VideoColorMatrix::Rgb, old),
                _ => old,
            });
            to.chroma_site.take_if(|_| format.sampling.chroma != from.format.sampling.chroma);
        }
        if selection.size.is_some() || selection.pixel_format.is_some() {
            filters.push(scaler(&format!("{}:{}", to.size[0], to.size[1]), from, &to));
        }
        Ok(Conversion { from: from.clone(), to, filters })
    }

    pub fn changes_pixels(&self) -> bool {
        let (from, to) = (&self.from, &self.to);
        (from.size, from.format.sampling, from.orientation) != (to.size, to.format.sampling, to.orientation)
    }

    /// For an output of raw video with the new labels. `+` and `-noautoscale` forbid conversions that nobody asked for.
    pub fn request(&self) -> Request {
        let (filters, format) = (self.filters.join(","), format!("+{}", self.to.format.name));
        let output =
            ["-vf", &filters, "-pix_fmt", &format, "-noautoscale", "-c:v", "rawvideo", "-fps_mode", "passthrough"];
        Request {
            output: output.map(String::from).into(),
            frame_bytes: Some(self.to.layout().bytes),
            ..Request::default()
        }
    }

    /// Converts frames that our own decoder has made, so that every source gets the same scaler.
    pub fn apply(&self, frames: Packets) -> Result<Packets> {
        let (from, to) = (self.from.layout(), self.to.layout());
        if !self.changes_pixels() {
            return Ok(Box::new(frames.map(move |frame| frame?.map(|data| from.repack(data, &to)))));
        }
        let (sender, originals) = crossbeam_channel::unbounded();
        let ([width, height], format) = (self.from.size, &self.from.format.name);
        let input = format!("-f rawvideo -pixel_format {format} -video_size {width}x{height} -i pipe:0");
        let mut converted = ffmpeg::packets(Request {
            input: input.split(' ').map(Into::into).collect(),
            feed: Some(Box::new(move |mut pipe| {
                for frame in frames {
                    let frame = frame?;
                    let mut captions = gst::Buffer::new();
                    copy_captions(&frame.data, captions.make_mut());
                    sender.send(Packet { data: captions, ..frame })?;
                    pipe.write_all(&frame.data.map_readable()?)?;
                }
                Ok(())
            })),
            ..self.request()
        })?;
        Ok(until_error(move || {
            let Some(Packet { mut data, .. }) = converted.next().transpose()? else { return Ok(None) };
            let original = originals.recv()?;
            copy_captions(&original.data, data.make_mut());
            Ok(Some(Packet { data, ..original }))
        }))
    }
}

/// Keeps the picture's shape on a screen.
fn resize(labels: &mut Labels, wanted: [Option<u32>; 2]) -> Result<()> {
    let [width, height] = labels.size.map(f64::from);
    let shape = width * f64::from(labels.pixel_aspect.numer()) / (height * f64::from(labels.pixel_aspect.denom()));
    let even = |length: f64| ((length / 2.0).round() as u32).max(1) * 2;
    labels.size = match wanted {
        [Some(width), Some(height)] => [width, height],
        [Some(width), None] => [width, even(f64::from(width) / shape)],
        [None, height] => height.map_or(labels.size, |height| [even(f64::from(height) * shape), height]),
    };
    let aspect =
        if wanted.contains(&None) { 1.0 } else { shape * f64::from(labels.size[1]) / f64::from(labels.size[0]) };
    labels.pixel_aspect = Fraction::approximate_f64(aspect).context("the pixels' aspect is out of range")?;
    Ok(())
}

fn with(range: VideoColorRange, matrix: VideoColorMatrix, rest: VideoColorimetry) -> VideoColorimetry {
    VideoColorimetry::new(range, matrix, rest.transfer(), rest.primaries())
}

/// The picture's own, or else the one that goes with its primaries or its height.
fn matrix(labels: &Labels) -> VideoColorMatrix {
    match (labels.colorimetry.matrix(), labels.colorimetry.primaries()) {
        (own, _) if ![VideoColorMatrix::Unknown, VideoColorMatrix::Rgb].contains(&own) => own,
        (_, VideoColorPrimaries::Bt2020) => VideoColorMatrix::Bt2020,
        (_, VideoColorPrimaries::Bt470bg | VideoColorPrimaries::Smpte170m) => VideoColorMatrix::Bt601,
        (_, VideoColorPrimaries::Unknown) if labels.size[1] <= 576 => VideoColorMatrix::Bt601,
        _ => VideoColorMatrix::Bt709,
    }
}

/// With the range and the matrix stated, since FFmpeg's defaults differ between its versions.
fn scaler(size: &str, from: &Labels, to: &Labels) -> String {
    let matrix = match matrix(from) {
        VideoColorMatrix::Bt601 => "bt601",
        VideoColorMatrix::Bt2020 => "bt2020",
        VideoColorMatrix::Fcc => "fcc",
        VideoColorMatrix::Smpte240m => "smpte240m",
        _ => "bt709",
    };
    let side = |side, labels: &Labels| {
        let range = if labels.colorimetry.range() == VideoColorRange::Range0_255 { "pc" } else { "tv" };
        match labels.format.sampling.colour {
            Colour::Rgb => String::new(),
            Colour::Grey => format!(":{side}_range={range}"),
            Colour::YCbCr => format!(":{side}_range={range}:{side}_color_matrix={matrix}"),
        }
    };
    let keeps_fields = u8::from(to.field_order.is_some());
    format!("scale={size}:interl={keeps_fields}{}{}", side("in", from), side("out", to))
}

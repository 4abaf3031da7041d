//! The list of checksums beside a lossless file, as `ffmpeg -f framemd5` writes it.
//!
//! Comments add the pixel format that the sums are of, and a sum for each audio track.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gst::Fraction;
use itertools::Itertools;

use super::audio::AudioSum;
use crate::source::{Labels, Nanos, Packet, PixelFormat, count_in, time_of};

/// For a rate that varies.
const FINE_TICKS: Fraction = Fraction::new_raw(90_000, 1);

pub fn path_for(output: &Path) -> PathBuf {
    output.components().as_path().with_added_extension("framemd5")
}

pub struct Writer {
    file: BufWriter<File>,
    ticks: Fraction,
}

impl Writer {
    pub fn create(path: &Path, labels: &Labels) -> Result<Writer> {
        let ticks = labels.rate.filter(|_| labels.is_steady).unwrap_or(FINE_TICKS);
        let ([width, height], aspect) = (labels.size, labels.pixel_aspect);
        let mut file = BufWriter::new(File::create(path)?);
        writeln!(
            file,
            "#format: frame checksums\n#version: 2\n#hash: MD5\n#software: htj2k {}",
            env!("CARGO_PKG_VERSION")
        )?;
        writeln!(file, "#tb 0: {}/{}\n#media_type 0: video\n#codec_id 0: rawvideo", ticks.denom(), ticks.numer())?;
        writeln!(file, "#dimensions 0: {width}x{height}\n#sar 0: {}/{}", aspect.numer(), aspect.denom())?;
        writeln!(file, "#pix_fmt 0: {}\n#stream#, dts,        pts, duration,     size, hash", labels.format.name)?;
        Ok(Writer { file, ticks })
    }

    /// The frame's time counts from the first frame.
    pub fn frame(&mut self, frame: &Packet, hash: &str) -> Result<()> {
        let ([time, duration], size) =
            ([frame.time, frame.duration].map(|time| count_in(time, self.ticks)), frame.data.size());
        Ok(writeln!(self.file, "0, {time:10}, {time:10}, {duration:8}, {size:8}, {hash}")?)
    }

    pub fn finish(mut self, audio: &[AudioSum]) -> Result<()> {
        for (AudioSum { format, onset, hash }, number) in audio.iter().zip(1..) {
            writeln!(self.file, "#audio {number}: {format}, {onset}, {hash}")?;
        }
        Ok(self.file.into_inner()?.sync_all()?)
    }
}

pub struct Reader {
    lines: Box<dyn Iterator<Item = (std::io::Result<String>, usize)>>,
    ticks: Fraction,
    first_tick: Option<i64>,
    /// `None` for a list that ffmpeg has written. That one says nothing of the audio either.
    pub format: Option<PixelFormat>,
    pub audio: Vec<AudioSum>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Reader> {
        let lines = Box::new(BufReader::new(File::open(path)?).lines().zip(1..));
        Ok(Reader { lines, ticks: FINE_TICKS, first_tick: None, format: None, audio: Vec::new() })
    }

    /// How exact its times are.
    pub fn tick(&self) -> Nanos {
        time_of(1, self.ticks)
    }

    /// The next frame's time from the first, and its sum. The comments before it have then been read.
    pub fn next_frame(&mut self) -> Result<Option<(Nanos, String)>> {
        while let Some((line, number)) = self.lines.next() {
            let parsed = self.parse(line?.trim_start_matches('\u{FEFF}').trim());
            if let Some(frame) = parsed.with_context(|| format!("line {number} of the checksums is damaged"))? {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }

    /// `None` if the line is damaged, and `Some(None)` if it is no frame.
    fn parse(&mut self, line: &str) -> Option<Option<(Nanos, String)>> {
        match line.split_once(": ") {
            Some(("#tb 0", value)) => {
                let [denom, numer] = value.split('/').flat_map(str::parse).filter(|&term| term > 0).collect_array()?;
                self.ticks = Fraction::new(numer, denom);
            }
            Some(("#pix_fmt 0", name)) => self.format = Some(PixelFormat::by_name(name)?),
            Some((key, value)) if key.starts_with("#audio ") => {
                let [format, onset, hash] = value.split(", ").collect_array()?;
                self.audio.push(AudioSum { format: format.into(), onset: onset.parse().ok()?, hash: hash.into() });
            }
            _ if line.is_empty() || line.starts_with('#') => {}
            _ => {
                let [stream, _, tick, _, _, hash] = line.split(',').map(str::trim).next_array()?;
                let tick: i64 = tick.parse().ok()?;
                if stream == "0" {
                    let time = time_of(tick.checked_sub(*self.first_tick.get_or_insert(tick))?, self.ticks);
                    return Some(Some((time, hash.to_lowercase())));
                }
            }
        }
        Some(None)
    }
}

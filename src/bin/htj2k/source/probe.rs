//! What the `ffprobe` program says of a file.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Nanos, SECOND, ffmpeg};

type Fields = HashMap<String, Value>;

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Probe {
    pub format: Section,
    pub streams: Vec<Section>,
    pub frames: Vec<Section>,
    pub chapters: Vec<Section>,
}

/// A file, a stream, a frame, or an item of side data. ffprobe leaves out what it does not know.
#[derive(Deserialize, Default, Clone)]
#[serde(default)]
pub struct Section {
    tags: HashMap<String, String>,
    disposition: HashMap<String, u8>,
    side_data_list: Vec<Section>,
    #[serde(flatten)]
    fields: Fields,
}

impl Probe {
    /// `input` ends with `-i` and its value. Bytes that are taken from standard input for ffprobe are added to `taken`.
    pub fn run(input: &[OsString], options: &[&str], taken: Option<&mut Vec<u8>>) -> Result<Probe> {
        let mut command = Command::new("ffprobe");
        command.args("-loglevel error -print_format json -show_format -show_streams -show_chapters".split(' '));
        command.args(options).args(input).env("AV_LOG_FORCE_NOCOLOR", "1").env_remove("FFREPORT");
        command.stdin(if taken.is_some() { Stdio::piped() } else { Stdio::null() });
        let mut child = ffmpeg::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let output = thread::scope(|scope| {
            if let Some((taken, mut pipe)) = taken.zip(child.stdin.take()) {
                scope.spawn(move || {
                    let mut written = 0;
                    while pipe.write_all(&taken[written..]).is_ok() {
                        written = taken.len();
                        if !std::io::stdin().take(1 << 16).read_to_end(taken).is_ok_and(|count| count > 0) {
                            break;
                        }
                    }
                });
            }
            child.wait_with_output()
        })?;
        ensure!(output.status.success(), "it is damaged, or no video (ffprobe: {})", ffmpeg::complaint(&output.stderr));
        serde_json::from_str(&String::from_utf8_lossy(&output.stdout)).context("cannot understand ffprobe")
    }

    /// Cover pictures do not count.
    pub fn streams_of(&self, kind: &str) -> impl Iterator<Item = &Section> {
        let is_cover = |stream: &Section| stream.disposition.get("attached_pic") == Some(&1);
        self.streams.iter().filter(move |stream| stream.text("codec_type") == kind && !is_cover(stream))
    }

    /// `name` is one of FFmpeg's for a container, such as `mov`.
    pub fn is(&self, name: &str) -> bool {
        self.format.text("format_name").split(',').any(|format| format == name)
    }
}

impl Section {
    /// Empty if it is unknown.
    pub fn text(&self, name: &str) -> &str {
        self.fields.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    /// From a number, or from text such as `48000` and `34000/50000`.
    pub fn number(&self, name: &str) -> Option<f64> {
        let ratio = || self.ratio(name).map(|ratio| f64::from(ratio.numer()) / f64::from(ratio.denom()));
        let zero = || self.text(name).starts_with("0/").then_some(0.0);
        self.fields.get(name)?.as_f64().or(self.text(name).parse().ok()).or_else(ratio).or_else(zero)
    }

    /// 0 if it is unknown.
    pub fn count(&self, name: &str) -> u32 {
        self.number(name).unwrap_or_default() as u32
    }

    pub fn time(&self, name: &str) -> Option<Nanos> {
        self.number(name).map(|seconds| (seconds * SECOND as f64).round() as Nanos)
    }

    /// A positive one, as `25/1` or `4:3`.
    pub fn ratio(&self, name: &str) -> Option<gst::Fraction> {
        let (numer, denom) = self.text(name).split_once(['/', ':'])?;
        let term = |term: &str| term.parse().ok().filter(|&term| term > 0);
        Some(gst::Fraction::new(term(numer)?, term(denom)?))
    }

    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The first whose type holds this text.
    pub fn side_data(&self, kind: &str) -> Option<&Section> {
        self.side_data_list.iter().find(|data| data.text("side_data_type").contains(kind))
    }
}

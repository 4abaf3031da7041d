//! A folder in which a test makes sources with ffmpeg, runs the command, and reads the results.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::common::openjpeg;
use crate::process::*;

/// Six frames that all differ, in colour and without symmetry.
pub const PATTERN: &str = "-f lavfi -i testsrc2=96x64:r=25:d=0.24";
/// As long as the pattern. No two channels or tracks are alike.
pub fn noise(rate: u32, channels: u32, seconds: f64) -> String {
    let channels: Vec<_> = (0..channels).map(|channel| format!("sin(n*n*{channel}.{rate})/2")).collect();
    format!("-f lavfi -i aevalsrc={}:s={rate}:d={seconds}", channels.join("|"))
}

pub struct Folder {
    _parent: TempDir,
    pub path: PathBuf,
}

impl Folder {
    pub fn new() -> Folder {
        let (_parent, path) = scratch();
        Folder { _parent, path }
    }

    pub fn with_clip(arguments: &str) -> Folder {
        let folder = Folder::new();
        folder.ffmpeg(arguments);
        folder
    }

    /// `arguments` are split at spaces, here and below.
    pub fn within(&self, mut command: Command, arguments: &str) -> Command {
        command.args(arguments.split_whitespace()).current_dir(&self.path);
        command
    }

    fn tool(&self, program: &str, arguments: &str) -> Vec<u8> {
        let output = self.within(Command::new(program), &format!("-v error {arguments}")).output().unwrap();
        assert!(output.status.success(), "{program} {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    pub fn ffmpeg(&self, arguments: &str) -> Vec<u8> {
        self.tool("ffmpeg", &format!("-nostdin -y {arguments}"))
    }

    pub fn probe(&self, arguments: &str) -> Value {
        serde_json::from_slice(&self.tool("ffprobe", &format!("-of json {arguments}"))).unwrap()
    }

    /// From the container's header, with no decoder.
    pub fn streams(&self, name: &str) -> Vec<Value> {
        self.probe(&format!("-nofind_stream_info -show_streams {name}"))["streams"].as_array().unwrap().clone()
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.within(htj2k(&[]), arguments)
    }

    pub fn htj2k(&self, arguments: &str) -> Outcome {
        outcome(&mut self.command(arguments)).without_warnings()
    }

    #[track_caller]
    pub fn encode(&self, arguments: &str) -> String {
        self.htj2k(&format!("encode {arguments}")).success()
    }

    /// It must name the cause, and leave nothing behind.
    #[track_caller]
    pub fn refuse(&self, arguments: &str, cause: &str) {
        let before = self.names();
        self.htj2k(&format!("encode {arguments}")).failure(cause);
        assert_eq!(self.names(), before);
    }

    pub fn names(&self) -> Vec<PathBuf> {
        files_in(&self.path, "")
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path.join(name)).unwrap()
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(name);
        change(&mut bytes);
        fs::write(self.path.join(name), bytes).unwrap();
    }

    /// ffmpeg's decode. `input` is what follows `-i`.
    pub fn decoded(&self, input: &str, format: &str) -> Vec<u8> {
        self.ffmpeg(&format!("-noautorotate -i {input} -an -fps_mode passthrough -pix_fmt {format} -f rawvideo -"))
    }

    /// OpenJPEG's decode of an output, laid out as ffmpeg's `format`.
    pub fn pictures(&self, name: &str, format: &str) -> Vec<u8> {
        let (work, mut frames) = (tempfile::tempdir().unwrap(), self.path.join(name));
        if !frames.is_dir() {
            frames = work.path().into();
            self.ffmpeg(&format!(
                "-nofind_stream_info -i {name} -map 0:v -c copy -f image2 {}/%06d.j2c",
                frames.display()
            ));
        }
        let picture = |path: &PathBuf| {
            let (bytes, bare) = (fs::read(path).unwrap(), work.path().join("bare"));
            let start = bytes.windows(4).position(|marker| marker == [0xFF, 0x4F, 0xFF, 0x51]).unwrap();
            fs::write(&bare, &bytes[start..]).unwrap();
            laid_out(openjpeg::decode(&bare), format)
        };
        files_in(&frames, "0").iter().flat_map(picture).collect()
    }

    #[track_caller]
    pub fn assert_pictures(&self, output: &str, input: &str, format: &str) {
        let (found, expected) = (self.pictures(output, format), self.decoded(input, format));
        assert!(
            !found.is_empty() && found == expected,
            "{output} of {input}: {} bytes for {}",
            found.len(),
            expected.len()
        );
    }

    pub fn samples(&self, name: &str, track: usize, format: &str) -> Vec<u8> {
        self.ffmpeg(&format!("-i {name} -map 0:a:{track} -f {format} -"))
    }

    /// Of `entries` such as `frame=pts_time`.
    pub fn times(&self, name: &str, stream: &str, entries: &str) -> Vec<f64> {
        let text = self
            .tool("ffprobe", &format!("-select_streams {stream} -show_entries {entries} -of default=nw=1:nk=1 {name}"));
        String::from_utf8(text).unwrap().lines().flat_map(str::parse).collect()
    }
}

fn laid_out(mut planes: Vec<Vec<u16>>, format: &str) -> Vec<u8> {
    let samples = if format.starts_with("rgb") {
        (0..planes[0].len()).flat_map(|index| planes.iter().map(move |plane| plane[index])).collect()
    } else {
        if format.starts_with("gbr") {
            planes[..3].rotate_left(1);
        }
        planes.concat()
    };
    match &format[format.len() - 2..] {
        "le" => samples.into_iter().flat_map(u16::to_le_bytes).collect(),
        "be" => samples.into_iter().flat_map(u16::to_be_bytes).collect(),
        _ => samples.into_iter().map(|sample| sample.try_into().unwrap()).collect(),
    }
}

/// Over samples of 8 bits.
#[track_caller]
pub fn psnr(these: &[u8], those: &[u8]) -> f64 {
    assert_eq!(these.len(), those.len());
    let squares: u64 = std::iter::zip(these, those).map(|(this, that)| u64::from(this.abs_diff(*that)).pow(2)).sum();
    10.0 * (255.0 * 255.0 * these.len() as f64 / squares as f64).log10()
}

/// The sums of a framemd5 list, each with its time and size.
pub fn sums(list: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(list).lines().filter(|line| line.starts_with("0,")).map(String::from).collect()
}

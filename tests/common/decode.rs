//! Other people's decoders, each giving the components' own samples with no conversion.

use std::path::Path;
use std::process::Command;

use gsthtj2k::codec::geometry::Size;
use gsthtj2k::codec::{Colour, Format};

use super::openjpeg;
use super::picture::Picture;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decoder {
    OpenJpeg,
    /// Exact, but slow.
    Oxideav,
    OpenJph,
    Ffmpeg,
}

impl Decoder {
    /// Those that come from the system's packages and from crates.
    pub const EVERYWHERE: [Decoder; 2] = [Decoder::OpenJpeg, Decoder::Oxideav];
    /// Those in the folder `$HTJ2K_PEERS_BIN`.
    pub const PEERS: [Decoder; 2] = [Decoder::OpenJph, Decoder::Ffmpeg];

    pub fn reads(self, format: &Format) -> bool {
        self != Decoder::OpenJph || format.components.len() < 4
    }

    /// Panics unless the codestream holds a picture of this format and size.
    pub fn decode(self, codestream: &[u8], format: &'static Format, size: Size) -> Picture {
        let folder = tempfile::tempdir().unwrap();
        let (input, output) = (folder.path().join("in.j2c"), folder.path().join("out.yuv"));
        std::fs::write(&input, codestream).unwrap();
        let lengths: Vec<_> = format.components.iter().map(|c| size.div_ceil(c.subsampling).area()).collect();
        let planes = match self {
            Decoder::OpenJpeg => openjpeg::decode(&input),
            Decoder::Oxideav => {
                let components = oxideav_jpeg2000::decode_j2k(codestream).unwrap().components;
                components.iter().map(|component| component.samples.iter().map(|&s| s as u16).collect()).collect()
            }
            Decoder::OpenJph if format.colour == Colour::Rgb => {
                // It undoes the colour transform only on the way to an interleaved file.
                let output = output.with_extension("ppm");
                run(peer("ojph_expand").arg("-i").arg(&input).arg("-o").arg(&output));
                let file = std::fs::read(output).unwrap();
                let samples = words(&file[file.len() - 3 * size.area() * format.word_bytes()..], format);
                let swap = |sample: u16| if format.depth > 8 { sample.swap_bytes() } else { sample };
                deinterleave(&samples.into_iter().map(swap).collect::<Vec<_>>(), 3)
            }
            Decoder::OpenJph => {
                run(peer("ojph_expand").arg("-i").arg(&input).arg("-o").arg(&output));
                split(&words(&std::fs::read(output).unwrap(), format), &lengths)
            }
            Decoder::Ffmpeg => ffmpeg(&input, &output, format, &lengths),
        };
        assert_eq!(planes.iter().map(Vec::len).collect::<Vec<_>>(), lengths, "{self:?} found other planes");
        Picture { format, size, planes }
    }
}

/// One of current OpenJPH's and ffmpeg's programs.
pub fn peer(program: &str) -> Command {
    let folder = std::env::var_os("HTJ2K_PEERS_BIN").expect("HTJ2K_PEERS_BIN names the folder of OpenJPH and ffmpeg");
    Command::new(Path::new(&folder).join(program))
}

pub fn run(command: &mut Command) {
    let output = command.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&said));
}

/// ffmpeg picks a planar format for subsampled pictures and a packed one for others, which it fills from the top bit.
fn ffmpeg(input: &Path, output: &Path, format: &Format, lengths: &[usize]) -> Vec<Vec<u16>> {
    run(peer("ffmpeg").args(["-v", "error", "-f", "j2k_pipe", "-i"]).arg(input).args(["-f", "rawvideo"]).arg(output));
    let samples = words(&std::fs::read(output).unwrap(), format);
    if format.components.iter().any(|component| component.subsampling.area() > 1) {
        return split(&samples, lengths);
    }
    let shift = 8 * format.word_bytes() as u32 - format.depth;
    deinterleave(&samples.iter().map(|sample| sample >> shift).collect::<Vec<_>>(), lengths.len())
}

fn words(bytes: &[u8], format: &Format) -> Vec<u16> {
    bytes
        .chunks(format.word_bytes())
        .map(|word| word.iter().rfold(0, |sum, &byte| sum << 8 | u16::from(byte)))
        .collect()
}

fn split(mut samples: &[u16], lengths: &[usize]) -> Vec<Vec<u16>> {
    assert_eq!(samples.len(), lengths.iter().sum::<usize>());
    lengths.iter().map(|&length| samples.split_off(..length).unwrap().to_vec()).collect()
}

fn deinterleave(samples: &[u16], count: usize) -> Vec<Vec<u16>> {
    (0..count).map(|first| samples.iter().copied().skip(first).step_by(count).collect()).collect()
}

//! Reads NUT, FFmpeg's container for pipes, which gives each packet an exact time. Only streams of one track are read.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, ensure};

use super::Nanos;

const FILE_ID: &[u8] = b"nut/multimedia container\0";
/// A packet with more bytes than this has a checksum behind its length.
const MAX_UNCHECKED_LENGTH: u64 = 4096;

const HAS_PTS: u64 = 8;
const HAS_STREAM: u64 = 16;
const HAS_SIZE_MSB: u64 = 32;
const HAS_CHECKSUM: u64 = 64;
const HAS_FLAGS: u64 = 4096;
/// Reserved fields, side data, elided headers, match times and invalid codes. FFmpeg needs none for our codecs.
const UNSUPPORTED: u64 = 128 | 256 | 1024 | 2048 | 8192;

/// What the first byte of a frame stands for.
#[derive(Clone, Copy, Default)]
struct FrameCode {
    flags: u64,
    pts_delta: i64,
    size_factor: u64,
    size_lsb: u64,
}

pub struct Reader<R> {
    input: R,
    codes: Vec<FrameCode>,
    time_base: [u64; 2],
    pts_bits: u64,
    pts: i64,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Reader<R> {
        Reader { input, codes: Vec::new(), time_base: [0, 1], pts_bits: 0, pts: 0 }
    }

    /// The next frame's time and size, or `None` at the end. The caller then reads its bytes with [`Self::fill`].
    pub fn next_frame(&mut self) -> Result<Option<(Nanos, usize)>> {
        while let Some(&first) = self.input.fill_buf()?.first() {
            match first {
                b'N' => self.read_packet()?,
                _ if self.codes.is_empty() => {
                    ensure!(bytes::<{ FILE_ID.len() }>(&mut self.input)? == FILE_ID, "no NUT")
                }
                _ => return self.read_frame_header().map(Some),
            }
        }
        Ok(None)
    }

    pub fn fill(&mut self, data: &mut [u8]) -> io::Result<()> {
        self.input.read_exact(data)
    }

    fn read_packet(&mut self) -> Result<()> {
        let [_, kind, ..] = bytes::<8>(&mut self.input)?;
        let length = unsigned(&mut self.input)?;
        if length > MAX_UNCHECKED_LENGTH {
            bytes::<4>(&mut self.input)?;
        }
        let mut content = Vec::new();
        self.input.by_ref().take(length).read_to_end(&mut content)?;
        let content = &mut &content[..];
        match kind {
            b'M' => self.read_main_header(content)?,
            b'S' => {
                let [_stream, _class, tag_length] = numbers(content)?;
                *content = content.get(tag_length as usize..).context("a short NUT stream header")?;
                [_, self.pts_bits] = numbers(content)?;
            }
            b'K' => self.pts = unsigned(content)? as i64,
            _ => {}
        }
        Ok(())
    }

    fn read_main_header(&mut self, header: &mut &[u8]) -> Result<()> {
        let [version, streams, _max_distance, time_bases] = numbers(header)?;
        ensure!([version, streams, time_bases] == [3, 1, 1], "an unexpected NUT header");
        self.time_base = numbers(header)?;
        let mut code = FrameCode { size_factor: 1, ..FrameCode::default() };
        while self.codes.len() < 256 {
            let [flags, count] = numbers(header)?;
            let fields = (0..count).map(|_| unsigned(header)).collect::<io::Result<Vec<_>>>()?;
            let field = |index: usize| fields.get(index).copied();
            code.flags = flags;
            code.pts_delta = field(0).map_or(code.pts_delta, signed);
            code.size_factor = field(1).unwrap_or(code.size_factor);
            let first_lsb = field(3).unwrap_or(0);
            for size_lsb in (first_lsb..).take(field(5).unwrap_or(code.size_factor - first_lsb) as usize) {
                if self.codes.len() == usize::from(b'N') {
                    self.codes.push(FrameCode::default());
                }
                self.codes.push(FrameCode { size_lsb, ..code });
            }
        }
        Ok(())
    }

    fn read_frame_header(&mut self) -> Result<(Nanos, usize)> {
        let input = &mut self.input;
        let code = self.codes[usize::from(bytes::<1>(input)?[0])];
        let flags = code.flags ^ if code.flags & HAS_FLAGS != 0 { unsigned(input)? } else { 0 };
        ensure!(flags & UNSUPPORTED == 0, "unexpected NUT flags {flags:#x}");
        let mut field = |flag| (flags & flag != 0).then(|| unsigned(input)).transpose();
        let (_, pts, size_msb) = (field(HAS_STREAM)?, field(HAS_PTS)?, field(HAS_SIZE_MSB)?);
        if flags & HAS_CHECKSUM != 0 {
            bytes::<4>(input)?;
        }
        let mask = (1 << self.pts_bits) - 1;
        let lowest = self.pts - mask / 2;
        self.pts = match pts.map(|pts| pts as i64) {
            None => self.pts + code.pts_delta,
            Some(low_bits) if low_bits <= mask => lowest + ((low_bits - lowest) & mask),
            Some(whole) => whole - mask - 1,
        };
        let [numer, denom] = self.time_base.map(i128::from);
        let time = i128::from(self.pts) * numer * i128::from(super::SECOND) / denom;
        Ok((time as Nanos, (size_msb.unwrap_or(0) * code.size_factor + code.size_lsb) as usize))
    }
}

fn bytes<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

/// Seven bits a byte, the highest first.
fn unsigned(input: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    loop {
        let [byte] = bytes(input)?;
        value = value << 7 | u64::from(byte & 0x7F);
        if byte < 0x80 {
            return Ok(value);
        }
    }
}

/// 0, 1, -1, 2, -2 and so on.
fn signed(coded: u64) -> i64 {
    coded.div_ceil(2) as i64 * if coded % 2 == 1 { 1 } else { -1 }
}

fn numbers<const N: usize>(input: &mut impl Read) -> io::Result<[u64; N]> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = unsigned(input)?;
    }
    Ok(numbers)
}

//! An audio track, as PCM with no gap.

use std::ops::Range;

use anyhow::{Result, ensure};
use gst::Fraction;

use super::probe::Section;
use super::selection::Selection;
use super::timing::{count_in, seconds, time_of};
use super::{Nanos, Packet, Packets, SECOND, until_error};

/// Timestamps this near to the count of samples are jitter, as for the muxers.
const JITTER: Nanos = SECOND / 25;

/// FFmpeg's channels at their bits in GStreamer's mask.
const CHANNELS: [&str; 12] = ["FL", "FR", "FC", "LFE", "BL", "BR", "FLC", "FRC", "BC", "LFE2", "SL", "SR"];
#[rustfmt::skip]
const LAYOUTS: [(&str, u64); 15] = [
    ("stereo", 0x3), ("downmix", 0x3), ("2.1", 0xB), ("3.0", 0x7), ("3.1", 0xF), ("4.0", 0x107), ("quad", 0x33),
    ("quad(side)", 0xC03), ("5.0", 0x37), ("5.0(side)", 0xC07), ("5.1", 0x3F), ("5.1(side)", 0xC0F), ("6.1", 0xD0F),
    ("7.1", 0xC3F), ("7.1(wide)", 0xFF),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AudioFormat {
    pub rate: u32,
    pub channels: u32,
    pub bits: u32,
    pub is_float: bool,
    /// GStreamer's mask, or 0 for channels with no label.
    mask: u64,
    pub language: Option<String>,
}

/// The sample formats that an output holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AudioDepths {
    #[default]
    Any,
    /// Integers of this many bits up to 24.
    From(u32),
}

impl AudioFormat {
    pub fn of_stream(stream: &Section, selection: &Selection, depths: AudioDepths) -> Result<AudioFormat> {
        let (codec, index) = (stream.text("codec_name"), stream.count("index"));
        let (rate, channels) = (stream.count("sample_rate"), stream.count("channels"));
        ensure!(rate > 0 && channels > 0, "ffprobe cannot read the audio in stream {index}; add --drop audio");
        // A header alone gives no sample format, but then PCM's depth is known.
        let own = match (stream.text("sample_fmt").trim_end_matches('p'), stream.count("bits_per_sample")) {
            (_, bits @ (32 | 64)) if codec.starts_with("pcm_f") => (bits, true),
            (_, 8 | 16) if codec.starts_with("pcm_") => (16, false),
            ("u8" | "s16", _) => (16, false),
            (_, 17..=24) => (24, false),
            ("s32", _) if (1..=24).contains(&stream.count("bits_per_raw_sample")) => (24, false),
            ("s32", _) | (_, 32) => (32, false),
            ("flt", _) => (32, true),
            _ => (64, true),
        };
        let (bits, is_float) = match (selection.audio_bits, depths) {
            (Some(bits), _) => (bits, false),
            (None, AudioDepths::Any) => own,
            (None, AudioDepths::From(least)) => {
                // The floats of a lossy codec are not the source's samples, but only its decoder's arithmetic.
                let is_lossy = own.1 && !codec.starts_with("pcm_") && codec != "wavpack";
                ensure!(
                    own.0 <= 24 || is_lossy,
                    "MXF cannot hold its audio of {} bits; write a .mov, or add --audio-bits 24",
                    own.0
                );
                (own.0.clamp(least, 24), false)
            }
        };
        let language = stream.tag("language").filter(|&code| code != "und").map(String::from);
        let mask = mask(stream.text("channel_layout")).filter(|mask| mask.count_ones() == channels).unwrap_or(0);
        Ok(AudioFormat { rate: selection.audio_rate.unwrap_or(rate), channels, bits, is_float, mask, language })
    }

    /// As GStreamer names it.
    pub fn sample_format(&self) -> String {
        format!("{}{}LE", if self.is_float { 'F' } else { 'S' }, self.bits)
    }

    pub fn frame_bytes(&self) -> usize {
        (self.channels * self.bits / 8) as usize
    }

    pub fn sample_rate(&self) -> Fraction {
        Fraction::new(self.rate as i32, 1)
    }

    pub fn caps(&self) -> gst::Caps {
        gst::Caps::builder("audio/x-raw")
            .field("format", self.sample_format())
            .field("layout", "interleaved")
            .field("rate", self.rate as i32)
            .field("channels", self.channels as i32)
            .field_if("channel-mask", gst::Bitmask::new(self.mask), self.mask != 0 || self.channels > 2)
            .build()
    }
}

/// From a name such as `5.1(side)`, or from `2 channels (FC+LFE)` where those are in the mask's order.
fn mask(layout: &str) -> Option<u64> {
    if let Some((_, mask)) = LAYOUTS.iter().find(|(name, _)| *name == layout) {
        return Some(*mask);
    }
    let mut names = layout.split_once("channels (")?.1.strip_suffix(')')?.split('+');
    names.try_fold(0, |mask, name| {
        let bit = 1 << CHANNELS.iter().position(|&channel| channel == name)?;
        (bit > mask).then_some(mask | bit)
    })
}

/// The samples within `window`, timed by their count. Silence fills a gap, so that what follows it stays in sync.
pub fn gapless(mut packets: Packets, format: &AudioFormat, window: Range<Nanos>, allows_overlap: bool) -> Packets {
    let (rate, frame_bytes) = (format.sample_rate(), format.frame_bytes());
    let [start, end] = [window.start, window.end].map(|time| count_in(time, rate));
    let (mut next, mut waiting): (Option<i64>, Option<Packet>) = (None, None);
    until_error(move || {
        loop {
            let Some(packet) = waiting.take().map(Ok).or_else(|| packets.next()).transpose()? else { return Ok(None) };
            let stated = count_in(packet.time, rate);
            let mut position = *next.get_or_insert(stated);
            let (mut first, mut data) = (position, packet.data.clone());
            let ahead = time_of(stated - position, rate);
            if ahead > JITTER {
                // The last piece of a long gap must be too long to pass for jitter.
                let count = if ahead > 2 * SECOND { rate.numer().into() } else { stated - position };
                data = gst::Buffer::from_mut_slice(vec![0; count as usize * frame_bytes]);
                waiting = Some(packet);
            } else if ahead < -JITTER {
                let at = seconds(packet.time);
                ensure!(allows_overlap, "its audio goes back in time at {at}; add --allow-damage to skip the overlap");
                (first, position) = (stated, position.max(stated));
            }
            let last = first + (data.size() / frame_bytes) as i64;
            next = Some(last.max(position));
            let kept = position.max(start)..last.min(end);
            if position >= end {
                return Ok(None);
            } else if !kept.is_empty() {
                let [from, to] = [kept.start, kept.end].map(|sample| (sample - first) as usize * frame_bytes);
                let [time, end] = [kept.start, kept.end].map(|sample| time_of(sample, rate));
                let data = data.copy_region(gst::BufferCopyFlags::MEMORY, from..to)?;
                return Ok(Some(Packet { duration: end - time, ..Packet::new(time, data) }));
            }
        }
    })
}

//! An audio track's checksum, which the silence that containers add at either end does not change.

use anyhow::{Result, ensure};
use md5::{Digest, Md5};

use crate::source::{AudioFormat, Nanos, Packet, Packets, ROUNDING, seconds, time_of};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AudioSum {
    /// The sample format, the rate and the channels, as in `S24LE/48000/2`.
    pub format: String,
    /// Of the first sample that is not zero, from the first frame. 0 for a silent track.
    pub onset: Nanos,
    pub hash: String,
}

impl AudioSum {
    /// `start` is the first frame's time.
    pub fn of_track(format: &AudioFormat, mut samples: Packets, start: Nanos) -> Result<AudioSum> {
        let mut hasher = AudioHasher::new(format, start);
        samples.try_for_each(|packet| hasher.add(&packet?))?;
        Ok(hasher.finish())
    }
}

/// Names the first track that differs.
pub fn compare(found: &[AudioSum], expected: &[AudioSum]) -> Result<()> {
    ensure!(found.len() == expected.len(), "it has {} audio tracks in place of {}", found.len(), expected.len());
    for ((found, expected), number) in found.iter().zip(expected).zip(1..) {
        ensure!(found.format == expected.format, "audio track {number} is {}, not {}", found.format, expected.format);
        ensure!(found.hash == expected.hash, "audio track {number} differs");
        let error = found.onset - expected.onset;
        ensure!(error.abs() <= ROUNDING, "audio track {number} is out of sync by {}", seconds(error));
    }
    Ok(())
}

pub struct AudioHasher {
    format: AudioFormat,
    start: Nanos,
    onset: Option<Nanos>,
    /// Zero bytes that count only if sound follows them.
    zeros: usize,
    md5: Md5,
}

impl AudioHasher {
    pub fn new(format: &AudioFormat, start: Nanos) -> AudioHasher {
        AudioHasher { format: format.clone(), start, onset: None, zeros: 0, md5: Md5::new() }
    }

    pub fn add(&mut self, packet: &Packet) -> Result<()> {
        let (bytes, frame_bytes) = (packet.data.map_readable()?, self.format.frame_bytes());
        let is_sound = |&byte: &u8| byte != 0;
        let Some((first, last)) = bytes.iter().position(is_sound).zip(bytes.iter().rposition(is_sound)) else {
            self.zeros += bytes.len();
            return Ok(());
        };
        let mut from = 0;
        if self.onset.is_none() {
            self.onset =
                Some(packet.time + time_of((first / frame_bytes) as i64, self.format.sample_rate()) - self.start);
            (from, self.zeros) = (first / frame_bytes * frame_bytes, 0);
        }
        const SILENCE: [u8; 4096] = [0; 4096];
        (0..self.zeros)
            .step_by(SILENCE.len())
            .for_each(|done| self.md5.update(&SILENCE[..SILENCE.len().min(self.zeros - done)]));
        self.md5.update(&bytes[from..=last]);
        self.zeros = bytes.len() - last - 1;
        Ok(())
    }

    pub fn finish(self) -> AudioSum {
        let format = format!("{}/{}/{}", self.format.sample_format(), self.format.rate, self.format.channels);
        AudioSum { format, onset: self.onset.unwrap_or(0), hash: super::hex(self.md5) }
    }
}

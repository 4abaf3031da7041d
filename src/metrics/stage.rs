//! The stages of an encode, and the time spent in each. In a decode each stands for its inverse.

use std::ops::{Index, IndexMut};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Upload,
    Deinterleave,
    Mct,
    Dwt,
    Quantize,
    HtEncode,
    Packetize,
    Download,
}

impl Stage {
    /// In the order in which a frame passes them.
    pub const ALL: [Stage; 8] = [
        Self::Upload,
        Self::Deinterleave,
        Self::Mct,
        Self::Dwt,
        Self::Quantize,
        Self::HtEncode,
        Self::Packetize,
        Self::Download,
    ];

    /// In the order in which a frame passes their inverses.
    pub const DECODING: [Stage; 8] = [
        Self::Packetize,
        Self::Upload,
        Self::HtEncode,
        Self::Quantize,
        Self::Dwt,
        Self::Mct,
        Self::Deinterleave,
        Self::Download,
    ];

    /// As in `fused-stages`. With `-us` it names the stage's field.
    pub fn name(self) -> &'static str {
        match self {
            Stage::Upload => "upload",
            Stage::Deinterleave => "deinterleave",
            Stage::Mct => "mct",
            Stage::Dwt => "dwt",
            Stage::Quantize => "quantize",
            Stage::HtEncode => "ht-encode",
            Stage::Packetize => "packetize",
            Stage::Download => "download",
        }
    }

    /// As [`Stage::name`], for the decoder.
    pub fn inverse_name(self) -> &'static str {
        match self {
            Stage::Deinterleave => "interleave",
            Stage::Quantize => "dequantize",
            Stage::HtEncode => "ht-decode",
            Stage::Packetize => "depacketize",
            _ => self.name(),
        }
    }

    /// By the encoder's name or the decoder's.
    pub fn by_name(name: &str) -> Option<Stage> {
        Stage::ALL.into_iter().find(|stage| stage.name() == name || stage.inverse_name() == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StageTimes([Duration; 8]);

impl Index<Stage> for StageTimes {
    type Output = Duration;

    fn index(&self, stage: Stage) -> &Duration {
        &self.0[stage as usize]
    }
}

impl IndexMut<Stage> for StageTimes {
    fn index_mut(&mut self, stage: Stage) -> &mut Duration {
        &mut self.0[stage as usize]
    }
}

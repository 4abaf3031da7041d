//! Any of the encoder's and the decoder's reports.

use serde::{Deserialize, Serialize};

use super::decoder::{DecFrameReport, DecStatsReport};
use super::frame::FrameReport;
use super::stats::StatsReport;

/// Any bus message. It serialises as its fields, and its name under `message`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "message")]
#[non_exhaustive]
pub enum Report {
    #[serde(rename = "htj2k-frame")]
    Frame(FrameReport),
    #[serde(rename = "htj2k-stats")]
    Stats(StatsReport),
    #[serde(rename = "htj2k-dec-frame")]
    DecFrame(DecFrameReport),
    #[serde(rename = "htj2k-dec-stats")]
    DecStats(DecStatsReport),
}

impl Report {
    /// `None` for any other message.
    pub fn from_message(message: &gst::MessageRef) -> Option<Report> {
        (FrameReport::from_message(message).map(Report::Frame))
            .or_else(|| DecFrameReport::from_message(message).map(Report::DecFrame))
            .or_else(|| Report::from_stats(message.structure()?))
    }

    /// From either element's `stats` property.
    pub fn from_stats(structure: &gst::StructureRef) -> Option<Report> {
        let encoders = StatsReport::from_structure(structure).map(Report::Stats);
        encoders.or_else(|| DecStatsReport::from_structure(structure).map(Report::DecStats))
    }

    /// What the frame messages of both elements have.
    pub fn frame(&self) -> Option<&FrameReport> {
        match self {
            Report::Frame(common) | Report::DecFrame(DecFrameReport { common, .. }) => Some(common),
            _ => None,
        }
    }

    /// What the statistics of both elements have.
    pub fn stats(&self) -> Option<&StatsReport> {
        match self {
            Report::Stats(common) | Report::DecStats(DecStatsReport { common, .. }) => Some(common),
            _ => None,
        }
    }

    pub fn is_from_decoder(&self) -> bool {
        matches!(self, Report::DecFrame(_) | Report::DecStats(_))
    }
}

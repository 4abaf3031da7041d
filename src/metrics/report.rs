//! Either of the encoder's reports.

use serde::{Deserialize, Serialize};

use super::frame::FrameReport;
use super::stats::StatsReport;

/// Either bus message. It serialises as its fields, and its name under `message`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "message")]
#[non_exhaustive]
pub enum Report {
    #[serde(rename = "htj2k-frame")]
    Frame(FrameReport),
    #[serde(rename = "htj2k-stats")]
    Stats(StatsReport),
}

impl Report {
    /// `None` for any message but `htj2k-frame` and `htj2k-stats`.
    pub fn from_message(message: &gst::MessageRef) -> Option<Report> {
        let frame = FrameReport::from_message(message).map(Report::Frame);
        frame.or_else(|| StatsReport::from_message(message).map(Report::Stats))
    }
}

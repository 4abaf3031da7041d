//! What limits a frame or a stream.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What took longest in a frame, or what limited the rate of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bottleneck {
    /// The stream keeps real time.
    #[default]
    None,
    Upload,
    Compute,
    Download,
    Host,
    Upstream,
    Downstream,
}

impl Bottleneck {
    pub fn name(self) -> &'static str {
        match self {
            Bottleneck::None => "none",
            Bottleneck::Upload => "upload",
            Bottleneck::Compute => "compute",
            Bottleneck::Download => "download",
            Bottleneck::Host => "host",
            Bottleneck::Upstream => "upstream",
            Bottleneck::Downstream => "downstream",
        }
    }

    /// The longest of the encoder's own parts, from the times of upload, compute, download and host.
    pub(crate) fn longest(times: [Duration; 4]) -> Bottleneck {
        let parts = [Self::Upload, Self::Compute, Self::Download, Self::Host].into_iter().zip(times);
        parts.max_by_key(|&(_, time)| time).map_or(Self::Compute, |(part, _)| part)
    }
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

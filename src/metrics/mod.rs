//! What the encoder reports about its work. `docs/metrics.md` says how each field is measured.

pub(crate) mod cost;
mod frame;
mod report;
mod stage;
mod stats;

pub use frame::{FrameReport, Timestamps};
pub use report::{Bottleneck, Report};
pub(crate) use report::{Fields, Value, micros};
pub use stage::{Stage, StageTimes};
pub use stats::StatsReport;

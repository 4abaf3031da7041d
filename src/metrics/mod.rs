//! What the encoder reports about its work. `docs/metrics.md` says how each field is measured.

mod bottleneck;
pub(crate) mod cost;
mod fields;
mod frame;
pub(crate) mod meter;
mod report;
mod stage;
mod stats;

pub use bottleneck::Bottleneck;
pub(crate) use fields::micros;
pub use frame::{FrameReport, Timestamps};
pub use report::Report;
pub use stage::{Stage, StageTimes};
pub use stats::StatsReport;

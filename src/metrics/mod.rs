//! What the encoder and the decoder report about their work. `docs/metrics.md` says how each field is measured.

mod bottleneck;
pub(crate) mod cost;
mod decoder;
mod fields;
mod frame;
pub(crate) mod meter;
mod report;
mod stage;
mod state;
mod stats;

pub use bottleneck::Bottleneck;
pub use decoder::{DecFrameReport, DecStatsReport};
pub(crate) use fields::micros;
pub use frame::{FrameReport, Timestamps};
pub use report::Report;
pub use stage::{Stage, StageTimes};
pub use state::State;
pub use stats::StatsReport;

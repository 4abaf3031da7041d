//! What the encoder reports about its work.

mod stage;

pub use stage::{Stage, StageTimes};

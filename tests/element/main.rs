//! `htj2kenc` as its users meet it: through pads, properties and the bus.

mod bitrate;
#[path = "../common/mod.rs"]
mod common;
mod conversion;
mod downstream;
mod events;
mod input;
mod interlace;
mod leaks;
mod life_cycle;
mod metrics;
mod properties;
mod rig;
mod state;
mod stress;

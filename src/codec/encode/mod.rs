//! The encoder's decisions, on which both back ends must agree.
//!
//! [`Settings`] and a raw format yield an [`EncodePlan`], and [`Steps`] adds the quantisation. A back end turns
//! pixels into a [`Body`] of packets, and [`Codestream::assemble`] puts the headers around them.

mod codestream;
mod coding;
mod headers;
mod plan;
mod preset;
mod settings;
pub(super) mod solver;
mod steps;

pub use codestream::{BOX_HEADER_BYTES, Body, Codestream};
pub use coding::Coding;
pub use plan::{EncodePlan, Mode, Precision};
pub use preset::Preset;
pub use settings::Settings;
pub use steps::{Quantiser, Steps, Tune};

pub use super::rate::{Cap, Quantisation};
pub use super::syntax::Progression;

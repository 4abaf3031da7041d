//! The encoder's decisions, on which both back ends must agree.
//!
//! [`Settings`] and a raw format yield an [`EncodePlan`], and [`Steps`] adds the quantisation. A back end turns
//! pixels into a [`Body`] of packets, and [`Codestream::assemble`] puts the headers around them.

mod batch_search;
mod codestream;
mod coding;
mod headers;
mod plan;
mod preset;
mod rate;
mod row_sample;
mod settings;
mod solver;
mod steps;

pub use batch_search::{BatchSearch, SearchRound};
pub use codestream::{BOX_HEADER_BYTES, Body, Codestream};
pub use coding::Coding;
pub use plan::{EncodePlan, Mode, Precision};
pub use preset::Preset;
pub use rate::{Cap, Quantisation, Trial};
pub use row_sample::{RowSample, first_sampled_row};
pub use settings::Settings;
pub use steps::{Quantiser, Steps, Tune};

pub use super::syntax::Progression;

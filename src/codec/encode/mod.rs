//! The encoder's decisions, on which both back ends must agree.
//!
//! [`Settings`] and a raw format yield an [`EncodePlan`], and [`Steps`] adds the quantisation. A back end turns
//! pixels into a [`Body`] of packets, and [`Codestream::assemble`] puts the headers around them.

mod batch_search;
mod cap_search;
mod codestream;
mod coding;
mod earlier_coding;
mod error_sample;
mod headers;
mod plan;
mod preset;
mod psnr;
mod psnr_search;
mod quantiser;
mod rate;
mod row_sample;
mod settings;
mod solver;
mod steps;
mod thumbnail;

pub use batch_search::{BatchSearch, SearchRound};
pub use codestream::{BOX_HEADER_BYTES, Body, Codestream};
pub use coding::Coding;
pub use error_sample::{ErrorSampling, ErrorSums};
pub use plan::{EncodePlan, Mode, Precision};
pub use preset::{Preset, imf_magnitude_bound, imf_max_levels, imf_precincts};
pub use psnr::Psnr;
pub use quantiser::Quantiser;
pub use rate::{Cap, MAX_TRIAL_STEPS, Quantisation, Trial, TrialKind, TrialResult};
pub use row_sample::{RowSample, first_sampled_row};
pub use settings::Settings;
pub use steps::{Steps, Tune};
pub use thumbnail::Thumbnail;

pub use super::syntax::Progression;

//! JPEG 2000 as data, with no GStreamer: what both back ends must agree on, decided once.
//!
//! [`syntax`] reads and writes headers. A [`plan::Plan`] lists the tiles, packets and code-blocks that a header
//! implies. [`encode`] holds the encoder's own decisions.

pub mod encode;
mod format;
pub mod geometry;
pub mod ht;
#[cfg_attr(not(feature = "internals"), allow(dead_code, reason = "some of it is only for decoding"))]
pub mod plan;
pub mod rate;
#[cfg_attr(not(feature = "internals"), allow(dead_code, unused_imports, reason = "some of it is only for decoding"))]
pub mod syntax;
pub mod transform;

pub use format::{Colour, Component, FORMATS, Field, Format, MAX_COMPONENTS};
pub use plan::{Block, BlockGrid, MAX_SIDE, Packet, Tile};
pub use transform::Wavelet;

// Short paths that the back ends and the element still use.
use encode::solver;
pub use encode::{
    BOX_HEADER_BYTES, BandStep, Body, Codestream, Coding, EncodePlan as Plan, Mode, Precision, Preset, Quantiser,
    Settings, Steps, Storage, Tune,
};
pub use rate::{Cap, Quantisation};
pub use syntax::{MAX_LEVELS, Progression};

pub use crate::error::SettingError;

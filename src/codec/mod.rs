//! JPEG 2000 as data: what both back ends must agree on, decided once.
//!
//! [`Settings`] and a [`Format`] yield a [`Plan`], which lists every tile, packet and code-block.
//! [`Steps`] adds the quantisation. A back end turns pixels into a [`Body`] of packets, and
//! [`Codestream::assemble`] puts the markers around them.

mod codestream;
mod format;
pub mod geometry;
pub mod ht;
pub(crate) mod markers;
mod plan;
mod preset;
pub mod rate;
mod settings;
mod solver;
mod steps;
pub mod transform;

pub use codestream::{BOX_HEADER_BYTES, Body, Codestream, Storage, TILE_PART_HEADER_BYTES};
pub use format::{Colour, Component, FORMATS, Field, Format, MAX_COMPONENTS};
pub use plan::{Block, BlockGrid, Mode, Packet, Plan, Precision, Tile};
pub use preset::Preset;
pub use rate::{Cap, Quantisation};
pub use settings::{Coding, MAX_LEVELS, MAX_SIDE, Progression, SettingError, Settings, WHOLE_RESOLUTION};
pub use steps::{BandStep, Quantiser, Steps, Tune};
pub use transform::Wavelet;

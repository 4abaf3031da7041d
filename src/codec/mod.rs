//! JPEG 2000 as data, with no GStreamer: what both back ends must agree on, decided once.
//!
//! [`syntax`] reads and writes headers. A [`plan::Plan`] lists the tiles, packets and code-blocks that a header
//! implies. [`encode`] holds the encoder's own decisions.

pub mod boxes;
pub mod decode;
pub mod encode;
mod format;
pub mod geometry;
pub mod ht;
#[cfg_attr(not(feature = "internals"), allow(dead_code, reason = "some of it is only for decoding"))]
pub mod plan;
#[cfg_attr(not(feature = "internals"), allow(dead_code, unused_imports, reason = "some of it is only for decoding"))]
pub mod syntax;
pub mod transform;

pub use format::{Colour, Component, FORMATS, Format, MAX_COMPONENTS};

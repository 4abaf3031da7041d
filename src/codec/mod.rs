//! JPEG 2000 as data, with no GStreamer: what both back ends must agree on, decided once.
//!
//! [`syntax`] reads and writes headers. A [`plan::Plan`] lists the tiles, packets and code-blocks that a header
//! implies. [`encode`] holds the encoder's own decisions, and [`decode`] reads the packets.

pub mod boxes;
pub mod decode;
pub mod encode;
mod format;
pub mod framer;
pub mod geometry;
pub mod ht;
pub mod plan;
pub mod syntax;
pub mod transform;

pub use format::{Colour, Component, FORMATS, Format, MAX_COMPONENTS};

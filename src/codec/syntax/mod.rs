//! The syntax of a codestream (T.800 Annexes A and B, with T.814's changes), read and written in one place.
//!
//! Readers trust nothing in their input. They never panic, and allocate only in proportion to the bytes given.
//! [`Headers`] finds the headers and tile-parts of any JPEG 2000 codestream, and [`MainHeader`] interprets them.
//! [`PacketWriter`] and [`PacketReader`] handle packet headers.

mod capabilities;
mod coding_style;
mod error;
mod image;
mod main_header;
pub mod markers;
mod packet_reader;
mod packet_writer;
mod per_component;
mod progression;
mod segment;
mod step_sizes;
mod stuffed_bits;
mod tag_tree;
mod tile_part;

pub use capabilities::{BlockCoders, Capabilities};
pub use coding_style::{
    BlockStyle, CodingStyle, ComponentStyle, MAX_BLOCK_SAMPLES, MAX_LEVELS, Progression, WHOLE_RESOLUTION,
};
pub use error::SyntaxError;
pub use image::{Image, ImageComponent, MAX_TILES};
pub use main_header::MainHeader;
pub use packet_reader::{Contribution, PacketReader};
pub use packet_writer::PacketWriter;
pub use per_component::PerComponent;
pub use progression::{Precinct, TileGeometry};
pub use segment::{Segments, write_segment};
pub use step_sizes::{QuantisationStyle, StepKind, StepSize, StepSizes};
pub use stuffed_bits::StuffedBits;
pub use tile_part::{Headers, TILE_PART_HEADER_BYTES, TilePartId, write_plt, write_tile_part_header, write_tlm};

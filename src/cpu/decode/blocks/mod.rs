//! The block decoder. [`Groups`] decode the serial streams of many blocks at once, and [`BandReader`] then does MagSgn.

mod band;
mod grid;
mod group;
mod lane_reader;
mod magsgn;
mod mel;
mod order;
mod refinement;
mod unstuff;
mod vlc;

pub use band::{BandReader, BandScratch};
pub use group::{BlockRecords, Groups, record_bytes};
pub use order::BlockOrder;

//! Batching, slots, the memory budget and the order of frames, over any back end.

mod backend;

pub use backend::*;

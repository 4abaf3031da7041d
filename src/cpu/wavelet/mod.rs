//! The wavelets' arithmetic, and the memory and edges of a patch.

mod band_patch;
mod extension;
mod filter;

pub use band_patch::{BandPatch, LANES, MAX_LIFTING_STEPS, MAX_LINE, MAX_STRIDE, band_stride, line_length};
pub use extension::Extension;
pub use filter::{Filter, Irreversible, Reversible};

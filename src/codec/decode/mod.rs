//! Decoding, as far as both back ends share it: from a codestream to the bytes and parameters of each code-block.
//!
//! [`Parameters`] are what a stream's frames have in common, and give a [`DecodePlan`]. [`CodedPicture::read`] reads one
//! frame's packets by that plan. [`arithmetic`] defines the way from there to samples.

pub mod arithmetic;
mod error;
mod packets;
mod parameters;
mod picture;
mod plan;
pub mod tables;

pub use error::DecodeError;
pub use packets::CodedBlock;
pub use parameters::Parameters;
pub use picture::CodedPicture;
pub use plan::DecodePlan;
#[cfg(feature = "internals")]
pub use plan::DecodeTile;

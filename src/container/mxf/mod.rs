//! MXF (SMPTE ST 377-1) with JPEG 2000 pictures (ST 422), PCM sound (ST 382) and captions (ST 436).
//!
//! The modules here hold what is both written and read. docs/contributing/mxf.md has the layout of a file.

mod captions;
mod channels;
mod colour;
mod index;
mod items;
mod keys;
mod klv;
mod partition;
pub mod read;
pub mod write;

use super::Ratio;

/// The sound samples before an edit unit: 1602, 1601, 1602, 1601 and 1602 a frame at 48 kHz and 30000/1001.
pub fn samples_before(unit: u64, edit_rate: Ratio, sample_rate: u32) -> u64 {
    let (numer, denom) = (u128::from(edit_rate.numer), u128::from(edit_rate.denom));
    let samples = (u128::from(unit) * u128::from(sample_rate) * denom + numer / 2) / numer;
    samples.try_into().unwrap_or(u64::MAX)
}

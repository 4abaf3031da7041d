//! Removes the stuffed bits from a stream, so that its readers only have to shift.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use crate::cpu::simd::{VECTOR_BYTES, load, store};

/// The bytes behind an unstuffed stream that hold what a reader finds past its end.
pub const FILL_BYTES: usize = 12;
/// The room that the output needs beyond the length of the input.
pub const OUTPUT_MARGIN: usize = FILL_BYTES + 2 * VECTOR_BYTES;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    MagSgn,
    SigProp,
    Mel,
    /// VLC or MagRef.
    Backwards,
}

#[derive(Default)]
pub struct Unstuffer {
    /// The stream in reading order, from [`VECTOR_BYTES`] on, between the byte that it follows and its fill.
    staged: Vec<u8>,
}

impl Unstuffer {
    /// Writes the stream in reading order, lowest bit first, and returns its length in bits.
    pub fn run(&mut self, level: Level, stream: Stream, bytes: &[u8], out: &mut [u8]) -> usize {
        let room = VECTOR_BYTES + bytes.len() + OUTPUT_MARGIN;
        self.staged.resize(room.max(self.staged.len()), 0);
        dispatch!(level, simd => {
            stage(simd, stream, bytes, &mut self.staged);
            skip_stuffed_bits(simd, stream, &self.staged[VECTOR_BYTES - 1..], bytes.len(), out)
        })
    }
}

#[inline(always)]
fn stage<S: Simd>(simd: S, stream: Stream, bytes: &[u8], staged: &mut [u8]) {
    let (lanes, end) = (S::u8s::LEN, VECTOR_BYTES + bytes.len());
    staged[VECTOR_BYTES - 1] = if stream == Stream::Backwards { 0xFF } else { 0 };
    let own = &mut staged[VECTOR_BYTES..];
    if stream != Stream::Backwards {
        own[..bytes.len()].copy_from_slice(bytes);
    } else if let Some(last) = bytes.len().checked_sub(lanes) {
        for at in (0..bytes.len()).step_by(lanes).map(|at| at.min(last)) {
            store(load::<S, S::u8s>(simd, bytes, last - at).reverse(), own, at);
        }
    } else {
        own.iter_mut().zip(bytes.iter().rev()).for_each(|(to, from)| *to = *from);
    }
    if stream == Stream::Mel {
        for at in (0..bytes.len()).step_by(lanes) {
            store(load::<S, S::u8s>(simd, own, at).reverse_bits(), own, at);
        }
    }
    let fill = if matches!(stream, Stream::MagSgn | Stream::Mel) { 0xFF } else { 0 };
    staged[end..end + VECTOR_BYTES].fill(fill);
}

/// Copies at full width, and starts again at each stuffed bit. `staged` starts with the byte before the stream.
#[inline(always)]
fn skip_stuffed_bits<S: Simd>(simd: S, stream: Stream, staged: &[u8], length: usize, out: &mut [u8]) -> usize {
    // A copy can start up to two bytes before the search does.
    let step = S::u8s::LEN - 2;
    let stuffed_bit = if stream == Stream::Mel { 0 } else { 7 };
    let (mut searched, mut skipped, mut written, mut kept, mut kept_mask) = (0, 0, 0, 0, 0);
    while searched < length + FILL_BYTES {
        let (from, shift) = (1 + written + skipped / 8, (skipped % 8) as u32);
        let low: S::u64s = load::<S, S::u8s>(simd, staged, from).bitcast();
        let high: S::u64s = load::<S, S::u8s>(simd, staged, from + 1).bitcast();
        store((low >> shift | high << (8 - shift)).to_bytes(), out, written);
        out[written] = out[written] & !kept_mask | kept;

        let before: S::u8s = load(simd, staged, searched);
        let is_stuffed = match stream {
            Stream::Backwards => {
                before.simd_gt(0x8F) & (load::<S, S::u8s>(simd, staged, searched + 1) | 0x80).simd_eq(0xFF)
            }
            _ => before.simd_eq(0xFF),
        };
        let stuffed = searched + is_stuffed.to_bitmask().trailing_zeros() as usize;
        if stuffed < length.min(searched + step) {
            let bits = 8 * stuffed + stuffed_bit - skipped;
            (searched, skipped, written, kept_mask) = (stuffed + 1, skipped + 1, bits / 8, (1u8 << (bits % 8)) - 1);
            kept = out[written] & kept_mask;
        } else {
            searched += step;
            (written, kept, kept_mask) = ((8 * searched - skipped) / 8, 0, 0);
        }
    }
    8 * length - skipped
}

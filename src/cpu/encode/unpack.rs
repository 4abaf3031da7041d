//! From a row of any raw format to one component's level-shifted samples.
//!
//! A byte shuffle brings each sample's word to a lane, and a product and a shift cut its field out.

use fearless_simd::prelude::*;

use crate::codec::{Component, Format};
use crate::cpu::simd::{VECTOR_BYTES, load, store};
use crate::prefetch::prefetch;
use crate::task::pixels::Plane;

/// A patch's rows are too short for the hardware prefetcher.
const PREFETCH_ROWS: usize = 6;

pub struct Unpacker<'a> {
    plane: Plane<'a>,
    shuffle: [u8; VECTOR_BYTES],
    /// They move each field to the top of its word, which drops the stray bits above it.
    factors: [u16; VECTOR_BYTES / 2],
    /// Of a sample in memory.
    depth: u32,
    scale: i16,
    bytes_per_step: usize,
    samples_per_step: usize,
    first_byte: usize,
    /// Rows start at a whole group, so this many samples come before the first one wanted.
    pub lead: usize,
}

impl<'a> Unpacker<'a> {
    pub fn new<S: Simd>(_: S, format: &Format, component: &Component, plane: Plane<'a>, first_sample: usize) -> Self {
        let (group_samples, group_bytes) = (component.fields.len(), component.group_bytes);
        let groups = (S::u8s::LEN / group_bytes).min(S::u16s::LEN / group_samples);
        let depth = format.stored_depth(component);
        let (mut shuffle, mut factors) = ([0; VECTOR_BYTES], [0; VECTOR_BYTES / 2]);
        for lane in 0..groups * group_samples {
            let (first, shift) = component.locate(lane);
            let last = first + format.word_bytes() - 1;
            let (low, high) = if format.big_endian { (last, first) } else { (first, last) };
            (shuffle[2 * lane], shuffle[2 * lane + 1]) = (low as u8, high as u8);
            factors[lane] = 1 << (16 - depth - shift);
        }
        Unpacker {
            plane,
            shuffle,
            factors,
            depth,
            scale: format.scale(component) as i16,
            bytes_per_step: groups * group_bytes,
            samples_per_step: groups * group_samples,
            first_byte: first_sample / group_samples * group_bytes,
            lead: first_sample % group_samples,
        }
    }

    /// Writes the lead, `count` samples of row `y`, and up to a vector more.
    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, y: usize, count: usize, samples: &mut [i16]) {
        let Unpacker { plane: Plane { bytes, stride }, depth, bytes_per_step, samples_per_step, .. } = *self;
        let (shuffle, factors): (S::u8s, S::u16s) = (load(simd, &self.shuffle, 0), load(simd, &self.factors, 0));
        let end = self.lead + count;
        let (mut byte, mut at) = (y * stride + self.first_byte, 0);
        let ahead = bytes.as_ptr().wrapping_add(PREFETCH_ROWS * stride);
        prefetch(ahead.wrapping_add(byte));
        while at < end {
            prefetch(ahead.wrapping_add(byte + S::u8s::LEN - 1));
            let groups: S::u8s = match bytes.get(byte..byte + S::u8s::LEN) {
                Some(whole) => load(simd, whole, 0),
                None => load(simd, &padded(&bytes[byte..]), 0),
            };
            let fields = (groups.swizzle_dyn(shuffle).bitcast::<S::u16s>() * factors) >> (16 - depth);
            store((fields - (1u16 << (depth - 1))).bitcast::<S::i16s>(), samples, at);
            (byte, at) = (byte + bytes_per_step, at + samples_per_step);
        }
        if self.scale > 1 {
            // Scaling the unsigned sample and then shifting its level by the coded depth adds this much.
            let offset = (self.scale - 1) / 2;
            samples[..end].iter_mut().for_each(|sample| *sample = *sample * self.scale + offset);
        }
    }
}

#[cold]
fn padded(end_of_plane: &[u8]) -> [u8; VECTOR_BYTES] {
    let mut bytes = [0; VECTOR_BYTES];
    bytes[..end_of_plane.len()].copy_from_slice(end_of_plane);
    bytes
}

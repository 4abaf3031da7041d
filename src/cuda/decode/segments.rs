//! Describes one picture's code-blocks to the kernels, and chooses the bytes to upload and the width of each band.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice;

use super::abi::{Scales, Segments};
use super::layout::Layout;
use crate::codec::decode::{CodedBlock, CodedPicture, DecodePlan};
use crate::codec::transform::Wavelet;
use crate::cuda::UNIT;
use crate::task::decode::{Decoded, Picture};

/// The codestream is uploaded in pages of this size, without those that hold only levels that are left out.
pub const PAGE_BYTES: usize = 4096;
/// Magnitudes with this many bits, and half a step, fit an `i16`.
const NARROW_BITS: u8 = 14;

pub struct Described {
    pub input: Arc<Picture>,
    /// Stands for the codestream where segments had to be joined.
    joined: Option<Vec<u8>>,
    /// The parts of [`Described::bytes`] that go to the GPU, end to end. Each starts at a page.
    pub runs: Vec<Range<usize>>,
    segments: Vec<Segments>,
    scales: Vec<Scales>,
    pub refined_blocks: Vec<u32>,
    pub stream_bytes: u64,
    /// Those found in the packets.
    pub faults: u32,
}

/// The bits that a band's coefficients can have, in halves of a step.
#[derive(Clone, Copy)]
struct BandBits {
    lowest: u8,
    end: u8,
    step: Option<f32>,
}

fn pages_of(block: &CodedBlock) -> Range<usize> {
    let end = block.offset as usize + usize::from(block.cleanup_bytes) + usize::from(block.refinement_bytes);
    block.offset as usize / PAGE_BYTES..end.div_ceil(PAGE_BYTES)
}

impl Described {
    pub fn new(plan: &DecodePlan, layout: &Layout, input: &Arc<Picture>) -> Result<Described, Decoded> {
        let CodedPicture { bytes, blocks, faults } = input.read(plan)?;
        let is_reversible = plan.wavelet == Wavelet::Reversible;
        let mut is_needed = vec![false; bytes.len().div_ceil(PAGE_BYTES)];
        let mut bits = vec![[BandBits { lowest: u8::MAX, end: 0, step: None }; 4]; layout.ll_gains.len()];
        for (band, range) in &layout.bands {
            let mut own = bits.as_flattened()[*band];
            for block in blocks[range.clone()].iter().filter(|block| block.passes > 0) {
                let pages = pages_of(block);
                // Most segments touch one page or two, and a loop over them would be mispredicted.
                (is_needed[pages.start], is_needed[pages.end - 1]) = (true, true);
                if pages.len() > 2 {
                    is_needed[pages].fill(true);
                }
                let lowest = if is_reversible { 1 } else { block.lowest_plane - u8::from(block.passes > 1) };
                let end = block.lowest_plane + block.max_exponent;
                own = BandBits { lowest: own.lowest.min(lowest), end: own.end.max(end), step: Some(block.step) };
            }
            bits.as_flattened_mut()[*band] = own;
        }
        let scales: Vec<_> =
            bits.iter_mut().zip(&layout.ll_gains).map(|(bits, &gain)| level_scales(plan, bits, gain)).collect();
        let (runs, uploaded_before) = runs(&is_needed, bytes.len());

        let (mut segments, mut stream_units) = (Vec::with_capacity(blocks.len()), 0);
        for (band, range) in &layout.bands {
            let narrow = if band % 4 > 0 && scales[band / 4].is_narrow == 1 { Segments::NARROW } else { 0 };
            let dropped_bits = bits.as_flattened()[*band].lowest;
            segments.extend(blocks[range.clone()].iter().map(|block| {
                let own = Segments {
                    offset: uploaded_before[block.offset as usize / PAGE_BYTES] + block.offset % PAGE_BYTES as u32,
                    streams: stream_units,
                    cleanup_bytes: block.cleanup_bytes,
                    refinement_bytes: block.refinement_bytes,
                    flags: block.passes | (block.is_causal * Segments::CAUSAL) | narrow,
                    lowest_plane: block.lowest_plane,
                    max_exponent: block.max_exponent,
                    dropped_bits,
                };
                stream_units += if block.passes > 0 { own.stream_units() } else { 0 };
                own
            }));
        }
        Ok(Described {
            input: input.clone(),
            joined: if let Cow::Owned(joined) = bytes { Some(joined) } else { None },
            runs,
            segments,
            scales,
            refined_blocks: (0..).zip(&blocks).filter(|(_, block)| block.passes > 1).map(|(index, _)| index).collect(),
            stream_bytes: u64::from(stream_units) * UNIT,
            faults,
        })
    }

    /// Its segments, scales and refined blocks, as the kernels read them.
    pub fn tables(&self) -> [&[u8]; 3] {
        [cast_slice(&self.segments), cast_slice(&self.scales), cast_slice(&self.refined_blocks)]
    }

    pub fn bytes(&self) -> &[u8] {
        self.joined.as_deref().unwrap_or((*self.input.codestream).as_ref())
    }
}

/// Sets each band's `lowest` to the lowest bit that is stored.
fn level_scales(plan: &DecodePlan, bits: &mut [BandBits; 4], ll_gain: f32) -> Scales {
    let is_narrow = plan.levels > 0 && bits[1..].iter().all(|band| band.end.saturating_sub(band.lowest) <= NARROW_BITS);
    for (index, band) in bits.iter_mut().enumerate() {
        if index == 0 || !is_narrow || band.step.is_none() {
            band.lowest = u8::from(plan.wavelet == Wavelet::Reversible);
        }
    }
    // A band with no coded block is all zeros, or is the LL band that the level before writes.
    let of_bands = bits.map(|band| band.step.unwrap_or(ll_gain) * (1u32 << band.lowest) as f32);
    Scales { of_bands: if plan.levels == 0 { [of_bands[0]; 4] } else { of_bands }, is_narrow: is_narrow.into() }
}

/// The runs of needed pages among `bytes`, and for each page the needed bytes before it.
fn runs(is_needed: &[bool], bytes: usize) -> (Vec<Range<usize>>, Vec<u32>) {
    let (mut runs, mut before, mut total) = (Vec::<Range<usize>>::new(), Vec::with_capacity(is_needed.len()), 0);
    for (start, &is_needed) in (0..).step_by(PAGE_BYTES).zip(is_needed) {
        before.push(total as u32);
        let end = bytes.min(start + PAGE_BYTES);
        match runs.last_mut() {
            _ if !is_needed => continue,
            Some(last) if last.end == start => last.end = end,
            _ => runs.push(start..end),
        }
        total += PAGE_BYTES;
    }
    (runs, before)
}

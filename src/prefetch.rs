//! The cache hints that both back ends give. Only x86-64 is told anything.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};

const LINE_BYTES: usize = 64;

/// Asks for the cache line of an address, which may be any.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    hint::<false>(address);
}

/// As [`prefetch`], into the first-level cache.
#[inline(always)]
pub fn prefetch_near(address: *const u8) {
    hint::<true>(address);
}

#[inline(always)]
pub fn prefetch_all(bytes: &[u8]) {
    bytes.chunks(LINE_BYTES).for_each(|line| prefetch(line.as_ptr()));
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn hint<const NEAR: bool>(address: *const u8) {
    // SAFETY: every x86-64 has SSE, and a prefetch may name any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        if NEAR { _mm_prefetch::<_MM_HINT_T0>(address.cast()) } else { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    };
}

/// Prefetches one region and then another, a little at a time. A processor takes only so many misses at once, and stalls on a longer burst.
#[derive(Default)]
pub struct Prefetcher<'a>(pub [&'a [u8]; 2]);

impl Prefetcher<'_> {
    const CACHE_LINE: usize = 64;

    /// Asks for the next `bytes`, or for all that is left.
    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        let mut bytes = bytes.next_multiple_of(Self::CACHE_LINE);
        for region in &mut self.0 {
            let now;
            (now, *region) = region.split_at(bytes.min(region.len()));
            now.chunks(Self::CACHE_LINE).for_each(|line| prefetch(line.as_ptr()));
            bytes -= now.len();
        }
    }
}

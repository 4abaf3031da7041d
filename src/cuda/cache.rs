//! What staging tells the host's caches. Only x86-64 is told anything.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i, _MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm_stream_si128};

pub type Chunk = [u16; 8];

#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefetch(address: *const u8) {
    // SAFETY: every x86-64 has SSE, and a prefetch may name any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(address.cast())
    };
}

/// Writes past the cache, since the GPU reads slowly what lies in a core's own. Nothing may read the chunks while it lives.
pub struct StreamingWriter;

impl StreamingWriter {
    /// `to` is aligned to a chunk.
    #[inline(always)]
    pub fn write<const COUNT: usize>(&mut self, to: &mut [Chunk; COUNT], chunks: [Chunk; COUNT]) {
        #[cfg(not(target_arch = "x86_64"))]
        to.copy_from_slice(&chunks);
        #[cfg(target_arch = "x86_64")]
        for (to, chunk) in bytemuck::cast_slice_mut::<Chunk, __m128i>(to).iter_mut().zip(chunks) {
            // SAFETY: `to` is aligned and ours, and the fence comes before any other use of it.
            unsafe { _mm_stream_si128(to, bytemuck::cast(chunk)) };
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for StreamingWriter {
    fn drop(&mut self) {
        // SAFETY: every x86-64 has SSE.
        unsafe { _mm_sfence() };
    }
}

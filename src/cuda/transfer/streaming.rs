//! Non-temporal stores for staging, which on x86-64 bypass the host's caches.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

pub type Chunk = [u16; 8];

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

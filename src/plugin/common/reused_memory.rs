//! Pins upstream's own memory where it lies once it has come round often enough, so that the GPU reads it with no copy.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use gst::glib::{self, translate::IntoGlib};
use gst::prelude::*;

use super::pool::MAX_PINNED_BYTES;
use crate::cuda::{Gpu, Registered};
use crate::workers::lock;

/// Pinning and unpinning hold up the whole GPU, so memory that only repeats a few times must not cause them.
const USES_BEFORE_PINNING: usize = 16;
const MIN_BYTES: usize = 256 << 10;
/// The kinds of memory whose bytes stay at one address for as long as they live: GStreamer's and gstreamer-rs's.
const STABLE_TYPES: [&str; 2] = ["SystemMemory", "RustGlobalAllocatorMemory"];

#[derive(Default)]
pub struct ReusedMemory {
    pinned_bytes: Arc<AtomicUsize>,
}

/// Attached to a `GstMemory`, which drops it before it frees its bytes.
#[derive(Default)]
struct Usage {
    bytes_used: AtomicUsize,
    pinned: Mutex<Option<Counted>>,
}

struct Counted {
    _pages: Registered,
    bytes: usize,
    total: Arc<AtomicUsize>,
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

impl ReusedMemory {
    /// Counts a use of the buffer. Another thread does the pinning, and the memory is staged until then, or if it fails.
    pub fn count_use(&self, element: &gst::Element, gpu: &Arc<Gpu>, buffer: &gst::BufferRef) {
        for part in buffer.iter_memories() {
            let whole = part.parent().unwrap_or(part);
            let bytes = whole.maxsize();
            if !(MIN_BYTES..=MAX_PINNED_BYTES).contains(&bytes) || !STABLE_TYPES.iter().any(|&name| whole.is_type(name))
            {
                continue;
            }
            let used = usage(whole).bytes_used.fetch_add(part.size(), Relaxed);
            let is_due = (used + 1..=used + part.size()).contains(&(USES_BEFORE_PINNING * bytes));
            let Some(Ok(map)) = is_due.then(|| whole.map_readable()) else { continue };
            let start = map.as_ptr().expose_provenance() - whole.offset();
            // SAFETY: this takes a reference to a live memory, where `to_owned` would copy it.
            let whole = unsafe { gst::Memory::from_glib_none(whole.as_ptr()) };
            let (gpu, total) = (gpu.clone(), self.pinned_bytes.clone());
            element.call_async(move |_| {
                if total.load(Relaxed) + bytes > MAX_PINNED_BYTES {
                    return;
                }
                // SAFETY: the bytes stay where they are until the memory is freed, which first drops its `Usage`.
                if let Ok(pages) = unsafe { gpu.register(start, bytes) } {
                    total.fetch_add(bytes, Relaxed);
                    *lock(&usage(&whole).pinned) = Some(Counted { _pages: pages, bytes, total });
                }
            });
        }
    }
}

fn usage(memory: &gst::MemoryRef) -> &Usage {
    unsafe extern "C" fn free(usage: *mut c_void) {
        // SAFETY: it came from `Box::into_raw` below, and GStreamer calls this once.
        drop(unsafe { Box::from_raw(usage.cast::<Usage>()) });
    }
    /// Locked so that two channels behind a tee do not both attach one.
    static KEY: LazyLock<Mutex<glib::Quark>> = LazyLock::new(|| glib::Quark::from_str("htj2k-usage").into());
    let (key, object) = (lock(&KEY), memory.as_mut_ptr().cast());
    // SAFETY: only this function uses the key, and what it attaches lives as long as the memory.
    unsafe {
        let mut usage = gst::ffi::gst_mini_object_get_qdata(object, key.into_glib());
        if usage.is_null() {
            usage = Box::into_raw(Box::<Usage>::default()).cast();
            gst::ffi::gst_mini_object_set_qdata(object, key.into_glib(), usage, Some(free));
        }
        &*usage.cast()
    }
}

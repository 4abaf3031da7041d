//! Memory on the GPU, and host memory that the GPU can reach.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::driver::sys::{self, CUpointer_attribute::*};

use super::api::{self, check};
use super::{Gpu, Handle};
use crate::cuda::Result;
use crate::error::Error;

pub struct DeviceBuffer {
    handle: Handle,
    bytes: usize,
}

impl DeviceBuffer {
    pub fn new(gpu: &Arc<Gpu>, bytes: usize) -> Result<DeviceBuffer> {
        let what = format!("allocate {} MiB on the GPU", bytes.div_ceil(1 << 20));
        // SAFETY: the two functions belong together.
        let handle =
            unsafe { Handle::new(gpu, &what, |raw| api::cuMemAlloc_v2(raw, bytes.max(1)), api::cuMemFree_v2) }?;
        gpu.device_bytes.fetch_add(bytes, Relaxed);
        Ok(DeviceBuffer { handle, bytes })
    }

    pub fn address(&self) -> u64 {
        self.handle.raw as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The address of `bytes` at `offset`. Panics unless they lie inside the buffer.
    pub fn address_of(&self, offset: u64, bytes: usize) -> u64 {
        assert!(offset.saturating_add(bytes as u64) <= self.bytes as u64, "a range lies outside its device buffer");
        self.address() + offset
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        self.handle.gpu.device_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

/// Page-locked host memory. It keeps its context alive, and kernels reach it by its host address.
pub struct Pinned {
    gpu: Arc<Gpu>,
    memory: NonNull<[u8]>,
}

// SAFETY: it owns its bytes as a Box does, and any thread may free them.
unsafe impl Send for Pinned {}
// SAFETY: shared references only read.
unsafe impl Sync for Pinned {}

/// Someone else's memory, page-locked until this is dropped.
pub struct Registered {
    gpu: Arc<Gpu>,
    start: usize,
}

/// Set once memory was freed that a failed GPU could not unregister. Its address can come back with other pages.
static HAS_STALE_PAGES: AtomicBool = AtomicBool::new(false);

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: a context is current, and the range is registered. The driver waits for work that uses it.
        if !self.gpu.enter().is_ok_and(|_current| unsafe { api::cuMemHostUnregister(self.start) } == api::SUCCESS) {
            HAS_STALE_PAGES.store(true, Relaxed);
        }
    }
}

impl Gpu {
    /// Fails if any of the range is pinned already, or is read-only.
    ///
    /// # Safety
    /// The range stays mapped to the same pages until the result is dropped.
    pub unsafe fn register(self: &Arc<Self>, start: usize, bytes: usize) -> Result<Registered> {
        let _current = self.enter()?;
        // SAFETY: the caller's promise, and a context is current.
        let status = unsafe { api::cuMemHostRegister_v2(start, bytes, sys::CU_MEMHOSTREGISTER_PORTABLE) };
        check("pin upstream's memory", status).map(|()| Registered { gpu: self.clone(), start })
    }

    /// A shortage is the host's, so it is an [`Error::Resources`] and no fault of the GPU.
    pub fn alloc_pinned(self: &Arc<Self>, bytes: usize) -> Result<Pinned> {
        let (_current, mut start) = (self.enter()?, std::ptr::null_mut());
        // Not write-combined, which the host would read slowly.
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: a context is current.
        let status = unsafe { api::cuMemHostAlloc(&mut start, bytes.max(1), flags) };
        check(&format!("pin {} MiB of host memory", bytes.div_ceil(1 << 20)), status)
            .map_err(|error| if status == api::OUT_OF_MEMORY { Error::Resources(error.to_string()) } else { error })?;
        self.pinned_bytes.fetch_add(bytes, Relaxed);
        let start = NonNull::new(start).expect("a successful allocation is not null");
        Ok(Pinned { gpu: self.clone(), memory: NonNull::slice_from_raw_parts(start, bytes) })
    }

    /// The start of the pinned allocation that holds `bytes`, whoever made it, or `None` for pageable memory.
    pub(in crate::cuda) fn pinned_allocation(&self, bytes: *const [u8]) -> Result<Option<usize>> {
        let (_current, address) = (self.enter()?, bytes.addr());
        let (mut kind, mut start, mut size) = (0u32, 0usize, 0usize);
        let which =
            [CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE];
        let values: [*mut c_void; 3] = [(&raw mut kind).cast(), (&raw mut start).cast(), (&raw mut size).cast()];
        // SAFETY: each value has its attribute's type. For unknown memory the driver leaves or writes zeros.
        unsafe { api::cuPointerGetAttributes(3, which.as_ptr(), values.as_ptr(), address) };
        let is_host = kind == sys::CUmemorytype::CU_MEMORYTYPE_HOST as u32 && !HAS_STALE_PAGES.load(Relaxed);
        Ok((is_host && address + bytes.len() <= start + size).then_some(start))
    }
}

impl Pinned {
    pub(in crate::cuda) fn address(&self) -> u64 {
        self.memory.as_ptr().expose_provenance() as u64
    }
}

impl AsRef<[u8]> for Pinned {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the pages are ours until drop, and the system hands them over filled.
        unsafe { self.memory.as_ref() }
    }
}

impl AsMut<[u8]> for Pinned {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `as_ref`, and `self` is borrowed exclusively.
        unsafe { self.memory.as_mut() }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.gpu.pinned_bytes.fetch_sub(self.memory.len(), Relaxed);
        if let Ok(_current) = self.gpu.enter() {
            // SAFETY: the pointer came from cuMemHostAlloc, and the driver waits for work that uses it.
            unsafe { api::cuMemFreeHost(self.memory.as_ptr().cast()) };
        }
    }
}

//! Memory on the GPU, and host memory that the GPU can reach.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::driver::sys::{self, CUpointer_attribute::*};
use memmap2::{Advice, MmapMut, MmapRaw};

use super::api::{self, check};
use super::{Gpu, Handle};
use crate::cuda::Result;
use crate::error::Error;

const MIN_PAGE_BYTES: usize = 4096;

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

/// Page-locked host memory, which kernels can reach. It keeps its context alive.
pub struct Pinned {
    region: Arc<Region>,
    /// No other `Pinned` has any of it.
    range: Range<usize>,
}

/// Pages of our own, and their address on the GPU.
struct Region {
    registered: Registered,
    pages: Option<MmapRaw>,
    address: u64,
}

/// Host memory that is page-locked until this is dropped.
pub struct Registered {
    gpu: Arc<Gpu>,
    start: Option<usize>,
}

/// Set once memory was freed that a failed GPU could not unregister. Its address can come back with other pages.
static HAS_STALE_PAGES: AtomicBool = AtomicBool::new(false);

impl Registered {
    /// Returns whether the driver has let go of the memory, or was asked before.
    fn unregister(&mut self) -> bool {
        // SAFETY: a context is current, and the range is registered. The driver waits for work that uses it.
        let unregister =
            |start| self.gpu.enter().is_ok_and(|_current| unsafe { api::cuMemHostUnregister(start) } == api::SUCCESS);
        self.start.take().is_none_or(unregister)
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        if !self.unregister() {
            HAS_STALE_PAGES.store(true, Relaxed);
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let pages = self.pages.take();
        self.registered.gpu.pinned_bytes.fetch_sub(pages.as_ref().map_or(0, MmapRaw::len), Relaxed);
        if !self.registered.unregister() {
            std::mem::forget(pages);
        }
    }
}

impl Gpu {
    /// Fails if any of the range is pinned already, or is read-only. A shortage is the host's, so it is an
    /// [`Error::Resources`] and no fault of the GPU.
    ///
    /// # Safety
    /// The range stays mapped to the same pages until the result is dropped.
    pub unsafe fn register(self: &Arc<Self>, start: usize, bytes: usize) -> Result<Registered> {
        let (_current, flags) = (self.enter()?, sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP);
        // SAFETY: the caller's promise, and a context is current.
        let status = unsafe { api::cuMemHostRegister_v2(start, bytes, flags) };
        check(&format!("pin {} MiB of host memory", bytes.div_ceil(1 << 20)), status).map_err(|error| {
            if api::CANNOT_PIN.contains(&status) { Error::Resources(error.to_string()) } else { error }
        })?;
        Ok(Registered { gpu: self.clone(), start: Some(start) })
    }

    /// The driver holds up all launches while it allocates or pins. So the pages are ours, and are there before it sees
    /// them. With huge pages that cuts the stall from 37 ms to 3 ms for 88 MB.
    pub fn alloc_pinned(self: &Arc<Self>, bytes: usize) -> Result<Pinned> {
        let mut pages = MmapMut::map_anon(bytes.max(1))
            .map_err(|error| Error::Resources(format!("cannot map {bytes} bytes of host memory: {error}")))?;
        // A fork must not make them copy-on-write. Neither advice is needed for the memory to work.
        pages.advise(Advice::DontFork).and_then(|()| pages.advise(Advice::HugePage)).ok();
        pages.iter_mut().step_by(MIN_PAGE_BYTES).for_each(|byte| *byte = 1);
        let (pages, _current, mut address) = (MmapRaw::from(pages), self.enter()?, 0);
        let start = pages.as_ptr().expose_provenance();
        // SAFETY: the region unmaps the pages only once they are unregistered.
        let registered = unsafe { self.register(start, pages.len()) }?;
        // SAFETY: a context is current, and the address is registered.
        check("map pinned memory", unsafe { api::cuMemHostGetDevicePointer_v2(&mut address, start, 0) })?;
        self.pinned_bytes.fetch_add(pages.len(), Relaxed);
        Ok(Pinned { region: Arc::new(Region { registered, pages: Some(pages), address }), range: 0..bytes })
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
    /// Where kernels find it.
    pub(in crate::cuda) fn address(&self) -> u64 {
        self.region.address + self.range.start as u64
    }

    /// Cuts it into whole pieces of `bytes`. The memory is freed with the last of them.
    pub(in crate::cuda) fn split(self, bytes: usize) -> impl Iterator<Item = Pinned> {
        let starts = (0..self.range.len() / bytes).map(move |index| self.range.start + index * bytes);
        starts.map(move |start| Pinned { region: self.region.clone(), range: start..start + bytes })
    }

    fn bytes(&self) -> *mut [u8] {
        let pages = self.region.pages.as_ref().expect("they are held until drop");
        std::ptr::slice_from_raw_parts_mut(pages.as_mut_ptr().wrapping_add(self.range.start), self.range.len())
    }
}

impl AsRef<[u8]> for Pinned {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range is mapped and ours alone, and the system hands pages over filled.
        unsafe { &*self.bytes() }
    }
}

impl AsMut<[u8]> for Pinned {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `as_ref`, and `self` is borrowed exclusively.
        unsafe { &mut *self.bytes() }
    }
}

//! Memory on the GPU, and host memory that the GPU can reach.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use cudarc::driver::sys;

use super::{Current, Gpu, check};
use crate::engine::EncodeError;

pub struct DeviceBuffer {
    gpu: Arc<Gpu>,
    address: u64,
    bytes: usize,
}

impl DeviceBuffer {
    pub fn new(gpu: &Arc<Gpu>, bytes: usize) -> Result<DeviceBuffer, EncodeError> {
        let _current = gpu.enter()?;
        let mut address = 0;
        // SAFETY: a context is current.
        let status = unsafe { sys::cuMemAlloc_v2(&mut address, bytes.max(1)) };
        check(&format!("allocate {} MiB on the GPU", bytes.div_ceil(1 << 20)), status)?;
        Ok(DeviceBuffer { gpu: gpu.clone(), address, bytes })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // SAFETY: the address came from cuMemAlloc, and the driver waits for work that uses it.
        self.gpu.release(|| unsafe { sys::cuMemFree_v2(self.address) });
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

impl Gpu {
    pub fn alloc_pinned(self: &Arc<Self>, bytes: usize) -> Result<Pinned, EncodeError> {
        let _current = self.enter()?;
        let mut start = std::ptr::null_mut();
        // Not write-combined, which the host would read slowly.
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: a context is current.
        let status = unsafe { sys::cuMemHostAlloc(&mut start, bytes.max(1), flags) };
        check(&format!("pin {} MiB of host memory", bytes.div_ceil(1 << 20)), status)?;
        let start = NonNull::new(start.cast::<u8>()).expect("a successful allocation is not null");
        Ok(Pinned { gpu: self.clone(), memory: NonNull::slice_from_raw_parts(start, bytes) })
    }
}

/// What is known of bytes that lie in pinned memory, whoever made it. The GPU can copy straight from there.
#[derive(Clone, Copy)]
pub struct Pinning {
    /// The start of the allocation that holds them.
    pub allocation: u64,
    /// Where kernels find them, if they can. For memory that was registered it need not be the host's address.
    pub for_kernels: Option<u64>,
}

impl Current {
    pub fn pinning(&self, bytes: &[u8]) -> Option<Pinning> {
        let (mut kind, mut start, mut size, mut mapped) = (0u32, 0u64, 0usize, 0u64);
        let mut attributes = [
            sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        ];
        let mut values: [*mut c_void; 4] =
            [(&raw mut kind).cast(), (&raw mut start).cast(), (&raw mut size).cast(), (&raw mut mapped).cast()];
        let address = bytes.as_ptr() as u64;
        // SAFETY: each value has its attribute's type. For unknown memory the driver leaves or writes zeros.
        unsafe { sys::cuPointerGetAttributes(4, attributes.as_mut_ptr(), values.as_mut_ptr(), address) };
        let is_host = kind == sys::CUmemorytype::CU_MEMORYTYPE_HOST as u32;
        let pinning = Pinning { allocation: start, for_kernels: (mapped != 0).then_some(mapped) };
        (is_host && address + bytes.len() as u64 <= start + size as u64).then_some(pinning)
    }
}

impl Pinned {
    pub(in crate::cuda) fn address(&self) -> u64 {
        self.memory.addr().get() as u64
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
        // SAFETY: the pointer came from cuMemHostAlloc, and the driver waits for work that uses it.
        self.gpu.release(|| unsafe { sys::cuMemFreeHost(self.memory.as_ptr().cast()) });
    }
}

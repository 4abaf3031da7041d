//! A CUDA context: the device's primary one, or one borrowed from upstream.

use std::any::Any;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::CUdevice_attribute::{self, *};

use super::api::{self, check};
use super::fatal;
use crate::cuda::Result;
use crate::cuda::registry::Registry;

/// The PTX's version needs CUDA 12.0.
const MIN_DRIVER_VERSION: i32 = 12_000;
const MIN_CAPABILITY: (u32, u32) = (7, 5);

/// A context and its device. A process has one of these for each context.
pub struct Gpu {
    context: usize,
    name: String,
    pub(super) capability: (u32, u32),
    pub(in crate::cuda) multiprocessors: u32,
    pub(in crate::cuda) memory_bytes: u64,
    /// The sum of all live `DeviceBuffer`s, and that of all live `Pinned`s.
    pub(in crate::cuda) device_bytes: AtomicUsize,
    pub(in crate::cuda) pinned_bytes: AtomicUsize,
    is_hung: AtomicBool,
    /// Keeps the context alive.
    _owner: Box<dyn Any + Send + Sync>,
}

struct PrimaryContext(i32);

impl Drop for PrimaryContext {
    fn drop(&mut self) {
        // SAFETY: this balances the retain that made `self`.
        unsafe { api::cuDevicePrimaryCtxRelease_v2(self.0) };
    }
}

/// Makes a context the thread's current one, and restores the one before on drop.
pub(super) struct Current<'a>(PhantomData<*const &'a Gpu>);

impl Current<'_> {
    /// # Safety
    /// `context` is a live `CUcontext`, and stays so until the result is dropped.
    unsafe fn push(context: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        check("enter its context", unsafe { api::cuCtxPushCurrent_v2(context) })?;
        Ok(Current(PhantomData))
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread pushed a context.
        unsafe { api::cuCtxPopCurrent_v2(&mut 0) };
    }
}

impl Gpu {
    /// Opens the primary context of a device.
    pub fn open(device: u32) -> Result<Arc<Gpu>> {
        start_driver()?;
        let (mut count, mut handle, mut context) = (0, 0, 0);
        // SAFETY: the driver has started, and the retained context lives until its owner is dropped.
        unsafe {
            check("count the GPUs", api::cuDeviceGetCount(&mut count))?;
            if device >= count as u32 {
                let allowed = format!("this machine's GPUs are 0 to {}", count - 1);
                return Err(fatal(format!("cuda-device-id={device} names no GPU: {allowed}")));
            }
            check("find the GPU", api::cuDeviceGet(&mut handle, device as i32))?;
            check("open the GPU", api::cuDevicePrimaryCtxRetain(&mut context, handle))?;
            Gpu::borrow(context, Box::new(PrimaryContext(handle)))
        }
    }

    /// Works in someone else's context.
    ///
    /// # Safety
    /// `context` is a `CUcontext` that stays alive until `owner` is dropped.
    pub unsafe fn borrow(context: usize, owner: Box<dyn Any + Send + Sync>) -> Result<Arc<Gpu>> {
        static OPEN: Registry<Gpu> = Registry::new();
        start_driver()?;
        // SAFETY: the caller's promise.
        let gpu = unsafe { Gpu::describe(context, owner) }?;
        let gpu = OPEN.find_or_insert(|open| open.context == context, || Ok(gpu))?;
        gpu.enter()?;
        Ok(gpu)
    }

    /// # Safety
    /// As for [`Gpu::borrow`].
    unsafe fn describe(context: usize, owner: Box<dyn Any + Send + Sync>) -> Result<Gpu> {
        // SAFETY: `owner` outlives this function's use of the context.
        let _current = unsafe { Current::push(context) }?;
        let (mut device, mut name, mut memory_bytes) = (0, [0u8; 256], 0);
        // SAFETY: a context is current, and the name's length is that of its buffer.
        unsafe {
            check("find the context's GPU", api::cuCtxGetDevice(&mut device))?;
            check("size the GPU's memory", api::cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
            check("name the GPU", api::cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, device))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let attribute = |which: CUdevice_attribute| {
            let mut value = 0;
            // SAFETY: `device` came from the driver.
            let status = unsafe { api::cuDeviceGetAttribute(&mut value, which, device) };
            check("describe the GPU", status).map(|()| value as u32)
        };
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if (major, minor) < MIN_CAPABILITY {
            let (min_major, min_minor) = MIN_CAPABILITY;
            return Err(fatal(format!(
                "the GPU is too old: {name} has compute capability {major}.{minor}, \
                 and {min_major}.{min_minor} (Turing) or later is needed"
            )));
        }
        Ok(Gpu {
            context,
            name,
            capability: (major, minor),
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            memory_bytes: memory_bytes as u64,
            device_bytes: AtomicUsize::new(0),
            pinned_bytes: AtomicUsize::new(0),
            is_hung: AtomicBool::new(false),
            _owner: owner,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn check_not_hung(&self) -> Result<()> {
        if self.is_hung.load(Relaxed) { Err(fatal("the GPU has stopped answering".into())) } else { Ok(()) }
    }

    pub(super) fn enter(&self) -> Result<Current<'_>> {
        self.check_not_hung()?;
        // SAFETY: `self` keeps the context alive, and the result borrows it.
        unsafe { Current::push(self.context) }
    }

    /// From now on nothing enters the context, and nothing in it is freed: that would wait for ever,
    /// and the GPU may yet write to the memory.
    pub(super) fn mark_hung(self: &Arc<Self>) {
        if !self.is_hung.swap(true, Relaxed) {
            std::mem::forget(self.clone());
        }
    }
}

fn start_driver() -> Result<()> {
    if api::LIBRARY.is_none() {
        return Err(fatal("no NVIDIA driver is installed: libcuda.so.1 was not found".into()));
    }
    let mut version = 0;
    // SAFETY: this function needs no cuInit.
    check("tell its version", unsafe { api::cuDriverGetVersion(&mut version) })?;
    if version < MIN_DRIVER_VERSION {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(fatal(format!(
            "the NVIDIA driver is too old: it has CUDA {major}.{minor}, and 12.0 (driver 525) or later is needed"
        )));
    }
    // SAFETY: it may be called any number of times, and 0 is its only flag.
    check("start", unsafe { api::cuInit(0) })
}

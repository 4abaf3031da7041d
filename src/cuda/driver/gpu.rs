//! A CUDA context: the device's primary one, or one borrowed from upstream.

use std::any::Any;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::sys::{self, CUdevice_attribute};

use super::{check, lasting};
use crate::engine::EncodeError;

/// The PTX's version needs CUDA 12.0.
const OLDEST_DRIVER: i32 = 12_000;
const OLDEST_GPU: (u32, u32) = (7, 5);

pub struct Gpu {
    context: usize,
    ordinal: u32,
    name: String,
    capability: (u32, u32),
    multiprocessors: u32,
    memory_bytes: u64,
    is_hung: AtomicBool,
    /// Keeps the context alive.
    _owner: Box<dyn Any + Send + Sync>,
}

struct PrimaryContext(sys::CUdevice);

impl Drop for PrimaryContext {
    fn drop(&mut self) {
        // SAFETY: this balances the retain that made `self`.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.0) };
    }
}

/// While this lives, its context is the thread's current one. The one before comes back afterwards.
pub struct Current(PhantomData<*const ()>);

impl Current {
    /// # Safety
    /// `context` is a live `CUcontext`, and stays so until the result is dropped.
    unsafe fn push(context: usize) -> Result<Current, EncodeError> {
        // SAFETY: the caller's promise.
        check("enter its context", unsafe { sys::cuCtxPushCurrent_v2(context as sys::CUcontext) })?;
        Ok(Current(PhantomData))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this thread pushed a context, and the driver accepts a null destination.
        unsafe { sys::cuCtxPopCurrent_v2(std::ptr::null_mut()) };
    }
}

impl Gpu {
    /// Opens the primary context of a device.
    pub fn open(device: u32) -> Result<Arc<Gpu>, EncodeError> {
        start_driver()?;
        let (mut count, mut handle, mut context) = (0, 0, std::ptr::null_mut());
        // SAFETY: the driver has started, and each call writes only its first argument.
        unsafe {
            check("count the GPUs", sys::cuDeviceGetCount(&mut count))?;
            if device >= count as u32 {
                let allowed = format!("this machine's GPUs are 0 to {}", count - 1);
                return Err(lasting(format!("cuda-device-id={device} names no GPU: {allowed}")));
            }
            check("find the GPU", sys::cuDeviceGet(&mut handle, device as i32))?;
            check("open the GPU", sys::cuDevicePrimaryCtxRetain(&mut context, handle))?;
            Gpu::borrow(context as usize, Box::new(PrimaryContext(handle)))
        }
    }

    /// Works in someone else's context.
    ///
    /// # Safety
    /// `context` is a `CUcontext` that stays alive until `owner` is dropped.
    pub unsafe fn borrow(context: usize, owner: Box<dyn Any + Send + Sync>) -> Result<Arc<Gpu>, EncodeError> {
        start_driver()?;
        // SAFETY: `owner` outlives this function's use of the context.
        let _current = unsafe { Current::push(context) }?;
        let (mut device, mut name, mut memory_bytes) = (0, [0u8; 256], 0);
        // SAFETY: a context is current, and the name's length is that of its buffer.
        unsafe {
            check("find the context's GPU", sys::cuCtxGetDevice(&mut device))?;
            check("size the GPU's memory", sys::cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
            check("name the GPU", sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let attribute = |which: CUdevice_attribute| {
            let mut value = 0;
            // SAFETY: `device` came from the driver.
            check("describe the GPU", unsafe { sys::cuDeviceGetAttribute(&mut value, which, device) })
                .map(|()| value as u32)
        };
        let capability = (
            attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        if capability < OLDEST_GPU {
            let ((major, minor), (least_major, least_minor)) = (capability, OLDEST_GPU);
            return Err(lasting(format!(
                "the GPU is too old: {name} has compute capability {major}.{minor}, \
                 and {least_major}.{least_minor} (Turing) or later is needed"
            )));
        }
        let multiprocessors = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let (ordinal, is_hung) = (device as u32, AtomicBool::new(false));
        Ok(Arc::new(Gpu {
            context,
            ordinal,
            name,
            capability,
            multiprocessors,
            memory_bytes: memory_bytes as u64,
            is_hung,
            _owner: owner,
        }))
    }

    pub fn ordinal(&self) -> u32 {
        self.ordinal
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(in crate::cuda) fn context(&self) -> usize {
        self.context
    }

    pub(in crate::cuda) fn capability(&self) -> (u32, u32) {
        self.capability
    }

    pub(in crate::cuda) fn multiprocessors(&self) -> u32 {
        self.multiprocessors
    }

    pub(in crate::cuda) fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    pub(in crate::cuda) fn is_hung(&self) -> bool {
        self.is_hung.load(Ordering::Relaxed)
    }

    pub(in crate::cuda) fn enter(&self) -> Result<Current, EncodeError> {
        if self.is_hung() {
            return Err(lasting("the GPU has stopped answering".into()));
        }
        // SAFETY: `self` owns the context, and callers hold it for as long as the result.
        unsafe { Current::push(self.context) }
    }

    /// From now on nothing enters the context, and nothing in it is freed: that would wait for ever,
    /// and the GPU may yet write to the memory.
    pub(in crate::cuda) fn give_up(self: &Arc<Self>) {
        if !self.is_hung.swap(true, Ordering::Relaxed) {
            std::mem::forget(self.clone());
        }
    }

    /// Frees one of the context's objects. A failure here means that the context is lost, and the object with it.
    pub(super) fn release(&self, free: impl FnOnce() -> sys::CUresult) {
        if let Ok(_current) = self.enter() {
            free();
        }
    }
}

fn start_driver() -> Result<(), EncodeError> {
    // SAFETY: loading the driver runs only its own initialisers. Without it every other call panics.
    if !unsafe { sys::is_culib_present() } {
        return Err(lasting("no NVIDIA driver is installed: libcuda.so.1 was not found".into()));
    }
    let mut version = 0;
    // SAFETY: every driver has this function, and it needs no cuInit.
    check("tell its version", unsafe { sys::cuDriverGetVersion(&mut version) })?;
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(lasting(format!(
            "the NVIDIA driver is too old: it has CUDA {major}.{minor}, and 12.0 (driver 525) or later is needed"
        )));
    }
    // SAFETY: it may be called any number of times, and 0 is its only flag.
    check("start", unsafe { sys::cuInit(0) })
}

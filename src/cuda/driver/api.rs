//! The driver's entry points, loaded at run time, and their status codes.
//!
//! The types come from cudarc, but not the functions. Those return an enum of one CUDA version's codes, so a newer
//! driver's code would be undefined behaviour. They also prefer `libcuda.so`, which can be a toolkit's stub.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;

use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY2D, CUdevice_attribute, CUpointer_attribute};
use libloading::Library;

use crate::cuda::Result;
use crate::error::Error;

/// A `CUresult`.
pub type Status = u32;

pub const SUCCESS: Status = 0;
/// OUT_OF_MEMORY, OPERATING_SYSTEM and NOT_SUPPORTED.
pub const CANNOT_PIN: [Status; 3] = [2, 304, 801];
pub const NOT_READY: Status = 600;
const NOT_FOUND: Status = 500;

/// Whether the driver fails every call after this one until the process ends.
fn is_fatal(status: Status) -> bool {
    match status {
        // STUB_LIBRARY, NO_DEVICE and UNKNOWN.
        34 | 100 | 999 => true,
        // ECC_UNCORRECTABLE, NVLINK_UNCORRECTABLE, CONTAINED, MPS_CLIENT_TERMINATED and EXTERNAL_DEVICE.
        214 | 220 | 226 | 810 | 911 => true,
        // A kernel's faults, from ILLEGAL_ADDRESS to TENSOR_MEMORY_LEAK.
        700 | 702 | 710 | 714..=719 | 721 => true,
        _ => false,
    }
}

// SAFETY: loading the driver runs only its own initialisers.
pub static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.ok());

/// Each function has the safety contract that cuda.h gives it. Handles, which are pointers in C, are `usize`.
macro_rules! entry_points {
    ($(fn $name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        pub unsafe fn $name($($parameter: $type),*) -> Status {
            static FUNCTION: LazyLock<Option<unsafe extern "C" fn($($type),*) -> Status>> = LazyLock::new(|| {
                // SAFETY: the type is the one in cuda.h, and the library is never unloaded.
                unsafe { LIBRARY.as_ref()?.get(stringify!($name)).ok().map(|symbol| *symbol) }
            });
            // SAFETY: the caller keeps the function's contract.
            FUNCTION.map_or(NOT_FOUND, |function| unsafe { function($($parameter),*) })
        }
    )*};
}

entry_points! {
    fn cuInit(flags: u32);
    fn cuDriverGetVersion(version: &mut i32);
    fn cuGetErrorName(status: Status, text: &mut *const c_char);
    fn cuGetErrorString(status: Status, text: &mut *const c_char);
    fn cuDeviceGetCount(count: &mut i32);
    fn cuDeviceGet(device: &mut i32, ordinal: i32);
    fn cuDeviceGetName(name: *mut u8, length: i32, device: i32);
    fn cuDeviceGetAttribute(value: &mut i32, attribute: CUdevice_attribute, device: i32);
    fn cuDeviceTotalMem_v2(bytes: &mut usize, device: i32);
    fn cuDevicePrimaryCtxRetain(context: &mut usize, device: i32);
    fn cuDevicePrimaryCtxRelease_v2(device: i32);
    fn cuCtxPushCurrent_v2(context: usize);
    fn cuCtxPopCurrent_v2(context: &mut usize);
    fn cuCtxGetDevice(device: &mut i32);
    fn cuMemAlloc_v2(address: &mut usize, bytes: usize);
    fn cuMemFree_v2(address: usize);
    fn cuMemHostGetDevicePointer_v2(address: &mut u64, start: usize, flags: u32);
    fn cuMemHostRegister_v2(start: usize, bytes: usize, flags: u32);
    fn cuMemHostUnregister(start: usize);
    fn cuPointerGetAttributes(count: u32, which: *const CUpointer_attribute, values: *const *mut c_void, of: usize);
    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: usize);
    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: usize);
    fn cuMemcpy2DAsync_v2(copy: &CUDA_MEMCPY2D, stream: usize);
    fn cuLibraryLoadData(
        library: &mut usize, ptx: *const c_char, jit_options: usize, jit_values: usize, jit_count: u32,
        options: usize, values: usize, count: u32
    );
    fn cuLibraryGetModule(module: &mut usize, library: usize);
    fn cuModuleGetFunction(function: &mut usize, module: usize, name: *const c_char);
    fn cuLibraryUnload(library: usize);
    fn cuStreamCreate(stream: &mut usize, flags: u32);
    fn cuStreamQuery(stream: usize);
    fn cuStreamWaitEvent(stream: usize, event: usize, flags: u32);
    fn cuStreamDestroy_v2(stream: usize);
    fn cuEventCreate(event: &mut usize, flags: u32);
    fn cuEventRecord(event: usize, stream: usize);
    fn cuEventQuery(event: usize);
    fn cuEventElapsedTime(milliseconds: &mut f32, start: usize, end: usize);
    fn cuEventDestroy_v2(event: usize);
    fn cuLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, threads_x: u32, threads_y: u32, threads_z: u32, shared_bytes: u32,
        stream: usize, parameters: *mut *mut c_void, extra: *mut *mut c_void
    );
    fn cuGraphCreate(graph: &mut usize, flags: u32);
    fn cuGraphAddKernelNode_v2(
        node: &mut usize, graph: usize, after: *const usize, count: usize, launch: &CUDA_KERNEL_NODE_PARAMS
    );
    fn cuGraphAddEventRecordNode(node: &mut usize, graph: usize, after: *const usize, count: usize, event: usize);
    fn cuGraphInstantiateWithFlags(executable: &mut usize, graph: usize, flags: u64);
    fn cuGraphExecKernelNodeSetParams_v2(executable: usize, node: usize, launch: &CUDA_KERNEL_NODE_PARAMS);
    fn cuGraphLaunch(executable: usize, stream: usize);
    fn cuGraphExecDestroy(executable: usize);
    fn cuGraphDestroy(graph: usize);
}

/// Turns a status into a result. `what` completes "CUDA could not …".
pub fn check(what: &str, status: Status) -> Result<()> {
    if status == SUCCESS {
        return Ok(());
    }
    let text = |lookup: unsafe fn(Status, &mut *const c_char) -> Status| {
        let mut text = std::ptr::null();
        // SAFETY: a lookup that succeeds gives a static C string.
        unsafe { (lookup(status, &mut text) == SUCCESS).then(|| CStr::from_ptr(text).to_string_lossy()) }
    };
    let explanation = text(cuGetErrorString).unwrap_or("unknown error".into());
    let name = text(cuGetErrorName).unwrap_or(status.to_string().into());
    let cause = format!("CUDA could not {what}: {explanation} ({name})");
    Err(Error::Device { cause, recoverable: !is_fatal(status) })
}

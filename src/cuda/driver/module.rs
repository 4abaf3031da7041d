//! The kernels, compiled by the driver from the PTX that is built in.

use std::ffi::CString;
use std::sync::Arc;

use cudarc::driver::sys;

use super::{Gpu, check};
use crate::engine::EncodeError;

const TURING_PTX: &str = include_str!("../../../kernels/ptx/encode_75.ptx");
const HOPPER_PTX: &str = include_str!("../../../kernels/ptx/encode_90.ptx");

pub struct Module {
    gpu: Arc<Gpu>,
    handle: usize,
}

/// Valid for as long as its module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kernel(pub(super) usize);

impl Module {
    /// With `counts_cycles`, the kernels time the stages that they fuse: see kernels/common/stage_clock.cuh.
    pub fn load(gpu: &Arc<Gpu>, counts_cycles: bool) -> Result<Module, EncodeError> {
        let _current = gpu.enter()?;
        let ptx = if gpu.capability() >= (9, 0) { HOPPER_PTX } else { TURING_PTX };
        let ptx = if counts_cycles { ptx.replace("0; // profile-stages", "1; // profile-stages") } else { ptx.into() };
        let ptx = CString::new(ptx).expect("PTX is text");
        let mut handle = std::ptr::null_mut();
        // SAFETY: a context is current, and the image ends with a NUL.
        check("load the kernels", unsafe { sys::cuModuleLoadData(&mut handle, ptx.as_ptr().cast()) })?;
        Ok(Module { gpu: gpu.clone(), handle: handle as usize })
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel, EncodeError> {
        let _current = self.gpu.enter()?;
        let (mut function, symbol) = (std::ptr::null_mut(), CString::new(name).expect("a kernel's name is text"));
        // SAFETY: the module is loaded.
        let status = unsafe { sys::cuModuleGetFunction(&mut function, self.handle as sys::CUmodule, symbol.as_ptr()) };
        check(&format!("find the kernel {name}"), status)?;
        Ok(Kernel(function as usize))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the module is loaded, and the driver waits for its running kernels.
        self.gpu.release(|| unsafe { sys::cuModuleUnload(self.handle as sys::CUmodule) });
    }
}

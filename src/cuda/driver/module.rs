//! Kernels, compiled by the driver from PTX that is built in.

use std::ffi::CString;
use std::sync::Arc;

use super::api::{self, check};
use super::{Gpu, Handle};
use crate::cuda::Result;

/// One module's output from kernels/build.py.
pub struct Ptx {
    /// For Turing to Ada. `HTJ2K_PTX=turing` selects it on any GPU, so that tests can run it.
    pub turing: &'static str,
    pub hopper: &'static str,
}

pub struct Module(Handle);

/// Valid for as long as its module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kernel(pub(super) usize);

impl Module {
    /// With `counts_cycles`, the kernels time the stages that they fuse: see kernels/common/stage_clock.cuh.
    pub fn load(gpu: &Arc<Gpu>, ptx: &Ptx, counts_cycles: bool) -> Result<Module> {
        let is_turing = gpu.capability < (9, 0) || std::env::var("HTJ2K_PTX").is_ok_and(|name| name == "turing");
        let ptx = if is_turing { ptx.turing } else { ptx.hopper };
        let ptx = if counts_cycles { ptx.replace("0; // profile-stages", "1; // profile-stages") } else { ptx.into() };
        let ptx = CString::new(ptx).expect("PTX is text");
        // SAFETY: the two functions belong together, and the image ends with a NUL.
        unsafe {
            Handle::new(gpu, "load the kernels", |raw| api::cuModuleLoadData(raw, ptx.as_ptr()), api::cuModuleUnload)
        }
        .map(Module)
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let _current = self.0.gpu.enter()?;
        let (mut function, symbol) = (0, CString::new(name).expect("a kernel's name is text"));
        // SAFETY: the module is loaded.
        let status = unsafe { api::cuModuleGetFunction(&mut function, self.0.raw, symbol.as_ptr()) };
        check(&format!("find the kernel {name}"), status).map(|()| Kernel(function))
    }
}

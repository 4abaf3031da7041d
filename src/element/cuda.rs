//! Stands in for `crate::cuda` until that exists: `use crate::cuda;` in `mod.rs` then replaces this module.
#![allow(unsafe_code)]

use std::sync::Arc;

use crate::cpu::CpuBackend;
use crate::engine::EncodeError;

pub enum Gpu {}
pub type Pinned = Box<[u8]>;
pub struct CudaBackend;

impl CudaBackend {
    #[expect(clippy::new_ret_no_self)]
    pub fn new(gpu: Arc<Gpu>, _threads: usize) -> CpuBackend {
        match *gpu {}
    }
}

impl Gpu {
    pub fn open(_device: u32) -> Result<Arc<Gpu>, EncodeError> {
        Err(EncodeError::Device { cause: "this build has no CUDA back end".into(), recoverable: false })
    }

    pub unsafe fn borrow(_: usize, _: Box<dyn std::any::Any + Send + Sync>) -> Result<Arc<Gpu>, EncodeError> {
        Gpu::open(0)
    }

    pub fn alloc_pinned(self: &Arc<Self>, _bytes: usize) -> Result<Pinned, EncodeError> {
        match **self {}
    }
}

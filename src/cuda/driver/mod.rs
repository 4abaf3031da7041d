//! Owned handles to the CUDA driver's objects. All calls into the driver are made here.
//!
//! Copies are safe: they are checked against their buffers, and end before their borrows do. Launching a kernel is
//! unsafe, since its parameters hold addresses.

#![allow(unsafe_code)]

mod api;
mod gpu;
mod graph;
mod memory;
mod module;
mod stream;
mod wait;

use std::sync::Arc;

use api::Status;
pub use gpu::Gpu;
pub use graph::{Graph, Launch, Node, Shape};
pub use memory::{DeviceBuffer, Pinned, Registered};
pub use module::{Kernel, Module, Ptx};
pub use stream::{Event, HostRows, HostRowsMut, Queue, Stream};
pub use wait::Waiter;

use super::Result;
use crate::error::Error;

/// An object of a context, which is destroyed on drop.
struct Handle {
    gpu: Arc<Gpu>,
    raw: usize,
    destroy: unsafe fn(usize) -> Status,
}

impl Handle {
    /// Calls `create` with the context current.
    ///
    /// # Safety
    /// If `create` succeeds, it has written a new object that `destroy` frees.
    unsafe fn new(
        gpu: &Arc<Gpu>,
        what: &str,
        create: impl FnOnce(&mut usize) -> Status,
        destroy: unsafe fn(usize) -> Status,
    ) -> Result<Handle> {
        let (_current, mut raw) = (gpu.enter()?, 0);
        api::check(what, create(&mut raw))?;
        Ok(Handle { gpu: gpu.clone(), raw, destroy })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // A failure here means that the context is lost, and the object with it.
        if let Ok(_current) = self.gpu.enter() {
            // SAFETY: the object is live, and the driver frees it only once the work that uses it is done.
            unsafe { (self.destroy)(self.raw) };
        }
    }
}

fn fatal(cause: String) -> Error {
    Error::Device { cause, recoverable: false }
}

//! Owned handles to the CUDA driver's objects. All calls into the driver are made here.

#![allow(unsafe_code)]

mod gpu;
mod graph;
mod memory;
mod module;
mod stream;

pub use gpu::{Current, Gpu};
pub use graph::{Graph, Launch, Node, Shape};
pub use memory::{DeviceBuffer, Pinned, Pinning};
pub use module::{Kernel, Module};
pub use stream::{Event, HostRows, Stream};

use cudarc::driver::sys::CUresult;

use crate::engine::EncodeError;

/// `what` completes "CUDA could not …".
fn check(what: &str, status: CUresult) -> Result<(), EncodeError> {
    use CUresult::*;
    status.result().map_err(|error| {
        let explanation = error.error_string().map(|text| text.to_string_lossy()).unwrap_or_default();
        // After these the driver fails every call until the process ends.
        let is_lasting = matches!(
            status,
            CUDA_ERROR_ECC_UNCORRECTABLE
                | CUDA_ERROR_NVLINK_UNCORRECTABLE
                | CUDA_ERROR_ILLEGAL_ADDRESS
                | CUDA_ERROR_LAUNCH_TIMEOUT
                | CUDA_ERROR_ASSERT
                | CUDA_ERROR_HARDWARE_STACK_ERROR
                | CUDA_ERROR_ILLEGAL_INSTRUCTION
                | CUDA_ERROR_MISALIGNED_ADDRESS
                | CUDA_ERROR_INVALID_ADDRESS_SPACE
                | CUDA_ERROR_INVALID_PC
                | CUDA_ERROR_LAUNCH_FAILED
                | CUDA_ERROR_NO_DEVICE
                | CUDA_ERROR_UNKNOWN
        );
        EncodeError::Device {
            cause: format!("CUDA could not {what}: {explanation} ({status:?})"),
            recoverable: !is_lasting,
        }
    })
}

fn lasting(cause: String) -> EncodeError {
    EncodeError::Device { cause, recoverable: false }
}

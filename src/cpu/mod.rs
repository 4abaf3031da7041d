//! The CPU back end. docs/contributing/cpu.md has its design.
//!
//! The modules here know no direction. `encode` has all that only encoding needs.

mod backend;
mod buffers;
mod coefficient;
mod encode;
mod patches;
mod schedule;
mod simd;
mod stage_clock;
mod wavelet;

pub use backend::CpuBackend;
#[cfg(feature = "internals")]
pub use simd::InstructionSet;

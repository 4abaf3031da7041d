//! The CPU back end. docs/contributing/cpu.md has its design.
//!
//! The modules here know no direction. `encode` and `decode` have all that only one of them needs.

mod backend;
mod buffers;
mod coefficient;
mod decode;
mod encode;
mod patches;
mod schedule;
mod simd;
mod stage_clock;
mod wavelet;

pub use backend::CpuBackend;
#[cfg(feature = "internals")]
pub use simd::InstructionSet;

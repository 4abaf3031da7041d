//! What several elements share. docs/contributing/element.md says how the parts fit together.

mod backend;
pub mod base_class;
pub mod codec;
pub mod codestream_caps;
pub mod cuda_memory;
pub mod element;
pub mod factory;
pub mod failure;
pub mod flow;
pub mod logging;
pub mod maps;
mod output;
pub mod planes;
pub mod pool;
pub mod property;
pub mod raw_caps;
mod refusal;
mod reporter;
mod reports;
pub mod reused_memory;
pub mod settings;
pub mod stream;

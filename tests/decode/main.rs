//! The decoder: a plain reference that other decoders and the standard's files judge, and both back ends held to it.

mod backend;
mod checks;
#[path = "../common/mod.rs"]
mod common;
mod conformance;
mod cpu;
#[path = "../emulator/mod.rs"]
mod emulator;
mod gpu;
mod reference;
mod refined;
mod streams;
mod syntax;

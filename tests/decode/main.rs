//! The decoder: a plain reference that other decoders and the standard's files judge, and both back ends held to it.

mod backend;
mod checks;
#[path = "../common/mod.rs"]
mod common;
mod conformance;
mod cpu;
mod reference;
mod streams;
mod syntax;

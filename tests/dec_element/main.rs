//! `htj2kdec` and `htj2kparse` as their users meet them: through pads, properties and the bus.

mod autoplug;
#[path = "../common/mod.rs"]
mod common;
mod damage;
mod fields;
mod formats;
mod gpu;
mod parser;
#[path = "../element/rig.rs"]
mod rig;
mod streams;
mod timing;

//! The engine alone, over a back end that the tests steer.

mod batching;

#[path = "../common/mod.rs"]
mod common;
mod faults;
mod rig;

//! What the tests share. A test takes it in with `#[path = "../common/mod.rs"] mod common;`.
//!
//! Nothing here links to a decoder, so a test that decodes nothing runs on a machine without them.

// Each test binary uses only a part.
#![allow(dead_code)]

pub mod cases;
pub mod damage;
pub mod decode;
pub mod encode;
pub mod frame;
pub mod openjpeg;
pub mod picture;

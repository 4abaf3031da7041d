//! The `htj2k` command, the examples and the scripts in `pipelines/`, each run as a user runs it.

mod bench;
#[path = "../common/mod.rs"]
mod common;
mod decode;
mod examples;
mod exports;
mod failures;
mod link;
mod media;
mod process;
mod profiles;
mod recorder;
mod relay;
#[path = "../element/rig.rs"]
mod rig;
mod run;
mod setup;
mod streams;

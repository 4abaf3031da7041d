//! The RFC 9828 elements, the scripts that use them, and the presets.

#[path = "../common/mod.rs"]
mod common;
mod foreign;
mod hostile;
mod layout;
mod link;
mod loss;
mod presets;
mod session;
mod sockets;

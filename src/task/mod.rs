//! The work that the engine schedules and the back ends do: one [`Task`](crate::engine::Task) for each direction.

pub mod decode;
pub mod encode;
pub mod pixels;

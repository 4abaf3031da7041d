//! Where the engine's results go.

use std::ops::ControlFlow;

use super::failover::Notice;
use super::picture::Outcome;
use super::task::Task;

/// The engine's threads call it with no lock held.
pub trait Output<T: Task>: Send + Sync + 'static {
    /// What the caller keeps with each picture.
    type Tag: Send;

    /// Gets the pictures in order, one at a time, and may block. `Break` halts the engine.
    fn deliver(&self, tag: Self::Tag, outcome: Outcome<T>) -> ControlFlow<()>;

    fn notify(&self, notice: Notice);
}

//! The errors that every layer can return.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input cannot be read.
    #[error("{0}")]
    Input(String),
    /// The host is out of memory or threads.
    #[error("{0}")]
    Resources(String),
    /// The GPU is missing or has failed. The CPU can do the same work.
    #[error("{cause}")]
    Device {
        cause: String,
        /// Whether CUDA can work again in this process.
        recoverable: bool,
    },
}

/// A property, or a combination of properties and input, that is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{setting} is not allowed: {allowed}")]
pub struct SettingError {
    /// The properties at fault, with their values.
    pub setting: String,
    pub allowed: String,
}

impl SettingError {
    pub fn new(setting: impl Display, allowed: impl Display) -> SettingError {
        SettingError { setting: setting.to_string(), allowed: allowed.to_string() }
    }
}

/// Turns a panic into an error, so that the host's pipeline can still be shut down.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Resources(format!("a thread panicked: {}", text.unwrap_or("no message"))))
    })
}

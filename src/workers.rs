//! The worker threads that all encoders of a process share.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::engine::EncodeError;

/// One worker for each core. Not rayon's global pool, which belongs to the host program.
pub fn pool() -> Result<&'static ThreadPool, EncodeError> {
    static POOL: LazyLock<Result<ThreadPool, String>> = LazyLock::new(|| {
        let builder = ThreadPoolBuilder::new().thread_name(|index| format!("htj2k-work-{index}"));
        builder.build().map_err(|error| format!("cannot start worker threads: {error}"))
    });
    POOL.as_ref().map_err(|cause| EncodeError::Resources(cause.clone()))
}

/// For what stays whole through a panic. That reaches the slot's caller by itself, so poisoning has nothing to add.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! The worker threads that all elements of a process share.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::Error;

/// One worker for each core. Not rayon's global pool, which belongs to the host program.
///
/// A failure is not remembered, since a shortage of threads can pass.
pub fn pool() -> Result<&'static ThreadPool, Error> {
    static POOL: OnceLock<ThreadPool> = OnceLock::new();
    static STARTING: Mutex<()> = Mutex::new(());
    if let Some(pool) = POOL.get() {
        return Ok(pool);
    }
    let _starting = lock(&STARTING);
    if let Some(pool) = POOL.get() {
        return Ok(pool);
    }
    let builder = ThreadPoolBuilder::new().thread_name(|index| format!("htj2k-work-{index}"));
    let pool = builder.build().map_err(|error| Error::Resources(format!("cannot start worker threads: {error}")))?;
    Ok(POOL.get_or_init(|| pool))
}

/// Locks data that stays valid through a panic. The panic itself is reported as an error, so poisoning adds nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

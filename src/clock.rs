//! The clock behind timeouts and retries. Tests set it, so that they need not wait.
//!
//! Measurements do not use it: they read `Instant::now`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Follows the monotonic clock until a test sets it. Clones share their time.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    /// The time that was set, in nanoseconds since `ORIGIN`, or 0 while the clock runs.
    stopped_at: Arc<AtomicU64>,
}

impl Clock {
    /// The clock that the elements and the GPUs go by.
    pub fn global() -> &'static Clock {
        static GLOBAL: LazyLock<Clock> = LazyLock::new(Clock::default);
        &GLOBAL
    }

    pub fn now(&self) -> Instant {
        match self.stopped_at.load(Relaxed) {
            0 => Instant::now(),
            nanoseconds => *ORIGIN + Duration::from_nanos(nanoseconds),
        }
    }

    /// Moves the clock on by `time`, and stops it there.
    #[cfg(feature = "internals")]
    pub fn advance(&self, time: Duration) {
        let origin = *ORIGIN;
        self.stopped_at.store(((self.now() + time - origin).as_nanos() as u64).max(1), Relaxed);
    }

    /// Follows the monotonic clock again.
    #[cfg(feature = "internals")]
    pub fn reset(&self) {
        self.stopped_at.store(0, Relaxed);
    }
}

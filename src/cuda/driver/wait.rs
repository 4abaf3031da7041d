//! Waits for the GPU by polling, since the driver's own waits have no timeout.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Gpu, fatal};
use crate::clock::Clock;
use crate::cuda::Result;

/// Far longer than the largest batch takes on the slowest GPU, even behind other programs' work.
const TIMEOUT: Duration = Duration::from_secs(20);
/// How late a sleeping thread can wake.
const SLEEP_OVERSHOOT: Duration = Duration::from_micros(100);
/// Spinning this long for each batch costs a 60 fps stream 1.8% of a core.
const SPIN_BUDGET: Duration = Duration::from_micros(300);
/// No PCIe link is faster.
const MAX_LINK_BYTES_PER_SECOND: f64 = 60e9;
const MIN_SLEEP: Duration = Duration::from_micros(20);
const MAX_SLEEP: Duration = Duration::from_millis(2);

/// The waits of one batch. By default they sleep between polls.
#[derive(Default)]
pub struct Waiter {
    spin_left: Duration,
    /// The work cannot be done earlier.
    not_before: Option<Instant>,
    pub waited: Duration,
}

impl Waiter {
    /// Spins before it starts to sleep, which cuts latency where no other batch hides a late wake-up.
    pub fn spinning() -> Waiter {
        Waiter { spin_left: SPIN_BUDGET, ..Waiter::default() }
    }

    /// The next wait sleeps through a copy that began at `start`. A long copy ends the spinning, which gains little then.
    pub fn expect_copy(&mut self, start: Instant, bytes: usize) {
        let min_time = Duration::from_secs_f64(bytes as f64 / MAX_LINK_BYTES_PER_SECOND);
        self.not_before = Some(start + min_time);
        if min_time > SPIN_BUDGET {
            self.spin_left = Duration::ZERO;
        }
    }

    /// Returns the last time at which the work was not yet done, if there was one.
    pub fn until(&mut self, gpu: &Arc<Gpu>, is_done: impl Fn() -> Result<bool>) -> Result<Option<Instant>> {
        let (called, deadline) = (Instant::now(), Clock::global().now() + TIMEOUT);
        if let Some(not_before) = self.not_before.take() {
            std::thread::sleep(not_before.saturating_duration_since(called + SLEEP_OVERSHOOT));
        }
        let start = Instant::now();
        let (mut polled, mut last_busy) = (start, None);
        while !is_done()? {
            last_busy = Some(polled);
            gpu.check_not_hung()?;
            match called.elapsed() {
                _ if start.elapsed() < self.spin_left => std::hint::spin_loop(),
                waited if Clock::global().now() < deadline => {
                    std::thread::sleep((waited / 8).clamp(MIN_SLEEP, MAX_SLEEP))
                }
                _ => {
                    gpu.mark_hung();
                    return Err(fatal(format!("the GPU gave no answer within {} s", TIMEOUT.as_secs())));
                }
            }
            polled = Instant::now();
        }
        self.spin_left = self.spin_left.saturating_sub(start.elapsed());
        self.waited += called.elapsed();
        Ok(last_busy)
    }
}

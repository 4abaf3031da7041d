//! Waits for the GPU by polling, since the driver's own waits have no deadline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::driver::{Current, Gpu, Stream};
use crate::engine::EncodeError;

/// Far longer than the largest batch takes on the slowest GPU, even behind other programs' work.
const DEADLINE: Duration = Duration::from_secs(20);
const SLEEP_OVERSHOOT: Duration = Duration::from_micros(100);
/// A lone frame would feel the overshoot. Spinning this long for each
/// batch costs a 60 fps stream at most 1.2% of a core.
const SPIN_BUDGET: Duration = Duration::from_micros(200);
/// No PCIe link is faster, so a copy takes at least this long.
const FASTEST_LINK_BYTES_A_SECOND: f64 = 60e9;
const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

fn least_copy_time(bytes: u64) -> Duration {
    Duration::from_secs_f64(bytes as f64 / FASTEST_LINK_BYTES_A_SECOND)
}

/// All the waits of one batch.
pub struct Waiter<'a> {
    gpu: &'a Arc<Gpu>,
    spin_left: Duration,
    /// The work is not expected to be done earlier.
    not_before: Instant,
    pub waited: Duration,
    pub last_seen_unfinished: Option<Instant>,
}

impl<'a> Waiter<'a> {
    /// Spinning pays only for a batch that is `alone`: other batches hide a late wake-up.
    pub fn new(gpu: &'a Arc<Gpu>, alone: bool) -> Waiter<'a> {
        Waiter {
            gpu,
            spin_left: if alone { SPIN_BUDGET } else { Duration::ZERO },
            not_before: Instant::now(),
            waited: Duration::ZERO,
            last_seen_unfinished: None,
        }
    }

    /// The next wait sleeps through a copy that began at `start`. After a long one, a late wake-up matters too little to spin for.
    pub fn expect_copy(&mut self, start: Instant, bytes: u64) {
        let least_time = least_copy_time(bytes);
        self.not_before = start + least_time;
        if least_time > SPIN_BUDGET {
            self.spin_left = Duration::ZERO;
        }
    }

    /// The next wait sleeps until shortly before `end`.
    pub fn expect_end(&mut self, end: Instant) {
        self.not_before = self.not_before.max(end);
    }

    /// Several threads have just spent this long on the batch, so one more spinning for as long adds little.
    pub fn follow_staging(&mut self, staging: Duration) {
        if !self.spin_left.is_zero() {
            self.spin_left += staging;
        }
    }

    pub fn until_idle(&mut self, current: &Current, stream: &Stream) -> Result<(), EncodeError> {
        self.until(|| stream.is_idle(current)).map(drop)
    }

    /// Returns the last time at which it was not yet done, if there was one.
    pub fn until(&mut self, is_done: impl Fn() -> Result<bool, EncodeError>) -> Result<Option<Instant>, EncodeError> {
        let called = Instant::now();
        std::thread::sleep(self.not_before.saturating_duration_since(called + SLEEP_OVERSHOOT));
        let start = Instant::now();
        let (mut asked, mut last_refused) = (start, None);
        while !is_done()? {
            last_refused = Some(asked);
            match called.elapsed() {
                _ if start.elapsed() < self.spin_left => std::hint::spin_loop(),
                waited if waited < DEADLINE => std::thread::sleep((waited / 8).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)),
                _ => {
                    self.gpu.give_up();
                    let cause = format!("the GPU gave no answer within {} s", DEADLINE.as_secs());
                    return Err(EncodeError::Device { cause, recoverable: false });
                }
            }
            asked = Instant::now();
        }
        self.spin_left = self.spin_left.saturating_sub(start.elapsed());
        self.waited += called.elapsed();
        self.last_seen_unfinished = last_refused.or(self.last_seen_unfinished);
        Ok(last_refused)
    }
}

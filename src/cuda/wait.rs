//! Waits for a stream by polling, since the driver's own waits have no deadline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::driver::{Current, Gpu, Stream};
use crate::engine::EncodeError;

/// Far longer than the largest batch takes on the slowest GPU, even behind other programs' work.
const DEADLINE: Duration = Duration::from_secs(20);
/// A sleep overshoots by about 100 µs, which a lone frame would feel. Spinning this long for each
/// batch costs a 60 fps stream at most 2.4% of a core.
const SPIN_BUDGET: Duration = Duration::from_micros(400);
const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

/// All the waits of one batch.
pub struct Waiter<'a> {
    gpu: &'a Arc<Gpu>,
    spin_left: Duration,
    pub waited: Duration,
}

impl<'a> Waiter<'a> {
    /// Spinning pays only for a batch that is `alone`: other batches hide a late wake-up.
    pub fn new(gpu: &'a Arc<Gpu>, alone: bool) -> Waiter<'a> {
        Waiter { gpu, spin_left: if alone { SPIN_BUDGET } else { Duration::ZERO }, waited: Duration::ZERO }
    }

    /// Keeps the spinning for after a time before which the work cannot be done.
    pub fn sleep_until(&mut self, earliest_end: Instant) {
        let start = Instant::now();
        if earliest_end > start + 5 * SHORTEST_SLEEP {
            std::thread::sleep(earliest_end - start - 2 * SHORTEST_SLEEP);
            self.waited += start.elapsed();
        }
    }

    pub fn until_idle(&mut self, current: &Current, stream: &Stream) -> Result<(), EncodeError> {
        let start = Instant::now();
        while !stream.is_idle(current)? {
            match start.elapsed() {
                waited if waited < self.spin_left => std::hint::spin_loop(),
                waited if waited < DEADLINE => std::thread::sleep((waited / 8).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)),
                _ => {
                    self.gpu.give_up();
                    let cause = format!("the GPU gave no answer within {} s", DEADLINE.as_secs());
                    return Err(EncodeError::Device { cause, recoverable: false });
                }
            }
        }
        let waited = start.elapsed();
        self.spin_left = self.spin_left.saturating_sub(waited);
        self.waited += waited;
        Ok(())
    }
}

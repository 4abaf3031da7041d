//! How long a lone batch is likely to take, so that its thread can sleep through most of that.
//!
//! It goes by when the host last saw a batch unfinished. The GPU's own times would include the sleep wherever a
//! driver holds work back until it is asked, and each sleep would lengthen the next.

use std::time::Duration;

/// Past this, polls are so far apart that they cost little.
const LONGEST: Duration = Duration::from_millis(2);

/// For a slot's latest lone batches, the least time that each took after its launch.
#[derive(Default)]
pub struct Forecast([Duration; 8]);

impl Forecast {
    /// With `None` the batch was done at the first look, so the sleep may have been too long.
    pub fn note(&mut self, unfinished_after: Option<Duration>) {
        let took = unfinished_after.unwrap_or(self.time() * 7 / 8);
        self.0.rotate_right(1);
        self.0[0] = took.min(LONGEST);
    }

    /// The least of them, so that one slow batch delays no other.
    pub fn time(&self) -> Duration {
        self.0.into_iter().min().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn micros_after(runs: &[(usize, Option<u64>)]) -> u128 {
        let mut forecast = Forecast::default();
        for &(batches, micros) in runs {
            (0..batches).for_each(|_| forecast.note(micros.map(Duration::from_micros)));
        }
        forecast.time().as_micros()
    }

    #[test]
    fn falls_at_once_and_rises_only_after_a_run_of_slow_batches() {
        assert_eq!(micros_after(&[(7, Some(900))]), 0);
        assert_eq!(micros_after(&[(8, Some(300)), (1, Some(100))]), 100);
        assert_eq!(micros_after(&[(8, Some(300)), (7, Some(900))]), 300);
        assert_eq!(micros_after(&[(8, Some(300)), (8, Some(900))]), 900);
    }

    #[test]
    fn a_sleep_cannot_keep_itself_up() {
        assert_eq!(micros_after(&[(8, Some(800)), (1, None)]), 700);
        assert_eq!(micros_after(&[(8, Some(800)), (100, None)]), 0);
        assert_eq!(micros_after(&[(8, Some(5_000_000))]), 2000);
    }
}

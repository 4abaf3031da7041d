//! How long a lone batch is likely to take, so that its thread can sleep through most of that.

use std::time::Duration;

/// The times that a slot's latest lone batches took after their launch.
#[derive(Default)]
pub struct Forecast([Duration; 8]);

impl Forecast {
    pub fn note(&mut self, took: Duration) {
        self.0.rotate_right(1);
        self.0[0] = took;
    }

    /// The least of them, so that one slow batch delays no other.
    pub fn time(&self) -> Duration {
        self.0.into_iter().min().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(micros: &[u64]) -> u128 {
        let mut forecast = Forecast::default();
        micros.iter().for_each(|&took| forecast.note(Duration::from_micros(took)));
        forecast.time().as_micros()
    }

    #[test]
    fn falls_at_once_and_rises_only_after_a_run_of_slow_batches() {
        assert_eq!(after(&[900_000; 7]), 0);
        assert_eq!(after(&[[300; 8].as_slice(), &[100]].concat()), 100);
        assert_eq!(after(&[[300; 8].as_slice(), &[50_000; 7]].concat()), 300);
        assert_eq!(after(&[[300; 8], [500; 8]].concat()), 500);
    }
}

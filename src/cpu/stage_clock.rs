//! A worker's time, by stage.

use std::time::{Duration, Instant};

use crate::metrics::{Stage, StageTimes};

pub struct StageClock<'a> {
    last: Instant,
    profiling: bool,
    times: &'a mut StageTimes,
}

impl<'a> StageClock<'a> {
    pub fn start(profiling: bool, times: &'a mut StageTimes) -> Self {
        StageClock { last: Instant::now(), profiling, times }
    }

    /// Adds the time since the last lap to `stage`.
    pub fn lap(&mut self, stage: Stage) {
        let time = self.split();
        self.times[stage] += time;
    }

    /// The time since the last lap, which goes to no stage.
    pub fn split(&mut self) -> Duration {
        let now = Instant::now();
        now - std::mem::replace(&mut self.last, now)
    }

    /// A lap between fused stages. These are so frequent that only `profile-stages` takes them.
    #[inline(always)]
    pub fn profile(&mut self, stage: Stage) {
        if self.profiling {
            self.lap(stage);
        }
    }
}

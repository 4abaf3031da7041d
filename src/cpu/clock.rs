//! A worker's time, by stage.

use std::time::{Duration, Instant};

use crate::metrics::{Stage, StageTimes};

pub struct Clock<'a> {
    last: Instant,
    profiling: bool,
    times: &'a mut StageTimes,
}

impl<'a> Clock<'a> {
    pub fn start(profiling: bool, times: &'a mut StageTimes) -> Self {
        Clock { last: Instant::now(), profiling, times }
    }

    /// Gives the time since the last lap to `stage`.
    pub fn lap(&mut self, stage: Stage) {
        let time = self.split();
        self.times[stage] += time;
    }

    /// The time since the last lap, which goes to no stage.
    pub fn split(&mut self) -> Duration {
        let now = Instant::now();
        now - std::mem::replace(&mut self.last, now)
    }

    /// A lap inside a fused group, which is too frequent to take unless asked for.
    #[inline(always)]
    pub fn profile(&mut self, stage: Stage) {
        if self.profiling {
            self.lap(stage);
        }
    }
}

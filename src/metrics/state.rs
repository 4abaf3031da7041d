//! Whether a stream is healthy, in one word.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::frame::FrameReport;

/// What an operator must know first of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// No frame has left yet.
    #[default]
    Starting,
    Ok,
    /// For a second, no part of the picture has been above black.
    Black,
    /// For a second, the picture has not changed at all.
    Frozen,
    /// Frames have stopped coming.
    NoInput,
    /// Downstream has held a frame for a second.
    Blocked,
    Ended,
}

impl State {
    pub const ALL: [State; 7] =
        [State::Starting, State::Ok, State::Black, State::Frozen, State::NoInput, State::Blocked, State::Ended];

    pub fn name(self) -> &'static str {
        match self {
            State::Starting => "starting",
            State::Ok => "ok",
            State::Black => "black",
            State::Frozen => "frozen",
            State::NoInput => "no-input",
            State::Blocked => "blocked",
            State::Ended => "ended",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// How long a fault must last to become the state. Cuts through black and repeated frames are shorter.
pub(super) const FAULT_TIME: Duration = Duration::from_secs(1);
/// A picture is black if its `peak_level` is below this. It allows for a camera's offset with the lens covered.
const BLACK_LEVEL: f64 = 0.02;
/// The lossless wavelet rounds upwards, which lifts the lowest band of noisy 8-bit video.
const LOSSLESS_BLACK_LEVEL: f64 = 0.035;
/// What a frame counts for where nothing tells its duration.
const ASSUMED_DURATION: Duration = Duration::from_millis(40);

/// How long the pictures have been black, and how long unchanged, in media time.
#[derive(Default)]
pub(super) struct PictureWatch {
    black: Duration,
    unchanged: Duration,
}

impl PictureWatch {
    pub fn count(&mut self, frame: &FrameReport, duration: Duration) {
        // One long frame, as in a slide show, is no fault yet.
        let duration = if duration.is_zero() { ASSUMED_DURATION } else { duration.min(FAULT_TIME / 2) };
        let run = |so_far: Duration, goes_on: bool| if goes_on { so_far + duration } else { Duration::ZERO };
        let black_level = if frame.base_step == 0.0 { LOSSLESS_BLACK_LEVEL } else { BLACK_LEVEL };
        self.black = run(self.black, frame.peak_level < black_level);
        self.unchanged = run(self.unchanged, frame.picture_change == 0.0);
    }

    pub fn state(&self) -> State {
        match (self.black >= FAULT_TIME, self.unchanged >= FAULT_TIME) {
            (true, _) => State::Black,
            (_, true) => State::Frozen,
            _ => State::Ok,
        }
    }
}

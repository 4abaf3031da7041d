//! Carries downstream's flow errors back to upstream.
//!
//! A synchronous element returns downstream's answer for the same buffer. Here frames are pushed later and on another
//! thread, so the first error is kept until a `handle_frame` can return it.

use std::sync::Mutex;

use gst::{FlowError, FlowSuccess};

#[derive(Default)]
pub struct Refusal(Mutex<State>);

#[derive(Default)]
struct State {
    /// The error that upstream has yet to get.
    pending: Option<FlowError>,
    /// The error that upstream got last, until downstream takes a buffer again.
    returned: Option<FlowError>,
}

/// Whether upstream would have sent no more after this. With `NotLinked`, a `tee` or a demuxer carries on.
fn is_final(error: FlowError) -> bool {
    error != FlowError::NotLinked
}

impl Refusal {
    /// Records the result of a push.
    pub fn record(&self, result: Result<FlowSuccess, FlowError>) {
        let mut state = self.0.lock().unwrap();
        match result {
            Ok(_) => state.returned = None,
            Err(error) => state.pending = state.pending.filter(|&first| is_final(first)).or(Some(error)),
        }
    }

    /// Whether the frames in flight must be dropped, since upstream would never have sent them.
    pub fn stops_output(&self) -> bool {
        self.0.lock().unwrap().pending.is_some_and(is_final)
    }

    /// Takes the pending error, which the caller returns to upstream. A final one stays until the engine `is_drained`.
    pub fn take(&self, is_drained: bool) -> Result<FlowSuccess, FlowError> {
        let mut state = self.0.lock().unwrap();
        let Some(error) = state.pending.take_if(|&mut error| is_drained || !is_final(error)) else {
            return Ok(FlowSuccess::Ok);
        };
        state.returned = Some(error);
        Err(error)
    }

    /// Takes a failure that upstream has not heard of. After EOS it never will, so the caller must post it.
    pub fn take_unreported(&self) -> Option<FlowError> {
        let State { pending, returned } = std::mem::take(&mut *self.0.lock().unwrap());
        pending.filter(|&error| !matches!(error, FlowError::Eos | FlowError::Flushing) && Some(error) != returned)
    }

    /// Downstream's EOS holds only for the segment that it answered.
    pub fn start_segment(&self) {
        self.0.lock().unwrap().pending.take_if(|error| *error == FlowError::Eos);
    }

    pub fn clear(&self) {
        *self.0.lock().unwrap() = State::default();
    }
}

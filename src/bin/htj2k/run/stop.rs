//! Ending a stream early, with its files whole.

use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use gst::prelude::*;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Returns at once, though the event may wait for a source that is stuck.
pub fn end_stream(pipeline: &gst::Pipeline) {
    let pipeline = pipeline.clone();
    thread::spawn(move || pipeline.send_event(gst::event::Eos::new()));
}

/// A signal ends the stream, and the process too if that takes longer than `timeout`.
///
/// A second signal changes nothing: `timeout` and other wrappers send two for one.
pub fn on_signals(pipeline: &gst::Pipeline, timeout: Duration) -> Result<()> {
    let (mut signals, pipeline) = (Signals::new([SIGINT, SIGTERM])?, pipeline.clone());
    thread::spawn(move || {
        signals.forever().next();
        end_stream(&pipeline);
        thread::sleep(timeout);
        crate::complain(&anyhow!("not done {} s after the signal, so files may be cut short", timeout.as_secs()));
        // Exit handlers could wait for the threads that are stuck.
        signal_hook::low_level::exit(1);
    });
    Ok(())
}

//! The signals that ask the command to stop.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

static WAS_STOPPED: AtomicBool = AtomicBool::new(false);

/// Whether a signal has come, so that the end of a stream may not be that of its input.
pub fn was_stopped() -> bool {
    WAS_STOPPED.load(SeqCst)
}

/// The first signal calls `stop`, and ends the process if it is still running after `timeout`.
///
/// A second signal changes nothing: `timeout` and other wrappers send two for one.
pub fn on_stop(timeout: Duration, stop: impl FnOnce() + Send + 'static) -> Result<()> {
    // Under nohup, a hang-up stays ignored.
    let hang_up = Some(SIGHUP).filter(|&signal| !is_ignored(signal));
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hang_up))?;
    thread::spawn(move || {
        signals.forever().next();
        WAS_STOPPED.store(true, SeqCst);
        stop();
        thread::sleep(timeout);
        // Standard error may be blocked, so the exit does not depend on this line.
        thread::spawn(move || {
            let seconds = timeout.as_secs();
            crate::print_error(&anyhow!("not done {seconds} s after the signal, so files may be cut short"));
            exit();
        });
        thread::sleep(Duration::from_secs(5));
        exit();
    });
    Ok(())
}

/// Skips the exit handlers, which could wait for threads that are stuck.
fn exit() {
    signal_hook::low_level::exit(1);
}

fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

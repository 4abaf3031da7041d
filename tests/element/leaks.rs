//! What must not grow.

use gst::prelude::*;

use crate::rig::*;

/// Whether this process runs the named test alone. If not, it has run it in one that does.
pub fn is_alone_in_its_process(test: &str) -> bool {
    const MARK: &str = "HTJ2K_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.env(MARK, "1").args(["--exact", test, "--include-ignored", "--nocapture"]).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{said}");
    assert!(output.status.success() && said.contains("1 passed"));
    false
}

/// Threads, descriptors and resident KiB.
fn usage() -> [usize; 3] {
    let count = |folder| std::fs::read_dir(folder).unwrap().count();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    [count("/proc/self/task"), count("/proc/self/fd"), resident.trim_end_matches("kB").trim().parse().unwrap()]
}

/// `work` runs once to warm up, and then `times` more.
pub fn assert_flat(times: usize, mut work: impl FnMut()) {
    work();
    let before = usage();
    (0..times).for_each(|_| work());
    // A thread that has been joined can still be listed for a moment.
    let after = eventually("the threads end", || Some(usage()).filter(|after| after[0] <= before[0]));
    println!("threads, descriptors and KiB: {before:?}, then {after:?}");
    assert!(after[1] <= before[1] && after[2] <= before[2] + 4096);
}

pub fn start_and_stop_a_thousand_times(properties: &str) {
    let line = Line::new(&format!(
        "videotestsrc num-buffers=3 ! video/x-raw,width=32,height=32 ! htj2kenc {properties} ! fakesink"
    ));
    assert_flat(4, || {
        for _ in 0..250 {
            line.play();
            line.0.set_state(gst::State::Null).unwrap();
        }
    });
}

/// Nobody reads the bus.
pub fn encode_a_million_frames(properties: &str) {
    let picture = picture("I420", 32, 32, 1);
    let (rig, buffer, mut indices) = (Rig::new(properties, &caps_of(&picture, "")), buffer_of(&picture, 0), 0..);
    assert_flat(9, || {
        for index in indices.by_ref().take(100_000) {
            rig.push(stamped(buffer.copy(), index));
            rig.items.try_iter().for_each(drop);
        }
    });
    rig.finish();
    assert!(rig.stats().frame_count == 1_000_000 && rig.stats().messages_dropped > 990_000);
}

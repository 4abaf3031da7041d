//! Everything at once, in a seeded order; and what must not grow.

use std::collections::VecDeque;

use fastrand::Rng;
use gst::FlowError;
use gst::prelude::*;
use gsthtj2k::codec::Settings;

use crate::common::encode::on_cpu;
use crate::common::picture::Picture;
use crate::rig::*;

const QFACTORS: [f64; 3] = [0.0, 40.0, 90.0];

/// A picture, and its codestream at each of the qfactors.
struct Source {
    picture: Picture,
    coded: [Vec<u8>; 3],
}

/// A frame that has gone in, and has not been seen to come out.
struct Expected<'a> {
    index: u64,
    coded: &'a [u8],
    /// A flush, a stop or a refusal came while it could be in flight.
    may_be_lost: bool,
}

struct Stress<'a> {
    rig: Rig,
    rng: Rng,
    sources: &'a [Source],
    source: &'a Source,
    quality: usize,
    next: u64,
    expected: VecDeque<Expected<'a>>,
}

impl<'a> Stress<'a> {
    fn push(&mut self) -> Result<gst::FlowSuccess, FlowError> {
        let (index, source) = (self.next, self.source);
        self.next += 1;
        self.expected.push_back(Expected { index, coded: &source.coded[self.quality], may_be_lost: false });
        self.rig.src.push(buffer_of(&source.picture, index))
    }

    fn push_some(&mut self) {
        for _ in 0..self.rng.usize(1..12) {
            self.push().unwrap();
        }
    }

    fn write_off(&mut self) {
        self.expected.iter_mut().for_each(|expected| expected.may_be_lost = true);
    }

    fn check_output(&mut self) {
        for item in self.rig.items.try_iter() {
            let Item::Buffer(buffer) = item else { continue };
            let index = buffer.pts().unwrap() / FRAME;
            while self.expected.front().is_some_and(|expected| expected.may_be_lost && expected.index < index) {
                self.expected.pop_front();
            }
            let expected = self.expected.pop_front().expect("a frame came twice");
            assert_eq!(index, expected.index);
            assert!(bytes_of(&buffer) == expected.coded, "frame {index} differs");
        }
    }

    fn check_drained(&mut self) {
        self.check_output();
        assert!(self.expected.drain(..).all(|expected| expected.may_be_lost), "a frame is lost");
    }

    fn restart(&mut self) {
        self.rig.stop();
        self.rig.element.set_property("pipeline-depth", self.rng.u32(1..=8));
        self.rig.element.set_property("inflight-tiles", self.rng.u32(0..20) / 10 * self.rng.u32(1..9));
        self.rig.start(&caps_of(&self.source.picture, ""));
    }

    /// Another thread interrupts, as an application does, while this one pushes.
    fn interrupt(&mut self, interruption: impl FnOnce(&gst::Element, &gst::Pad) + Send) {
        let (element, src, pause) = (self.rig.element.clone(), self.rig.src.clone(), self.rng.u64(0..3000));
        std::thread::scope(|scope| {
            scope.spawn(move || {
                std::thread::sleep(std::time::Duration::from_micros(pause));
                interruption(&element, &src);
            });
            while self.push().is_ok() {}
        });
        self.write_off();
    }

    fn step(&mut self) {
        self.push_some();
        match self.rng.u8(0..11) {
            0 => {
                self.source = &self.sources[self.rng.usize(..self.sources.len())];
                self.rig.set_caps(&caps_of(&self.source.picture, ""));
            }
            1 => {
                self.quality = self.rng.usize(..QFACTORS.len());
                self.rig.element.set_property("qfactor", QFACTORS[self.quality]);
                self.rig.element.set_property("post-messages", self.rng.bool());
            }
            2 => {
                self.rig.src.push_event(gst::event::Gap::new(FRAME * self.next, FRAME));
                self.check_drained();
            }
            3 => {
                self.rig.src.push_event(gst::event::Eos::new());
                self.check_drained();
                self.rig.flush();
            }
            4 | 5 => {
                self.rig.steer(|manner| manner.blocks = self.rng.bool());
                self.interrupt(|_, src| assert!(src.push_event(gst::event::FlushStart::new())));
                self.rig.steer(|manner| manner.blocks = false);
                self.rig.flush();
            }
            6 => {
                self.interrupt(|element, _| assert!(element.set_state(gst::State::Ready).is_ok()));
                self.restart();
            }
            7 => {
                self.rig.element.set_state(gst::State::Paused).unwrap();
                self.push_some();
                self.rig.element.set_state(gst::State::Playing).unwrap();
            }
            8 => {
                self.rig.steer(|manner| manner.refuses = Some(FlowError::Error));
                while self.push().is_ok() {}
                self.write_off();
                self.rig.flush();
                self.rig.steer(|manner| manner.refuses = None);
            }
            9 => {
                let pad = self.rig.sink.peer().unwrap();
                pad.unlink(&self.rig.sink).unwrap();
                self.write_off();
                pad.link(&self.rig.sink).unwrap();
                self.rig.src.peer_query(&mut gst::query::Drain::new());
                // This frame can be told of one that found no link, but is encoded all the same.
                self.push().ok();
            }
            _ => self.check_output(),
        }
    }
}

pub fn stress(properties: &str, seeds: std::ops::Range<u64>, steps: usize) {
    let settings = Settings { tile_width: 32, tile_height: 16, ..Settings::default() };
    let sources =
        [("I420", 64, 48), ("RGBA", 31, 9), ("v210", 48, 32), ("GRAY16_LE", 5, 40)].map(|(format, width, height)| {
            let picture = picture(format, width, height, 1);
            Source { coded: QFACTORS.map(|qfactor| on_cpu(&picture, &settings, qfactor)), picture }
        });
    for seed in seeds {
        let properties =
            format!("{properties} tile-width=32 tile-height=16 stats-interval=3 pipeline-depth={}", seed % 8 + 1);
        let (rig, rng) = (Rig::new(&properties, &caps_of(&sources[0].picture, "")), Rng::with_seed(seed));
        let mut stress =
            Stress { rig, rng, sources: &sources, source: &sources[0], quality: 0, next: 0, expected: VecDeque::new() };
        (0..steps).for_each(|_| stress.step());
        stress.rig.src.push_event(gst::event::Eos::new());
        stress.check_drained();
        assert_eq!(stress.rig.texts(gst::MessageType::Error), [""; 0], "seed {seed}");
    }
}

#[test]
fn a_seeded_mix_of_events_loses_and_repeats_nothing() {
    stress("", 0..8, 40);
}

#[test]
#[ignore = "takes minutes"]
fn soak_of_seeded_mixes() {
    stress("", 8..200, 100);
}

#[test]
fn many_encoders_start_and_stop_at_once() {
    std::thread::scope(|scope| {
        (0..8).for_each(|seed| drop(scope.spawn(move || stress("", 1000 + seed..1001 + seed, 8))))
    });
}

#[test]
fn a_thousand_held_buffers_stall_nothing_and_outlive_the_element() {
    let pictures: Vec<_> = (0..3).map(|seed| picture("I420", 32, 32, seed)).collect();
    let rig = Rig::new("", &caps_of(&pictures[0], ""));
    (0..1000).for_each(|index| rig.push(buffer_of(&pictures[index % 3], index as u64)));
    let (buffers, element) = (rig.finish(), rig.element.downgrade());
    rig.stop();
    rig.bus.set_flushing(true);
    drop(rig);
    assert!(element.upgrade().is_none(), "something still refers to the element");
    let expected = pictures.iter().map(|picture| on_cpu(picture, &Settings::default(), 0.0));
    assert!(buffers.iter().map(|buffer| bytes_of(buffer)).eq(expected.cycle().take(1000)));
}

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

#[test]
fn a_thousand_starts_and_stops_leave_the_process_flat() {
    if is_alone_in_its_process("life_cycle::a_thousand_starts_and_stops_leave_the_process_flat") {
        start_and_stop_a_thousand_times("backend=cpu");
    }
}

#[test]
#[ignore = "takes minutes"]
fn soak_of_a_million_frames_leaves_the_process_flat() {
    if is_alone_in_its_process("life_cycle::soak_of_a_million_frames_leaves_the_process_flat") {
        encode_a_million_frames("backend=cpu");
    }
}

//! Everything at once, in a seeded order, with each frame accounted for.

use std::collections::VecDeque;

use fastrand::Rng;
use gst::FlowError;
use gst::prelude::*;
use gsthtj2k::codec::encode::Settings;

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

pub fn stress_at_once(properties: &str, encoders: u64) {
    std::thread::scope(|scope| {
        for seed in 1000..1000 + encoders {
            scope.spawn(move || stress(properties, seed..seed + 1, 8));
        }
    });
}

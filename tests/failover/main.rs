//! `htj2kenc` and `htj2kdec` on the emulated GPU, which can fail any call.

#[path = "../common/mod.rs"]
mod common;
mod decoder;
#[path = "../emulator/mod.rs"]
mod emulator;
mod faults;
#[path = "../element/leaks.rs"]
#[allow(dead_code, reason = "the soaks are too long for the emulator")]
mod leaks;
mod old_gstreamer;
mod resources;
#[path = "../element/rig.rs"]
mod rig;
#[path = "../dec_element/streams.rs"]
#[allow(dead_code, reason = "these tests use only a part")]
mod streams;
#[path = "../element/stress.rs"]
mod stress;

use common::encode::on_cpu;
use common::picture::Picture;
use gst::prelude::*;
use gsthtj2k::codec::encode::Settings;
use rig::*;

/// Few levels, since every launch takes the emulator long.
const PROPERTIES: &str = "levels=1 qfactor=80";

struct Clip {
    pictures: Vec<Picture>,
    coded: Vec<Vec<u8>>,
}

impl Clip {
    fn new(frames: u64) -> Clip {
        let pictures: Vec<_> = (0..frames).map(|seed| picture("GRAY8", 24, 16, seed)).collect();
        let settings = Settings { levels: Some(1), ..Settings::default() };
        Clip { coded: pictures.iter().map(|picture| on_cpu(picture, &settings, 80.0)).collect(), pictures }
    }

    fn rig(&self, properties: &str) -> Rig {
        Rig::new(&format!("{PROPERTIES} {properties}"), &caps_of(&self.pictures[0], ""))
    }

    /// Pushes the frames until one is refused, and gives what has come out by EOS.
    fn play(&self, rig: &Rig) -> Vec<Vec<u8>> {
        self.pictures.iter().zip(0..).find(|(picture, index)| rig.src.push(buffer_of(picture, *index)).is_err());
        rig.finish().iter().map(|buffer| bytes_of(buffer)).collect()
    }
}

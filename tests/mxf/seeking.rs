//! A seek gives the very frame, whether the file has an index of all of it, of some or of none.

use std::path::Path;
use std::process::Command;

use gst::prelude::*;
use gst::{ClockTime, SeekFlags};
use gst_app::AppSink;

use crate::common::decode::peer;
use crate::feed::{Scratch, at, bytes, encoded, feeding, joined, noise, play};
use crate::files::{assert_silent, contents, mux, pictures, pts, saved};
use crate::rig::{FRAME, Line};

/// Three partitions' worth.
const FRAMES: u64 = 620;
const UNIT_BYTES: usize = 4 * 1920;

pub fn long_clip() -> (Vec<gst::Sample>, Vec<gst::Sample>) {
    let few = encoded(13, "format=I420,width=32,height=16,framerate=25/1");
    let frames = (0..FRAMES).map(|index| at(&few[index as usize % few.len()], FRAME * index));
    (frames.collect(), noise(FRAMES, ClockTime::ZERO))
}

pub struct Player(pub Line);

impl Player {
    /// Has a sink for each of `pads`, named after it.
    pub fn new(path: &Path, pads: &[&str]) -> Player {
        let sinks =
            String::from_iter(pads.iter().map(|pad| format!(" demux.{pad} ! queue ! appsink name={pad} sync=false")));
        let line = Line::new(&format!("filesrc location={} ! htj2kmxfdemux name=demux{sinks}", path.display()));
        line.0.set_state(gst::State::Paused).unwrap();
        line.0.state(None).0.unwrap();
        Player(line)
    }

    pub fn sink(&self, pad: &str) -> AppSink {
        self.0.named(pad).downcast().unwrap()
    }

    pub fn seek(&self, flags: SeekFlags, time: ClockTime) {
        self.0.0.seek_simple(SeekFlags::FLUSH | flags, time).unwrap();
        self.0.0.state(None).0.unwrap();
    }

    pub fn first(&self, pad: &str) -> gst::Sample {
        self.sink(pad).pull_preroll().unwrap()
    }
}

#[test]
fn a_seek_gives_the_frame_and_its_sound() {
    let (frames, sound) = long_clip();
    let (whole, old, all_sound) = (mux(&[&frames, &sound]), Scratch::new("old.mxf"), joined(&sound));
    let file = std::fs::read(&whole.path).unwrap();
    let cut = saved(&file[..pictures(&file)[600].value.start + 9]);
    let tail = format!("mxfmux name=old ! filesink location={} ", old.path.display());
    assert_silent(&play(crate::foreign::feeding_mxfmux(&tail, &frames, &sound)));
    let streamed = saved(&joined(
        &crate::feed::collect(&feeding("htj2kmxfmux name=mux ! identity ! fakesink name=out0", &[&frames, &sound]))[0],
    ));

    for (file, count) in [(whole, FRAMES), (cut, 600), (old, FRAMES), (streamed, FRAMES)] {
        let player = Player::new(&file.path, &["video", "audio_0"]);
        assert_eq!(player.0.0.query_duration(), Some(FRAME * count));
        for index in [count - 1, 0, 249, 250, 251, 17, 499, 500, 555] {
            player.seek(SeekFlags::ACCURATE, FRAME * index + ClockTime::from_mseconds(index % 40));
            let (picture, samples) = (player.first("video"), player.first("audio_0"));
            assert_eq!((pts(&picture), pts(&samples)), (FRAME * index, FRAME * index));
            assert!(bytes(&picture) == bytes(&frames[index as usize]), "frame {index} of {count}");
            assert!(bytes(&samples) == all_sound[index as usize * UNIT_BYTES..][..UNIT_BYTES]);
        }
    }
}

#[test]
fn a_seek_snaps_stops_and_passes_the_end() {
    let frames = encoded(9, "format=I420,width=32,height=16,framerate=30000/1001");
    let file = mux(&[&frames]);
    let (player, between) = (Player::new(&file.path, &["video"]), ClockTime::from_mseconds(110));
    for (flags, index) in [(SeekFlags::KEY_UNIT, 3), (SeekFlags::KEY_UNIT | SeekFlags::SNAP_AFTER, 4)] {
        player.seek(flags, between);
        let first = player.first("video");
        assert_eq!((bytes(&first), crate::read::running_time(&first)), (bytes(&frames[index]), ClockTime::ZERO));
    }
    player.seek(SeekFlags::empty(), ClockTime::from_seconds(1_000_000));
    assert!(player.sink("video").pull_preroll().is_err());

    let set = gst::SeekType::Set;
    assert!(player.0.0.seek(-1.0, SeekFlags::FLUSH, set, ClockTime::ZERO, set, between).is_err());
    player.0.0.seek(1.0, SeekFlags::FLUSH, set, pts(&frames[2]), set, pts(&frames[5])).unwrap();
    player.0.0.set_state(gst::State::Playing).unwrap();
    let sink = player.sink("video");
    assert_eq!(contents(&Vec::from_iter(std::iter::from_fn(|| sink.pull_sample().ok()))), contents(&frames[2..5]));
}

/// A program that `.ci/judges` has installed.
pub fn judge(program: &str) -> Command {
    let folder = std::env::var_os("HTJ2K_JUDGES_BIN").expect("HTJ2K_JUDGES_BIN names the folder of imferno and bmx");
    Command::new(Path::new(&folder).join(program))
}

/// The frame that bmx finds by the file's index.
pub fn frame_by_bmx(path: &Path, index: u64) -> Vec<u8> {
    const SCRIPT: &str = "import sys, mxfuse
with open(sys.argv[1], 'rb') as file, mxfuse.open_mxf(file) as clip:
    clip.select(track for track in clip.tracks if track.kind is mxfuse.TrackKind.PICTURE)
    clip.seek(int(sys.argv[2]))
    sys.stdout.buffer.write(next(iter(clip.read(count=1))).frames[0].data)";
    output(judge("python").args(["-c", SCRIPT]).arg(path).arg(index.to_string()))
}

#[track_caller]
pub fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

#[test]
#[ignore = "needs current ffmpeg, and bmx"]
fn the_peers_seek_by_the_index_and_read_a_cut_file() {
    let (frames, sound) = long_clip();
    let file = mux(&[&frames, &sound]);
    for index in [250, 619] {
        assert_eq!(frame_by_bmx(&file.path, index), bytes(&frames[index as usize]));
        let mut ffmpeg = peer("ffmpeg");
        ffmpeg.args(["-ss", &(index as f64 / 25.0).to_string(), "-i"]).arg(&file.path);
        assert_eq!(
            output(ffmpeg.args("-map 0:v -c copy -frames:v 1 -f rawvideo -".split(' '))),
            bytes(&frames[index as usize])
        );
    }
    let killed = crate::damage::killed(&frames, &sound, 400);
    assert!(crate::read::ffmpeg(&killed.path, "-map 0:v -c copy -f rawvideo").starts_with(&joined(&frames[..400])));
}

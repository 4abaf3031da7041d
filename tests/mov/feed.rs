//! Feeds the muxer with buffers that a test has made.

use std::path::{Path, PathBuf};

use gst::prelude::*;
use gst::{ClockTime, MessageType};
use tempfile::TempDir;

use crate::rig::{FRAME, Line, PATIENCE, text_of};

pub const SMALL: &str = "format=I420,width=64,height=48,framerate=25/1";
pub const STEREO: &str = "audio/x-raw,format=S16LE,rate=48000,channels=2,layout=interleaved";

/// A file that goes with its folder.
pub struct Scratch {
    pub folder: TempDir,
    pub path: PathBuf,
}

impl Scratch {
    pub fn new(name: &str) -> Scratch {
        let folder = tempfile::tempdir().unwrap();
        Scratch { path: folder.path().join(name), folder }
    }
}

/// What a pipeline gives to its sinks `out0`, `out1` and so on.
pub fn collect(line: &Line) -> Vec<Vec<gst::Sample>> {
    let sinks = (0..).map_while(|index| line.0.by_name(&format!("out{index}")));
    let tap = |sink: gst::Element| {
        let (sender, receiver) = crossbeam_channel::unbounded();
        sink.static_pad("sink").unwrap().add_probe(gst::PadProbeType::BUFFER, move |pad, probe| {
            let segment = pad.sticky_event::<gst::event::Segment>(0).unwrap();
            let (buffer, caps) = (probe.buffer().unwrap(), pad.current_caps().unwrap());
            sender.send(gst::Sample::builder().buffer(buffer).caps(&caps).segment(segment.segment()).build()).ok();
            gst::PadProbeReturn::Ok
        });
        receiver
    };
    let taps: Vec<_> = sinks.map(tap).collect();
    line.play();
    taps.iter().map(|tap| tap.try_iter().collect()).collect()
}

/// Frames that all differ.
pub fn encoded(count: usize, raw: &str) -> Vec<gst::Sample> {
    let source = format!("videotestsrc horizontal-speed=1 num-buffers={count} ! video/x-raw,{raw}");
    collect(&Line::new(&format!("{source} ! htj2kenc ! fakesink name=out0"))).remove(0)
}

pub fn sample(caps: &gst::Caps, bytes: Vec<u8>, time: Option<ClockTime>) -> gst::Sample {
    let mut buffer = gst::Buffer::from_slice(bytes);
    buffer.make_mut().set_pts(time);
    gst::Sample::builder().buffer(&buffer).caps(caps).build()
}

pub fn bytes(sample: &gst::Sample) -> Vec<u8> {
    crate::rig::bytes_of(sample.buffer().unwrap())
}

pub fn joined(samples: &[gst::Sample]) -> Vec<u8> {
    samples.iter().flat_map(bytes).collect()
}

/// With no duration.
pub fn at(frame: &gst::Sample, time: impl Into<Option<ClockTime>>) -> gst::Sample {
    sample(&frame.caps_owned().unwrap(), bytes(frame), time.into())
}

/// Buffers of [`STEREO`] noise, each as long as a frame.
pub fn noise(count: u64, start: ClockTime) -> Vec<gst::Sample> {
    let (caps, mut random) = (STEREO.parse().unwrap(), fastrand::Rng::with_seed(start.nseconds()));
    let buffer = |index| sample(&caps, (0..4 * 1920).map(|_| random.u8(1..)).collect(), Some(start + FRAME * index));
    (0..count).map(buffer).collect()
}

#[derive(Debug, Default)]
pub struct Said {
    pub warnings: Vec<String>,
    pub error: Option<String>,
}

/// Plays until the end or the first error, and stops at once, as `gst-launch-1.0` does.
pub fn play(line: Line) -> Said {
    let (bus, mut said) = (line.0.bus().unwrap(), Said::default());
    line.0.set_state(gst::State::Playing).ok();
    loop {
        let message = bus.timed_pop(ClockTime::try_from(PATIENCE).ok()).expect("the pipeline has stalled");
        match message.type_() {
            MessageType::Warning => said.warnings.push(text_of(&message)),
            MessageType::Error => return Said { error: Some(text_of(&message)), ..said },
            MessageType::Eos => return said,
            _ => {}
        }
    }
}

/// `tail` starts with a muxer named `mux`. The first stream is the video.
pub fn feeding(tail: &str, streams: &[&[gst::Sample]]) -> Line {
    let pad = |index: usize| index.checked_sub(1).map_or("video".into(), |index| format!("audio_{index}"));
    let sources = (0..streams.len()).map(|index| format!("appsrc name=in{index} format=time ! mux.{} ", pad(index)));
    let line = Line::new(&(sources.collect::<String>() + tail));
    for (index, samples) in streams.iter().enumerate() {
        let source = line.named(&format!("in{index}")).downcast::<gst_app::AppSrc>().unwrap();
        for sample in *samples {
            source.set_caps(sample.caps_owned().as_ref());
            source.push_buffer(sample.buffer_owned().unwrap()).unwrap();
        }
        source.end_of_stream().unwrap();
    }
    line
}

pub fn try_mux(path: &Path, streams: &[&[gst::Sample]]) -> Said {
    play(feeding(&format!("htj2kmovmux name=mux ! queue ! filesink location={}", path.display()), streams))
}

#[track_caller]
pub fn mux(streams: &[&[gst::Sample]]) -> Scratch {
    let file = Scratch::new("out.mov");
    let said = try_mux(&file.path, streams);
    assert!(said.error.is_none() && said.warnings.is_empty(), "{said:?}");
    file
}

/// The file as it is written to a pipe.
pub fn streamed(streams: &[&[gst::Sample]]) -> Scratch {
    let file = Scratch::new("out.mov");
    let output = collect(&feeding("htj2kmovmux name=mux ! identity ! fakesink name=out0", streams));
    std::fs::write(&file.path, joined(&output[0])).unwrap();
    file
}

//! Writing and reading MXF files, and a view of their KLVs that owes nothing to the plugin.

use std::ops::Range;
use std::path::Path;

use gst::prelude::*;
use itertools::Itertools;

use crate::feed::{Said, Scratch, bytes, feeding, play};
use crate::rig::Line;

pub const PICTURE_KEY: [u8; 4] = [0x15, 0x01, 0x08, 0x01];

pub fn try_mux(properties: &str, streams: &[&[gst::Sample]]) -> (Scratch, Said) {
    let file = Scratch::new("out.mxf");
    let tail = format!("htj2kmxfmux name=mux {properties} ! filesink location={}", file.path.display());
    let said = play(feeding(&tail, streams));
    (file, said)
}

#[track_caller]
pub fn assert_silent(said: &Said) {
    assert!(said.error.is_none() && said.warnings.is_empty(), "{said:?}");
}

#[track_caller]
pub fn assert_refused(said: &Said, words: &str) {
    assert!(said.error.as_ref().is_some_and(|error| error.contains(words)), "no {words:?} in {said:?}");
}

#[track_caller]
pub fn mux(streams: &[&[gst::Sample]]) -> Scratch {
    let (file, said) = try_mux("", streams);
    assert_silent(&said);
    file
}

/// `line` has a muxer `mux`, which gets the file's sink.
#[track_caller]
pub fn record(line: &str) -> Scratch {
    let file = Scratch::new("out.mxf");
    assert_silent(&play(Line::new(&format!("{line} mux. ! filesink location={}", file.path.display()))));
    file
}

pub fn saved(bytes: &[u8]) -> Scratch {
    let file = Scratch::new("saved.mxf");
    std::fs::write(&file.path, bytes).unwrap();
    file
}

/// What came from each pad of `reader`, the video first, and what was said on the bus.
pub fn try_read(path: &Path, reader: &str) -> (Vec<Vec<gst::Sample>>, Said) {
    let line = Line::new(&format!("filesrc location={} ! {reader} name=demux", path.display()));
    let (sender, receiver) = crossbeam_channel::unbounded();
    line.named("demux").connect_pad_added(move |demux, pad| {
        let sink = gst_app::AppSink::builder().sync(false).async_(false).wait_on_eos(false).build();
        let (samples, tap) = crossbeam_channel::unbounded();
        let keep = move |sink: &gst_app::AppSink| {
            samples.send(sink.pull_sample().map_err(|_| gst::FlowError::Flushing)?).ok();
            Ok(gst::FlowSuccess::Ok)
        };
        sink.set_callbacks(gst_app::AppSinkCallbacks::builder().new_sample(keep).build());
        demux.parent().and_downcast::<gst::Bin>().unwrap().add(&sink).unwrap();
        sink.set_state(gst::State::Playing).unwrap();
        pad.link(&sink.static_pad("sink").unwrap()).unwrap();
        sender.send((pad.name(), tap)).ok();
    });
    let said = play(line);
    let taps = receiver.try_iter().sorted_by_key(|(name, _)| (name != "video", name.clone()));
    (taps.map(|(_, tap)| tap.try_iter().collect()).collect(), said)
}

#[track_caller]
pub fn demux(path: &Path) -> Vec<Vec<gst::Sample>> {
    let (streams, said) = try_read(path, "htj2kmxfdemux");
    assert_silent(&said);
    streams
}

pub fn contents(samples: &[gst::Sample]) -> Vec<Vec<u8>> {
    samples.iter().map(bytes).collect()
}

pub fn pts(sample: &gst::Sample) -> gst::ClockTime {
    sample.buffer().unwrap().pts().unwrap()
}

pub fn timecode(sample: &gst::Sample) -> String {
    sample.buffer().unwrap().meta::<gst_video::VideoTimeCodeMeta>().unwrap().tc().to_string()
}

pub fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
}

pub struct Klv {
    pub offset: usize,
    pub key: [u8; 16],
    pub value: Range<usize>,
}

/// Panics unless the KLVs fill the file exactly.
pub fn klvs(file: &[u8]) -> Vec<Klv> {
    let (mut all, mut offset) = (Vec::new(), 0);
    while offset != file.len() {
        let extra = usize::from(file[offset + 16].saturating_sub(0x80));
        let start = offset + 17 + extra;
        let end = start + number(&file[start - extra.max(1)..start]);
        all.push(Klv { offset, key: file[offset..offset + 16].try_into().unwrap(), value: start..end });
        offset = end;
    }
    all
}

pub fn pictures(file: &[u8]) -> Vec<Klv> {
    klvs(file).into_iter().filter(|klv| klv.key.ends_with(&PICTURE_KEY)).collect()
}

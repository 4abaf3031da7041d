//! Long and large files, written without GStreamer to a sparse file.

use std::os::unix::fs::FileExt;
use std::time::Duration;

use bytes::Bytes;
use gst::prelude::*;
use gsthtj2k::codec::Colour;
use gsthtj2k::codec::syntax::MainHeader;
use gsthtj2k::container::mov::{MovWriter, Variant};
use gsthtj2k::container::{Colorimetry, Frame, Output, Picture, Ratio, Scan, Streams, Writer};

use crate::feed::*;
use crate::read::*;
use crate::rig::{FRAME, Line, bytes_of};

struct Direct {
    writer: Box<MovWriter>,
    out: Output,
    header: MainHeader,
}

impl Direct {
    fn new(codestream: &[u8]) -> Direct {
        let (header, mut out) = (MainHeader::parse(codestream).unwrap(), Output::new(true));
        let picture = Picture {
            header: header.clone(),
            colour: Colour::YCbCr,
            rate: Some(Ratio::new(25, 1)),
            pixel_aspect: Ratio::new(1, 1),
            scan: Scan::Progressive,
            colorimetry: Colorimetry { primaries: 1, transfer: 1, matrix: 1, full_range: false },
            mastering_display: None,
            content_light: None,
            orientation: Default::default(),
            start: Duration::ZERO,
        };
        let streams = Streams { picture, audio: Vec::new(), timecode: None, has_captions: false };
        Direct { writer: MovWriter::new(streams, Variant::Mov, &mut out).unwrap().into(), out, header }
    }

    fn push(&mut self, codestream: &Bytes, time: Duration) {
        let (codestream, header) = (codestream.clone(), self.header.clone());
        self.writer
            .frame(Frame { codestream, header, time, duration: None, captions: Vec::new() }, &mut self.out)
            .unwrap();
    }
}

/// 300 frames of 16 MiB that are left as holes, between two real ones. Returns the last.
fn past_4_gib(file: &Scratch, finish: bool) -> Vec<u8> {
    let frames: Vec<Bytes> = encoded(2, SMALL).iter().map(|frame| bytes(frame).into()).collect();
    let (mut direct, hole) = (Direct::new(&frames[0]), Bytes::from(vec![0; 16 << 20]));
    let all = [&frames[0]].into_iter().chain([&hole; 300]).chain([&frames[1]; 30]);
    all.zip(0..).for_each(|(frame, index)| direct.push(frame, (FRAME * index).into()));
    if finish {
        direct.writer.finish(&mut direct.out).unwrap();
    }
    let disk = std::fs::File::create(&file.path).unwrap();
    // A write that is skipped here is the very memory that was given, and so no copy.
    let writes: Vec<_> = direct.out.take().filter(|(_, bytes)| bytes.as_ptr() != hole.as_ptr()).collect();
    assert!(writes.iter().all(|(_, bytes)| bytes.len() < 1 << 20));
    writes.iter().for_each(|(offset, bytes)| disk.write_all_at(bytes, *offset).unwrap());
    assert!(disk.metadata().unwrap().len() > 1 << 32);
    frames[1].to_vec()
}

#[test]
fn qtdemux_finds_a_frame_behind_4_gib() {
    let file = Scratch::new("out.mov");
    let last = past_4_gib(&file, true);
    let line = Line::new(&format!("filesrc location={} ! qtdemux ! appsink name=sink", file.path.display()));
    line.0.set_state(gst::State::Paused).unwrap();
    line.0.state(gst::ClockTime::NONE).0.unwrap();
    line.0.seek_simple(gst::SeekFlags::FLUSH | gst::SeekFlags::ACCURATE, FRAME * 301).unwrap();
    line.0.state(gst::ClockTime::NONE).0.unwrap();
    let found = line.named("sink").downcast::<gst_app::AppSink>().unwrap().pull_preroll().unwrap();
    assert!(bytes_of(found.buffer().unwrap())[8..] == last);
}

#[test]
#[ignore = "needs current ffmpeg"]
fn peers_find_a_frame_behind_4_gib_also_after_a_kill() {
    for finish in [true, false] {
        let file = Scratch::new("out.mov");
        let last = past_4_gib(&file, finish);
        let mut ffmpeg = crate::common::decode::peer("ffmpeg");
        ffmpeg.args(["-ss", "12.2", "-i"]).arg(&file.path).args("-map 0 -c copy -frames 1 -f data -".split(' '));
        assert!(ffmpeg.output().unwrap().stdout[8..] == last);
    }
}

#[test]
fn a_file_whose_index_would_outgrow_the_limit_stays_fragmented() {
    let frame = bytes(&encoded(1, SMALL)[0]);
    // Each frame has its own duration, which takes 12 bytes of index.
    for (count, is_indexed) in [(1_000, true), (2_200_000, false)] {
        let (mut direct, codestream) = (Direct::new(&frame), Bytes::from_static(b"stand-in"));
        for index in 0..count {
            direct.push(&codestream, Duration::from_millis(40 * index + 10 * (index % 2)));
            direct.out.take().for_each(drop);
        }
        direct.writer.finish(&mut direct.out).unwrap();
        assert_eq!(direct.out.take().any(|(_, bytes)| bytes.get(4..8) == Some(b"moov")), is_indexed);
    }
}

#[test]
fn the_element_passes_each_picture_on_in_its_own_memory() {
    let frames = encoded(20, SMALL);
    let address = |sample: &gst::Sample| sample.buffer().unwrap().map_readable().unwrap().as_ptr();
    let output = collect(&feeding("htj2kmovmux name=mux ! identity ! fakesink name=out0", &[&frames])).remove(0);
    assert!(frames.iter().all(|frame| output.iter().any(|written| address(written) == address(frame))));
    assert_eq!(layout(&streamed(&[&frames]).path)[..5], ["ftyp", "free", "moov", "moof", "mdat"]);
}

//! `htj2kparse` on streams of bytes.

use fastrand::Rng;
use gst::prelude::*;
use gst::{BufferFlags, MessageType};

use crate::common::damage::damaged;
use crate::rig::{FRAME, Rig, bytes_of, picture};
use crate::streams::{boxed_file, caps, encoded};

fn codestreams(format: &str, properties: &str) -> Vec<Vec<u8>> {
    let pictures: Vec<_> = (0..4).map(|seed| picture(format, 70, 40, seed)).collect();
    encoded(&pictures, properties, "").0.iter().map(|buffer| bytes_of(buffer)).collect()
}

/// Feeds the bytes as a file's source does, in pieces of random lengths.
fn parse(labels: &str, accepted: &str, mut bytes: &[u8], seed: u64) -> (Rig, Vec<gst::Buffer>) {
    let (rig, mut rng) = (Rig::around("htj2kparse"), Rng::with_seed(seed));
    rig.steer(|manner| manner.accepts = Some(caps(accepted)));
    rig.start(&caps(labels));
    rig.src.push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::format::Bytes>::new()));
    while !bytes.is_empty() {
        let length = rng.usize(1..=[3, 200, 20_000][seed as usize % 3]).min(bytes.len());
        rig.push(gst::Buffer::from_mut_slice(bytes.split_off(..length).unwrap().to_vec()));
    }
    let frames = rig.finish();
    (rig, frames)
}

fn contents(frames: &[gst::Buffer]) -> Vec<Vec<u8>> {
    frames.iter().map(|frame| bytes_of(frame)).collect()
}

fn psot_at(codestream: &[u8]) -> usize {
    codestream.windows(4).position(|start| start == [0xFF, 0x90, 0, 10]).unwrap() + 6
}

#[test]
fn codestreams_are_cut_by_their_lengths_and_timed_by_the_rate() {
    let mut sent = [codestreams("I422_10LE", "tile-width=16"), codestreams("I422_10LE", "")].concat();
    let psot = psot_at(&sent[5]);
    sent[5][psot..psot + 4].fill(0);
    // A comment may hold the bytes of EOC.
    let header_end = psot_at(&sent[6]) - 6;
    sent[6].splice(header_end..header_end, [0xFF, 0x64, 0, 6, 0, 0, 0xFF, 0xD9]);
    for seed in 0..6 {
        let padding = vec![0; 5 * (seed as usize / 3)];
        let (rig, frames) = parse("image/x-jphc,framerate=25/1", "ANY", &sent.join(&padding[..]), seed);
        assert!(contents(&frames) == sent, "seed {seed}");
        assert!(
            frames
                .iter()
                .zip(0..)
                .all(|(frame, index)| (frame.pts(), frame.duration()) == (Some(FRAME * index), Some(FRAME)))
        );
        let expected = "image/x-jphc,alignment=frame,width=70,height=40,sampling=YCbCr-4:2:2,colorspace=sYUV,depth=10,\
                        num-components=3,framerate=25/1";
        assert_eq!(rig.sink.current_caps(), Some(caps(expected)));
        assert_eq!(rig.sink.sticky_event::<gst::event::Segment>(0).unwrap().segment().format(), gst::Format::Time);
        assert_eq!(rig.texts(MessageType::Warning), [""; 0]);
    }
}

#[test]
fn boxes_come_off_and_give_the_colours_and_downstream_picks_the_wrapping() {
    let sent = codestreams("Y444", "");
    let files =
        sent.iter().map(|codestream| [&boxed_file(b"jph ", 16, &[], codestream)[..], b"\0\0\0\x0Axml ab"].concat());
    let files: Vec<u8> = files.flatten().collect();
    for (seed, accepted, header) in [(0, "image/x-jpc", 0), (1, "image/x-j2c; image/x-jpc", 8)] {
        let (rig, frames) = parse("image/jph", accepted, &files, seed);
        assert!(contents(&frames).iter().map(|frame| &frame[header..]).eq(&sent));
        assert!(accepted.starts_with(rig.output_caps().name().as_str()));
        assert_eq!(rig.output_caps().get("sampling"), Ok("RGB"));
        assert_eq!(rig.texts(MessageType::Warning), [""; 0]);
    }
}

#[test]
fn a_cut_codestream_is_flagged_and_other_bytes_are_skipped_with_a_warning() {
    let sent = codestreams("I420", "");
    let stream = [&sent[0][..], b"\x01\x02 not a codestream", &sent[1][..500], &sent[2], &sent[3][..300]].concat();
    let (rig, frames) = parse("image/x-jphc", "ANY", &stream, 2);
    assert!(contents(&frames) == [&sent[0][..], &sent[1][..500], &sent[2], &sent[3][..300]]);
    let flagged: Vec<_> = frames.iter().map(|frame| frame.flags().contains(BufferFlags::CORRUPTED)).collect();
    assert_eq!(flagged, [false, true, false, true]);
    assert_eq!(rig.texts(MessageType::Warning), ["Skipped 19 bytes that are no codestream"]);
}

#[test]
fn after_seeded_damage_the_next_codestream_is_found() {
    let sent = codestreams("I420", "tile-width=32");
    for seed in 0..200 {
        let stream = [sent[0].clone(), damaged(&sent[1], seed), sent[2].clone(), sent[3].clone()].concat();
        let frames = contents(&parse("image/x-jphc", "ANY", &stream, 3 * seed + 1 + seed % 2).1);
        assert!(frames[0] == sent[0] && frames.ends_with(&sent[2..]), "seed {seed}");
    }
}

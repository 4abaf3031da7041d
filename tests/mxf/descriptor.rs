//! What no reader checks: each frame's header against the descriptor, and the index against the essence.

use std::collections::HashMap;

use crate::feed::{at, collect, encoded, noise};
use crate::files::{assert_refused, assert_silent, demux, klvs, mux, number, pictures, try_mux};
use crate::rig::{FRAME, Line};

const RAW: &str = "format=I422_10LE,width=128,height=72,framerate=25/1,colorimetry=bt709";
// Byte 12 of the labels of the sub-descriptor's items.
const COD: u8 = 0x0c;
const QCD: u8 = 0x0d;
const CAP: u8 = 0x0f;

fn items(mut set: &[u8]) -> HashMap<usize, &[u8]> {
    let mut items = HashMap::new();
    while let Some(head) = set.split_off(..4) {
        items.insert(number(&head[..2]), set.split_off(..number(&head[2..])).unwrap());
    }
    items
}

/// Checks every frame, and returns which of COD, QCD and CAP the descriptor has.
#[track_caller]
pub fn check_frames(file: &[u8]) -> Vec<u8> {
    let all = klvs(file);
    let value = |key: [u8; 3]| &file[all.iter().find(|klv| klv.key[12..15] == key).unwrap().value.clone()];
    let set = items(value([1, 1, 0x5a]));
    let entries = value([1, 5, 1])[8..].chunks(18).filter(|entry| entry[10..14] == [4, 1, 6, 3]);
    let item: HashMap<u8, &[u8]> = entries.map(|entry| (entry[14], set[&number(&entry[..2])])).collect();
    let size = [Vec::from_iter((1..=10).flat_map(|code| item[&code]).copied()), item[&0x0b][8..].to_vec()].concat();

    assert!(!pictures(file).is_empty());
    for picture in pictures(file) {
        let (mut rest, mut markers) = (&file[picture.value][2..], HashMap::new());
        while rest[1] != 0x90 {
            let segment = rest.split_off(..2 + number(&rest[2..4])).unwrap();
            markers.insert(segment[1], &segment[4..]);
        }
        assert_eq!(markers[&0x51], size);
        assert!(item.get(&COD).is_none_or(|&style| style == markers[&0x52]));
        assert!(item.get(&QCD).is_none_or(|&steps| steps == markers[&0x5C]));
        assert!(item.get(&CAP).is_none_or(|cap| [&cap[..4], &cap[12..]].concat() == markers[&0x50]));
    }
    [COD, QCD, CAP].into_iter().filter(|code| item.contains_key(code)).collect()
}

/// A flat picture, colour bars and noise, which a bit rate codes with very different steps.
fn varied(properties: &str) -> Vec<gst::Sample> {
    let frame = |(pattern, index)| {
        let line = format!(
            "videotestsrc num-buffers=1 pattern={pattern} ! video/x-raw,{RAW} ! htj2kenc {properties} ! fakesink name=out0"
        );
        at(&collect(&Line::new(&line))[0][0], FRAME * index)
    };
    ["black", "smpte", "snow"].into_iter().zip(0u64..).map(frame).collect()
}

#[test]
fn every_frames_header_agrees_with_the_descriptor() {
    for (encoder, muxer, listed) in [
        ("", "", &[COD, QCD, CAP][..]),
        ("qfactor=80 tile-width=64", "", &[COD, QCD, CAP]),
        ("bitrate=400", "", &[COD, CAP]),
        ("target-psnr=45", "", &[COD, CAP]),
        ("preset=imf", "imf=true", &[COD, QCD, CAP]),
        ("preset=imf bitrate=400", "imf=true", &[COD, CAP]),
    ] {
        let (file, said) = try_mux(muxer, &[&varied(encoder)]);
        assert_silent(&said);
        assert_eq!(check_frames(&std::fs::read(&file.path).unwrap()), listed, "{encoder}");
    }
}

#[test]
fn a_marker_that_changes_leaves_the_descriptor_or_is_refused() {
    let mixed = |first: &str, second: &str| [varied(first).remove(0), varied(second).remove(1)];
    let file = mux(&[&mixed("", "qfactor=50")]);
    assert_eq!(check_frames(&std::fs::read(&file.path).unwrap()), [0u8; 0]);

    let other_size =
        [varied("").remove(0), at(&encoded(1, "format=I422_10LE,width=64,height=72,framerate=25/1")[0], FRAME)];
    for (properties, frames, words) in [
        ("imf=true", mixed("preset=imf", "preset=imf qfactor=50"), "COD or CAP changes"),
        ("", mixed("", "tile-width=64"), "one SIZ"),
        ("", other_size, "size"),
    ] {
        let (file, said) = try_mux(properties, &[&frames]);
        assert_refused(&said, words);
        assert_eq!(demux(&file.path)[0].len(), 1);
        assert_eq!(check_frames(&std::fs::read(&file.path).unwrap()), [COD, QCD, CAP]);
    }
}

#[test]
fn the_index_and_the_partitions_point_at_what_they_name() {
    let frame = &encoded(1, crate::feed::SMALL)[0];
    let frames = Vec::from_iter((0..510).map(|index| at(frame, FRAME * index)));
    let file = std::fs::read(&mux(&[&frames, &noise(510, gst::ClockTime::ZERO)]).path).unwrap();
    let (mut stream_bytes, mut elements, mut indexed, mut partitions) =
        (0, Vec::new(), Vec::new(), Vec::<usize>::new());
    let all = klvs(&file);
    for klv in &all {
        let value = &file[klv.value.clone()];
        match (klv.key[4], klv.key[13]) {
            (1, _) if klv.key[5] == 2 => {
                elements.push(stream_bytes);
                stream_bytes += klv.value.end - klv.offset;
            }
            (2, 2..=4) if klv.key[5] == 5 => {
                assert_eq!((number(&value[8..16]), klv.key[14]), (klv.offset, 4));
                assert_eq!(number(&value[16..24]), partitions.last().copied().unwrap_or(0));
                assert_eq!(number(&value[52..60]), number(&value[60..64]) * stream_bytes);
                partitions.push(klv.offset);
            }
            (2, 0x10) => {
                let segment = items(value);
                assert_eq!(2 * number(segment[&0x3f0c]), indexed.len());
                for entry in segment[&0x3f0a][8..].chunks(15) {
                    indexed.extend([number(&entry[3..11]), number(&entry[3..11]) + number(&entry[11..])]);
                }
            }
            _ => {}
        }
    }
    assert!(indexed == elements && elements.len() == 1020);
    let listed = file[all.last().unwrap().value.clone()].chunks_exact(12).map(|entry| number(&entry[4..]));
    assert_eq!((Vec::from_iter(listed), partitions.len()), (partitions.clone(), 8));
}

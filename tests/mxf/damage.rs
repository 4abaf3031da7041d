//! A cut or damaged file gives its whole frames, at their own times, and says so.

use bytes::Bytes;
use gst::ClockTime;
use gsthtj2k::container::mxf::read::{Item, Reader};

use crate::feed::{SMALL, Scratch, bytes, collect, encoded, feeding, joined, noise};
use crate::files::{assert_refused, contents, klvs, mux, pictures, pts, saved, try_read};
use crate::rig::FRAME;

const READERS: [&str; 2] = ["htj2kmxfdemux", "queue ! htj2kmxfdemux"];

/// A file with an open header, which ends inside the picture behind `whole` others.
pub fn killed(frames: &[gst::Sample], sound: &[gst::Sample], whole: usize) -> Scratch {
    let file = joined(&collect(&feeding("htj2kmxfmux name=mux ! identity ! fakesink name=out0", &[frames, sound]))[0]);
    saved(&file[..pictures(&file)[whole].value.end - 5])
}

fn clip() -> (Vec<gst::Sample>, Vec<u8>) {
    let frames = encoded(8, SMALL);
    let file = std::fs::read(&mux(&[&frames, &noise(8, ClockTime::ZERO)]).path).unwrap();
    (frames, file)
}

#[test]
fn a_cut_file_gives_its_whole_frames() {
    let (frames, file) = clip();
    let fifth = &pictures(&file)[5];
    for (length, whole) in [
        (fifth.offset, 5),
        (fifth.offset + 7, 5),
        (fifth.value.end - 1, 5),
        (fifth.value.end, 6),
        (fifth.value.end + 99, 6),
    ] {
        for reader in READERS {
            let (read, said) = try_read(&saved(&file[..length]).path, reader);
            assert_eq!(contents(&read[0]), contents(&frames[..whole]), "{reader} at {length}");
            assert_eq!(
                said.warnings,
                [format!("The file is cut short or was never closed: it ends after {whole} whole edit units")]
            );
        }
    }
    let killed = killed(&frames, &noise(8, ClockTime::ZERO), 6);
    for reader in ["htj2kmxfdemux", "mxfdemux"] {
        assert_eq!(contents(&try_read(&killed.path, reader).0[0]), contents(&frames[..6]), "{reader}");
    }
}

#[test]
fn a_file_with_no_frame_is_an_error() {
    let (_, file) = clip();
    for reader in READERS {
        for (bytes, words) in [
            (&file[..pictures(&file)[0].offset + 50], "no whole frame"),
            (&file[..900], "header is damaged"),
            (&[7; 999], "not MXF"),
        ] {
            assert_refused(&try_read(&saved(bytes).path, reader).1, words);
        }
    }
}

#[test]
fn damage_costs_only_the_frames_that_it_touches() {
    let (frames, file) = clip();
    let all = pictures(&file);
    let (key, value) = (all[3].offset, all[3].value.clone());
    for (range, byte, lost) in [
        (key..key + 1, 0, 3..4),
        (key + 13..key + 14, 9, 3..4),
        (key + 17..key + 18, 0x7F, 3..4),
        (key + 19..key + 20, file[key + 19] ^ 1, 3..4),
        (value.start..value.start + 2, 0, 3..4),
        (value.start + 200..all[5].value.start + 200, 0, 3..6),
        (value.end + 17..value.end + 18, 0x70, 0..0),
    ] {
        let mut damaged = file.clone();
        damaged[range.clone()].fill(byte);
        let (damaged, kept) = (saved(&damaged), Vec::from_iter((0..8).filter(|index| !lost.contains(index))));
        for reader in READERS {
            let (read, said) = try_read(&damaged.path, reader);
            assert!(said.error.is_none() && matches!(&said.warnings[..], [one] if one.contains("damaged")), "{said:?}");
            assert!(
                contents(&read[0]) == Vec::from_iter(kept.iter().map(|&index| bytes(&frames[index]))),
                "{range:?} by {reader}"
            );
            // Only the index can tell how many frames a longer stretch held, and it cannot be reached in push mode.
            if lost.len() <= 1 || !reader.contains("queue") {
                assert!(
                    read[0].iter().map(pts).eq(kept.iter().map(|&index| FRAME * index as u64)),
                    "{range:?} by {reader}"
                );
            }
        }
    }
}

#[test]
fn a_missing_unit_is_reported() {
    let (_, mut file) = clip();
    let all = pictures(&file);
    file.drain(all[2].offset..all[3].offset);
    assert_eq!(
        try_read(&saved(&file).path, READERS[0]).1.warnings,
        ["The file holds 7 edit units, where its header says 8"]
    );
}

#[test]
fn random_damage_always_comes_to_an_end() {
    let (_, file) = clip();
    let is_structure = |klv: &crate::files::Klv| klv.key[4] == 2;
    let targets = Vec::from_iter(
        klvs(&file).iter().map(|klv| klv.offset..if is_structure(klv) { klv.value.end } else { klv.value.start }),
    );
    let mut opened = 0;
    for seed in 0..3000 {
        let (mut random, mut damaged) = (fastrand::Rng::with_seed(seed), file.clone());
        for _ in 0..random.usize(1..6) {
            let target = random.choice(&targets).unwrap().clone();
            let (at, any) = (random.usize(target), random.u8(..));
            let length = random.usize(1..=8).min(file.len() - at);
            damaged[at..at + length].fill(random.choice([0, 0xFF, 0x7F, any]).unwrap());
        }
        damaged.truncate(random.usize(file.len() / 2..2 * file.len()));
        let source = &mut Bytes::from(damaged);
        let Ok(mut reader) = Reader::open(source) else { continue };
        opened += 1;
        reader.count_units(source).unwrap();
        for unit in [0, 5, u64::MAX] {
            reader.seek(source, unit).unwrap();
            assert!((0..100).any(|_| matches!(reader.next(source).unwrap(), Item::End)), "seed {seed}");
        }
    }
    assert!(opened > 1000, "{opened}");
}

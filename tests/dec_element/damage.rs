//! Damaged and unsupported input.

use gst::prelude::*;
use gst::{BufferFlags, MessageType};

use crate::common::damage::damaged;
use crate::rig::{FRAME, Item, Rig, bytes_of, picture};
use crate::streams::{boxed_file, caps, decoder, encoded, frame_of, picture_in, stats};

fn with(codestream: &[u8], at: usize, bytes: &[u8]) -> Vec<u8> {
    [&codestream[..at], bytes, &codestream[at + bytes.len()..]].concat()
}

/// Offsets in SIZ.
const WIDTH: usize = 8;
const TILE_WIDTH: usize = 24;
const FIRST_DEPTH: usize = 42;

#[test]
fn seeded_damage_never_harms_the_frames_between() {
    for (parser, format, properties) in [("", "I422_10LE", "qfactor=80"), ("htj2kparse !", "RGB", "tile-width=32")] {
        let (coded, labels) = encoded(&[picture(format, 70, 40, 1)], properties, "");
        let (codestream, expected) = (bytes_of(&coded[0]), decoder("", &labels).decode(coded[0].clone()));
        let rig = Rig::around(&format!("{parser} htj2kdec backend=cpu"));
        rig.start(&labels);
        for seed in 0..300 {
            rig.push(frame_of(codestream.clone(), 2 * seed));
            rig.push(frame_of(damaged(&codestream, seed), 2 * seed + 1));
        }
        rig.src.push_event(gst::event::Eos::new());
        let (mut raw, mut whole, mut flagged) = (gst::Caps::new_empty(), 0, 0);
        for item in rig.items.try_iter() {
            match item {
                Item::Event(event) => match event.view() {
                    gst::EventView::Caps(new) => raw = new.caps_owned(),
                    _ => continue,
                },
                Item::Buffer(frame) if frame.pts() == Some(FRAME * 2 * whole) => {
                    assert!(picture_in(&frame, &raw) == expected && !frame.flags().contains(BufferFlags::CORRUPTED));
                    whole += 1;
                }
                Item::Buffer(frame) => flagged += u32::from(frame.flags().contains(BufferFlags::CORRUPTED)),
            }
        }
        assert!(whole == 300 && flagged > 30, "{whole} whole and {flagged} flagged");
        assert_eq!(rig.texts(MessageType::Error), [""; 0]);
    }
}

#[test]
fn damage_is_flagged_or_dropped_and_counted() {
    let (coded, labels) = encoded(&[picture("I420", 64, 32, 1)], "", "");
    let (codestream, rig) = (bytes_of(&coded[0]), decoder("", &labels));
    let mut concealed = frame_of(codestream.clone(), 3);
    concealed.make_mut().set_flags(BufferFlags::CORRUPTED);
    let huge = with(&with(&codestream, WIDTH, &16_000u32.to_be_bytes()), TILE_WIDTH, &16_000u32.to_be_bytes());
    rig.push(frame_of(codestream.clone(), 0));
    rig.push(frame_of(codestream[..codestream.len() / 2].to_vec(), 1));
    rig.push(frame_of(vec![7; 100], 2));
    rig.push(concealed);
    rig.push(frame_of(huge, 4));
    rig.push(frame_of(Vec::new(), 5));
    rig.push(frame_of(codestream, 6));
    let outline = |frame: &gst::Buffer| (frame.pts().unwrap() / FRAME, frame.flags().contains(BufferFlags::CORRUPTED));
    assert_eq!(rig.finish().iter().map(outline).collect::<Vec<_>>(), [(0, false), (1, true), (3, true), (6, false)]);
    assert_eq!(stats(&rig.element).frames_damaged, 5);
    assert!(rig.texts(MessageType::Warning)[0].starts_with("A frame at 0:00:00.0"));
}

#[test]
fn what_is_unsupported_is_refused_by_name() {
    let codestream = bytes_of(&encoded(&[picture("I420", 64, 32, 1)], "", "").0[0]);
    let cases = [
        (with(&codestream, FIRST_DEPTH, &[0x87]), "signed samples"),
        (with(&codestream, FIRST_DEPTH + 4, &[3]), "no raw video format has components of 64x32, 22x16, 32x16"),
        (with(&codestream, WIDTH, &20_000u32.to_be_bytes()), "16384"),
        (boxed_file(b"jph ", 16, b"\0\0\0\x08pclr", &codestream), "a palette"),
        (codestream.repeat(2), "htj2kparse"),
    ];
    for (bytes, cause) in cases {
        let rig = decoder("", &caps("image/x-jpc"));
        assert!(rig.src.push(frame_of(bytes, 0)).is_err(), "{cause}");
        let errors = rig.texts(MessageType::Error);
        assert!(matches!(&errors[..], [one] if one.contains(cause)), "{errors:?}");
    }
}

#[test]
fn a_running_stream_ends_only_if_it_stays_unsupported_or_passes_max_errors() {
    let (coded, labels) = encoded(&[picture("I420", 64, 32, 1)], "", "");
    let signed = with(&bytes_of(&coded[0]), FIRST_DEPTH, &[0x87]);
    for (properties, bytes, expected) in [("max-errors=-1", signed, 25), ("max-errors=3", vec![7; 100], 4)] {
        let rig = decoder(properties, &labels);
        rig.push(coded[0].clone());
        assert_eq!((1..99).find(|&index| rig.src.push(frame_of(bytes.clone(), index)).is_err()), Some(expected));
        assert_eq!((rig.texts(MessageType::Error).len(), rig.finish().len()), (1, 1));
    }
}

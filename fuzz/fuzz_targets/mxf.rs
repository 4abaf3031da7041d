//! Reads any bytes as an MXF file: from its start, and from a unit that a seek has found.
#![no_main]

use bytes::Bytes;
use gsthtj2k::codec::Colour;
use gsthtj2k::codec::syntax::MainHeader;
use gsthtj2k::container::mxf::read::{Item, Reader};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let source = &mut Bytes::copy_from_slice(file);
    let Ok(mut reader) = Reader::open(source) else { return };
    let units = reader.count_units(source).unwrap();
    for first in [0, units / 2] {
        reader.seek(source, first).unwrap();
        for count in 0.. {
            // Each item but the last few takes at least a byte of the file.
            assert!(count <= file.len() + 2);
            let (item, description) = (reader.next(source).unwrap(), &reader.description);
            match item {
                Item::Picture { unit, codestream } => {
                    assert!(unit >= first);
                    if let Ok(header) = MainHeader::parse(&codestream) {
                        description.picture.as_ref().unwrap().labels(header, Colour::YCbCr, description.edit_rate);
                    }
                }
                Item::Sound { track, samples, .. } => {
                    assert!(samples.len().is_multiple_of(description.sound[track].audio.frame_bytes()));
                }
                Item::Captions(_) | Item::Damage(_) => {}
                Item::End => break,
            }
        }
    }
});

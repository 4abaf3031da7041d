//! Gives any bytes to the framer, and also reads them as one codestream.
//! It checks what the back ends rely on in each code-block's record.
#![no_main]

use gsthtj2k::codec::FORMATS;
use gsthtj2k::codec::decode::{CodedPicture, DecodePlan, Parameters};
use gsthtj2k::codec::framer::{Framer, Piece};

/// Larger pictures take the same paths, more slowly.
const MAX_PIXELS: usize = 1 << 18;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    cut(bytes);
    read(bytes);
});

/// In blocks of a size that varies with the input, as `htj2kparse` gets them.
fn cut(bytes: &[u8]) {
    let (mut framer, mut left) = (Framer::default(), bytes.len());
    for block in bytes.chunks(1 + bytes.len() % 509).chain([&[][..]]) {
        framer.push(block);
        while let Some(piece) = framer.next(block.is_empty()) {
            let length = match piece {
                Piece::Codestream { bytes, .. } => bytes.len(),
                Piece::Skipped(length) => length,
            };
            assert!((1..=left).contains(&length));
            left -= length;
        }
    }
}

fn read(bytes: &[u8]) {
    let Ok(parameters) = Parameters::read(bytes) else { return };
    let reduce = bytes.len() as u32 % 3;
    let format = FORMATS.iter().find(|format| parameters.fits(format, reduce));
    let Some(format) = format.filter(|_| parameters.size(0).area() <= MAX_PIXELS) else { return };
    let Ok(plan) = DecodePlan::new(parameters, format, reduce) else { return };
    let Ok(picture) = CodedPicture::read(&plan, bytes) else { return };

    assert_eq!(picture.blocks.len(), plan.blocks.len());
    for block in picture.blocks.iter().filter(|block| block.passes > 0) {
        let end = block.offset as usize + usize::from(block.cleanup_bytes) + usize::from(block.refinement_bytes);
        assert!(block.cleanup_bytes >= 2 && end <= picture.bytes.len());
        assert!(block.passes <= 3 && block.lowest_plane + block.max_exponent <= 30);
        assert!(block.passes == 1 || (block.lowest_plane > 0 && block.refinement_bytes > 0));
    }
}

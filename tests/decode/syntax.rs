//! What both back ends share, through the reference.

use gsthtj2k::codec::decode::Parameters;

use crate::common::cases::{self, Case};
use crate::common::decode::Decoder;
use crate::common::picture::Content;
use crate::reference;
use crate::streams::{damaged, encoded, plan_for};

#[test]
fn the_reference_gives_the_source_or_what_another_decoder_gives() {
    for case in cases::every_format().into_iter().chain((0..100).map(|seed| Case::random(seed, 70))) {
        let (codestream, plan) = encoded(&case, 0);
        let (ours, faults) = reference::decode(&plan, &codestream).unwrap();
        assert_eq!(faults, 0, "{case:?}");
        if case.qfactor == 0.0 {
            assert!(ours.planes == case.picture().planes, "{case:?}");
            continue;
        }
        let theirs = Decoder::Oxideav.decode(&codestream, ours.format, ours.size);
        let compared = ours.planes.iter().zip(&theirs.planes).zip(ours.format.components);
        for ((ours, theirs), _) in compared.filter(|(_, component)| !component.has_two_bits) {
            assert!(ours.iter().zip(theirs).all(|(a, b)| a.abs_diff(*b) <= 1), "{case:?}");
        }
    }
}

#[test]
fn damage_is_refused_or_leaves_blocks_inside_the_codestream() {
    let (mut refused, mut flagged) = (0, 0);
    for seed in 0..100 {
        let codestream = encoded(&Case::random(seed, 60), 0).0;
        for bytes in (0..20).map(|round| damaged(&codestream, 20 * seed + round)) {
            let is_small = Parameters::read(&bytes).map_or(true, |parameters| parameters.size(0).area() < 1 << 16);
            if is_small {
                let decoded = plan_for(&bytes, seed as u32 % 2).and_then(|plan| reference::decode(&plan, &bytes));
                refused += u32::from(decoded.is_err());
                flagged += u32::from(decoded.is_ok_and(|(_, faults)| faults > 0));
            }
        }
    }
    assert!(refused > 100 && flagged > 300, "{refused} and {flagged}");
}

#[test]
fn a_missing_tile_is_flagged_and_the_others_are_exact() {
    let case = Case::new("GRAY8", 32, 32, Content::Noise).with(|settings| settings.tile_height = 16);
    let (codestream, plan) = encoded(&case, 0);
    let (picture, faults) = reference::decode(&plan, &codestream[..codestream.len() - 10]).unwrap();
    assert_eq!((faults, &picture.planes[0][..512]), (1, &case.picture().planes[0][..512]));
    assert!(picture.planes[0][512..].iter().all(|&sample| sample == 128));
}

#[test]
fn bytes_that_no_packet_claims_are_flagged_unless_they_are_padding() {
    let codestream = encoded(&Case::new("GRAY8", 32, 32, Content::Noise), 0).0;
    let length_at = codestream.windows(4).position(|start| start == [0xFF, 0x90, 0, 10]).unwrap() + 6;
    for (surplus, faults) in [(0, 0), (1, 1)] {
        let (mut longer, end) = (codestream.clone(), codestream.len() - 2);
        longer.insert(end, surplus);
        let length: &mut [u8; 4] = longer[length_at..].first_chunk_mut().unwrap();
        *length = (u32::from_be_bytes(*length) + 1).to_be_bytes();
        assert_eq!(reference::decode(&plan_for(&longer, 0).unwrap(), &longer).unwrap().1, faults);
    }
}

#[test]
fn what_cannot_be_decoded_is_refused_by_name() {
    let codestream = encoded(&Case::new("Y444", 16, 16, Content::Noise), 0).0;
    // Offsets into SIZ.
    let changes = [
        (6, 0xC0, "Part 2"),
        (9, 1, "width and height run from 1 to 16384"),
        (42, 0x87, "signed samples"),
        (45, 9, "different depths"),
        (46, 3, "do not fit"),
    ];
    for (at, byte, cause) in changes {
        let mut bytes = codestream.clone();
        bytes[at] = byte;
        let error = plan_for(&bytes, 0).unwrap_err();
        assert!(error.is_unsupported() && error.to_string().contains(cause), "{error}");
    }
}

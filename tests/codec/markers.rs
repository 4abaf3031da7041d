//! What the headers say, where no decoder checks it.

use gsthtj2k::codec::encode::Preset;
use gsthtj2k::codec::transform::Wavelet;
use gsthtj2k::codec::{Colour, Format};
use gsthtj2k::cpu::CpuBackend;

use crate::common::cases::{self, Case};
use crate::common::decode::Decoder;
use crate::common::picture::Content;
use crate::reference;

const CAP: u8 = 0x50;
const COD: u8 = 0x52;
const QCD: u8 = 0x5C;
const QCC: u8 = 0x5D;
const COM: u8 = 0x64;
const SOD: u8 = 0x93;
const EOC: [u8; 2] = [0xFF, 0xD9];

/// The fields of each segment of a kind, up to the first tile-part's packets.
fn segments(codestream: &[u8], marker: u8) -> Vec<&[u8]> {
    let (mut rest, mut found) = (&codestream[2..], Vec::new());
    while rest[1] != SOD {
        let segment = rest.split_off(..2 + usize::from(u16::from_be_bytes([rest[2], rest[3]]))).unwrap();
        found.extend((segment[1] == marker).then_some(&segment[4..]));
    }
    found
}

/// Mb of each of a component's bands.
fn bit_planes(codestream: &[u8], component: u8) -> Vec<u32> {
    let own = segments(codestream, QCC).into_iter().find_map(|fields| fields.strip_prefix(&[component]));
    let (style, bands) = own.unwrap_or(segments(codestream, QCD)[0]).split_first().unwrap();
    let entry_bytes = if style & 0x1F == 0 { 1 } else { 2 };
    bands.iter().step_by(entry_bytes).map(|entry| u32::from((style >> 5) + (entry >> 3)) - 1).collect()
}

#[test]
fn magnitudes_keep_the_spare_plane_and_the_bound_in_cap() {
    let mut fullest = 0.0f64;
    let imf = |format| Case::new(format, 99, 77, Content::BinaryNoise).with(|s| s.preset = Preset::Imf).at(100.0);
    let finest_imf = ["Y42B", "I422_10LE", "RGB", "GBR_12LE"].map(imf);
    for case in cases::hard().into_iter().chain(finest_imf).chain((0..100).map(|seed| Case::random(seed, 100))) {
        let job = case.job();
        let codestream = job.encode(&CpuBackend::new(1));
        let code = u32::from(segments(&codestream, CAP)[0][5] & 0x1F);
        let bound = if code <= 19 { code + 8 } else { 4 * (code - 19) + 27 };
        for (block, quads) in job.plan.blocks.iter().zip(reference::quantised_blocks(&job)) {
            let largest = quads.iter().flatten().flatten().map(|value| u64::from(value.unsigned_abs())).max().unwrap();
            let planes = bit_planes(&codestream, block.component)[block.band.index(job.plan.coding.levels)];
            let bound =
                if job.plan.wavelet == Wavelet::Reversible { bound } else { (bound + block.band.level - 1).min(31) };
            assert!(
                planes <= 29 && largest <= 1 << (planes - 1),
                "{largest} in {planes} planes: {block:?} of {case:?}"
            );
            assert!(largest < 1 << bound, "{largest} over a bound of {bound} bits: {block:?} of {case:?}");
            fullest = fullest.max(largest as f64 / 32_768.0 * f64::from(job.plan.max_bit_planes() == 16));
        }
    }
    assert!(fullest > 0.95, "the cases fill only {fullest} of a 16-bit coefficient");
}

#[test]
fn cap_is_the_same_at_every_bit_rate() {
    for (format, preset, bound) in [
        ("I420", Preset::None, 12),
        ("GBR_12LE", Preset::None, 16),
        ("v210", Preset::Imf, 11),
        ("GBR_12LE", Preset::Imf, 14),
    ] {
        let case = Case::new(format, 96, 64, Content::Natural).with(|settings| settings.preset = preset);
        for bits_a_pixel in [1.0, 4.0, 60.0] {
            let codestream = case.capped_at(bits_a_pixel).encode(&CpuBackend::new(1));
            assert_eq!(segments(&codestream, CAP)[0][4..], [0, 32 + bound - 8], "{case:?} at {bits_a_pixel}");
        }
    }
}

#[test]
fn only_rgb_gets_the_colour_transform() {
    for case in cases::every_format() {
        let is_rgb = Format::by_name(case.format).unwrap().colour == Colour::Rgb;
        assert_eq!(segments(&case.job().encode(&CpuBackend::new(1)), COD)[0][4], u8::from(is_rgb), "{}", case.format);
    }
}

#[test]
fn the_case_for_stuffing_is_full_of_ff() {
    let case = Case::new("GRAY16_LE", 70, 66, Content::MostlyOnes).with(|settings| settings.levels = Some(0));
    let codestream = case.job().encode(&CpuBackend::new(1));
    // Stuffing makes every other byte 7F.
    let in_runs = 2 * codestream.windows(2).filter(|pair| *pair == [0xFF, 0x7F]).count();
    assert!(in_runs > codestream.len() * 3 / 4, "{in_runs} of {}", codestream.len());
}

#[test]
fn a_length_of_ff_d9_passes_jpeg2000parse_whole() {
    // Each sample of noise adds about two bytes, so with some seed some count of them hits the length.
    let case = Case::new("GRAY16_LE", 256, 128, Content::Noise).with(|settings| settings.levels = Some(0));
    let backend = CpuBackend::new(1);
    let padded = (0..20).find_map(|seed| {
        let noise = Case { seed, ..case.clone() }.picture();
        let encode = |count: usize| {
            let mut picture = noise.clone();
            picture.planes[0][count..].fill(0x8000);
            (case.job_for(&picture).encode(&backend), picture)
        };
        let near = Vec::from_iter(0..noise.size.area()).partition_point(|&count| encode(count).0.len() < 0xFFD9);
        (near..near + 80).map(encode).find(|(codestream, _)| !segments(codestream, COM).is_empty())
    });
    let (codestream, picture) = padded.expect("no count gives a tile-part of FF D9 bytes");

    assert_eq!(codestream.windows(2).position(|pair| pair == EOC), Some(codestream.len() - 2));
    for decoder in Decoder::EVERYWHERE {
        assert!(decoder.decode(&codestream, picture.format, picture.size) == picture, "{decoder:?}");
    }
    gst::init().unwrap();
    let mut parser = gst_check::Harness::new("jpeg2000parse");
    parser.set_src_caps_str("image/x-jpc, sampling=GRAYSCALE, colorspace=GRAY");
    parser.push(gst::Buffer::from_slice(codestream.repeat(2))).unwrap();
    parser.push_event(gst::event::Eos::new());
    let frames: Vec<_> =
        std::iter::from_fn(|| parser.try_pull()).map(|out| out.map_readable().unwrap().to_vec()).collect();
    assert!(frames == [codestream.clone(), codestream], "it gave {} frames", frames.len());
}

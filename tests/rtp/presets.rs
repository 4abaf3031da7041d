//! The presets' codestreams, marker by marker, and what the presets refuse.

use gsthtj2k::codec::Format;
use gsthtj2k::codec::encode::{Preset, Settings};
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::codec::syntax::Progression;

use crate::common::cases::Case;
use crate::common::decode::Decoder;
use crate::common::picture::Content;
use crate::link::{encoded, low_latency};

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
}

/// Each marker's second byte and fields, up to the marker `until`, at which `bytes` is left.
fn segments<'a>(bytes: &mut &'a [u8], until: u8) -> Vec<(u8, &'a [u8])> {
    let mut segments = Vec::new();
    while bytes[..2] != [0xFF, until] {
        let segment = bytes.split_off(..2 + number(&bytes[2..4])).unwrap();
        assert_eq!(segment[0], 0xFF);
        segments.push((segment[1], &segment[4..]));
    }
    segments
}

fn imf(format: &'static str, width: u32, height: u32) -> Case {
    Case::new(format, width, height, Content::Natural).with(|settings| settings.preset = Preset::Imf)
}

#[test]
fn imf_marker_by_marker() {
    let levels = |levels| move |settings: &mut Settings| settings.levels = Some(levels);
    let flat_blocks = |settings: &mut Settings| (settings.block_width, settings.block_height) = (Some(128), Some(32));
    // Each with its components in SIZ, its levels and block size in COD, and its bound B.
    for (case, components, coding, bound) in [
        (imf("I422_10LE", 600, 300), &[9, 1, 1, 9, 2, 1, 9, 2, 1][..], [5, 4, 4], 13),
        (imf("I422_10LE", 600, 300).at(90.0), &[9, 1, 1, 9, 2, 1, 9, 2, 1], [5, 4, 4], 11),
        (imf("I422_10LE", 600, 300).at(100.0), &[9, 1, 1, 9, 2, 1, 9, 2, 1], [5, 4, 4], 11),
        (imf("GBR_12LE", 2100, 40).with(levels(6)), &[11, 1, 1, 11, 1, 1, 11, 1, 1], [6, 4, 4], 17),
        (imf("GBR_16LE", 99, 77).at(100.0).with(flat_blocks), &[15, 1, 1, 15, 1, 1, 15, 1, 1], [5, 5, 3], 18),
        (imf("Y444", 300, 300).with(levels(1)), &[7, 1, 1, 7, 1, 1, 7, 1, 1], [1, 4, 4], 11),
    ] {
        let codestream = encoded(&case);
        let mut rest = codestream.strip_prefix(&[0xFF, 0x4F]).unwrap();
        let main = segments(&mut rest, 0x90);
        let [(0x51, size), (0x50, capabilities), (0x52, style), (0x5C, _), others @ .., (0x55, lengths)] = &main[..]
        else {
            panic!("{main:02X?}")
        };
        assert!(others.iter().all(|&(marker, _)| marker == 0x5D), "only QCC, so no POC and no PPM");

        let (width, height) = (case.size.width as usize, case.size.height as usize);
        assert_eq!(size[..2], [0x40, 0]);
        assert_eq!(size[2..34].chunks(4).map(number).collect::<Vec<_>>(), [width, height, 0, 0, width, height, 0, 0]);
        assert_eq!((number(&size[34..36]), &size[36..]), (components.len() / 3, components));

        let lossy = u8::from(case.qfactor > 0.0);
        assert_eq!((&capabilities[..5], capabilities[5] >> 5), (&[0, 2, 0, 0, 0][..], lossy));
        assert_eq!(capabilities[5] % 32 + 8, bound, "{case:?}");

        let (colour_transform, levels) = (u8::from(case.format.starts_with("GBR")), usize::from(coding[0]));
        let expected = [&[1, 2, 0, 1, colour_transform][..], &coding, &[0x40, 1 - lossy, 0x77], &vec![0x88; levels]];
        assert_eq!(*style, expected.concat());

        assert_eq!((&lengths[..2], lengths.len()), (&[0, 0x60][..], 2 + 6 * (levels + 1)));
        for (entry, part) in lengths[2..].chunks(6).zip(0..) {
            let tile_part = rest.split_off(..number(&entry[2..])).unwrap();
            assert_eq!(tile_part[..14], [&[0xFF, 0x90, 0, 10], entry, &[part, coding[0] + 1, 0xFF, 0x93]].concat());
        }
        assert_eq!(rest, [0xFF, 0xD9]);
    }
}

#[test]
fn low_latency_is_one_tile_part_in_pcrl_with_every_packets_length() {
    let codestream = encoded(&low_latency(700, 300).at(90.0));
    let mut rest = &codestream[2..];
    let headers = segments(&mut rest, 0x93);
    let fields = |wanted: u8| headers.iter().find(|(marker, _)| *marker == wanted).unwrap().1;
    assert_eq!((fields(0x52)[1], &fields(0x90)[6..]), (3, &[0, 1][..]));
    let entries = fields(0x58)[1..].split_inclusive(|&group| group < 128);
    let listed: usize =
        entries.map(|groups| groups.iter().fold(0, |sum, &group| sum << 7 | usize::from(group % 128))).sum();
    assert_eq!(listed, rest.len() - 4);
}

fn both_presets_decode(decoders: [Decoder; 2]) {
    let with_levels = |levels| low_latency(333, 270).with(|settings| settings.levels = Some(levels));
    let cases =
        [imf("I422_10LE", 601, 301), imf("RGB", 530, 270), low_latency(1101, 201), with_levels(0), with_levels(8)];
    for case in cases.into_iter().chain([Case { format: "I420", ..low_latency(601, 135) }]) {
        let picture = case.picture();
        // IMF's bound on magnitudes makes the finest step half as large again.
        for (qfactor, error) in [(0.0, 0), (100.0, if case.settings.preset == Preset::Imf { 4 } else { 3 })] {
            let codestream = encoded(&case.at(qfactor));
            for decoder in decoders {
                let output = decoder.decode(&codestream, picture.format, picture.size);
                assert!(output.largest_error(&picture) <= error, "{decoder:?} at {qfactor}: {case:?}");
            }
        }
    }
}

#[test]
fn both_presets_decode_everywhere() {
    both_presets_decode(Decoder::EVERYWHERE);
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn both_presets_decode_in_the_peers() {
    both_presets_decode(Decoder::PEERS);
}

#[test]
fn what_would_break_a_preset_is_refused_by_name() {
    let refusal = |case: &Case| case.settings.resolve(Format::by_name(case.format).unwrap(), case.size).err();
    let hd = || imf("I422_10LE", 1920, 1080);
    for (case, words) in [
        (imf("I420", 64, 64), "The format I420 is not allowed: preset=imf takes 4:4:4 and 4:2:2"),
        (imf("GRAY8", 64, 64), "preset=imf takes RGB and YCbCr, but no grey"),
        (imf("Y444_12LE", 64, 64), "preset=imf takes YCbCr 4:4:4 only at 8 or 10 bits"),
        (imf("Y444_10LE", 1922, 64), "preset=imf takes Y444_10LE up to 1920x1080"),
        (imf("v210", 7682, 100), "7682x100 is not allowed: preset=imf takes v210 up to 7680x4320"),
        (imf("RGB", 100, 6225), "up to 8192x6224"),
        (hd().with(|s| s.levels = Some(0)), "levels=0 is not allowed: preset=imf needs 1 to 5"),
        (hd().with(|s| s.levels = Some(6)), "levels=6"),
        (imf("RGB", 4096, 64).with(|s| s.levels = Some(7)), "needs 1 to 6"),
        (imf("RGB", 4097, 64).with(|s| s.levels = Some(8)), "needs 1 to 7"),
        (hd().with(|s| s.block_width = Some(16)), "block-width=16"),
        (hd().with(|s| s.block_height = Some(16)), "block-height=16"),
        (hd().with(|s| s.precinct_width = Some(256)), "precinct-width"),
        (hd().with(|s| s.tile_height = 540), "tile-height=540"),
        (hd().with(|s| s.progression = Some(Progression::Cprl)), "progression-order=cprl"),
        (low_latency(640, 360).with(|s| s.tile_width = 320), "preset=low-latency needs the picture in one tile"),
        (low_latency(640, 360).with(|s| s.progression = Some(Progression::Rpcl)), "preset=low-latency needs pcrl"),
    ] {
        let text = refusal(&case).expect(words).to_string();
        assert!(text.contains(words), "{text}");
    }
    for case in [imf("v210", 7680, 4320), imf("r210", 8192, 6224), hd().with(|s| s.tile_width = 1920)] {
        assert_eq!(refusal(&case), None);
    }
}

#[test]
fn a_property_that_keeps_the_preset_wins() {
    let case =
        low_latency(640, 360).with(|s| (s.precinct_width, s.block_width, s.levels) = (Some(64), Some(32), Some(3)));
    let coding = case.job().plan.coding.clone();
    assert_eq!((coding.levels, coding.block.x, coding.packet_lengths), (3, 5, true));
    assert!(coding.precincts.iter().all(|size| size.x == 6));
}

#[test]
fn imf_takes_interlace_only_up_to_hd_in_422_of_8_or_10_bits() {
    let takes = |preset: Preset, format, width, height| {
        preset.check_interlaced(Format::by_name(format).unwrap(), Size::new(width, height)).is_ok()
    };
    assert!(takes(Preset::Imf, "v210", 1920, 1080) && takes(Preset::Imf, "UYVY", 720, 576));
    for (format, width, height) in
        [("v210", 2048, 1080), ("v210", 1920, 1200), ("I422_12LE", 720, 576), ("RGB", 720, 576)]
    {
        assert!(!takes(Preset::Imf, format, width, height) && takes(Preset::LowLatency, format, width, height));
    }
}

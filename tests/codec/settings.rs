//! Illegal settings are refused with the property, its value and what is allowed.

use gsthtj2k::codec::Format;
use gsthtj2k::codec::encode::{EncodePlan, Mode, Settings};
use gsthtj2k::codec::geometry::Size;

fn plan(format: &str, width: u32, height: u32, change: impl FnOnce(&mut Settings)) -> Result<EncodePlan, String> {
    let mut settings = Settings::default();
    change(&mut settings);
    let format = Format::by_name(format).unwrap();
    EncodePlan::new(format, Size::new(width, height), &settings, Mode::Lossless).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_says<T>(result: Result<T, String>, phrases: &[&str]) {
    let message = result.err().expect("it was accepted");
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message:?} lacks one of {phrases:?}");
}

#[test]
fn illegal_blocks_are_refused() {
    let blocks =
        |width, height| plan("I420", 64, 64, |s| (s.block_width, s.block_height) = (Some(width), Some(height)));
    assert_says(blocks(64, 128), &["block-width=64", "block-height=128", "4096"]);
    for side in [0, 2, 48, 2048, u32::MAX] {
        assert_says(blocks(side, 4), &[&format!("block-width={side}"), "power of two from 4 to 1024"]);
        assert_says(blocks(4, side), &[&format!("block-height={side}"), "power of two from 4 to 1024"]);
    }
    assert!(blocks(1024, 4).is_ok() && blocks(4, 1024).is_ok());
}

#[test]
fn illegal_precincts_are_refused() {
    for side in [1, 100, 65_536] {
        let allowed = "0 or a power of two from 2 to 32768";
        assert_says(
            plan("RGB", 64, 64, |s| s.precinct_width = Some(side)),
            &[&format!("precinct-width={side}"), allowed],
        );
        assert_says(
            plan("RGB", 64, 64, |s| s.precinct_height = Some(side)),
            &[&format!("precinct-height={side}"), allowed],
        );
    }
}

#[test]
fn too_many_levels_are_refused() {
    assert_says(plan("I420", 64, 64, |s| s.levels = Some(33)), &["levels=33", "0 to 32"]);
    assert_says(plan("I420", 64, 64, |s| s.levels = Some(16)), &["levels=16", "15", "lrcp"]);
}

#[test]
fn illegal_tiles_are_refused() {
    let tiles =
        |format, width, height, side| plan(format, width, height, |s| (s.tile_width, s.tile_height) = (side, side));
    assert_says(tiles("GRAY8", 1024, 1024, 4), &["tile-width=4", "tile-height=4", "65535", "65536"]);
    assert!(tiles("GRAY8", 255, 257, 1).is_ok());
    assert_says(tiles("I420", 34, 34, 33), &["tile-width=33", "no chroma"]);
}

#[test]
fn too_many_packets_or_blocks_are_refused() {
    let small_precincts = |s: &mut Settings| (s.precinct_width, s.precinct_height) = (Some(2), Some(2));
    assert_says(plan("RGB", 16_384, 16_384, small_precincts), &["precinct-width=2", "4194304 packets"]);
    let small_blocks = |s: &mut Settings| (s.levels, s.block_width, s.block_height) = (Some(0), Some(4), Some(4));
    assert_says(plan("RGB", 16_384, 16_384, small_blocks), &["block-width=4", "4194304 code-blocks"]);
}

#[test]
fn illegal_picture_sizes_are_refused() {
    for (width, height) in [(0, 8), (8, 0), (16_385, 8), (8, u32::MAX)] {
        assert_says(plan("I420", width, height, |_| ()), &[&format!("{width}x{height}"), "1 to 16384"]);
    }
}

#[test]
fn illegal_qfactors_are_refused() {
    for qfactor in [-1.0, 0.5, 100.5, f64::NAN] {
        let result = Mode::for_qfactor(qfactor).map_err(|error| error.to_string());
        assert_says(result, &[&format!("qfactor={qfactor}"), "1 to 100"]);
    }
}

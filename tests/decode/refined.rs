//! Codestreams with SigProp and MagRef passes, which our encoder does not write.
//!
//! Any bytes are a legal refinement segment. So these keep the encoder's cleanup segments, move them up by some
//! bit-planes, and add random bytes.

use fastrand::Rng;
use gsthtj2k::codec::decode::{CodedPicture, DecodePlan, Parameters};
use gsthtj2k::codec::geometry::{Rect, Size};
use gsthtj2k::codec::plan::Plan;
use gsthtj2k::codec::syntax::markers::EOC;
use gsthtj2k::codec::syntax::{
    BlockStyle, MainHeader, StuffedBits, TILE_PART_HEADER_BYTES, TilePartId, write_tile_part_header,
};

use crate::common::cases::Case;
use crate::streams::encoded;

/// Writes a tag tree's bits for one leaf, where every leaf has a value that is below the threshold.
fn write_tag(bits: &mut StuffedBits, size: Size, values: &[u32], (x, y): (u32, u32)) {
    let mut known = 0;
    for height in (0..=size.width.max(size.height).next_power_of_two().ilog2()).rev() {
        let is_below = |(other_x, other_y): (u32, u32)| ((other_x ^ x) | (other_y ^ y)) >> height == 0;
        let below = Rect::of_size(size).points().zip(values).filter(|&(at, _)| is_below(at));
        let value = below.map(|(_, &value)| value).min().unwrap();
        if (x | y).trailing_zeros() >= height {
            bits.put(1, value - known + 1);
        }
        known = value;
    }
}

/// As `encoded`. Each block's cleanup ends at one of the lowest three planes, and most have refinement passes
/// of up to `max_bytes`.
pub fn refined(case: &Case, max_bytes: usize) -> (Vec<u8>, DecodePlan) {
    let ((source, plan), mut rng) = (encoded(case, 0), Rng::with_seed(case.seed));
    let (coded, mut header) = (CodedPicture::read(&plan, &source).unwrap(), MainHeader::parse(&source).unwrap());
    let steps = &mut header.quantisation.components;
    steps.overrides.values_mut().chain([&mut steps.default]).for_each(|steps| steps.guard_bits += 2);
    let block_style = &mut header.coding.components.default.block_style;
    *block_style = BlockStyle(block_style.0 | u8::from(rng.bool()) << 3);
    let (layout, mut out) =
        (Plan::new(header.image.clone(), header.coding.clone(), Default::default()).unwrap(), Vec::new());
    header.write(&mut out);

    for (index, tile) in layout.tiles.iter().enumerate() {
        let mut packets = Vec::<u8>::new();
        for packet in &layout.packets[tile.packets.clone()] {
            let (mut buffer, mut body) = (vec![0; 32 * packet.blocks.len() + 2], Vec::new());
            let mut bits = StuffedBits::new(&mut buffer);
            bits.put(1, 1);
            for grid in &layout.grids[packet.grids.clone()] {
                let blocks = &coded.blocks[grid.first_block..][..grid.size.area()];
                let planes: Vec<u32> = blocks.iter().map(|_| rng.u32(..3)).collect();
                let missing = blocks
                    .iter()
                    .zip(&planes)
                    .map(|(block, plane)| u32::from(block.max_exponent).saturating_sub(*plane));
                let missing: Vec<u32> = missing.collect();
                for (at, (block, &plane)) in Rect::of_size(grid.size).points().zip(blocks.iter().zip(&planes)) {
                    write_tag(&mut bits, grid.size, &vec![0; blocks.len()], at);
                    write_tag(&mut bits, grid.size, &missing, at);
                    // A block that the encoder left out gets one placeholder pass.
                    let passes = if plane == 0 || block.passes == 0 { 1 } else { rng.usize(1..=3) };
                    let (code, length) = [(0, 1), (2, 2), (12, 4)][passes - 1];
                    bits.put(code, length);
                    // Lblock rises to 16.
                    bits.put(0x3FFE, 14);
                    bits.put(block.cleanup_bytes.into(), 16);
                    body.extend(&source[block.offset as usize..][..block.cleanup_bytes.into()]);
                    if passes > 1 {
                        let length = rng.usize(1..=max_bytes);
                        bits.put(length as u32, 14 + passes as u32);
                        body.extend((0..length).map(|_| {
                            [rng.u8(..), rng.u8(..) & rng.u8(..), 0x7F, 0xFF][rng.usize(..10).saturating_sub(6)]
                        }));
                    }
                }
            }
            let length = bits.finish();
            packets.extend(buffer[..length].iter().chain(&body));
        }
        let id = TilePartId { tile: index as u16, index: 0, count: 1 };
        write_tile_part_header(&mut out, id, (TILE_PART_HEADER_BYTES + packets.len()) as u32, &[]);
        out.extend(packets);
    }
    out.extend(EOC);
    let parameters = Parameters::read(&out).unwrap();
    (out, DecodePlan::new(parameters, plan.format, 0).unwrap())
}

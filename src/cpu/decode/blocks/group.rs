//! The first step of decoding a picture: all that its blocks hold but MagSgn, in groups of one block for each lane.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::{Level, dispatch};

use super::grid::{Grid, Lanes, MAX_QUADS, QUADS_PER_CHUNK, size_in_quads};
use super::lane_reader::LaneStreams;
use super::refinement::{self, Passes};
use super::unstuff::{Stream, Unstuffer};
use super::vlc;
use crate::codec::decode::{CodedBlock, CodedPicture, DecodePlan};
use crate::codec::geometry::Size;
use crate::cpu::simd::vector_bytes;
use crate::prefetch::prefetch_all;

const MAX_SUFFIX_BYTES: u16 = 4079;

/// Where a coded block's words lie among the picture's.
#[derive(Default)]
pub struct BlockRecords {
    /// Of the first quad's record.
    pub start: usize,
    /// From one row of quads to the next.
    pub stride: u16,
    /// From a quad's record to its refinement.
    pub refinement_offset: u16,
    pub magsgn_bytes: u16,
    /// Whether the block is known to have a fault.
    pub is_faulty: AtomicBool,
}

/// Blocks that are decoded side by side.
pub struct Group {
    /// In [`Groups::members`].
    members: Range<usize>,
    quads: Size,
    has_refinement: bool,
}

impl Group {
    fn words_per_pass(&self) -> usize {
        self.quads.area().next_multiple_of(QUADS_PER_CHUNK)
    }

    fn words_per_block(&self) -> usize {
        self.words_per_pass() << u32::from(self.has_refinement)
    }

    pub fn words(&self) -> usize {
        self.members.len() * self.words_per_block()
    }
}

/// The most bytes that a block's records take in a group of its own size.
pub fn record_bytes(block: Size) -> usize {
    2 * size_of::<u16>() * size_in_quads(block).area().next_multiple_of(QUADS_PER_CHUNK)
}

/// A picture's coded blocks. The groups' words lie one after another.
pub struct Groups {
    members: Vec<u32>,
    pub groups: Vec<Group>,
    /// For each of the plan's blocks.
    pub blocks: Vec<BlockRecords>,
}

impl Groups {
    /// `by_size` lists the plan's blocks so that those of one size are together.
    pub fn new(level: Level, plan: &DecodePlan, by_size: &[u32], picture: &CodedPicture) -> Groups {
        let lanes = vector_bytes(level);
        let mut blocks: Vec<_> = picture.blocks.iter().map(|_| BlockRecords::default()).collect();
        let (mut members, mut groups) = (Vec::with_capacity(by_size.len()), Vec::<Group>::new());
        for has_refinement in [true, false] {
            for &index in by_size {
                let (block, records) = (&picture.blocks[index as usize], &mut blocks[index as usize]);
                if block.passes == 0 || (block.passes > 1) != has_refinement {
                    continue;
                }
                let Some(magsgn_bytes) = magsgn_bytes(block, &picture.bytes) else {
                    *records.is_faulty.get_mut() = true;
                    continue;
                };
                records.magsgn_bytes = magsgn_bytes;
                let quads = size_in_quads(plan.blocks[index as usize].area.size());
                let covering = |other: Size| Size::new(quads.width.max(other.width), quads.height.max(other.height));
                match groups.last_mut() {
                    Some(last) if last.members.len() < lanes && covering(last.quads).area() <= MAX_QUADS => {
                        (last.members.end, last.quads) = (last.members.end + 1, covering(last.quads));
                    }
                    _ => groups.push(Group { members: members.len()..members.len() + 1, quads, has_refinement }),
                }
                members.push(index);
            }
        }
        let mut start = 0;
        for group in &groups {
            for &index in &members[group.members.clone()] {
                let records = &mut blocks[index as usize];
                (records.start, records.stride) = (start, group.quads.width as u16);
                records.refinement_offset = group.words_per_pass() as u16;
                start += group.words_per_block();
            }
        }
        Groups { members, groups, blocks }
    }

    pub fn faulty_blocks(&self) -> u32 {
        self.blocks.iter().filter(|block| block.is_faulty.load(Ordering::Relaxed)).count() as u32
    }

    /// Writes a group's [`Group::words`].
    pub fn decode(&self, level: Level, plan: &DecodePlan, picture: &CodedPicture, group: &Group, out: &mut [u16]) {
        let members = &self.members[group.members.clone()];
        DECODER.with_borrow_mut(|decoder| {
            let sizes = members.iter().map(|&index| plan.blocks[index as usize].area.size());
            dispatch!(level, simd => decoder.grid.reset(simd, group.quads, sizes));
            let suffixes = members.iter().map(|&index| {
                let (cleanup, _) = segments(&picture.blocks[index as usize], &picture.bytes);
                &cleanup[self.blocks[index as usize].magsgn_bytes.into()..]
            });
            let faulty = decoder.cleanup(level, suffixes);
            for (_, &index) in members.iter().enumerate().filter(|(lane, _)| faulty >> lane & 1 == 1) {
                self.blocks[index as usize].is_faulty.store(true, Ordering::Relaxed);
            }
            decoder.write(level, group, out);
            if group.has_refinement {
                decoder.refine(level, members.iter().map(|&index| &picture.blocks[index as usize]), &picture.bytes);
                decoder.write(level, group, &mut out[group.words_per_pass()..]);
            }
        });
    }
}

/// The cleanup segment and the refinement segment.
fn segments<'a>(block: &CodedBlock, bytes: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let (cleanup, rest) = bytes[block.offset as usize..].split_at(block.cleanup_bytes.into());
    (cleanup, &rest[..block.refinement_bytes.into()])
}

/// Lcup less Scup, unless Scup is outside its limits.
fn magsgn_bytes(block: &CodedBlock, bytes: &[u8]) -> Option<u16> {
    let [low, high] = *segments(block, bytes).0.last_chunk()?;
    let suffix = u16::from(high) << 4 | u16::from(low & 15);
    block.cleanup_bytes.checked_sub(suffix).filter(|_| (2..=MAX_SUFFIX_BYTES).contains(&suffix))
}

#[derive(Default)]
struct GroupDecoder {
    grid: Grid,
    unstuffer: Unstuffer,
    /// MEL, and then SigProp.
    forwards: LaneStreams,
    /// VLC, and then MagRef.
    backwards: LaneStreams,
    suffix: Vec<u8>,
    columns: Vec<Lanes>,
}

thread_local! {
    /// It belongs to the pool's thread, so that all decoders of a process share it.
    static DECODER: RefCell<GroupDecoder> = RefCell::default();
}

impl GroupDecoder {
    /// Returns a bit for each block with a fault.
    fn cleanup<'a>(&mut self, level: Level, suffixes: impl Iterator<Item = &'a [u8]> + Clone) -> u64 {
        let GroupDecoder { grid, unstuffer, forwards, backwards, suffix, .. } = self;
        forwards.clear();
        backwards.clear();
        let mut ahead = suffixes.clone().skip(1);
        for (lane, bytes) in suffixes.enumerate() {
            ahead.next().into_iter().for_each(prefetch_all);
            bytes.clone_into(suffix);
            // Both streams were stuffed as if Scup were all ones.
            let last = suffix.len() - 1;
            (suffix[last - 1], suffix[last]) = (suffix[last - 1] | 15, 0xFF);
            forwards.set(level, unstuffer, lane, Stream::Mel, suffix);
            backwards.set(level, unstuffer, lane, Stream::Backwards, &suffix[..last]);
        }
        dispatch!(level, simd => vlc::decode(simd, grid, backwards, forwards))
    }

    fn refine<'a>(&mut self, level: Level, blocks: impl Iterator<Item = &'a CodedBlock>, bytes: &[u8]) {
        let GroupDecoder { grid, unstuffer, forwards: sigprop, backwards: magref, columns, .. } = self;
        sigprop.clear();
        magref.clear();
        let mut passes = Passes { sigprop, magref, has_magref: Lanes([0; _]), is_causal: Lanes([0; _]) };
        for (lane, block) in blocks.enumerate().filter(|(_, block)| block.passes > 1) {
            let (_, segment) = segments(block, bytes);
            passes.sigprop.set(level, unstuffer, lane, Stream::SigProp, segment);
            passes.is_causal.0[lane] = block.is_causal;
            if block.passes == 3 {
                passes.magref.set(level, unstuffer, lane, Stream::Backwards, segment);
                passes.has_magref.0[lane] = 1;
            }
        }
        dispatch!(level, simd => refinement::decode(simd, grid, passes, columns));
    }

    fn write(&self, level: Level, group: &Group, out: &mut [u16]) {
        dispatch!(level, simd => self.grid.transpose(simd, group.members.len(), out, group.words_per_block()));
    }
}
